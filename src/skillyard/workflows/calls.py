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
from skillyard.storage.approvals import effect_or_ask
from skillyard.storage.journal import Facts, OutcomeUnknown
from skillyard.tools.commands import Commands
from skillyard.tools.toolbox import DEFERRED
from skillyard.workflows import code, graph
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import State, as_text, holds

DEADLINE = "deadline"
_LATE = ValueResult(error="It passed its deadline.", failure=DEADLINE)
_KEY = "IDEMPOTENCY_KEY"
_VARIABLE_BYTES = 128 << 10  # Linux's MAX_ARG_STRLEN
Attempt = tuple[ValueResult, Facts]


async def call(node: d.Call, state: State, frame: Frame) -> Any:
    produces = [as_text(frame.fill(path, state)) for path in node.produces]
    value = await _polled(node, await transport_for(node, state, frame), frame)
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


class Transport(NamedTuple):
    call: ToolCall
    """What is authorized and recorded."""
    act: Callable[[str], Awaitable[Attempt]]
    """One attempt, given the idempotency key."""
    repeatable: bool = False
    risky: bool = False
    deferred: bool = True
    """It waits for the workspace first, and records its own beginning."""


async def _polled(node: d.Call, transport: Transport, frame: Frame) -> Any:
    if node.poll is None:
        return await _retried(node, transport, frame)
    poll, spent = node.poll, 0.0
    for number in count(1):
        began = time.monotonic()
        value = await _retried(node, transport, frame.at("polls", number))
        if poll.fail_when and holds(poll.fail_when, value):
            raise SkillyardError(
                "call_failed", "The result met fail_when.", "See it with `runs show`."
            )
        if holds(poll.until, value):
            return value
        spent += time.monotonic() - began + poll.interval_s
        following = frame.at("polls", number + 1, "attempts", 1)
        if spent > poll.deadline_s and not _has_begun(following):
            break
        await _pause(poll.interval_s, following)
    message = f"`until` did not hold within {poll.deadline_s:g} s."
    raise SkillyardError("effect_deadline_exceeded", message, "Raise poll.deadline_s.")


async def _retried(node: d.Call, transport: Transport, frame: Frame) -> Any:
    retry, journal = node.retry or d.Retry(attempts=1), frame.context.journal
    same_key = journal.idempotency_key(frame.path)
    for attempt in range(1, retry.attempts + 1):
        result = await _attempt(transport, same_key, frame.at("attempts", attempt))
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
            await _pause(retry.backoff_s * attempt, frame.at("attempts", attempt + 1))
    message = f"It failed on attempt {attempt}: {shorten(result.error or '', 400)}"
    raise SkillyardError(
        "call_failed", message, "Mend that, or add a retry.", reason=result.failure
    )


async def _attempt(transport: Transport, same_key: str, frame: Frame) -> ValueResult:
    context, call = frame.context, transport.call

    async def act() -> Attempt:
        result, facts = await transport.act(same_key)
        if result.failure == DEADLINE and not _has_begun(frame):
            return ValueResult(error="It did not start by its deadline.", failure="timeout"), facts
        if result.failure == DEADLINE:  # a map may collect the error, and the result must still say
            return result, [*facts, Warned(OutcomeUnknown(frame.path, call).warning)]
        return result, facts

    async with context.budget.slots:
        if not _has_begun(frame):
            refusal = await context.gate.refusal(frame.path, call, risky=transport.risky)
            if refusal:
                raise SkillyardError("denied", refusal)
        return await effect_or_ask(
            context.journal,
            frame.path,
            call,
            act,
            ValueResult,
            repeatable=transport.repeatable,
            deferred=transport.deferred,
        )


async def _pause(seconds: float, following: Frame) -> None:
    """Wait before an attempt, unless the run was resumed after that attempt began."""
    if not _has_begun(following):
        await asyncio.sleep(seconds)


def _has_begun(frame: Frame) -> bool:
    return frame.context.journal.has_begun(f"{frame.path}#1")


async def _require_file(path: str, frame: Frame) -> None:
    """Raise unless the file exists. A replay does not look: a later step may have moved it."""
    if frame.has_ended:
        return
    area, inner = frame.context.workspace.locate(path, None)
    status = await asyncio.to_thread(area.stat, inner)
    if not (status and stat.S_ISREG(status.st_mode)):
        message, fix = f"The file '{shorten(path, 200)}' was not made.", "Check the command."
        raise SkillyardError("output_invalid", message, fix)


async def transport_for(node: d.Call, state: State, frame: Frame) -> Transport:
    if node.via == "tool":
        return _tool(node, frame.fill(node.args, state), frame)
    commands = frame.context.commands
    if commands is None:
        fix = "Turn off read_only, and take bash out of disable_tools."
        raise SkillyardError("commands_disabled", "The settings allow no commands.", fix)
    skill = await frame.context.load_skill(node.skill) if node.skill else None
    if node.via == "executor":
        return _executor(node, frame.fill(node.input, state), commands, skill)
    variables = _variables(frame.fill(node.env, state))

    async def act(key: str) -> Attempt:
        argv, seconds = ["bash", "-c", str(node.command)], _seconds(node, commands.limits)
        result, facts = await commands.run(argv, skill, seconds, {_KEY: key} | variables)
        value = {"code": result.exit_code, "stdout": result.stdout, "stderr": result.stderr}
        if failure := _failure(result, node, commands.limits):
            return failure, facts
        # No model reads the notes here, and one may say that the output is not whole.
        warnings = [Warned(f"Step '{node.label}': {note}") for note in result.notes]
        return ValueResult(value), [*facts, *warnings]

    return Transport(
        _call("bash", {"command": node.command, "env": variables, "skill_id": skill}), act
    )


def _variables(env: dict[str, Any]) -> dict[str, str]:
    variables = {name: as_text(value) for name, value in env.items()}
    for name, text in variables.items():
        if "\0" in text or len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
            message = f"The variable {name} holds a NUL, or more than 128 KiB."
            raise SkillyardError("call_failed", message, "Pass it in a file, with write_file.")
    return variables


def _tool(node: d.Call, arguments: dict[str, Any], frame: Frame) -> Transport:
    tool = frame.context.tools[str(node.tool)]

    async def act(key: str) -> Attempt:
        try:
            async with asyncio.timeout(node.deadline_s):
                output = await tool.run(arguments, key)
        except TimeoutError:  # ours: one that the tool raised is in its output
            return _LATE, ()
        if output.is_error:
            return ValueResult(error=output.text, failure=output.failure), output.facts
        if not output.is_json:
            return ValueResult(output.text), output.facts
        return code.result_in(output.text, frame.context.limits, "workflow_bytes"), output.facts

    call, risky = _call(tool.spec.name, arguments), tool.needs_approval(arguments)
    return Transport(call, act, tool.repeatable, risky, deferred=call.name in DEFERRED)


def _executor(node: d.Call, given: Any, commands: Commands, skill: str | None) -> Transport:
    async def act(key: str) -> Attempt:
        folder, seconds = commands.layout.workspace.tmp, _seconds(node, commands.limits)
        with code.exchange(folder, "javascript", str(node.code), given) as (argv, read):
            result, facts = await commands.run(argv, skill, seconds, {_KEY: key})
            return _failure(result, node, commands.limits) or read(commands.limits), facts

    return Transport(_call("executor", {"code": node.code, "input": given}), act)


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


def _call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall("step", name, msgspec.json.encode(arguments).decode())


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
        shape = shorten(msgspec.json.encode(schemas[node.out]).decode(), 600)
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
