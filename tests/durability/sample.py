"""A run with some of everything, a way to take it to its end, and what must then be true."""

import hashlib
import json
import os
import re
from pathlib import Path

import msgspec

from skillyard.core.events import Prepared, Settled, facts_of
from skillyard.core.paths import data_dir
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, load, write_files

TALLY = '#!/bin/sh\nwc -l < "$1" >> tally.txt\n'
REPLIES = [
    load("tally"),
    calls(
        ("read_file", {"path": "data.csv"}),
        ("skill_read_resource", {"skill_id": "tally", "resource_ref": "notes.md"}),
    ),
    calls(
        ("write_file", {"path": "docs/plan.md", "text": "plan\n"}),
        ("bash", {"command": "scripts/tally.sh data.csv"}),
    ),
    call("edit_file", path="data.csv", old="a,b", new="DENIED"),
    call("edit_file", path="data.csv", old="a,b", new="a,b,c"),
    bash('echo once >> "$SKILL_DIR/log.txt"'),
    say("Done."),
]
# Each unrepeatable step, with its file and what that holds if the step was done exactly once.
WRITES = {
    "3.1": ("docs/plan.md", "plan\n"),
    "3.2": ("tally-2.txt", "2\n"),
    "5.1": ("data.csv", "a,b,c\n1,2\n"),
    "6.1": ("tally/log.txt", "once\n"),
}
KEYS = ["1", "1.1", "2", "2.1", "2.2", "3", "3.1", "3.2", "4", "4.1", "5", "5.1", "6", "6.1", "7"]


def files_in(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file())
    return {str(p.relative_to(folder)): "link" if p.is_symlink() else p.read_text() for p in found}


def as_json(events):
    return json.loads(msgspec.json.encode(events))


def _reply(body):
    """From the history alone, so a request that is made again gets the same answer."""
    return REPLIES[sum(message["role"] == "assistant" for message in body["messages"])]


class Turn:
    """`seen` is for the stored events that a process reported before it died."""

    def __init__(self, rig, name):
        self.rig, self.out, self.seen, self.run_id = rig, rig.folder / name, [], None

    @staticmethod
    def host(rig):
        return rig.yard()

    def see(self, event):
        if event.get("seq"):
            self.run_id = event["run_id"]
            self.seen.append(event)

    def completed(self, yard):
        """Gives the result and the events, which must hold all that was seen."""
        result, events = yard.runs.result(self.run_id), yard.runs.events(self.run_id)
        assert (result.status, result.output) == ("completed", "Done.")
        stored = as_json(events)
        assert [stored[event["seq"] - 1] for event in self.seen] == self.seen
        return result, events


class Sample(Turn):
    events, seconds_between = 55, 0.02

    def __init__(self, rig, name="out"):
        rig.skill("tally", files={"scripts/tally.sh": TALLY, "notes.md": "Notes.\n"})
        write_files(rig.folder, {"data.csv": "a,b\n1,2\n"})
        super().__init__(rig, name)
        self.prompt = f"Count for {name}."
        write_files(self.out, {"tally.txt": "The user's own.\n"})
        rig.server.script(*[_reply] * 50)

    @staticmethod
    def host(rig):
        return rig.yard(ask=["edit_file"])

    def verb(self, yard):
        """What a user would do next, or None at the end."""
        if self.run_id is None:
            return "run"
        result = yard.runs.result(self.run_id)
        if result.status == "waiting":
            [request] = result.waiting
            return "deny" if request.arguments["new"] == "DENIED" else "approve"
        return "resume" if result.status == "interrupted" else None

    def words(self, verb):
        if verb != "run":
            return ["runs", verb, self.run_id, "--jsonl"]
        task = [self.prompt, "-f", "data.csv", "--out", self.out, "--ask", "edit_file"]
        return ["run", *task, *self.rig.flags, "--jsonl"]

    def command(self, yard):
        verb = self.verb(yard)
        return verb and self.rig.command(*self.words(verb))

    def step(self, yard, verb):
        def watch(event):
            self.see(as_json(event))

        if verb == "run":
            return yard.run(self.prompt, files=["data.csv"], out=self.out, on_event=watch)
        return getattr(yard.runs, verb)(self.run_id, on_event=watch)

    def finish(self, yard):
        while verb := self.verb(yard):
            self.step(yard, verb)
        return self.check(yard)

    def check(self, yard):
        """Gives the steps whose outcome is unknown."""
        result, events = self.completed(yard)
        for kind in (Prepared, Settled):
            assert sorted(fact.key for fact in facts_of(events, kind)) == KEYS
        unknown = self._check_results(result, events)
        self._check_files(result, unknown)
        return unknown

    def _check_results(self, result, events):
        unknown, open_steps = set(), set()
        for event in events:
            if event.type == "effect.prepared" and not event.data.repeatable:
                open_steps.add(event.data.key)
            elif event.type == "effect.settled":
                open_steps.discard(event.data.key)
            elif event.type == "run.resumed":
                unknown |= open_steps
        histories = (body["messages"] for body in self.rig.server.requests)
        ours = (history for history in histories if history[1]["content"].endswith(self.prompt))
        shown = [[m["content"] for m in history if m["role"] == "tool"] for history in ours]
        shown.sort(key=len)
        told = dict(zip((key for key in KEYS if "." in key), shown[-1], strict=True))
        assert all(history == shown[-1][: len(history)] for history in shown)
        assert {key for key, text in told.items() if "outcome is unknown" in text} == unknown
        warned = re.findall(r"outcome of step (\S+) is unknown", "\n".join(result.warnings))
        assert sorted(warned) == sorted(unknown)
        assert "a,b\n1,2" in told["2.1"] and "Notes." in told["2.2"] and "denied" in told["4.1"]
        return unknown

    def _check_files(self, result, unknown):
        made = files_in(self.out)
        assert made.pop("tally.txt") == "The user's own.\n"
        hashes = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in made.items()}
        assert {each.path: each.sha256 for each in result.artifacts} == hashes

        session = data_dir() / "sessions" / result.session_id
        kept = files_in(session / "workspace") | files_in(session / "skills")
        if "tally.txt" in kept:
            kept["tally-2.txt"] = kept.pop("tally.txt")
        assert kept == made  # the input's copy is dropped until the next run
        assert not [name for name in os.listdir(session) if name.startswith(".")]

        for key, (path, text) in WRITES.items():
            assert made.pop(path, None) in ((text, "", None) if key in unknown else (text,)), key
        assert made == {}
