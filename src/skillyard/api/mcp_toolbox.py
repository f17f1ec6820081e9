"""The toolbox behind an MCP session, whose client takes images and files, and may hang up."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from skillyard.api.toolbox import Toolbox
from skillyard.api.yard import Skillyard, services_of
from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.core.events import Answered, Event, Input, Settled, SkillPinned, facts_of
from skillyard.core.jobs import OneCall
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.results import RunResult, Wait
from skillyard.runtime.cancel import cancel
from skillyard.runtime.inputs import require_writable
from skillyard.runtime.request import ExecOptions, admit
from skillyard.runtime.resume import resume
from skillyard.runtime.services import Services
from skillyard.storage.ledger import new_id
from skillyard.tools.ask_user import AskUser
from skillyard.tools.built_in import ASK_USER, newer_names
from skillyard.tools.session_skills import Pinned
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import LOAD
from skillyard.workspace.folders import default_out


class Answer(msgspec.Struct, frozen=True):
    shown: ToolResult
    run: RunResult


class McpToolbox(Toolbox):
    """A toolbox for one MCP client, which sees the host's paths only if it `is_local`."""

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
        """Whether the client said in a handshake that it has elicitation."""
        self.channels = int(is_local)
        """How many ways a request has to reach the client: stdout, or its open HTTP streams."""
        self._question: tuple[Mapping[str, Any], str] | None = None
        """The arguments and the run of the call of `ask_user` that waits, if one does."""
        self._chooses_out = options.get("out") is None and not self.workspace
        self._warned: set[str] = set()

    @property
    def tools(self) -> list[Tool]:
        return self._tools()

    @property
    def ask_user(self) -> Tool | None:
        """The tool for a client that can put a question, unless the host has ruled it out."""
        services = self._asking()
        names = newer_names(services.settings, [tool.spec.name for tool in services.tools])
        is_on = self.yard.settings.questions is not False and ASK_USER in names
        return AskUser.tools.unbound[0] if is_on else None

    async def prepare(self) -> None:
        """Raise now what every call would raise: a missing file, a bad folder, no sandbox."""
        services = await asyncio.to_thread(self._services)
        if self._chooses_out:
            self._options["out"] = await asyncio.to_thread(_default_out, self.session_id)
        job = OneCall(ToolCall(new_id("call"), "", "{}"))
        async with services.ledger.blobs.in_use():
            admitted = await admit(services, self.session_id, new_id("run"), job, self._options)
        self.workspace, self.inputs = admitted.started.workspace, admitted.started.inputs

    async def answer(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        run, events = await self._run_or_cancel(self._services(), name, arguments)
        return Answer(_tool_result(events), run)

    async def open_question(self, arguments: Mapping[str, Any]) -> Wait | Answer:
        """Call `ask_user`, and leave its run waiting. A call that is refused has its answer."""
        run, events = await self._run_or_cancel(self._asking(), ASK_USER, arguments)
        return run.waiting[0] if run.waiting else Answer(_tool_result(events), run)

    async def answer_question(self, arguments: Mapping[str, Any], given: Answered) -> Answer:
        """Finish a call of `ask_user`. If another call has withdrawn it since, make it again."""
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
        return Answer(_tool_result(await services.ledger.events(run.run_id)), run)

    async def withdraw_question(self) -> None:
        if self._question:
            services = self._services()
            await services.in_session(lambda: self._withdraw(services))

    async def load(self, name: str, digest: str = "") -> tuple[str, Pinned]:
        """Load a skill as a user's choice, which works even if the loading tool is disabled."""
        services, chosen = self._services(), [f"{name}@{digest}" if digest else name]
        run, events = await self._run_or_cancel(services, LOAD, {"skill_id": name}, chosen)
        pin, limits = next(facts_of(events, SkillPinned)), services.settings.limits
        return run.output, await asyncio.to_thread(Pinned, pin, services.ledger.blobs, limits)

    def new_warnings(self, warnings: Sequence[str]) -> list[str]:
        """Return the warnings not yet sent. Each call is a run, and would repeat most."""
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        return fresh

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
        await self._withdraw(services)  # a session whose run waits takes no other
        try:
            run = await self._run(services, name, arguments, skills)
        except asyncio.CancelledError:
            await uncancellable(self._cancel_last(services))
            raise
        self._question = (arguments, run.run_id) if run.waiting else None
        return run

    def _asking(self) -> Services:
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


def _tool_result(events: Sequence[Event]) -> ToolResult:
    results = (settled.result for settled in facts_of(events, Settled))
    return next(result for result in results if isinstance(result, ToolResult))


def _default_out(session_id: str) -> Path | Literal[False]:
    """Choose a writable output folder. A desktop client may start its servers in `/`."""
    for base in (Path.cwd(), Path.home()):
        if base != base.parent:
            with suppress(SkillyardError):
                require_writable(folder := base / default_out(session_id))
                return folder
    return False
