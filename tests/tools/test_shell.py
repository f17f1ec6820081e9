import re
import tarfile

import pytest

from skillyard.tools.screen import REDRAWN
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
    rig.skill("tool", "See ../sibling-folder/hi.sh", FILES)
    rig.skill("sibling", files={"hi.sh": "echo hello"}).rename(rig.skills / "sibling-folder")
    lines = [
        "python scripts/x.py",
        "python3 -m scripts.m",
        "scripts/x.sh",
        "./scripts/x.sh",
        "cd $SKILL_DIR && python scripts/x.py",
        'python "${CLAUDE_SKILL_DIR}/scripts/x.py"',
        "$SKILL_DIR/../sibling-folder/hi.sh",
    ]
    result = rig.run(load("tool"), *map(bash, lines))
    assert rig.texts[1:] == ["hello\n[exit code 0]"] * len(lines)
    assert result.artifacts == []


def test_in_the_users_folder_nothing_is_linked_and_the_instructions_give_the_path(
    rig, each_backend
):
    rig.skill("tool", "Run `python scripts/x.py data.csv`.", FILES)
    folder = write_files(rig.folder / "own", {"data.csv": ""})
    as_shown = lambda _: bash(rig.texts[0].split("`")[1])  # noqa: E731
    rig.run(load("tool"), as_shown, bash("python -m scripts.m"), bash("ls -A"), workspace=folder)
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
    rig.skill("tool", files={"report.py": "template"})
    result = rig.run(load("tool"), bash("echo mine > report.py"))
    assert "was put back" in rig.texts[1]
    assert delivered(result) == {"tool/report.changed.py": "mine\n"}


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


def test_the_model_sees_the_last_frame_without_colours(rig):
    rig.run(bash(r"printf '\r1%%\r99%%' >&2; printf '\033[31mred\033[0m\r\n'"))
    assert rig.texts[0] == f"red\n[stderr]\n99%\n{REDRAWN}\n[exit code 0]"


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


@pytest.mark.parametrize("name", ["Application Support", "a:b"])
def test_the_variables_work_unquoted_wherever_our_data_is(
    rig, home, each_backend, monkeypatch, name
):
    monkeypatch.setenv("SKILLYARD_HOME", str(home / name))
    rig.skill("tool", files=FILES)

    def read_by_alias(request):
        path = request["messages"][-1]["content"].splitlines()[0]
        return call("read_file", path=f"{path}/scripts/helper.py")

    lines = [
        "cd $SKILL_DIR && python scripts/x.py",
        "PYTHONPATH=$SKILL_DIR python -m scripts.m",
        "echo hello > $HOME/a; mv $HOME/a $WORKSPACE; cat $(pwd)/a",
        "echo $SKILL_DIR",
    ]
    rig.run(load("tool"), *map(bash, lines), read_by_alias)
    firsts = [text.splitlines()[0] for text in rig.texts]
    assert [*firsts[1:4], firsts[5]] == [*["hello"] * 3, "WORD = 'hello'"]
    own = write_files(rig.folder / "own", {"a": ""})
    rig.run(load("tool"), bash("python -m scripts.m"), workspace=own)
    assert rig.texts[1] == "hello\n[exit code 0]"


def test_a_skills_material_is_copied_moved_packed_and_overwritten_as_any_file(rig, home):
    files = {"assets/site/app.js": "js", "template.md": "form", "report.md": "old", "kept": ""}
    rig.skill("tool", files=files)
    work = "cp -r assets/site out; mv template.md new.md; tar czf site.tgz assets/site"
    result = rig.run(
        load("tool"), bash(f"{work}; echo mine > report.md"), bash("find assets -type f")
    )
    assert rig.texts[2] == "assets/site/app.js\n[exit code 0]"
    with tarfile.open(f"{result.out_dir}/site.tgz") as packed:
        assert packed.extractfile("assets/site/app.js").read() == b"js"
    names = ["new.md", "out/app.js", "report.md", "site.tgz"]
    assert [artifact.path for artifact in result.artifacts] == names
    [workspace] = home.glob("sessions/*/workspace")
    left = [str(path.relative_to(workspace)) for path in workspace.rglob("*") if not path.is_dir()]
    assert sorted(left) == names
    assert (workspace / "report.md").read_text() == "mine\n"


def test_a_new_link_is_delivered_as_its_file_or_warned_of(rig):
    rig.skill("tool", files={"x.py": "code"})
    links = "echo a > a; ln -s a b; mv x.py y.py; ln -s /etc/passwd far; ln -s nothing lost"
    result = rig.run(load("tool"), bash(links))
    assert delivered(result) == {"a": "a\n", "b": "a\n", "y.py": "code"}
    assert any("far, lost" in warning for warning in result.warnings)


def test_in_the_users_folder_no_link_is_left_without_its_file(rig):
    rig.skill("tool", files={"x.py": "code"})
    own = write_files(rig.folder / "own", {"a": "a"})
    result = rig.run(load("tool"), bash("ln -s a b; ln -s $SKILL_DIR/x.py c"), workspace=own)
    assert delivered(result) == {"c": "code"}
    assert (own / "b").is_symlink()


def test_a_sibling_is_reached_by_its_installed_path(rig):
    rig.skill("tool", "cat .claude/skills/other/x")
    rig.skill("other", files={"x": "hello"})
    rig.run(load("tool"), lambda _: bash(rig.texts[0]))
    assert rig.texts[1] == "hello\n[exit code 0]"
