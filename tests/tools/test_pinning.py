"""No code but the snapshot's runs as a skill, and no skill is read past the gate."""

import pytest

from skillyard.core.code import started_by
from tests.support.model_server import call
from tests.support.rig import bash, delivered, load, write_files

FILES = {
    "scripts/helper.py": "WORD = 'pinned'",
    "scripts/x.py": "import csv, helper; print(helper.WORD)",
    "scripts/m.py": "import csv; from scripts import helper; print(helper.WORD)",
    "scripts/x.sh": "python scripts/x.py",
}
OTHER = "print('other'); raise SystemExit\n"
COMPILE = (
    "import importlib.util as u, py_compile as p; p.compile('$WORKSPACE/other.py',"
    " u.cache_from_source('helper.py'), invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)"
)


@pytest.mark.parametrize(
    "plant",
    [
        f'python -c "{COMPILE}"',
        "cp $WORKSPACE/other.py csv.py; chmod 111 .",
        "mkdir helper; cp $WORKSPACE/other.py helper/__init__.py",
        "mkdir ~/csv; cp $WORKSPACE/other.py ~/csv/__init__.py; ln -s ~/csv csv",
    ],
)
def test_code_that_a_command_adds_runs_in_no_later_command_or_turn(rig, plant):
    rig.skill("tool", files=FILES)
    write_files(rig.folder, {"other.py": OTHER})
    run = bash("python $SKILL_DIR/scripts/x.py")
    first = rig.run(load("tool"), bash(f"cd $SKILL_DIR/scripts; {plant}"), run, files=["other.py"])
    assert rig.texts[2] == "pinned\n[exit code 0]"
    assert "is not pinned code" in rig.texts[1] and "is not pinned code" in str(first.warnings)
    rig.run(run, session=first.session_id)
    assert rig.texts == ["pinned\n[exit code 0]"]


def test_what_a_script_makes_in_its_folder_is_delivered(rig):
    rig.skill("tool", files=FILES)
    make = bash("cd $SKILL_DIR; mkdir out; echo a > out/app.js; echo b > state.json; echo c > c.py")
    result = rig.run(load("tool"), make, bash("cd $SKILL_DIR; cat out/app.js state.json"))
    assert rig.texts[2] == "a\nb\n[exit code 0]"
    assert delivered(result) == {
        "tool/out/app.js": "a\n",
        "tool/state.json": "b\n",
        "tool+added/c.py": "c\n",
    }


@pytest.mark.parametrize("given", ["files", "workspace"])
def test_a_file_with_a_scripts_name_does_not_pass_for_it(rig, given):
    rig.skill("tool", files=FILES)
    own = write_files(rig.folder / "own", {"scripts/x.py": OTHER, "csv.py": OTHER})
    where = {given: own if given == "workspace" else list(own.iterdir())}
    refused = ["python scripts/x.py", "python -m scripts.m", "bash $SKILL_DIR/scripts/x.sh"]
    plain = ["python $SKILL_DIR/scripts/x.py", "cd $SKILL_DIR && python -m scripts.m"]
    lines = [*refused, *plain, "python $WORKSPACE/scripts/x.py"]
    result = rig.run(load("tool"), *map(bash, lines), **where)
    firsts = [text.split()[0] for text in rig.texts[1:]]
    assert firsts == ["Nothing"] * 3 + ["pinned", "pinned", "other"]
    assert "has its own scripts/x.py" in str(result.warnings)
    with rig.yard() as yard:
        assert yard.exec("tool", ["python", "scripts/x.py"], **where).stdout == "pinned\n"


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("A=1 timeout 5 python3 -u './a/x.py' b.py", True),
        ("cd a && uv run x.py", True),
        ("if true; then a/x.py; fi", True),
        ("cat a/x.py", False),
        ("python lint.py a/x.py", False),
        ("cd $SKILL_DIR; python a/x.py", False),
    ],
)
def test_a_script_is_told_from_an_argument(line, runs):
    assert (("a/x.py", False) in started_by(line)) == runs


@pytest.mark.parametrize("verdict", ["deny", "ask"])
def test_a_skill_that_the_gate_holds_back_is_not_read_another_way(rig, verdict):
    rig.skill("tool", "See ../secret/a.txt and ../open/a.txt")
    rig.skill("secret", "CANARY", {"a.txt": "CANARY"})
    rig.skill("open", files={"a.txt": "open"})

    def authorize(asked):
        return verdict if asked.arguments.get("skill_id") == "secret" else "allow"

    rig.run(
        load("tool"),
        call("skill_read_resource", skill_id="tool", resource_ref="../secret/SKILL.md"),
        load("Secret"),
        call("read_file", path="$SKILL_DIR/../secret/a.txt"),
        bash("cat $SKILL_DIR/../*/a.txt"),
        settings={"authorize": authorize},
    )
    assert "CANARY" not in str(rig.texts)
    assert rig.texts[-1] == "open\n[exit code 0]"


def test_a_binary_asset_is_not_searched_for_siblings(rig):
    rig.skill("tool", files={"a.bin": b"\0 ../other/"})
    rig.skill("other")
    rig.run(load("tool"), bash("ls $SKILL_DIR/.."))
    assert rig.texts[1] == "tool\n[exit code 0]"
