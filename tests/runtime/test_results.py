"""What a result says of the skills' files that were read, and of the text that was made."""

import pytest

from tests.support.model_server import call
from tests.support.rig import bash, load


def read(path, skill="tool"):
    return call("skill_read_resource", skill_id=skill, resource_ref=path)


def files_read(result):
    return {skill.name: skill.files_read for skill in result.skills}


def test_files_read_are_this_runs_once_each_and_in_order(rig):
    rig.skill("tool", files={"a.md": "a", "b.md": "b", "c.md": "c"})
    rig.skill("other", files={"d.md": "d"})
    early, missing = read("d.md", "other"), read("z.md")
    steps = [early, load("tool"), read("./b.md#top"), missing, read("a.md"), read("b.md")]
    first = rig.run(*steps, load("tool"), bash("cat c.md"))
    assert files_read(first) == {"tool": ["SKILL.md", "b.md", "a.md"]}
    second = rig.run(
        read("c.md"), read("../other/d.md"), session=first.session_id, skills=["other"]
    )
    assert files_read(second) == {"other": ["SKILL.md", "d.md"], "tool": ["c.md"]}
    with rig.yard() as yard:
        assert yard.runs.result(first.run_id).skills == first.skills


@pytest.mark.parametrize(
    ("script", "text", "is_cut"),
    [
        ("echo x > x.bin", "", False),
        ("echo $WORD > a.MD; echo x > x.html; exit 1", "[redacted WORD]\n", False),
        ("echo 2 > b.csv; printf 1 > a.txt", "--- a.txt ---\n1\n\n--- b.csv ---\n2\n", False),
        (r"printf '\xff\xfeh\0i\0' > a.txt", "hi", False),
        ("printf '%65536s' > a.log", " " * 65536, False),
        ("printf '%65535sé' > a.log", " " * 65535, True),
    ],
    ids=["none", "one", "several", "utf-16", "full", "cut"],
)
def test_output_text_joins_what_a_workflow_script_made(rig, monkeypatch, script, text, is_cut):
    monkeypatch.setenv("WORD", "open-sesame")
    rig.skill("tool", files={"scripts/run-workflow.sh": f"cd $KSADK_SKILL_OUTPUT_DIR; {script}"})
    with rig.yard(secrets=["WORD"]) as yard:
        result = yard.exec("tool", prompt="Go.")
        assert (result.output_text, result.output_text_truncated) == (text, is_cut)
        assert yard.runs.result(result.run_id).output_text == text
