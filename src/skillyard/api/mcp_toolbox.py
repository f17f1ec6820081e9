"""The toolbox behind one client of Skillyard's MCP server.

Unlike a plain toolbox, it returns images and files, can ask the client's user a question, and
cancels a call whose client has given up.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from skillyard.api.toolbox import Toolbox
from skillyard.api.yard import Skillyard, services_of
from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Answered, Event, Input, Settled, SkillPinned, Warned, facts_of
from skillyard.core.jobs import OneCall
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.results import RunResult, Wait
from skillyard.runtime import side_reads
from skillyard.runtime.cancel import cancel
from skillyard.runtime.context import RunContext
from skillyard.runtime.inputs import require_writable
from skillyard.runtime.request import ExecOptions, admit
from skillyard.runtime.resume import resume
from skillyard.runtime.services import Services
from skillyard.runtime.side_reads import SideReads
from skillyard.skills.catalog import catalog_for
from skillyard.storage.ledger import new_id
from skillyard.tools.ask_user import AskUser
from skillyard.tools.built_in import ASK_USER, newer_names, unbound_tools
from skillyard.tools.session_skills import Pinned, pin
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import LOAD
from skillyard.workspace.folders import default_out

T = TypeVar("T")


class Answer(msgspec.Struct, frozen=True):
    """The outcome of one tool call."""

    shown: ToolResult
    warnings: Sequence[str]
    run: RunResult | None = None
    """The call's own run. None for a read that was done inside another call's run."""


class McpToolbox(Toolbox):
    """A toolbox for one MCP client, which sees the host's paths only if it `is_local`.

    Calls are made one at a time. So that a read need not wait behind a long call, such as a
    command, it is done inside that call's run.
    """

    def __init__(self, yard: Skillyard, options: ExecOptions, *, is_local: bool) -> None:
        held = yard.with_questions(False).with_open_session()  # `_asking` turns them on
        super().__init__(partial(services_of, held), options)
        self.yard, self.is_local = yard, is_local
        self.workspace = options.get("workspace")
        self.inputs: Sequence[Input] = ()
        self.snapshots: dict[str, Pinned] = {}
        """The snapshot of each skill whose files the client was given."""
        self.has_digests = False
        """Whether the client has seen digests. Its reads then come from `snapshots`, to match."""
        self.has_forms = False
        """Whether the client can show its user a form, which MCP calls elicitation."""
        self.channels = int(is_local)
        """The number of open ways to send the client a request: stdout, or HTTP streams."""
        self._question: tuple[Mapping[str, Any], str] | None = None
        """The arguments and the run id of the `ask_user` call that is waiting, if any."""
        self._chooses_out = options.get("out") is None and not self.workspace
        self._warned: set[str] = set()
        self.is_used = False
        """Whether any call has been made."""
        self._long_calls: list[SideReads[RunContext]] = []
        """For each long call that is running or waiting, in order, the way to read in its run."""

    @property
    def tools(self) -> list[Tool]:
        return self._tools()

    @property
    def ask_user(self) -> Tool | None:
        """The `ask_user` tool, or None if the host has turned questions off."""
        services = self._asking()
        names = newer_names(services.settings, [tool.spec.name for tool in services.tools])
        is_on = self.yard.settings.questions is not False and ASK_USER in names
        return AskUser.tools.unbound[0] if is_on else None

    async def prepare(self) -> None:
        """Check the options now, to report a missing file or sandbox before the first call."""
        services = await asyncio.to_thread(self._services)
        if self._chooses_out:
            self._options["out"] = await asyncio.to_thread(_default_out, self.session_id)
        job = OneCall(ToolCall(new_id("call"), "", "{}"))
        async with services.ledger.blobs.in_use():
            admitted = await admit(services, self.session_id, new_id("run"), job, self._options)
        self.workspace, self.inputs = admitted.started.workspace, admitted.started.inputs

    async def answer(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        """Call a tool."""
        services, call = self._services(), _call_of(name, arguments)

        async def read(run: RunContext, key: str) -> Answer:
            with run.lock.reading():
                shown = await run.toolbox.call(key, call)
            return Answer(shown, [each.text for each in facts_of(run.journal.events, Warned)])

        quick = _quick_tools(services).get(name)
        if quick and quick.traits.read_only and (answer := await self._read_in_long_call(read)):
            return answer
        with nullcontext(services) if quick else self._open_to_reads(services) as services:
            run, events = await self._run_or_cancel(services, name, arguments)
        return _answer(run, events)

    async def open_question(self, arguments: Mapping[str, Any]) -> Wait | Answer:
        """Call `ask_user`, and return what its run waits for, or the refusal of the call."""
        run, events = await self._run_or_cancel(self._asking(), ASK_USER, arguments)
        return run.waiting[0] if run.waiting else _answer(run, events)

    async def answer_question(self, arguments: Mapping[str, Any], given: Answered) -> Answer:
        """Give `ask_user` its answer. If another call has cancelled it since, call it again."""
        services = self._asking()

        async def call() -> RunResult:
            if not (self._question and self._question[0] == arguments):
                run = await self._run_alone(services, ASK_USER, arguments)
                if not run.waiting:
                    return run
            assert self._question, "a run that waits is kept there"
            try:
                return await resume(services, self._question[1], None, given)
            finally:
                await uncancellable(self._withdraw(services))

        run = await services.in_session(call)
        return _answer(run, await services.ledger.events(run.run_id))

    async def withdraw_question(self) -> None:
        """Cancel the run of the question that is waiting, if there is one."""
        if self._question:
            services = self._services()
            await services.in_session(lambda: self._withdraw(services))

    async def load(self, name: str, digest: str = "") -> tuple[str, Pinned]:
        """Load a skill that the user chose. It works even if the model may not load skills."""
        if loaded := await self._read_in_long_call(partial(_load_in, name, digest)):
            return loaded
        services, chosen = self._services(), [f"{name}@{digest}" if digest else name]
        run, events = await self._run_or_cancel(services, LOAD, {"skill_id": name}, chosen)
        pinned, limits = next(facts_of(events, SkillPinned)), services.settings.limits
        return run.output, await asyncio.to_thread(Pinned, pinned, services.ledger.blobs, limits)

    async def close(self) -> None:
        """Wait for earlier calls, then end the session's background commands and connections."""
        if self.is_used and (held := self._services().held):
            await held.call(held.open.aclose)

    def new_warnings(self, warnings: Sequence[str]) -> list[str]:
        """Return the warnings not yet sent. Each call is a run, and would repeat most."""
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        return fresh

    @contextmanager
    def _open_to_reads(self, services: Services) -> Iterator[Services]:
        """Yield the services for a long call, whose run then accepts reads from other calls."""
        self._long_calls.append(reads := SideReads[RunContext]())
        try:
            yield msgspec.structs.replace(services, side_reads=reads)
        finally:
            self._long_calls.remove(reads)
            reads.close()

    async def _read_in_long_call(self, read: Callable[[RunContext, str], Awaitable[T]]) -> T | None:
        """Do `read` inside the run of a long call. Return None if no long call is under way."""
        while ahead := next((each for each in self._long_calls if not each.is_over), None):
            if result := await ahead.join(read):
                return result
        return None

    async def _run_or_cancel(
        self,
        services: Services,
        name: str,
        arguments: Mapping[str, Any],
        skills: Sequence[str] = (),
    ) -> tuple[RunResult, list[Event]]:
        run = await services.in_session(lambda: self._run_alone(services, name, arguments, skills))
        return run, await services.ledger.events(run.run_id)

    async def _run_alone(
        self,
        services: Services,
        name: str,
        arguments: Mapping[str, Any],
        skills: Sequence[str] = (),
    ) -> RunResult:
        """Make a call. If the client gives up, cancel the run: nobody would resume it."""
        if not self.is_used:  # a named workspace's earlier client may have left a question
            self.is_used = True
            await self._cancel_last(services)
        await self._withdraw(services)  # a session whose run waits takes no other
        try:
            run = await self._run(services, name, arguments, skills)
        except asyncio.CancelledError:
            await uncancellable(self._cancel_last(services))
            raise
        self._question = (arguments, run.run_id) if run.waiting else None
        return run

    def _asking(self) -> Services:
        """Return the services with questions turned on."""
        services = self._services()
        settings = msgspec.structs.replace(services.settings, questions=True)
        return msgspec.structs.replace(services, settings=settings)

    async def _withdraw(self, services: Services) -> None:
        if self._question:
            self._question = None
            await self._cancel_last(services)

    async def _cancel_last(self, services: Services) -> None:
        last = await services.ledger.last_run(self.session_id)
        if last and last.status in ("interrupted", "waiting"):
            await cancel(services, last.run_id)


