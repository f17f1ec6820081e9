"""Makes one attempt at a call, as an effect of its own, and says how it went."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from skillyard.core.errors import NotStarted, SkillyardError, did_you_mean
from skillyard.core.events import CommandResult, ValueResult, Warned
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.storage.journal import Facts, OutcomeUnknown, begin_effect
from skillyard.tools.tool import CallContext, Traits
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame
from skillyard.workflows.outcomes import CUT_SHORT, DEADLINE
from skillyard.workflows.runners import result_in
from skillyard.workflows.state import as_text

BAD_ARGUMENTS = "arguments_invalid"
_LATE = ValueResult(error="It passed its deadline.", failure=DEADLINE)
_COMMAND_TRAITS = Traits(begins_itself=True)
Attempt = tuple[ValueResult, Facts]


class Action(NamedTuple):
    """What each attempt of a step does. `call` is what is authorized and recorded."""

    call: ToolCall
    perform: Callable[[CallContext, Frame], Awaitable[Attempt]]
    traits: Traits = _COMMAND_TRAITS
    risky: bool = False
    misfit: str = ""
    """Why its arguments are sure to fail."""


async def attempt_once(action: Action, key: str, frame: Frame) -> ValueResult:
    """Make the call once, at the frame's path. `key` gives its idempotency key."""
    journal = frame.context.journal
    if action.misfit and not has_begun(frame):  # before anyone is asked to approve it
        raise bad_arguments(action.misfit, "Correct the step, or what it is given.")

    async def act() -> Attempt:
        folder = frame.context.workspace.files.root
        context = CallContext(journal, journal.started.settings, folder, key)
        try:
            result, facts = await action.perform(context, frame)
        except NotStarted as error:
            if has_begun(frame):  # so that the ledger, too, holds no doubt
                await journal.settle(await begin_effect(), ValueResult(error=str(error)))
            raise
        if result.failure not in (DEADLINE, CUT_SHORT):
            return result, facts
        if not has_begun(frame):
            return ValueResult(error="It did not start by its deadline.", failure="timeout"), facts
        if frame.context.outcomes.in_doubt(frame.path):
            facts = [*facts, Warned(OutcomeUnknown(frame.path, action.call).warning)]
        return result, facts

    return await frame.context.gate.effect(
        frame.path, action.call, act, action.traits, risky=action.risky, manual_result=ValueResult
    )


def bad_arguments(message: str, fix: str) -> SkillyardError:
    return SkillyardError("call_failed", message, fix, reason=BAD_ARGUMENTS)


def has_begun(frame: Frame) -> bool:
    return frame.context.journal.has_begun(f"{frame.path}#1")


def tool_action(name: str, arguments: dict[str, Any], seconds: float, frame: Frame) -> Action:
    if not (tool := frame.context.tools.get(name)):
        message = f"The tool '{shorten(name, 100)}' is not offered in this run."
        fix = did_you_mean(name, frame.context.tools) + "Check its name, and --sandbox."
        raise SkillyardError("tool_unavailable", message, fix)

    async def perform(context: CallContext, frame: Frame) -> Attempt:
        try:
            async with asyncio.timeout(seconds):
                output = await tool.run(arguments, context)
        except TimeoutError:  # the deadline: a tool reports its own errors in its output
            return _LATE, ()
        if output.is_error:
            failure = BAD_ARGUMENTS if output.meant else output.failure
            return ValueResult(error=output.text, failure=failure), output.facts
        if not output.is_json:
            return ValueResult(output.text), output.facts
        return result_in(output.text, frame.context.limits, "workflow_bytes"), output.facts

    call = ToolCall("step", tool.spec.name, as_text(arguments))
    risky, misfit = tool.needs_approval(arguments), tool.argument_error(arguments)
    return Action(call, perform, tool.traits, risky, misfit)


def key_env(context: CallContext) -> dict[str, str]:
    return {"IDEMPOTENCY_KEY": context.idempotency_key}


def command_seconds(node: d.Call, limits: Limits) -> float:
    return min(node.deadline_s, limits.command_max_seconds)


def command_failure(result: CommandResult, node: d.Call, limits: Limits) -> ValueResult | None:
    if result.limit == "command_seconds":
        cut_short = ValueResult(None, str(limits.exceeded("command_max_seconds", "It")), CUT_SHORT)
        return cut_short if command_seconds(node, limits) < node.deadline_s else _LATE
    if result.exit_code == 0:
        return None
    stderr = result.stderr.strip()
    said = " ".join([f"…{stderr[-300:]}" if len(stderr) > 300 else stderr, *result.notes])
    return ValueResult(error=f"Exit code {result.exit_code}. {said}".strip(), failure="exit")
