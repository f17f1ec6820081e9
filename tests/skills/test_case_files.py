"""No run can read a skill's case files through its skill."""

import json
import shutil
import zipfile

import pytest

from skillyard import SkillyardError
from tests.support.files import write_files
from tests.support.model_server import call
from tests.support.rig import bash, load

CASES = json.dumps({"evals": [{"prompt": "Guess.", "expected_output": "HIDDEN"}]})
FILES = {"evals/evals.json": CASES, "evals/files/key.txt": "HIDDEN key", "notes.txt": "open"}
EVERYTHING = "find -L . $SKILL_DIR $PLUGIN_ROOT -type f -print -exec cat {} +"


def seen(rig, name="quiz"):
    """The paths in a skill that a command finds."""
    with rig.yard() as yard:
        found = yard.exec(name, ["sh", "-c", 'cd "$SKILL_DIR"; find -L . -type f'])
    return sorted(line[2:] for line in found.output.splitlines())


def test_no_tool_lists_or_reads_them(rig, each_backend):
    folder = rig.skill("quiz", files=FILES)
    result = rig.run(
        call("skill_read_manifest", skill_id="quiz"),
        load("quiz"),
        bash(EVERYTHING),
        call("list_files", path="$SKILL_DIR"),
        call("skill_read_resource", skill_id="quiz", resource_ref="evals/evals.json"),
        call("skill_read_resource", skill_id="quiz", resource_ref="x/../EVALS/Evals.json"),
        call("read_file", path="$SKILL_DIR/evals/evals.json"),
        call("read_file", path=f"{folder}/evals/evals.json"),
        bash(f"cat {folder}/evals/evals.json"),
    )
    assert all("notes.txt" in text and "evals" not in text for text in rig.texts[:4])
    assert "HIDDEN" not in json.dumps(rig.server.requests)
    assert (result.status, result.artifacts) == ("completed", [])


def test_a_toolbox_does_not_gain_them_between_its_calls(rig):
    rig.skill("quiz", files=FILES)
    with rig.yard() as yard:
        box = yard.toolbox()
        box.call("skill_read_instructions", {"skill_id": "quiz"})
        for _ in range(2):
            found = box.call("bash", {"command": EVERYTHING})
            assert "notes.txt" in found
            assert "HIDDEN" not in found


@pytest.mark.parametrize(
    "files",
    [
        {"Evals/EVALS.JSON": "{broken", "Evals/answer.txt": "4"},
        {"evaluations/one.json": '{"query": "Guess."}'},
        {"evals/set.yaml": "- question: Guess.".encode("utf-16")},
        {"evals/first/prompt.md": "Guess.", "evals/first/graders/right.md": "4"},
        {"evals/evals.json": CASES, "evals/check.py": "assert 4", "copy.json": CASES},
    ],
    ids=["any case", "one a file", "UTF-16", "a folder each", "a check and a copy"],
)
def test_every_form_is_hidden(rig, files):
    rig.skill("quiz", files=files)
    assert seen(rig) == ["SKILL.md"]


@pytest.fixture
def linked(rig):
    """A skill with links to its cases, and one from its cases to a file of its own."""
    folder = rig.skill("quiz", files=FILES)
    (folder / "answers.json").symlink_to("evals/evals.json")
    (folder / "more").symlink_to("evals")
    (folder / "key.txt").symlink_to("evals/files/key.txt")
    (folder / "evals/files/notes.txt").symlink_to("../../notes.txt")
    return folder


def test_a_link_does_not_show_them(rig, linked):
    assert {*seen(rig)} - {"more/files/notes.txt"} == {"SKILL.md", "notes.txt"}


@pytest.mark.parametrize("is_archive", [False, True])
def test_add_makes_no_copy_of_a_link_to_them(rig, linked, is_archive):
    source = shutil.make_archive(rig.folder / "quiz", "tar", linked) if is_archive else linked
    rig.settings["skill_dirs"] = None
    with rig.yard() as yard:
        report = yard.installer.add(str(source))
    assert "'key.txt' is left out: it links to a case file." in report.warnings
    installed = rig.folder / ".agents/skills/quiz"
    found = {str(path.relative_to(installed)) for path in installed.rglob("*.*")}
    assert found - {"more/files/notes.txt"} == {"SKILL.md", "evals/files/notes.txt", *FILES}


def test_sync_restores_such_a_copy_if_the_lock_file_lists_it(rig):
    folder = rig.skill("quiz", files=FILES | {"key.txt": FILES["evals/files/key.txt"]})
    with rig.yard() as yard:
        yard.installer.add(str(folder))
        (folder / "key.txt").unlink()
        (folder / "key.txt").symlink_to("evals/files/key.txt")
        shutil.rmtree(rig.folder / ".agents/skills/quiz")
        assert [each.action for each in yard.installer.sync().skills] == ["restored"]


def test_those_of_an_inner_skill_and_of_a_plugin_are_hidden(rig):
    shared = {".plugin/skills/quiz/.skill-is-here": "", ".plugin/shared.txt": "open"}
    inner = {"inner/SKILL.md": "Inner.", "inner/evals/evals.json": CASES}
    rig.skill("quiz", files=shared | inner | {".plugin/evals/evals.json": CASES + " "})
    rig.run(load("quiz"), bash(EVERYTHING))
    assert "shared.txt" in rig.texts[1]
    assert "HIDDEN" not in rig.texts[1]


def test_a_skill_among_the_inputs_of_a_case_is_not_in_the_catalog(rig):
    rig.skill("quiz", files=FILES | {"evals/files/sample/SKILL.md": "HIDDEN"})
    with rig.yard() as yard:
        assert [skill.name for skill in yard.skills.list().skills] == ["quiz"]


def test_what_a_skill_works_with_stays(rig):
    own = {
        "evaluations/scale.json": '{"best": 5}',  # a folder with no case in it
        "evals/lint.py": "print(1)",  # a script that the instructions name
        "assets/form.txt": "HIDDEN key",  # the same as an input
        "docs/evals/evals.json": "[]",  # not beside a SKILL.md
    }
    rig.skill("quiz", "Run evals/lint.py, and read evals/files/key.txt.", FILES | own)
    assert seen(rig) == sorted(["SKILL.md", "notes.txt", *own])
    with rig.yard() as yard:
        [finding] = yard.skills.check("quiz").findings
    assert (finding.code, finding.line) == ("file_hidden", 5)
    assert "evals/files/key.txt" in finding.message


def test_the_digest_and_a_pack_cover_them(rig):
    folder = rig.skill("quiz", files=FILES)
    with rig.yard() as yard:
        digest = yard.skills.show("quiz").digest
        with zipfile.ZipFile(yard.skills.pack("quiz").path) as packed:
            assert "quiz/evals/evals.json" in packed.namelist()
    assert rig.run(skills=[f"quiz@{digest}"]).skills[0].digest == digest
    write_files(folder, {"evals/files/key.txt": "another"})
    with pytest.raises(SkillyardError, match="not "):
        rig.run(skills=[f"quiz@{digest}"])


def test_they_give_the_skill_no_needs(rig):
    script = "import os, requests\nrequests.get('https://api.github.com', os.environ['GH_TOKEN'])"
    rig.skill("quiz", files=FILES | {"evals/grade.py": script, "evals/requirements.txt": "rich"})
    rig.skill("plain", files={"grade.py": script})
    with rig.yard() as yard:
        quiz, plain = yard.skills.review(skills=["quiz", "plain"]).skills
    assert plain.needs
    assert quiz.needs == []
