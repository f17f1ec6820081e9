"""Runs `code` steps, and executors that use only `tools`, with no workspace, network or secret."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.structs import replace

from skillyard.core.events import CommandResult, ValueResult
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits
from skillyard.core.redaction import Redactor
from skillyard.sandbox.launch import SUPERVISOR
from skillyard.sandbox.mounts import tmp_placeholders
from skillyard.sandbox.policy import Live, Policy, Sandbox
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.readable import exposed_folders, host_programs, with_hidden_folders
from skillyard.storage.journal import Facts
from skillyard.workflows.runners import exchange, packed
from skillyard.workflows.state import State, Steps, replaced, value_at

RunCommand = Callable[[list[str], Live], Awaitable[tuple[CommandResult, Facts]]]


class Ran(NamedTuple):
    result: ValueResult
    seen: list[Any]
    """The parts of the state that the code read."""


class _Open(NamedTuple):
    sandboxes: Sandboxes
    policy: Policy
    stack: AsyncExitStack


class CodeSandbox:
    """One run's sandboxes for code. Opening one costs more than most code, so they are reused."""

    def __init__(self, backend: Sandbox, parent: Path, limits: Limits, project: str) -> None:
        self._backend, self._parent, self._limits, self._project = backend, parent, limits, project
        self._stack = AsyncExitStack()
        self._idle: list[_Open] = []
        self._stored: dict[str, Any] = {}

    async def run(
        self, language: str, source: str, state: State, sop: str, large: Collection[Steps] = ()
    ) -> Ran:
        """Call `source` with the state. The parts at `large` are written once for all steps."""
        unread = [(place, self._file_of(value_at(state, place))) for place in large]
        rest, limits = replaced(state, dict.fromkeys(large)), self._limits
        async with self._borrowed() as (sandboxes, policy, _):
            folder, ctx = SafeDir(policy.tmp), {"sop": sop}
            with exchange(folder, language, source, rest, ctx=ctx, unread=unread) as files:
                outcome = await sandboxes.run(files.argv, policy)
                if outcome.limit:
                    result = ValueResult(error=str(limits.exceeded(outcome.limit, "It")))
                elif outcome.exit_code:
                    lines = outcome.stderr.last_text().strip().splitlines()
                    result = ValueResult(error=[f"exit code {outcome.exit_code}", *lines][-1])
                else:
                    result = files.result(limits)
                return Ran(result, [rest, *map(self._stored.get, set(files.files_read(limits)))])

    @asynccontextmanager
    async def for_executor(
        self, seconds: float, redactor: Redactor
    ) -> AsyncIterator[tuple[SafeDir, RunCommand]]:
        """Yield a folder for an executor's input and result, and what runs it.

        It starts in a read-only folder, so that a file meant for the workspace is not lost unseen.
        """
        async with self._borrowed() as (sandboxes, policy, _):
            policy = replace(policy, cwd=self._root / "state", timeout_s=seconds)

            async def run(argv: list[str], live: Live) -> tuple[CommandResult, Facts]:
                outcome = await sandboxes.run(argv, policy, live)
                said, limit = redactor.text(outcome.stderr.last_text()), outcome.limit
                notes = (str(self._limits.exceeded(limit, "It")),) if limit else ()
                return CommandResult(outcome.exit_code, "", said, limit, notes), ()

            yield SafeDir(policy.tmp), run

    async def aclose(self) -> None:
        await self._stack.aclose()

    @cached_property
    def _root(self) -> Path:
        root = _new_folder(self._parent, self._stack)
        (root / "state").mkdir()
        return root

    def _file_of(self, value: Any) -> str:
        """Write a value to a file once, and return its path.

        A state is never changed in place, so the value's `id` can name the file.
        """
        path = self._root / "state" / str(id(value))
        if str(path) not in self._stored:
            path.write_bytes(packed(value))
            self._stored[str(path)] = value
        return str(path)

    @asynccontextmanager
    async def _borrowed(self) -> AsyncIterator[_Open]:
        """Yield a sandbox that runs nothing else, and whose folder is empty."""
        opened = self._idle.pop() if self._idle else self._open()
        yield opened
        mounted = replace(opened.policy, readable=(*opened.policy.readable, SUPERVISOR))
        mount_points = {each.name for each in tmp_placeholders(mounted)}
        with suppress(OSError):
            if set(os.listdir(opened.policy.tmp)) <= mount_points:
                self._idle.append(opened)
                return
        await opened.stack.aclose()

    def _open(self) -> _Open:
        programs, stack = host_programs(), AsyncExitStack()
        folder = _new_folder(self._root, stack)
        self._stack.push_async_exit(stack)
        policy = Policy(
            cwd=folder,
            readable=(*programs.readable, self._root / "state"),
            writable=(folder,),
            tmp=folder,
            environment={"PATH": ":".join(map(str, programs.path)), "LANG": "C.UTF-8"},
            timeout_s=self._limits.command_seconds,
            limits=self._limits,
        )
        policy = with_hidden_folders(policy, exposed_folders([self._project]))
        sandboxes = Sandboxes(self._backend)
        stack.push_async_callback(sandboxes.aclose)
        return _Open(sandboxes, policy, stack)


def _new_folder(parent: Path, stack: AsyncExitStack) -> Path:
    return Path(stack.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))
