"""What a model's command prints while it runs: on a terminal, in a pipe and over HTTP."""

import asyncio
import json
import re

import pytest

from skillyard.api.feed import Feed
from skillyard.core.events import VERSION, CommandOutput, Event
from tests.cli.screen import Screen
from tests.support.model_server import say
from tests.support.rig import bash
from tests.support.waiting import eventually

UNTIL_TOLD = "until [ -e go ]; do sleep 0.05; done"


def test_a_terminal_shows_the_last_lines_and_then_clears_them(rig):
    (work := rig.folder / "work").mkdir()
    printing = r"seq 101 120; printf 'old\rn\033[2Jew\033]0;title\007\n'"
    rig.server.script(bash(f"{printing}; {UNTIL_TOLD}"), say("Done."))
    with Screen(rig.command("run", "Go", "--workspace", work, *rig.flags)) as screen:
        screen.expect("  117\n  118\n  119\n  120\n  new\n")
        (work / "go").touch()
        assert screen.finish() == 0
    assert "\x1b[2J" not in screen.raw and "\x1b]" not in screen.raw and "116" not in screen.text
    assert "\x1b[5F\x1b[J" in screen.raw.rpartition("  new")[2].partition("Done.")[0]


@pytest.mark.slow
def test_a_pipe_gets_it_only_with_jsonl_and_input_can_be_left_unread(rig):
    rig.server.script(*[bash("echo $((6 * 7))nd"), say("Done.")] * 2)
    plain = rig.cli("run", "Go", "--no-stdin", *rig.flags, stdin="Not for the model.")
    assert (plain.stdout, "42nd" in plain.stderr, rig.sent()) == ("Done.\n", False, "Go")
    events = map(json.loads, rig.cli("run", "Go", "--jsonl", *rig.flags).stdout.splitlines())
    assert [e["data"]["text"] for e in events if e["type"] == "command.output"] == ["42nd\n"]


def test_the_end_of_a_background_command_is_said(rig):
    rig.server.script(bash("sleep 600", background=True), say("Done."))
    assert re.search(r"^  Process \w+ ended\. ", rig.cli("run", "Go", *rig.flags).stderr, re.M)


@pytest.mark.slow
def test_the_event_stream_has_it_while_the_command_runs(rig, served):
    api = served.start().api
    rig.server.script(bash("while sleep 0.05; do echo tick; done"))
    run = f"/v1/runs/{api.post('/v1/runs', json={'prompt': 'Go.'}).json()['run_id']}"
    with api.stream("GET", f"{run}/events") as answer:
        lines = answer.iter_lines()
        assert "event: command.output" in lines
        assert json.loads(next(lines).removeprefix("data: "))["data"]["text"].startswith("tick\n")
    api.post(f"{run}/cancel")
    eventually(lambda: api.get(run).json()["status"] == "cancelled")


def test_a_follower_that_falls_behind_is_kept_only_so_much(rig):
    async def follow(yard):
        feed, run_id = Feed(), (await yard.asubmit("Go.")).run_id
        batches = feed.follow(yard, run_id, 0)
        for event in await anext(batches):
            feed.publish(event)
        piece = Event(
            VERSION, run_id, None, "", "command.output", CommandOutput("1", "stdout", "a")
        )
        for _ in range(1000):
            feed.publish(piece)
        texts = [event.data.text for event in await anext(batches)]
        feed.publish(piece)
        assert await anext(batches) == [piece]
        await batches.aclose()
        return texts

    with rig.yard() as yard:
        assert asyncio.run(follow(yard)) == ["a"] * 64 + ["\n[… some not shown]\n"]
