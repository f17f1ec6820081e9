"""Runs an executor, and the calls that its code makes through `tools`.

It asks on its standard output, and is answered on its input. No file is used, since any command in
the workspace could write to one. For the same reason the first answer is the code itself.

After a wait or a crash the code starts again. That is safe only in the sandbox of `code` steps,
where it can act through nothing but `tools`, whose calls are recorded. One that has the workspace
is never repeated unless a person says so.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec

from skillyard.core.errors import Failure, RunStopped, SkillyardError
from skillyard.core.events import CommandResult, ValueResult
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.json_text import load_json
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.sandbox.policy import Live, StreamName
from skillyard.storage.journal import Facts
from skillyard.tools.commands import Commands
from skillyard.tools.tool import CallContext, Traits
from skillyard.workflows import document as d
from skillyard.workflows.attempts import (
    Action,
    Attempt,
    attempt_once,
    bad_arguments,
    command_failure,
    command_seconds,
    key_env,
    tool_action,
)
from skillyard.workflows.code_sandbox import CodeSandbox, RunCommand
from skillyard.workflows.context import Frame
from skillyard.workflows.outcomes import CUT_SHORT, DEADLINE
from skillyard.workflows.runners import exchange, packed
from skillyard.workflows.state import as_text

_TOOLS = re.compile(r"(?<![\w.])tools\b|\.\.\.tools\b")
# Code with none of these names is given no workspace. If it finds another way to act, that fails.
_NEEDS_WORKSPACE = re.compile(
    r"(?<![^.]\.)\b(require|import|module|process|global|globalThis|eval|Function|fetch|WebSocket"
    r"|fs|child_process|cluster|worker_threads|https?|http2|net|tls|dgram)\b(?!:)"
)


class _Request(msgspec.Struct, frozen=True):
    seconds: float
    """How long the executor has run."""
    tool: str | None = None
    args: Any = None


def action(
    node: d.Call, given: Any, commands: Commands, sandbox: CodeSandbox, skill: str | None
) -> Action:
    source, limits = str(node.code), commands.limits
    seconds, has_tools = command_seconds(node, limits), bool(_TOOLS.search(source))
    is_confined = has_tools and not _NEEDS_WORKSPACE.search(source)

    async def perform(context: CallContext, frame: Frame) -> Attempt:
        async def in_workspace(argv: list[str], live: Live) -> tuple[CommandResult, Facts]:
            shown: list[StreamName] = ["stderr"] if has_tools else ["stdout", "stderr"]
            return await commands.run(argv, skill, seconds, key_env(context), live, shown)

        if not is_confined:
            return await run_in(commands.workspace.tmp, in_workspace, context, frame)
        async with sandbox.for_executor(seconds, context.journal.redactor) as (folder, confined):
            return await run_in(folder, confined, context, frame)

    async def run_in(
        folder: SafeDir, run: RunCommand, context: CallContext, frame: Frame
    ) -> Attempt:
        numbers = count(1)

        async def call_tool(request: _Request) -> Any:
            number, left = next(numbers), min(seconds, seconds - request.seconds)
            with nullcontext() if is_confined else commands.lock.lent():
                key = f"{context.key}/tools/{number}"
                return await _call_tool(request, left, key, frame.at("tools", number))

        with exchange(folder, "javascript", None if has_tools else source, given) as files:
            answering = _answering(source, files.argv[-1], call_tool, limits)
            try:
                async with answering if has_tools else nullcontext(Live()) as live:
                    result, facts = await run(files.argv, live)
            except _Stopped as stopped:
                return stopped.result, ()
            return command_failure(result, node, limits) or files.result(limits), facts

    call = ToolCall("step", "executor", as_text({"code": source, "input": given}))
    return Action(call, perform, Traits(repeatable=is_confined, begins_itself=not is_confined))


@dataclass
class _Stopped(Exception):
    """A tool call of an executor gave no outcome, and the executor ends with it."""

    result: ValueResult


async def _call_tool(request: _Request, seconds: float, key: str, frame: Frame) -> Any:
    """Make an executor's tool call. Return its value, or the `Failure` that the code may catch."""
    context, name = frame.context, str(request.tool)
    try:
        if name == "bash" and not context.journal.started.settings.allow_shell:
            raise SkillyardError("denied", "tools.bash needs --allow-shell.")
        if not isinstance(request.args, dict):
            raise bad_arguments(f"tools.{name} takes one object.", "")
        result = await attempt_once(tool_action(name, request.args, seconds, frame), key, frame)
    except SkillyardError as error:
        if isinstance(error, RunStopped) or context.budget.is_spent:
            raise
        return error.failure
    if result.failure in (DEADLINE, CUT_SHORT):
        raise _Stopped(result)
    if result.error is not None:
        return Failure("call_failed", result.error, reason=result.failure)
    return result.value


@asynccontextmanager
async def _answering(
    source: str, mark: str, call: Callable[[_Request], Awaitable[Any]], limits: Limits
) -> AsyncIterator[Live]:
    """Yield what to run the executor with. Each line that starts with `mark` is a request.

    Requests are answered one at a time. A `Failure` is thrown in the code, and what `call` raises
    ends the executor.
    """
    start, line = f"{mark} ".encode(), bytearray()

    async def answer(text: str) -> Any:
        try:
            request = msgspec.convert(load_json(text, limits, "The call"), _Request)
        except (SkillyardError, msgspec.ValidationError) as error:
            return Failure("call_failed", str(error), reason="arguments_invalid")
        return source if request.tool is None else await call(request)

    async def on_output(name: StreamName, chunk: bytes) -> None:
        for piece in chunk.splitlines(keepends=True) if name == "stdout" else ():
            if len(line) <= len(start) + limits.parse_bytes:
                line.extend(piece)
            if piece.endswith(b"\n"):
                if line.startswith(start):
                    replies.write(_reply(await answer(line[len(start) :].decode(errors="replace"))))
                line.clear()

    theirs, ours = os.pipe()
    with open(theirs, "rb", 0), open(ours, "wb", 0) as pipe:
        replies, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
        try:
            yield Live(theirs, on_output)
        finally:
            replies.abort()


def _reply(answer: Any) -> bytes:
    text = packed(None, error=answer) if isinstance(answer, Failure) else packed(answer)
    # Node's readline may also end a line at these two.
    return text.decode().replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").encode() + b"\n"
