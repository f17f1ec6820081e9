"""A run can be cancelled and its session deleted in any state, and deleted text is erased."""

import os
from contextlib import closing

import apsw
import pytest

from skillyard import SkillyardError
from skillyard.core import chat_history
from skillyard.core.fs.safe_dir import remove_tree
from tests.support.model_server import call
from tests.support.rig import bash, load, write_files

pytestmark = pytest.mark.embedded


def replaced(make):
    def harm(path, other):
        remove_tree(path)
        make(path, other)

    return harm


def deepened(path, _):
    folder = os.open(path, os.O_RDONLY)
    for _ in range(1_100):
        os.mkdir("deep", dir_fd=folder)
        above, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)


HARMS = {
    "gone": replaced(lambda path, other: None),
    "a file": replaced(lambda path, other: path.touch()),
    "a link": replaced(lambda path, other: path.symlink_to(other)),
    "closed": lambda path, other: path.chmod(0),
    "deep": deepened,
}


def waiting(rig, **options):
    rig.skill("notes", files={"ref.md": "text"})
    steps = load("notes"), bash("touch made"), call("write_file", path="a", text="")
    result = rig.run(*steps, settings={"ask": ["write_file"]}, **options)
    assert result.status == "waiting"
    return result


def cancel_and_delete(rig, home, result):
    with rig.yard() as yard:
        cancelled = yard.runs.cancel(result.run_id)
        assert cancelled.status == "cancelled"
        yard.sessions.delete(result.session_id)
        assert yard.sessions.list() == [] == os.listdir(home / "sessions")
    return cancelled


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("part", "bot"), [("", None), ("workspace", None), ("", "default")])
def test_whatever_became_of_its_folder(rig, home, harm, part, bot, request):
    request.addfinalizer(lambda: remove_tree(home / "sessions"))  # pytest cannot go so deep
    other = write_files(rig.folder / "other", {"mine": "kept"})
    result = waiting(rig, bot=bot)
    HARMS[harm](home / "sessions" / result.session_id / part, other)
    cancel_and_delete(rig, home, result)
    assert os.listdir(other) == ["mine"]


def test_a_damaged_session_does_not_hold_up_its_bot(rig, home):
    session = rig.run(bash("touch a"), bot="default").session_id
    HARMS["a file"](home / "sessions" / session / "tmp", None)
    assert rig.run(bash("touch b"), bot="default").status == "completed"


def test_with_its_snapshot_gone_its_files_are_still_delivered(rig, home):
    result = waiting(rig)
    remove_tree(home / "blobs")
    assert "made" in [each.path for each in cancel_and_delete(rig, home, result).artifacts]


def test_with_part_of_its_record_gone(rig, home):
    result = waiting(rig, prompt="Too long to be kept in its row. " * 1000)
    remove_tree(home / "blobs")
    with rig.yard() as yard:
        yard.gc()
    assert "record is lost" in cancel_and_delete(rig, home, result).warnings[0]


def test_a_workspace_that_has_vanished_is_not_made_again(rig, home):
    (own := rig.folder / "own").mkdir()
    result = waiting(rig, workspace=own)
    remove_tree(own)
    with rig.yard() as yard, pytest.raises(SkillyardError, match="There is no folder"):
        yard.runs.approve(result.run_id)
    cancel_and_delete(rig, home, result)
    assert not own.exists()


def holders(home, word):
    files = (path for path in home.rglob("*") if path.is_file() and path.name != "reserve")
    return [path.name for path in files if word.encode() in path.read_bytes()]


def test_deleted_text_leaves_the_disk_while_another_process_has_the_ledger_open(rig, home):
    rig.bot("ada", prompt="manifestword")
    write_files(rig.folder, {"given": "inputword"})
    session = rig.run(prompt="promptword " * 500, files=["given"]).session_id
    rig.run(bash("echo botword > file"), bot="ada")
    chat_history.add("promptword " * 500)
    with rig.yard() as yard:
        yard.memory.set("kept", "keptword")
        yard.memory.set("code", "memoryword 鸚鵡")  # the index holds these as they are
        yard.memory.forget("code")
        assert not holders(home, "memoryword")
        yard.sessions.delete(session)
        assert not holders(home, "promptword")
        yard.bots.remove("ada", delete_data=True)
        yard.gc()
        for word in ("鸚", "inputword", "botword", "manifestword"):
            assert not holders(home, word), word
        assert [each.key for each in yard.memory.search("keptword")] == ["kept"]


def test_gc_erases_what_was_deleted_without_being_overwritten(rig, home):
    rig.run(prompt="promptword " * 500)
    with closing(apsw.Connection(str(home / "ledger.db"))) as db:
        db.execute("PRAGMA secure_delete=0; PRAGMA foreign_keys=1; DELETE FROM sessions").fetchall()
    assert holders(home, "promptword")
    with rig.yard() as yard:
        yard.gc()
    assert not holders(home, "promptword")


def test_gc_removes_what_a_killed_import_left(rig, home):
    rig.run(bash("touch own"), bot="default")
    [bot] = (home / "bots").iterdir()
    write_files(bot.with_suffix(".moving"), {"workspace/half": "12345"})
    with rig.yard() as yard:
        assert yard.gc().workspaces == 5
    assert list((home / "bots").iterdir()) == [bot] and (bot / "workspace/own").exists()
