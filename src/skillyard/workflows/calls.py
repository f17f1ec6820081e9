"""Runs the `call` step: a tool, a shell command or code, with its retries and polls."""

import asyncio
import os
import re
import stat
import time
from itertools import count
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import ValueResult, Warned
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.tools.commands import Commands
from skillyard.tools.tool import CallContext
from skillyard.workflows import document as d
from skillyard.workflows import executor, graph
from skillyard.workflows.attempts import (
    BAD_ARGUMENTS,
    Action,
    Attempt,
    attempt_once,
    bad_arguments,
    command_failure,
    command_seconds,
    has_begun,
    key_env,
    tool_action,
)
from skillyard.workflows.checking.host import ALLOW_FIX
from skillyard.workflows.context import Frame
from skillyard.workflows.outcomes import CUT_SHORT, DEADLINE
from skillyard.workflows.predicates import holds
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import State, as_text

_FINAL = (None, CUT_SHORT, BAD_ARGUMENTS)
"""The failures that are never retried."""
_VARIABLE_BYTES = 128 << 10  # Linux's MAX_ARG_STRLEN


async def call(node: d.Call, state: State, frame: Frame) -> Any:
    """Run a `call` step, and return its checked result."""
    produces = [frame.fill_text(path, state) for path in node.produces]
    value = await _poll(node, await _action(node, state, frame), frame)
    if node.out:
        await frame.validate(node.out, value, "output")
    for path in produces:
        await _require_file(path, frame)
    return value


async def deliver(node: d.Deliver, state: State, frame: Frame) -> State:
    """Check that the file exists, and name it. It is delivered like any other artifact."""
    path = frame.fill_text(node.path, state)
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


async def _poll(node: d.Call, action: Action, frame: Frame) -> Any:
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
        if spent > poll.deadline_s and not has_begun(following):
            break
        await _pause(poll.interval_s, following)
    message = f"`until` did not hold within {poll.deadline_s:g} s."
    raise SkillyardError("effect_deadline_exceeded", message, "Raise poll.deadline_s.")


async def _retry(node: d.Call, action: Action, frame: Frame) -> Any:
    retry = node.retry or d.Retry(attempts=1)
    for attempt in range(1, retry.attempts + 1):
        inner = frame.at("attempts", attempt)
        async with frame.context.budget.slots:
            result = await attempt_once(action, frame.path, inner)
        if result.error is None:
            return result.value
        if result.failure == DEADLINE:
            is_unknown = frame.context.outcomes.in_doubt(inner.path)
            late = f"It was still under way after {node.deadline_s:g} s"
            late += ", so its outcome is unknown." if is_unknown else "."
            raise SkillyardError("effect_deadline_exceeded", late, "Check, and raise deadline_s.")
        if result.failure in _FINAL or not retry.covers(str(result.failure)):
            break
        if attempt < retry.attempts:
            await _pause(retry.backoff_s * attempt, frame.at("attempts", attempt + 1))
    message = f"It failed on attempt {attempt}: {shorten(result.error or '', 400)}"
    fix = "Check what it did." if result.failure == CUT_SHORT else "Mend that, or add a retry."
    raise SkillyardError("call_failed", message, fix, reason=result.failure)


async def _pause(seconds: float, following: Frame) -> None:
    """Wait before an attempt, unless the run was resumed after that attempt began."""
    if not has_begun(following):
        await asyncio.sleep(seconds)


async def _action(node: d.Call, state: State, frame: Frame) -> Action:
    if node.via == "tool":
        return tool_action(str(node.tool), frame.fill(node.args, state), node.deadline_s, frame)
    commands, sandbox = frame.context.commands, frame.context.code
    if commands is None or sandbox is None:
        raise SkillyardError("commands_disabled", "The settings allow no commands.", ALLOW_FIX)
    skill = await frame.context.load_skill(node.skill) if node.skill else None
    if node.via == "executor":
        return executor.action(node, frame.fill(node.input, state), commands, sandbox, skill)
    variables = {name: frame.fill_text(value, state) for name, value in node.env.items()}
    return _shell(node, variables, commands, skill)


def _shell(
    node: d.Call, variables: dict[str, str], commands: Commands, skill: str | None
) -> Action:
    for name, text in variables.items():
        if "\0" in text or len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
            message = f"The variable {name} holds a NUL, or more than 128 KiB."
            raise bad_arguments(message, "Pass it in a file, with write_file.")

    async def perform(context: CallContext, frame: Frame) -> Attempt:
        argv, seconds = ["bash", "-c", str(node.command)], command_seconds(node, commands.limits)
        result, facts = await commands.run(argv, skill, seconds, key_env(context) | variables)
        if failure := command_failure(result, node, commands.limits):
            return failure, facts
        value = {"code": result.exit_code, "stdout": result.stdout, "stderr": result.stderr}
        # A note may say that the output was cut, and no model is here to read it.
        warnings = [Warned(f"Step '{node.label}': {note}") for note in result.notes]
        return ValueResult(value), [*facts, *warnings]

    arguments = {"command": node.command, "env": variables, "skill_id": skill}
    return Action(ToolCall("step", "bash", as_text(arguments)), perform)


class _ShellResult(msgspec.Struct, forbid_unknown_fields=True):
    code: int
    stdout: str = ""
    stderr: str = ""


def checked_result(document: dict[str, Any], key: str, value: Any, limits: Limits) -> Any:
    """Check a result that a person gave for the attempt `key`, whose outcome was unknown.

    Returns it as later steps will read it. Raises `answer_invalid` if the step could not give it.
    """
    if re.search(r"/tools/\d+#\d+$", key):  # an executor's call of a tool, which has no schema
        return value
    workflow = msgspec.convert(document, d.Workflow)
    node, owner = _call_at(key, workflow)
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


def _call_at(path: str, workflow: d.Workflow) -> tuple[d.Call, d.Workflow]:
    """Return the call that an execution path leads to, and the workflow that it belongs to."""
    place, node = graph.find(workflow.root, path.removeprefix("/root/"))
    assert isinstance(node, d.Call), "only a call's outcome can be unknown"
    for at, outer in graph.walk(workflow):
        if isinstance(outer, d.Child) and ("root", *place)[: len(at)] == at:
            workflow = outer.workflow
    return node, workflow
