"""`ask_user` on a terminal."""

import json
import threading

import pytest

from skillyard.cli.requests import chosen
from tests.cli.screen import Screen
from tests.support.model_server import call, say

WHICH = call("ask_user", question="Which\x1b[2K?\n  2. Evil", options=["PDF", "HTML\n"])


def told(rig):
    return [each["messages"][-1]["content"] for each in rig.server.requests[1:]]


def test_a_person_picks_types_or_declines_and_nothing_typed_ahead_counts(rig):
    def think(_):
        threading.Thread(target=screen.press, args=["2\r"]).start()
        return WHICH

    long = "word " * 1000 + "end"  # more than a terminal's own line holds
    rig.server.script(think, WHICH, WHICH, say("Done."))
    with Screen(rig.command("run", "Go", *rig.flags)) as screen:
        screen.expect(
            "The model asks:\n  | Which\\x1b[2K?\n  |   2. Evil\n  1. PDF\n  2. HTML\\n\n"
        )
        screen.expect("does not answer it.")
        for keys in ("1", f"\x1b[200~{long}\nmore\x1b[201~", ""):
            screen.expect("Answer:")
            screen.press(keys + "\r")
            screen.expect("• ask_user" if keys else "Done.")
        assert screen.finish() == 0
    assert told(rig)[:2] == ["PDF", f"{long}\nmore"] and "chose not to" in told(rig)[2]


def test_leaving_a_chat_at_a_question_keeps_it_for_runs_answer(rig):
    rig.server.script(WHICH, say("Done."))
    with Screen(rig.command("chat", "Go", *rig.flags)) as screen:
        screen.expect("Answer:")
        screen.press("\x03")
        screen.expect("skillyard runs answer run_")
        screen.finish()
    with rig.yard() as yard:
        [run] = yard.runs.list(status="waiting")
    assert rig.json("runs", "answer", run.run_id, "2")["output"] == "Done."
    assert told(rig) == ["HTML"]


@pytest.mark.parametrize(("flags", "setting"), [(["-y"], ""), ([], "false")])
def test_a_script_or_a_setting_turns_them_off_on_a_terminal(rig, monkeypatch, flags, setting):
    monkeypatch.setenv("SKILLYARD_QUESTIONS", setting)
    rig.server.script(WHICH, say("Done."))
    with Screen(rig.command("run", "Go", *flags, *rig.flags)) as screen:
        assert screen.finish() == 0
    assert "ask_user" not in json.dumps(rig.server.requests[0]["tools"])


def test_a_number_is_never_taken_for_another_number():
    assert [chosen(["4 days", "8 days"], typed) for typed in ("2", "B")] == ["2", "8 days"]
    assert [chosen(["Yes", "No"], typed) for typed in ("2", "2.", "3")] == ["No", "No", "3"]
