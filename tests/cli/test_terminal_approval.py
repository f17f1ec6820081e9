"""`run --ask` on a terminal."""

import threading

import pytest

from tests.cli.screen import Screen
from tests.support.model_server import say
from tests.support.rig import bash


def asking(rig, command):
    rig.server.script(bash(command), say("Done."))
    return Screen(rig.command("run", "Go", "--ask", "bash", "--out", "out", *rig.flags))


@pytest.mark.parametrize(("answer", "runs"), [("y", True), ("n", False), ("", False)])
def test_a_command_runs_only_after_a_yes(rig, answer, runs):
    with asking(rig, "echo hi > a.txt") as screen:
        screen.expect("bash needs your approval:\n  command: echo hi > a.txt\nAllow it? [y/N]")
        screen.press(answer + "\r")
        assert screen.finish() == 0
    assert (rig.folder / "out/a.txt").exists() == runs
    assert ("denied" in rig.server.requests[1]["messages"][-1]["content"]) != runs


@pytest.mark.parametrize("early", ["y\r", "y", "x\ry\r" * 3000], ids=["line", "key", "long paste"])
def test_keys_typed_ahead_do_not_answer(rig, early):
    def think(_):
        threading.Thread(target=screen.press, args=[early]).start()
        return bash("echo hi > a.txt")

    rig.server.script(think, say("Done."))
    with Screen(rig.command("run", "Go", "--ask", "bash", "--out", "out", *rig.flags)) as screen:
        screen.expect("does not answer it.\nAllow it? [y/N]")
        screen.press("\r")
        assert screen.finish() == 0
    assert "denied" in rig.server.requests[1]["messages"][-1]["content"]


def test_the_whole_command_is_shown_with_what_is_invisible_spelled_out(rig):
    long = "x" * 500
    with asking(rig, f"echo a\r\x1b[2Kls\u202e\u200b\u00a0\necho {long}") as screen:
        screen.expect(rf"  command: echo a\r\x1b[2Kls\u202e\u200b\xa0{chr(10)}  | echo {long}")
        screen.expect("Allow it?")
        assert "\x1b[2K" not in screen.raw and "\u202e" not in screen.raw


def test_ctrl_c_at_the_question_leaves_the_run_waiting(rig):
    with asking(rig, "true") as screen:
        screen.expect("Allow it?")
        screen.interrupt()
        screen.expect("skillyard runs approve run_")
        assert screen.finish() == 3
