"""Whether a call was not started, failed, or has an unknown outcome, and what a map does then."""

import asyncio

import pytest

from skillyard import UnknownEffect, tool
from skillyard.core.errors import NotStarted
from skillyard.testing import ScriptedModel, call
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from tests.workflows.building import agent, escalate, flow, node, open_yard, run, shell, use, when

ITEM = "/root/steps/0/items/0/body"
ONE = {"rows": [1]}
RETRY = {"attempts": 3, "backoff_s": 0}


def collecting(body, as_="all"):
    return node("map", as_, itemsPath="rows", body=body, onItemFailure="collect", failedAs="bad")


class Shop:
    """Tools that note the idempotency key of each call."""

    def __init__(self):
        self.keys, self.is_hanging = [], asyncio.Event()
        self.tools = [self.pay, self.hang, self.refuse, tool(self.look, repeatable=True)]

    async def pay(self, cents: int, idempotency_key: str):
        self.keys.append(idempotency_key)

    async def hang(self, idempotency_key: str):
        self.keys.append(idempotency_key)
        self.is_hanging.set()
        await asyncio.Event().wait()

    async def look(self):
        await asyncio.Event().wait()

    async def refuse(self):
        await self.is_hanging.wait()
        raise ValueError("No.")


@pytest.fixture
def shop():
    return Shop()


def test_bad_arguments_start_nothing_and_nobody_is_asked(shop):
    step = use("pay", "paid", args={"cents": "{item}"}, retry=RETRY)
    result = run(flow(collecting(step)), {"rows": ["many"]}, tools=shop.tools, ask=["pay"])
    error = result.output["bad"][0]["error"]
    assert (error["code"], error["reason"]) == ("call_failed", "arguments_invalid")
    assert (result.calls["tool"], result.unknown_effects) == (0, [])


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ({"authorize": lambda call: "deny"}, "denied"),
        ({"limits": {"workflow_tool_calls": 1}}, "limit"),
    ],
)
def test_a_refused_call_is_neither_retried_nor_unknown(shop, host, code):
    step = use("pay", "paid", args={"cents": 1}, retry=RETRY)
    result = run(flow(step, step), tools=shop.tools, **host)
    assert (result.error.code, result.unknown_effects) == (code, [])
    assert len(shop.keys) == (code == "limit")


def test_a_command_whose_sandbox_did_not_open_is_not_unknown_even_after_a_resume(monkeypatch):
    async def fail(*arguments):
        raise NotStarted("sandbox_failed", "It did not open.")

    monkeypatch.setattr(GuardedSandboxes, "run", fail)
    document = flow(collecting(shell("true", retry=RETRY)), escalate(when("empty", "nothing")))
    with open_yard(allow_shell=True) as yard:
        result = yard.runs.approve(yard.workflows.run(document, ONE).run_id)
    assert result.output["bad"][0]["error"]["code"] == "sandbox_failed"
    assert (result.calls["tool"], result.unknown_effects) == (1, [])
    assert not [text for text in result.warnings if "unknown" in text]


POLL = {"until": when("field_true", "done"), "interval_s": 9, "deadline_s": 5}


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (shell("exit 3"), "call_failed"),
        (use("pay", "p", args={"cents": 1}, poll=POLL), "effect_deadline_exceeded"),
        (use("look", "seen", deadline_s=0.01), "effect_deadline_exceeded"),
    ],
    ids=["exit", "poll", "late but repeatable"],
)
def test_a_map_collects_a_call_that_failed(shop, step, code):
    result = run(flow(collecting(step)), ONE, tools=shop.tools, allow_shell=True)
    assert (result.output["bad"][0]["error"]["code"], result.unknown_effects) == (code, [])
    assert not [text for text in result.warnings if "unknown" in text]


LATE = use("hang", "h", deadline_s=0.01, retry=RETRY)


@pytest.mark.parametrize(
    ("body", "step", "code"),
    [
        (LATE, ITEM, "effect_deadline_exceeded"),
        (LATE | {"poll": POLL}, ITEM, "effect_deadline_exceeded"),
        (collecting(LATE, "inner"), f"{ITEM}/items/0/body", "effect_deadline_exceeded"),
        (
            node("parallel", branches=[use("hang", "h"), use("refuse", "r")]),
            f"{ITEM}/branches/0",
            "call_failed",
        ),
        (
            node("parallel", branches=[agent(tools=["hang"]), use("refuse", "r")]),
            f"{ITEM}/branches/0",
            "call_failed",
        ),
    ],
    ids=["late", "polled", "nested", "cancelled by a branch", "an agent's"],
)
def test_an_unknown_outcome_fails_the_run_and_is_listed_with_its_key(shop, body, step, code):
    with open_yard(ScriptedModel(call("hang")), shop.tools) as yard:
        result = yard.workflows.run(flow(collecting(body)), ONE)
        assert yard.runs.result(result.run_id).unknown_effects == result.unknown_effects
    [key] = shop.keys
    assert (result.status, result.error.code) == ("failed", code)
    assert result.unknown_effects == [UnknownEffect(step, "hang", key)]


def test_a_command_that_the_hosts_limit_ends_is_unknown():
    limits = {"command_seconds": 0.05, "command_max_seconds": 0.05}
    document = flow(collecting(shell("sleep 600", retry=RETRY)))
    result = run(document, ONE, allow_shell=True, limits=limits)
    assert (result.status, result.calls["tool"]) == ("failed", 1)
    assert [(each.step, each.tool) for each in result.unknown_effects] == [(ITEM, "bash")]


class Crash(BaseException):
    pass


@pytest.mark.parametrize(
    ("answer", "status", "unknown"),
    [("fail", "completed", 1), ("retry", "completed", 0), ("cancel", "cancelled", 1)],
)
def test_what_a_person_has_failed_may_be_collected(shop, answer, status, unknown):
    def die(event):
        if event.type == "effect.prepared":
            raise Crash

    document = flow(collecting(use("pay", "paid", args={"cents": 1})))
    with open_yard(tools=shop.tools) as yard:
        with pytest.raises(Crash):
            yard.workflows.run(document, ONE, on_event=die)
        run_id = yard.runs.resume(yard.runs.list()[0].run_id).run_id
        if answer == "cancel":
            yard.runs.cancel(run_id)
        else:
            yard.runs.resolve(run_id, answer)
        result = yard.runs.result(run_id)
    assert (result.status, len(result.unknown_effects)) == (status, unknown)
    if answer == "fail":
        assert result.output["bad"][0]["error"]["code"] == "effect_outcome_unknown"
