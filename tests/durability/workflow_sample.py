"""A workflow with some of everything, a host for it, and what must be true at its end.

As a program, it takes one step and prints its events: `SETTINGS [RUN]`.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import msgspec

from skillyard import Skillyard
from skillyard.core.events import ModelCall, Prepared, Settled, facts_of
from tests.durability.workflow_parts import (
    agent,
    both,
    chain,
    collecting,
    flow,
    gate,
    judge,
    use,
    writer,
)
from tests.support.model_server import judged

RETRY = {"retry": {"attempts": 2, "backoff_s": 0.001, "on": ["connection"]}}
UNTIL = {"predicate": "field_true", "path": "ready"}
POLL = {"poll": {"until": UNTIL, "interval_s": 0.001, "deadline_s": 600}, "deadline_s": 60}
CODE = "lambda s: [s['all'], s['failed'][0]['item'], s['draft'], s['rating'], s['status']]"
DOCUMENT = flow(
    both(
        collecting("names", use("fetch", more=RETRY, name="{item}")),
        chain(agent("cats", ["note"], verify={"out": "Check"}), judge("{draft.text}")),
        chain(gate("Go on?"), use("status", more=POLL, name="job")),
    ),
    {"node": "code", "label": "sum", "language": "python", "code": CODE, "as": "out"},
    output="out",
)
INPUT = {"names": ["a", "bad", "c"]}
OUTPUT = [["A", None, "C"], "bad", {"text": "cats 2"}, {"good": True}, {"ready": True}]
LOG = Path("calls.log")


def logged(tool, name, key):
    """Gives the keys of all such calls so far. The file outlives a process."""
    with LOG.open("a") as log:
        log.write(f"{tool} {name} {key}\n")
    lines = (line.split() for line in LOG.read_text().splitlines())
    return [line[2] for line in lines if line[:2] == [tool, name]]


async def fetch(name: str, idempotency_key: str):
    if len(logged("fetch", name, idempotency_key)) == 1 and name == "c":
        raise ConnectionError("reset")
    if name == "bad":
        raise ValueError("no such name")
    return name.upper()


async def status(name: str, idempotency_key: str):
    return {"ready": len(set(logged("status", name, idempotency_key))) > 1}


async def note(name: str, idempotency_key: str):
    logged("note", name, idempotency_key)
    return "noted"


def _host(**settings):
    return Skillyard(tools=[fetch, status, note], allow_code=True, **settings)


def _settings(rig):
    return rig.settings | {"base_url": rig.server.url, "skill_dirs": [str(rig.skills)]}


def go_on(yard, run_id, on_event=None):
    """What a user would do next."""
    if run_id is None:
        return yard.workflows.run(DOCUMENT, INPUT, on_event=on_event)
    if not (waiting := yard.runs.result(run_id).waiting):
        return yard.runs.resume(run_id, on_event=on_event)
    options = {"request_id": waiting[0].request_id, "on_event": on_event}
    if waiting[0].reason == "outcome_unknown":
        return yard.runs.resolve(run_id, "retry", **options)
    return yard.runs.approve(run_id, **options)


def _reply(body):
    if body.get("tools"):
        return writer("note")(body)
    return judged(good="cats 2" in json.dumps(body))(body)


class Sample:
    events, seconds_between = 55, 0.003

    def __init__(self, rig, name=None):
        self.rig, self.server, self.run_id = rig, rig.server, None
        self.server.requests.clear()
        self.server.script(*[_reply] * 30)
        LOG.write_text("")

    @staticmethod
    def host(rig):
        return _host(**_settings(rig))

    def command(self, yard):
        arguments = [json.dumps(_settings(self.rig)), *filter(None, [self.run_id])]
        return None if self.is_over(yard) else [sys.executable, "-m", __name__, *arguments]

    def see(self, event):
        self.run_id = event["run_id"]

    def is_over(self, yard):
        return self.run_id and yard.runs.result(self.run_id).status not in (
            "waiting",
            "interrupted",
        )

    def finish(self, yard):
        while not self.is_over(yard):
            self.run_id = go_on(yard, self.run_id).run_id
        return self.check(yard)

    def check(self, yard):
        """Gives the tools whose outcome a person was asked about."""
        result, events = yard.runs.result(self.run_id), yard.runs.events(self.run_id)
        assert (result.status, result.error, result.output) == ("completed", None, OUTPUT)
        assert (result.calls["agent"], result.calls["judge"]) == (1, 3)
        for kind, field in (("step.started", "path"), ("effect.settled", "key")):
            marks = [getattr(event.data, field) for event in events if event.type == kind]
            assert len(marks) == len(set(marks)) > 0
        self._check_model(events)
        return _check_tools(events)

    def _check_model(self, events):
        """Three rounds and three judgements, and one more for each that was cut short."""
        cut_short, under_way = 0, set()
        for event in events:
            match event.data:
                case Prepared(key, ModelCall()):
                    under_way.add(key)
                case Settled(key):
                    under_way.discard(key)
            cut_short += len(under_way) * (event.type == "run.resumed")
        assert 6 <= len(self.server.requests) <= 6 + cut_short


def _check_tools(events):
    """A call is made once, unless a person was asked and said to make it again."""
    made = Counter(" ".join(line.split()[:2]) for line in LOG.read_text().splitlines())
    doubts = [e.data for e in events if getattr(e.data, "reason", "") == "outcome_unknown"]
    again = Counter(f"{doubt.tool} {doubt.arguments['name']}" for doubt in doubts)
    assert made.pop("note cats", 0) <= 1  # an agent is told of a doubt, and this one goes on
    once = Counter({"fetch a": 1, "fetch bad": 1, "fetch c": 2, "status job": 2})
    assert once <= made <= once + again
    unsettled = {step.key for step in facts_of(events, Prepared)}
    unsettled -= {step.key for step in facts_of(events, Settled)}
    assert unsettled == {doubt.key for doubt in doubts}
    return set(again)


if __name__ == "__main__":
    with _host(**json.loads(sys.argv[1])) as yard:
        go_on(
            yard,
            next(iter(sys.argv[2:]), None),
            lambda event: print(msgspec.json.encode(event).decode(), flush=True),
        )
