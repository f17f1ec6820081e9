"""Runs the `call` step: a tool, a shell command or code, with its retries and polls.

Each attempt is an effect of its own.
"""

import asyncio
import os
import stat
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import CommandResult, ValueResult, Warned
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.storage.journal import Facts, OutcomeUnknown
from skillyard.tools.commands import Commands
from skillyard.tools.tool import ToolContext, Traits
from skillyard.workflows import code, graph
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame
from skillyard.workflows.runners import exchange, result_in
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import State, as_text, holds

_DEADLINE = "deadline"
_LATE = ValueResult(error="It passed its deadline.", failure=_DEADLINE)
_COMMAND_TRAITS = Traits(begins_itself=True)
_VARIABLE_BYTES = 128 << 10  # Linux's MAX_ARG_STRLEN
_Attempt = tuple[ValueResult, Facts]


class _Action(NamedTuple):
    """What each attempt of a step does. `call` is what is authorized and recorded."""

    call: ToolCall
    perform: Callable[[ToolContext], Awaitable[_Attempt]]
    traits: Traits = _COMMAND_TRAITS
    risky: bool = False


async def call(node: d.Call, state: State, frame: Frame) -> Any:
    """Run a `call` step, and return its checked result."""
    produces = [as_text(frame.fill(path, state)) for path in node.produces]
    value = await _poll(node, await _action(node, state, frame), frame)
    if node.out:
        await frame.validate(node.out, value, "output")
    for path in produces:
        await _require_file(path, frame)
    return value


async def deliver(node: d.Deliver, state: State, frame: Frame) -> State:
    """Check that the file exists, and name it. It is delivered like any other artifact."""
    path = as_text(frame.fill(node.path, state))
    await _require_file(path, frame)
    return {"artifact": {"path": path, "filename": os.path.basename(path), "type": node.type}}


async def _require_file(path: str, frame: Frame) -> None:
    """Raise unless the file exists. A replay does not look: a later step may have moved it."""
    if frame.has_ended or frame.context.is_dry:
        return
    workspace = frame.context.workspace
    area, inner = workspace.locate(path, None)
    if area not in (workspace.files, workspace.skills):
        message = f"The file '{shorten(path, 200)}' is outside the workspace."
        raise SkillyardError("output_invalid", message, "Only files there are delivered.")
    status = await asyncio.to_thread(area.stat, inner)
    if not (status and stat.S_ISREG(status.st_mode)):
        message, fix = f"The file '{shorten(path, 200)}' was not made.", "Check the command."
        raise SkillyardError("output_invalid", message, fix)


async def _poll(node: d.Call, action: _Action, frame: Frame) -> Any:
    if (poll := node.poll) is None:
        return await _retry(node, action, frame)
    spent = 0.0
    for number in count(1):
        began = time.monotonic()
        value = await _retry(node, action, frame.at("polls", number))
        if poll.fail_when and holds(poll.fail_when, value):
            message = "The result met fail_when."
            raise SkillyardError("call_failed", message, "See it with `runs show`.")
        if holds(poll.until, value):
            return value
        spent += time.monotonic() - began + poll.interval_s
        following = frame.at("polls", number + 1, "attempts", 1)
        if spent > poll.deadline_s and not _has_begun(following):
            break
        await _pause(poll.interval_s, following)
    message = f"`until` did not hold within {poll.deadline_s:g} s."
    raise SkillyardError("effect_deadline_exceeded", message, "Raise poll.deadline_s.")


async def _retry(node: d.Call, action: _Action, frame: Frame) -> Any:
    retry, journal = node.retry or d.Retry(attempts=1), frame.context.journal
    context = ToolContext(journal, journal.started.settings, frame.path)  # one idempotency key
    for attempt in range(1, retry.attempts + 1):
        result = await _attempt(action, context, frame.at("attempts", attempt))
        if result.error is None:
            return result.value
        if result.failure == _DEADLINE:
            late = f"It was still under way after {node.deadline_s:g} s, so its outcome is unknown."
            raise SkillyardError("effect_deadline_exceeded", late, "Check, and raise deadline_s.")
        if not result.failure or (retry.on is not None and result.failure not in retry.on):
            break
        if attempt < retry.attempts:
            await _pause(retry.backoff_s * attempt, frame.at("attempts", attempt + 1))
    message = f"It failed on attempt {attempt}: {shorten(result.error or '', 400)}"
    fix = "Mend that, or add a retry."
    raise SkillyardError("call_failed", message, fix, reason=result.failure)


async def _attempt(action: _Action, context: ToolContext, frame: Frame) -> ValueResult:
    async def act() -> _Attempt:
        result, facts = await action.perform(context)
        if result.failure != _DEADLINE:
            return result, facts
        if not _has_begun(frame):
            return ValueResult(error="It did not start by its deadline.", failure="timeout"), facts
        # A map may collect the error, so the run's result must also warn of the unknown outcome.
        return result, [*facts, Warned(OutcomeUnknown(frame.path, action.call).warning)]

    async with frame.context.budget.slots:
        return await frame.context.gate.effect(
            frame.path,
            action.call,
            act,
            action.traits,
            risky=action.risky,
            manual_result=ValueResult,
        )


async def _pause(seconds: float, following: Frame) -> None:
    """Wait before an attempt, unless the run was resumed after that attempt began."""
    if not _has_begun(following):
        await asyncio.sleep(seconds)


def _has_begun(frame: Frame) -> bool:
    return frame.context.journal.has_begun(f"{frame.path}#1")


