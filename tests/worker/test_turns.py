"""Scopes take turns at a worker's slots."""

import asyncio

import pytest

from skillyard import Scope, Worker
from skillyard.api.yard import services_of
from skillyard.core.clock import now_ms
from skillyard.core.events import RunQueued
from skillyard.core.messages import AssistantMessage
from skillyard.server.fair_slots import FairSlots
from skillyard.storage import queue
from skillyard.storage.ledger import new_id
from skillyard.worker.turns import in_turn
from tests.support.model_server import say


class Held:
    """A model that answers a call only when the test lets it. It notes the last letter of each."""

    name = "held"

    def __init__(self):
        self.calls = asyncio.Queue()

    async def respond(self, request, on_text):
        self.calls.put_nowait((request.messages[-1].text.strip()[-1], go := asyncio.Event()))
        await go.wait()
        return AssistantMessage("Done.")


async def submit(yard, scope, count):
    """All but the first are copies, which is much quicker."""
    own = yard.with_scope(Scope(user=scope))
    started = (await own.runs.aevents((await own.asubmit(scope)).run_id))[0].data
    ledger, facts = services_of(own).ledger, [started, RunQueued(background=True)]
    ids = [(new_id("ses"), new_id("run")) for _ in range(count - 1)]
    await asyncio.gather(*(queue.join(ledger, *each, facts, now_ms()) for each in ids))


@pytest.mark.parametrize("by", ["ledger", pytest.param("temporal", marks=pytest.mark.cluster)])
def test_with_1000_runs_of_one_scope_queued_another_scopes_gets_the_next_free_slot(rig, by):
    async def main(yard):
        await submit(yard, "a", 1000)
        worker = asyncio.create_task(Worker(yard, slots=2).run())
        try:
            async with asyncio.timeout(120):
                held, order = [await model.calls.get() for _ in range(2)], ""
                await submit(yard, "b", 1)
                for _ in range(4):
                    held.pop(0)[1].set()
                    held.append(await model.calls.get())
                    order += held[-1][0]
                return order
        finally:
            worker.cancel()
            await asyncio.wait([worker])

    with rig.yard(model=(model := Held())) as yard:
        assert asyncio.run(main(yard)) == "baaa"


def test_one_slot_goes_round_the_scopes_and_each_keeps_its_order(rig):
    rig.server.script(*[say("Done.")] * 7)
    with rig.yard() as yard:
        for task in ("a1", "a2", "a3", "a4", "b1", "b2", "c1"):
            yard.with_scope(Scope(user=task[0])).submit(task)
        asyncio.run(Worker(yard, slots=1).drain())
    assert " ".join(rig.sent(n)[-2:] for n in range(7)) == "a1 b1 c1 a2 b2 a3 a4"


@pytest.mark.parametrize(
    ("runs", "freed_at", "expected"),
    [
        ("A1 A2 a3 b4 b5 b6", {}, "b4 b5 a3 b6"),
        ("a1 A2 b3", {}, "b3 a1"),
        ("a1 b2", {"a": 3}, "b2 a1"),
        ("a1 b4", {"a": 3}, "a1 b4"),  # so a stream of newcomers starves nobody
    ],
)
def test_the_scope_with_the_fewest_slots_is_next_and_then_the_longest_wait(
    runs, freed_at, expected
):
    def run(name):
        """A letter for its scope, a capital if it is under way, and when it was queued."""
        status = "running" if name[0].isupper() else "queued"
        scope, at = name[0].lower(), int(name[1])
        return queue.QueuedRun(name, scope, name, "", status, 1, 0, None, at, at, None)

    order = in_turn(map(run, runs.split()), freed_at)
    assert " ".join(each.run_id for each in order if each.status == "queued") == expected


def test_requests_that_join_no_queue_take_turns_too_and_a_cancelled_one_loses_no_slot():
    async def main():
        slots, order = FairSlots(1), []

        async def request(name):
            async with slots.slot(Scope(user=name[0])):
                order.append(name)
                await asyncio.sleep(0)

        names = ("a1", "a2", "a3", "a4", "b1", "b2", "c1")
        tasks = [asyncio.create_task(request(name)) for name in names]
        await asyncio.sleep(0)
        tasks[2].cancel()
        await asyncio.wait(tasks, timeout=60)
        return " ".join(order)

    assert asyncio.run(main()) == "a1 b1 c1 a2 b2 a4"