def _quick_tools(services: Services) -> dict[str, Tool]:
    """Return the tools that never take long: no commands, and of the host's only read-only ones."""
    own = (tool for tool in services.tools if tool.traits.read_only)
    return {tool.spec.name: tool for tool in (*unbound_tools(with_commands=False), *own)}


def _call_of(name: str, arguments: Mapping[str, Any]) -> ToolCall:
    return ToolCall(new_id("call"), name, msgspec.json.encode(arguments).decode())


async def _load_in(name: str, digest: str, run: RunContext, key: str) -> tuple[str, Pinned]:
    """Load a skill that the user chose into a run that has begun.

    That run's catalog holds only the skills that are offered to models, so this one may have to be
    pinned first.
    """
    settings = run.started.settings
    if name not in run.skills.catalog.skills and name not in run.skills.disclosure.pinned:
        entry = (await asyncio.to_thread(catalog_for, settings)).require(name)
        facts = await asyncio.to_thread(pin, entry, run.journal.blobs, settings.limits)
        await run.journal.append(*facts)
    if not (skill := await run.skills.open(name)).digest.startswith(digest):
        raise bad_input("digest_mismatch", f"The skill '{name}' has changed.", "Get it again.")
    result = await run.toolbox.call(key, _call_of(LOAD, {"skill_id": name}), for_user=True)
    if result.is_error:
        raise SkillyardError("skill_not_loaded", f"Cannot load {name}. {result.text}")
    return result.text, skill


def _answer(run: RunResult, events: Sequence[Event]) -> Answer:
    settled = facts_of(events, Settled)
    results = (each.result for each in settled if not each.key.startswith(side_reads.KEY))
    return Answer(next(each for each in results if isinstance(each, ToolResult)), run.warnings, run)


def _default_out(session_id: str) -> Path | Literal[False]:
    """Choose a writable output folder. A desktop client may start its servers in `/`."""
    for base in (Path.cwd(), Path.home()):
        if base != base.parent:
            with suppress(SkillyardError):
                require_writable(folder := base / default_out(session_id))
                return folder
    return False
