"""The three ways in which a `call` reaches the world: a tool, a shell command, or code."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import CommandResult, ValueResult, Warned
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.storage.journal import Facts
from skillyard.tools.commands import Commands
from skillyard.tools.toolbox import DEFERRED
from skillyard.workflows import code
from skillyard.workflows import document as d
from skillyard.workflows.state import State, as_text
from skillyard.workflows.world import Frame

DEADLINE = "deadline"
_LATE = ValueResult(error="It passed its deadline.", failure=DEADLINE)
_KEY = "IDEMPOTENCY_KEY"
_VARIABLE_BYTES = 128 << 10  # Linux's MAX_ARG_STRLEN

Attempt = tuple[ValueResult, Facts]


class Transport(NamedTuple):
    call: ToolCall
    """What is authorized and recorded."""
    act: Callable[[str], Awaitable[Attempt]]
    """One attempt, given the idempotency key."""
    repeatable: bool = False
    risky: bool = False
    deferred: bool = True
    """It waits for the workspace first, and records its own beginning."""


async def transport_for(node: d.Call, state: State, frame: Frame) -> Transport:
    if node.via == "tool":
        return _tool(node, frame.fill(node.args, state), frame)
    commands = frame.world.commands
    if commands is None:
        fix = "Turn off read_only, and take bash out of disable_tools."
        raise SkillyardError("commands_disabled", "The settings allow no commands.", fix)
    skill = await frame.world.load_skill(node.skill) if node.skill else None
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
    tool = frame.world.tools[str(node.tool)]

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
        return code.result_in(output.text, frame.world.limits, "workflow_bytes"), output.facts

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
