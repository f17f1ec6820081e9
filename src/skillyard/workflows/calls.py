"""The `call` step: attempts, retries and polls, each of them an effect of its own."""

import asyncio
import os
import stat
import time
from itertools import count
from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.events import ValueResult, Warned
from skillyard.core.text import shorten
from skillyard.storage.journal import OutcomeUnknown
from skillyard.storage.requests import effect_or_ask
from skillyard.workflows import document as d
from skillyard.workflows.predicates import holds
from skillyard.workflows.state import State, as_text
from skillyard.workflows.transports import DEADLINE, Attempt, Transport, transport_for
from skillyard.workflows.world import Frame


async def call(node: d.Call, state: State, frame: Frame) -> Any:
    produces = [as_text(frame.fill(path, state)) for path in node.produces]
    value = await _polled(node, await transport_for(node, state, frame), frame)
    if node.out:
        await frame.require(node.out, value, "output")
    for path in produces:
        await _require_file(path, frame)
    return value


async def deliver(node: d.Deliver, state: State, frame: Frame) -> State:
    """The file arrives as every artifact does. This makes sure of it, and names it."""
    path = as_text(frame.fill(node.path, state))
    await _require_file(path, frame)
    return {"artifact": {"path": path, "filename": os.path.basename(path), "type": node.type}}


async def _polled(node: d.Call, transport: Transport, frame: Frame) -> Any:
    if node.poll is None:
        return await _retried(node, transport, frame)
    poll, spent = node.poll, 0.0
    for number in count(1):
        began = time.monotonic()
        value = await _retried(node, transport, frame.down("polls", number))
        if poll.fail_when and holds(poll.fail_when, value):
            raise SkillyardError(
                "call_failed", "The result met fail_when.", "See it with `runs show`."
            )
        if holds(poll.until, value):
            return value
        spent += time.monotonic() - began + poll.interval_s
        following = frame.down("polls", number + 1, "attempts", 1)
        if spent > poll.deadline_s and not _has_begun(following):
            break
        await _pause(poll.interval_s, following)
    message = f"`until` did not hold within {poll.deadline_s:g} s."
    raise SkillyardError("effect_deadline_exceeded", message, "Raise poll.deadline_s.")


async def _retried(node: d.Call, transport: Transport, frame: Frame) -> Any:
    retry, journal = node.retry or d.Retry(attempts=1), frame.world.journal
    same_key = journal.idempotency_key(frame.path)
    for attempt in range(1, retry.attempts + 1):
        result = await _attempt(transport, same_key, frame.down("attempts", attempt))
        if result.error is None:
            return result.value
        if result.failure == DEADLINE:
            message = (
                f"It was still under way after {node.deadline_s:g} s, so its outcome is unknown."
            )
            raise SkillyardError(
                "effect_deadline_exceeded", message, "Check, and raise deadline_s."
            )
        if not result.failure or (retry.on is not None and result.failure not in retry.on):
            break
        if attempt < retry.attempts:
            await _pause(retry.backoff_s * attempt, frame.down("attempts", attempt + 1))
    message = f"It failed on attempt {attempt}: {shorten(result.error or '', 400)}"
    raise SkillyardError(
        "call_failed", message, "Mend that, or add a retry.", reason=result.failure
    )


async def _attempt(transport: Transport, same_key: str, frame: Frame) -> ValueResult:
    world, call = frame.world, transport.call

    async def act() -> Attempt:
        result, facts = await transport.act(same_key)
        if result.failure == DEADLINE and not _has_begun(frame):
            return ValueResult(error="It did not start by its deadline.", failure="timeout"), facts
        if result.failure == DEADLINE:  # a map may collect the error, and the result must still say
            return result, [*facts, Warned(OutcomeUnknown(frame.path, call).warning)]
        return result, facts

    async with world.budget.slots:
        if not _has_begun(frame):
            refusal = await world.gate.refusal(frame.path, call, risky=transport.risky)
            if refusal:
                raise SkillyardError("denied", refusal)
        return await effect_or_ask(
            world.journal,
            frame.path,
            call,
            act,
            ValueResult,
            repeatable=transport.repeatable,
            deferred=transport.deferred,
        )


async def _pause(seconds: float, following: Frame) -> None:
    """Not again on a resume, if what it waited for has begun."""
    if not _has_begun(following):
        await asyncio.sleep(seconds)


def _has_begun(frame: Frame) -> bool:
    return frame.world.journal.has_begun(f"{frame.path}#1")


async def _require_file(path: str, frame: Frame) -> None:
    """A later step may move it, so a resumed run does not look again."""
    if frame.has_ended:
        return
    area, inner = frame.world.workspace.locate(path, None)
    status = await asyncio.to_thread(area.stat, inner)
    if not (status and stat.S_ISREG(status.st_mode)):
        message, fix = f"The file '{shorten(path, 200)}' was not made.", "Check the command."
        raise SkillyardError("output_invalid", message, fix)
