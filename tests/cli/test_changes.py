"""Seeing and undoing what a --workspace run changed, from the command line and in a chat."""

import subprocess
from pathlib import Path

from tests.cli.screen import Screen
from tests.support.model_server import call, say
from tests.support.rig import bash, write_files


def test_a_run_lists_its_changes_and_undo_leaves_what_the_user_changed(rig):
    write_files(rig.folder / "own", {"a": b"one\r\n", "b": "old\n"})
    rig.server.script(bash(r"printf 'two\033[2K\r\n' > a; rm b; echo new > c"), say("Done."))
    said = rig.cli("run", "Go.", "--workspace", "own", *rig.flags).stderr
    assert "3 changes in own\n  changed a\n  deleted b\n  added   c\n" in said
    run_id = said.split("skillyard runs undo ")[1].strip()
    patch = subprocess.run(rig.command("runs", "diff", run_id), capture_output=True).stdout
    assert b"\n-one\r\n+two\x1b[2K\r\n" in patch
    Path("own/c").write_text("the user's")
    undone = rig.json("runs", "undo", run_id, status=1)
    assert (undone["restored"], undone["kept"]) == (["a", "b"], ["c"])


def test_a_chat_asks_with_a_diff_and_undoes_a_turn_at_a_time(rig):
    write_files(rig.folder / "own", {"a": "zero\n"})
    edit = call("edit_file", path="a", old="zero", new="one\x1b[2K")
    rig.server.script(edit, say("First."), call("write_file", path="b", text="b"), say("Second."))
    flags = "--workspace", "own", "--ask", "edit_file", *rig.flags
    with Screen(rig.command("chat", "Go.", *flags)) as screen:
        screen.expect("  | -zero\n  | +one")
        screen.expect("Allow it?")
        screen.press("y\r")
        for before, line in [
            ("changed a\n/diff shows them", "Again."),
            ("added   b", "/undo"),
            ("Put back 1 file:\n  b", "/diff"),
            ("-zero\n+one\\x1b[2K", "/undo"),
            ("Put back 1 file:\n  a", "/undo"),
            ("undone every turn", "/exit"),
        ]:
            screen.expect(before)
            screen.expect("\n>")
            screen.press(f"{line}\r")
        assert screen.finish() == 0 and "one\x1b[2K" not in screen.raw
    assert {path.name: path.read_text() for path in Path("own").iterdir()} == {"a": "zero\n"}
