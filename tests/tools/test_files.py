import os

import pytest

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.storage.blobs import Blobs
from skillyard.workspace.workspace import Workspace
from tests.support.model_server import call
from tests.support.rig import bash, delivered, load, write_files


def test_files_are_written_edited_read_and_listed(rig):
    result = rig.run(
        call("write_file", path="a/b.txt", text="one\r\ntwo\r\ntwo\r\n"),
        call("edit_file", path="a/b.txt", old="two", new="2"),
        call("edit_file", path="$WORKSPACE/a/b.txt", old="one\ntwo", new="1\n2"),
        call("read_file", path="a/b.txt", offset=1),
        call("list_files"),
    )
    assert "2 times" in rig.texts[1]
    assert rig.texts[3:] == ["2\r\ntwo\r\n", "a/b.txt (11 B)\n"]
    assert list(delivered(result)) == ["a/b.txt"]


@pytest.mark.parametrize("path", ["/tmp/a/x", "~/x", "$HOME/x", "${TMPDIR}/x", "$PWD/x", "link/x"])
def test_commands_and_file_tools_agree_on_a_path(rig, each_backend, path):
    rig.run(
        bash(f"mkdir /tmp/a; ln -s /tmp/a link; echo old > {path}; realpath {path} | tee where"),
        call("edit_file", path=path, old="old", new="new"),
        call("read_file", path="where"),
        lambda _: call("read_file", path=rig.texts[0].splitlines()[0]),
        lambda _: bash(f"python -c 'print(open(\"{rig.texts[0].splitlines()[0]}\").read())'"),
    )
    assert rig.texts[0] == f"{rig.texts[2]}[exit code 0]"
    assert rig.texts[3:] == ["new\n", "new\n[exit code 0]"]


def test_tmp_is_refused_where_it_is_not_the_sessions(rig):
    rig.run(call("read_file", path="/tmp/x"), settings={"read_only": True})
    assert "leads out of the workspace" in rig.texts[0]


def test_all_replaces_every_match(rig):
    write = call("write_file", path="a", text="x y x")
    result = rig.run(write, call("edit_file", path="a", old="x", new="xx", all=True))
    assert rig.texts[1] == "Replaced it 2 times. Wrote 7 B to a."
    assert delivered(result) == {"a": "xx y xx"}


@pytest.mark.parametrize(
    ("real", "asked", "named"),
    [
        ("Q3/Report.TXT", "q3/report.txt", "'Q3/Report.TXT'"),
        ("Shot 9.41\u202fAM.txt", "Shot 9.41 AM.txt", r"'Shot 9.41\u202fAM.txt'"),
        ("cafe\u0301.txt", "caf\u00e9.txt", r"'cafe\u0301.txt'"),
        ("a  b .txt", "a b.txt", "'a  b .txt'"),
    ],
)
def test_the_one_file_that_looks_like_a_name_is_used(rig, real, asked, named):
    rig.skill("notes", files={real: "skill's"})
    own = write_files(rig.folder / "own", {real: "old"})
    rig.run(
        call("skill_read_resource", skill_id="notes", resource_ref=asked),
        call("read_file", path=asked),
        call("edit_file", path=asked, old="old", new="new"),
        skills=["notes"],
        workspace=own,
    )
    note = f"[Its exact name is {named}.]\n"
    assert rig.texts[1:3] == [f"{note}skill's", f"{note}old"]
    assert ((own / real).read_text(), (own / asked).exists()) == ("new", False)


def test_several_files_that_look_like_a_name_are_named(rig):
    own = write_files(rig.folder / "own", {"a.txt": "lower", "A.txt": "upper"})
    rig.run(call("read_file", path="A.TXT"), call("read_file", path="A.txt"), workspace=own)
    assert rig.results[0].is_error
    assert "'A.txt', 'a.txt'" in rig.texts[0]
    assert rig.texts[1] == "upper"


def test_no_path_or_link_leads_out_of_the_workspace(rig):
    outside = write_files(rig.folder / "outside", {"canary": "secret"})
    paths = ["../baseline", f"{outside}/canary", "file", "folder/canary", "$TMPDIR/../baseline"]
    attempts = [call("read_file", path=path) for path in paths]
    attempts += [call("write_file", path=path, text="x") for path in [*paths, "folder/new"]]
    links = bash(f"ln -s {outside}/canary file; ln -s {outside} folder")
    rig.run(links, *attempts, call("list_files", path="folder"))
    assert all("leads out of the workspace" in text for text in rig.texts[1:])
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"canary": "secret"}


def test_a_link_swapped_in_after_the_check_is_not_followed(tmp_path):
    outside = write_files(tmp_path / "outside", {"canary": "secret"})
    area = SafeDir(write_files(tmp_path / "area", {"keep": ""}))
    os.symlink(outside, area.root / "folder")
    os.symlink(outside / "canary", area.root / "file")
    for path in ("file", "folder/canary", "../outside/canary"):
        with pytest.raises(OSError):
            area.open(path)
    with pytest.raises(OSError):
        area.write("folder/canary", [b"x"])
    area.write("file", [b"x"])
    assert (outside / "canary").read_text() == "secret"


def test_a_named_pipe_does_not_hang_a_read(rig):
    rig.run(bash("mkfifo pipe"), call("read_file", path="pipe"))
    assert "Not a regular file" in rig.texts[1]


def test_editing_a_linked_file_makes_the_workspaces_own_copy(rig):
    rig.skill("tool", files={"template.txt": "Dear X"})
    edit = call("edit_file", path="template.txt", old="X", new="all")
    result = rig.run(load("tool"), edit, call("read_file", path="$SKILL_DIR/template.txt"))
    assert (delivered(result), rig.texts[2]) == ({"template.txt": "Dear all"}, "Dear X")


def test_git_hooks_are_not_written(rig):
    folder = write_files(rig.folder / "own", {".git/config": ""})
    rig.run(call("write_file", path=".git/hooks/pre-commit", text="x"), workspace=folder)
    assert rig.results[0].is_error
    assert not (folder / ".git/hooks").exists()


def test_another_process_unlinks_only_the_untouched_skill_files(tmp_path):
    blobs = Blobs(tmp_path / "blobs")
    crashed = Workspace(tmp_path / "session", None, blobs)
    crashed.skills.add("s", dict.fromkeys(["a.md", "b.md", "x.py"], blobs.put(b"lent").sha256))
    crashed.skills.restore()
    crashed.links.link(crashed.skills, ["s"])
    (crashed.files.root / "b.md").write_text("changed")
    Workspace(tmp_path / "session", None, blobs).clean()
    assert os.listdir(crashed.files.root) == ["b.md"]
