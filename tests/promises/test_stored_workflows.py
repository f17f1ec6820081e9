"""A workflow run of format 1 keeps the course that it took under that release's rules."""

import json
import os
from contextlib import closing

import apsw
import pytest

from skillyard.testing import ScriptedModel
from tests.workflows.building import (
    Judge,
    agent,
    child,
    escalate,
    flow,
    node,
    open_yard,
    put,
    submit,
    when,
)

pytestmark = pytest.mark.embedded

CHECK = {"Check": {"properties": {"text": {"type": "boolean", "description": "Is it true?"}}}}


def document(*, absent, loop, describe, odd):
    looped = node("loop", body=put("no", False), until=when("field_true", "no"), maxIters=1, **loop)
    routed = node("route", valuePath="odd", otherwise="b", branches={"b": {"body": put("b", 1)}})
    return flow(
        put("text", f"<{absent}>"),
        node("sift", "s", itemsPath="items", out="Rating", describe=describe),
        agent(verify={"out": "Check"}),
        put("odd", odd),
        routed,
        escalate(when("field_equals", "odd", value="y")),
        escalate(when("field_true", "yes"), f"<{absent}>"),
        child(looped, input={}),
        schemas=CHECK,
    )


def test_a_waiting_run_goes_on_although_its_steps_would_now_differ():
    """Today's code records what the release did. The ledger is then given the release's input."""
    today = document(absent="null", loop={"onMaxIters": "continue"}, describe=None, odd="x")
    then = document(absent="{gone?}", loop={}, describe="{item}", odd="x")
    model = ScriptedModel(submit(text="REJECTED"), submit(text="Hi"))
    judge = Judge({"0.urgent": True}, {"text": False}, {"text": True})
    with open_yard(model, judge=judge) as yard:
        run_id = yard.workflows.run(today, {"items": ["a"], "yes": True}).run_id
    with closing(apsw.Connection(f"{os.environ['SKILLYARD_HOME']}/ledger.db")) as db:
        db.execute("UPDATE events SET v = 1, data = replace(data, 'REJECTED', 'unknown')")
        edit = "UPDATE events SET data = json_set(data, ?, json(?)) WHERE data LIKE ?"
        db.execute(edit, ("$.job.document", json.dumps(then), '%"document"%'))
        db.execute(edit, ("$.result.value", "[1]", '%"value":"x"}%clock%'))
    with open_yard(model, judge=judge) as yard:
        result = yard.runs.approve(run_id)
    assert (result.status, result.error) == ("completed", None)
    assert [result.output[key] for key in ("text", "draft", "odd")] == [
        "<null>",
        {"text": "Hi"},
        [1],
    ]
