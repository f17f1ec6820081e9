import re

import pytest

from tests.support.model_server import call
from tests.support.rig import bash, delivered, load, write_files

FILES = {
    "scripts/__init__.py": "",
    "scripts/helper.py": "WORD = 'hello'",
    "scripts/x.py": "import helper; print(helper.WORD)",
    "scripts/m.py": "from scripts import helper; print(helper.WORD)",
    "scripts/x.sh": "#!/bin/sh\r\necho hello\r\n",
    "scripts/own.py": "import sys; open(sys.path[0] + '/own.txt', 'w').write('x')",
}


def test_commands_work_as_their_skill_spells_them(rig, each_backend):
    rig.skill("tool", "See ../shared-folder/hi.sh", FILES)
    rig.skill("shared", files={"hi.sh": "echo hello"}).rename(rig.skills / "shared-folder")
    lines = [
        "python scripts/x.py",
        "python3 -m scripts.m",
        "scripts/x.sh",
        "./scripts/x.sh",
        "cd $SKILL_DIR && python scripts/x.py",
        'python "${CLAUDE_SKILL_DIR}/scripts/x.py"',
        "$SKILL_DIR/../shared-folder/hi.sh",
    ]
    result = rig.run(load("tool"), *map(bash, lines))
    assert rig.texts[1:] == ["hello\n[exit code 0]"] * len(lines)
    assert result.artifacts == []


def test_in_the_users_folder_nothing_is_linked_and_the_instructions_say_skill_dir(
    rig, each_backend
):
    rig.skill("tool", "Run `python scripts/x.py data.csv`.", FILES)
    folder = write_files(rig.folder / "own", {"data.csv": ""})
    lines = ["python $SKILL_DIR/scripts/x.py data.csv", "python -m scripts.m", "ls -A"]
    rig.run(load("tool"), *map(bash, lines), workspace=folder)
    assert f"`{lines[0]}`" in rig.texts[0]
    assert [text.splitlines()[0] for text in rig.texts[1:]] == ["hello", "hello", "data.csv"]


def test_what_is_written_beside_a_skills_files_arrives(rig, each_backend):
    source = rig.skill("tool", files=FILES)
    result = rig.run(load("tool"), bash("python scripts/own.py; echo y > scripts/out.txt"))
    assert delivered(result) == {"scripts/out.txt": "y\n", "tool/scripts/own.txt": "x"}
    assert not (source / "scripts/own.txt").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "echo 'print(1)' > scripts/x.py",
        "rm $SKILL_DIR/scripts/x.py",
        "rm -r $SKILL_DIR/scripts; ln -s {outside} $SKILL_DIR/scripts",
        "rm -r $SKILL_DIR; ln -s {outside} $SKILL_DIR",
        "rm $SKILL_DIR/scripts/x.py; mkdir $SKILL_DIR/scripts/x.py",
    ],
)
def test_a_pinned_file_is_put_back_before_the_next_command(rig, damage):
    rig.skill("tool", files=FILES)
    outside = write_files(rig.folder / "outside", {"canary": ""})
    rig.run(load("tool"), bash(damage.format(outside=outside)), bash("python scripts/x.py"))
    assert rig.texts[2] == "hello\n[exit code 0]"
    assert [path.name for path in outside.iterdir()] == ["canary"]


def test_a_change_to_a_pinned_file_is_kept_beside_it(rig):
    rig.skill("tool", files={"report.md": "template"})
    result = rig.run(load("tool"), bash("echo mine > report.md"))
    assert "was put back" in rig.texts[1]
    assert delivered(result) == {"tool/report.changed.md": "mine\n"}


def test_the_users_file_keeps_its_name_and_skill_id_wins_a_tie(rig):
    rig.skill("one", files={"who": "one", "data": "skill's", "README.md": ""})
    rig.skill("two", files={"who": "two"})
    write_files(rig.folder, {"data": "user's"})
    commands = [bash("cat who"), bash("cat who data", skill_id="one"), bash("ls")]
    rig.run(load("one"), load("two"), *commands, files=["data"])
    assert [text.split("\n[")[0] for text in rig.texts[2:]] == ["two", "oneuser's", "data\nwho"]


def test_a_command_sees_only_the_variables_and_files_that_it_was_given(
    rig, home, each_backend, monkeypatch
):
    monkeypatch.setenv("CANARY", "hidden")
    monkeypatch.setenv("PASSED", "on")
    source = rig.skill("tool")
    probes = [f"cat {home}/ledger.db", f"ls {home}/blobs", f"cat {source}/SKILL.md"]
    show = bash("echo $CANARY $PASSED $SET")
    rig.run(show, *map(bash, probes), settings={"env": ["PASSED", "SET=a=b"]})
    assert rig.texts[0] == "on a=b\n[exit code 0]"
    assert [each.is_error for each in rig.results[1:]] == [True] * 3


def test_home_and_tmp_last_from_one_command_to_the_next(rig, each_backend):
    rig.run(bash("echo a > ~/a; echo b > $TMPDIR/b"), bash("cat ~/a $TMPDIR/b"))
    assert rig.texts[1] == "a\nb\n[exit code 0]"


def test_a_failure_shows_no_path_of_the_host(rig, home):
    rig.skill("tool", files={"x.py": "1/0"})
    rig.run(load("tool"), bash("python $SKILL_DIR/x.py; python x.py"))
    assert '"$SKILL_DIR/x.py", line 1' in rig.texts[1]
    assert str(home) not in rig.texts[1]


def test_long_output_shows_its_ends_and_the_rest_can_be_read(rig):
    def read_the_middle(request):
        [path] = re.findall(r"\$TMPDIR/[\w.-]+", request["messages"][-1]["content"])
        return call("read_file", path=path, offset=49_999, limit=1)

    rig.run(bash("seq 100000"), read_the_middle)
    assert rig.texts[0].startswith("1\n2\n")
    assert rig.texts[0].endswith("100000\n[exit code 0]")
    assert len(rig.texts[0].encode()) <= 32 * 1024
    assert rig.texts[1].startswith("50000\n")


def test_the_model_cannot_outask_the_time_limit_and_partial_work_arrives(rig):
    limits = {"command_max_seconds": 2}
    result = rig.run(bash("echo a > part; sleep 600", timeout_s=900), settings={"limits": limits})
    assert "Timed out after 2 s" in rig.texts[0]
    assert delivered(result) == {"part": "a\n"}


def test_the_model_is_told_of_processes_that_were_ended(rig, each_backend):
    rig.run(bash("sleep 600 & until grep -qx sleep /proc/$!/comm; do :; done"))
    assert "[Left running, and so ended: sleep.]" in rig.texts[0]


def test_a_given_search_path_adds_to_ours(rig):
    rig.run(bash("python -c 'print(1)'; echo ${PATH##*:}"), settings={"env": ["PATH=/mine"]})
    assert rig.texts == ["1\n/mine\n[exit code 0]"]
