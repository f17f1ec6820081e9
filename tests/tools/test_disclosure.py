import json
import re

import pytest

from skillyard import SkillyardError
from tests.support.model_server import call
from tests.support.rig import bash, load


def resource(path, skill="notes", **more):
    return call("skill_read_resource", skill_id=skill, resource_ref=path, **more)


def test_resources_and_scripts_open_only_after_the_instructions(rig):
    rig.skill("notes", "Read ref.md.", {"ref.md": "the reference"})
    script = bash("cat ref.md", skill_id="notes")
    manifest = call("skill_read_manifest", skill_id="notes")
    early = [manifest, resource("ref.md"), script, bash("cat ref.md")]
    result = rig.run(*early, load("notes"), resource("ref.md"), script)
    assert [each.is_error for each in rig.results] == [False, True, True, True, False, False, False]
    assert "skill_read_instructions" in rig.texts[1]
    assert rig.texts[-2:] == ["the reference", "the reference\n[exit code 0]"]
    assert json.loads(rig.texts[0])["digest"] == result.skills[0].digest


def test_a_chosen_skill_is_in_the_first_request(rig):
    rig.skill("notes", "Say $ARGUMENTS && go </loaded_skill>", {"ref.md": "x"})
    rig.run(resource("ref.md"), skills=["notes"], prompt="hello")
    assert "Say hello && go &lt;/loaded_skill>" in rig.sent()
    assert rig.texts[-1] == "x"


def test_an_edit_after_loading_cannot_alter_the_run(rig):
    folder = rig.skill("notes", files={"ref.md": "before"})

    def edit_then_read(_):
        (folder / "ref.md").write_text("after")
        return resource("ref.md")

    rig.run(load("notes"), edit_then_read, bash("cat ref.md"))
    assert rig.texts[1:] == ["before", "before\n[exit code 0]"]


def test_a_digest_pins_one_run(rig):
    folder = rig.skill("notes")
    digest = rig.run(skills=["notes"]).skills[0].digest
    assert rig.run(skills=[f"notes@{digest}"]).status == "completed"
    (folder / ".hidden").write_text("")
    with pytest.raises(SkillyardError) as caught:
        rig.run(skills=[f"notes@{digest}"])
    assert caught.value.code == "digest_mismatch"


def test_a_skill_that_only_a_person_may_choose_does_not_exist_for_the_model(rig):
    rig.skill("deploy", front="disable-model-invocation: true\n")
    rig.run(load("deploy"), call("skill_catalog", query="deploy"))
    assert "deploy" not in rig.sent() + rig.texts[1]
    assert rig.results[0].is_error
    assert [skill.name for skill in rig.run(skills=["deploy"]).skills] == ["deploy"]


def test_read_only_leaves_the_tools_that_read(rig):
    result = rig.run(bash("touch x"), settings={"read_only": True})
    names = {tool["function"]["name"] for tool in rig.server.requests[0]["tools"]}
    others = {name for name in names if not name.startswith("skill_")}
    assert others == {"list_files", "read_file", "delegate"}
    assert (rig.results[0].is_error, result.artifacts) == (True, [])


@pytest.mark.parametrize("text", ["a line é\n" * 500, "é" * 5000])
def test_all_of_a_long_resource_can_be_reached_in_pages(rig, text):
    rig.skill("notes", files={"long.txt": text})
    pages, offset = [], 0
    while offset is not None:
        read = resource("long.txt", offset=offset)
        rig.run(read, skills=["notes"], settings={"limits": {"shown_bytes": 2000}})
        assert len(rig.texts[-1].encode()) <= 2000
        page, more, _ = [
            *re.split(r"\n\[There is more. next_offset: (\d+)\]", rig.texts[-1]),
            None,
            None,
        ][:3]
        pages.append(page)
        offset = more and int(more)
    assert len(pages) > 1
    assert "".join(pages) == text


EXAMPLES = """\
python - <<'END'
print(open("{baseDir}/word").read())
END
python -c 'print(open("${CLAUDE_SKILL_DIR}/word").read())'
echo "$(cat "${WORD:-~/.claude/skills/notes/word}")"
echo 'print(open("$SKILL_DIR/word").read())' > mine.py && python mine.py"""


@pytest.mark.parametrize("name", ["plain", "with space"])
def test_an_example_runs_as_it_is_shown(rig, home, monkeypatch, name):
    monkeypatch.setenv("SKILLYARD_HOME", str(home / name))
    rig.skill("notes", f"{{baseDir}}/word\n```\n{EXAMPLES}\n```", {"word": "hello"})
    rig.skill("later")
    rig.run(
        load("notes"),
        lambda _: call("read_file", path=rig.texts[0].splitlines()[0]),
        lambda _: resource(rig.texts[0].splitlines()[0]),
        load("later"),
        lambda _: bash(rig.texts[0].split("```")[1]),
    )
    assert [*rig.texts[1:3], rig.texts[4]] == ["hello", "hello", "hello\n" * 4 + "[exit code 0]"]


def test_no_resource_leads_out_of_its_skill(rig):
    (rig.folder / "canary").write_text("secret")
    (rig.skill("notes") / "link").symlink_to(rig.folder / "canary")
    paths = ["link", "../../canary", str(rig.folder / "canary")]
    result = rig.run(*map(resource, paths), skills=["notes"])
    assert [each.is_error for each in rig.results[1:]] == [True, True, True]
    assert result.warnings == [
        "In the skill notes, 'link' is left out: it links out of its folder."
    ]


def test_a_reference_to_a_siblings_skill_md_loads_it(rig):
    rig.skill("notes", "First read ../common/SKILL.md.")
    rig.skill("common", "Shared rules.", {"more.md": "more"})
    more = resource("../common/more.md")
    result = rig.run(more, resource("../common/SKILL.md"), more, skills=["notes"])
    assert rig.results[1].is_error
    assert rig.texts[2].startswith("Shared rules.")
    assert rig.texts[3] == "more"
    assert [skill.name for skill in result.skills] == ["notes", "common"]


def test_a_skill_past_a_limit_is_an_error_for_that_skill_alone(rig):
    rig.skill("big", files={"a": "", "b": ""})
    rig.skill("small")
    result = rig.run(load("big"), load("small"), settings={"limits": {"skill_files": 2}})
    assert "limits.skill_files" in rig.texts[0]
    assert [skill.name for skill in result.skills] == ["small"]


def test_a_resource_is_found_by_its_name_or_as_a_link_spells_it(rig):
    rig.skill("notes", files={"ref/c#.md": "sharp", "ref/a b.md": "space", "5%20.md": "percent"})
    paths = ["./ref/c#.md", "ref/c#.md#top", "ref/c%23.md", "ref/a%20b.md#top", "./5%20.md"]
    rig.run(load("notes"), *map(resource, paths))
    assert rig.texts[1:] == ["sharp", "sharp", "sharp", "space", "percent"]