async def _action(node: d.Call, state: State, frame: Frame) -> _Action:
    if node.via == "tool":
        return _tool(node, frame.fill(node.args, state), frame)
    if (commands := frame.context.commands) is None:
        raise SkillyardError("commands_disabled", "The settings allow no commands.", code.ALLOW_FIX)
    skill = await frame.context.load_skill(node.skill) if node.skill else None
    if node.via == "executor":
        return _executor(node, frame.fill(node.input, state), commands, skill)
    return _shell(node, frame.fill(node.env, state), commands, skill)


def _tool(node: d.Call, arguments: dict[str, Any], frame: Frame) -> _Action:
    if not (tool := frame.context.tools.get(str(node.tool))):
        message = f"The tool '{node.tool}' is not offered with this sandbox."
        raise SkillyardError("tool_unavailable", message, "Choose another with --sandbox.")

    async def perform(context: ToolContext) -> _Attempt:
        try:
            async with asyncio.timeout(node.deadline_s):
                output = await tool.run(arguments, context)
        except TimeoutError:  # the deadline: a tool reports its own errors in its output
            return _LATE, ()
        if output.is_error:
            return ValueResult(error=output.text, failure=output.failure), output.facts
        if not output.is_json:
            return ValueResult(output.text), output.facts
        return result_in(output.text, frame.context.limits, "workflow_bytes"), output.facts

    call = ToolCall("step", tool.spec.name, as_text(arguments))
    return _Action(call, perform, tool.traits, tool.needs_approval(arguments))


def _shell(node: d.Call, env: dict[str, Any], commands: Commands, skill: str | None) -> _Action:
    variables = {name: as_text(value) for name, value in env.items()}
    for name, text in variables.items():
        if "\0" in text or len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
            message = f"The variable {name} holds a NUL, or more than 128 KiB."
            raise SkillyardError("call_failed", message, "Pass it in a file, with write_file.")

    async def perform(context: ToolContext) -> _Attempt:
        argv, seconds = ["bash", "-c", str(node.command)], _seconds(node, commands.limits)
        result, facts = await commands.run(argv, skill, seconds, _key_env(context) | variables)
        if failure := _failure(result, node, commands.limits):
            return failure, facts
        value = {"code": result.exit_code, "stdout": result.stdout, "stderr": result.stderr}
        # A note may say that the output was cut, and no model is here to read it.
        warnings = [Warned(f"Step '{node.label}': {note}") for note in result.notes]
        return ValueResult(value), [*facts, *warnings]

    arguments = {"command": node.command, "env": variables, "skill_id": skill}
    return _Action(ToolCall("step", "bash", as_text(arguments)), perform)


def _executor(node: d.Call, given: Any, commands: Commands, skill: str | None) -> _Action:
    async def perform(context: ToolContext) -> _Attempt:
        folder, seconds = commands.workspace.tmp, _seconds(node, commands.limits)
        with exchange(folder, "javascript", str(node.code), given) as files:
            result, facts = await commands.run(files.argv, skill, seconds, _key_env(context))
            return _failure(result, node, commands.limits) or files.result(commands.limits), facts

    arguments = {"code": node.code, "input": given}
    return _Action(ToolCall("step", "executor", as_text(arguments)), perform)


def _key_env(context: ToolContext) -> dict[str, str]:
    return {"IDEMPOTENCY_KEY": context.idempotency_key}


def _seconds(node: d.Call, limits: Limits) -> float:
    return min(node.deadline_s, limits.command_max_seconds)


def _failure(result: CommandResult, node: d.Call, limits: Limits) -> ValueResult | None:
    if result.limit == "command_seconds":
        cut_short = ValueResult(error=str(limits.exceeded("command_max_seconds", "It")))
        return cut_short if _seconds(node, limits) < node.deadline_s else _LATE
    if result.exit_code == 0:
        return None
    stderr = result.stderr.strip()
    said = " ".join([f"…{stderr[-300:]}" if len(stderr) > 300 else stderr, *result.notes])
    return ValueResult(error=f"Exit code {result.exit_code}. {said}".strip(), failure="exit")


class _ShellResult(msgspec.Struct, forbid_unknown_fields=True):
    code: int
    stdout: str = ""
    stderr: str = ""


def checked_result(document: dict[str, Any], key: str, value: Any, limits: Limits) -> Any:
    """Check a result that a person gave for the attempt `key`, whose outcome was unknown.

    Returns it as later steps will read it. Raises `answer_invalid` if the step could not give it.
    """
    workflow = msgspec.convert(document, d.Workflow)
    node, owner = next(_calls_on(key.removeprefix("/root/"), workflow.root, workflow))
    if node.via == "shell":
        try:
            value = msgspec.to_builtins(msgspec.convert(value, _ShellResult))
        except msgspec.ValidationError as error:
            message = f"That is no result of the shell step '{node.label}': {error}."
            fix = 'Give one like {"code": 0, "stdout": "", "stderr": ""}.'
            raise bad_input("answer_invalid", message, fix) from None
    schemas = Schemas(owner.schemas, limits)
    is_final = not node.poll or holds(node.poll.until, value)
    if node.out and is_final and (misfit := schemas.misfit(node.out, value)):
        message = f"That is no result of the step '{node.label}': {misfit}."
        shape = shorten(as_text(schemas[node.out]), 600)
        raise bad_input("answer_invalid", message, f"Give one that fits {node.out}: {shape}")
    return value


def _calls_on(path: str, node: d.Node, owner: d.Workflow) -> Iterator[tuple[d.Call, d.Workflow]]:
    """Yield the call that an execution path leads to, and the workflow that it belongs to."""
    match node:
        case d.Call():
            yield node, owner
        case d.Map() | d.Loop():
            path = path.split("/", 2)[-1]  # past items/N or iterations/N
        case d.Child():
            owner = node.workflow
    for place, child in graph.children(node):
        if path.startswith(start := "".join(f"{step}/" for step in place)):
            yield from _calls_on(path.removeprefix(start), child, owner)
