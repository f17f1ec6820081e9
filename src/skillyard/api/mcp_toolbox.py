"""A toolbox for an agent in another process, which takes more than text and may hang up."""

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
from skillyard.core.events import Event, Input, Settled, SkillPinned, facts_of
from skillyard.core.jobs import OneCall
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.results import RunResult
from skillyard.runtime.cancel import cancel
from skillyard.runtime.inputs import require_writable
from skillyard.runtime.request import ExecOptions, admit
from skillyard.runtime.services import Services
from skillyard.storage.ledger import new_id
from skillyard.tools.session_skills import Pinned
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import LOAD
from skillyard.workspace.folders import default_out


class Answer(msgspec.Struct, frozen=True):
    shown: ToolResult
    run: RunResult


class McpToolbox(Toolbox):
    """Its client is told nothing of the host's folders unless it `is_local`."""

    def __init__(self, yard: Skillyard, options: ExecOptions, *, is_local: bool) -> None:
        super().__init__(partial(services_of, yard), options)
        self.yard, self.is_local = yard, is_local
        self.workspace = options.get("workspace")
        self.inputs: Sequence[Input] = ()
        self.held: dict[str, Pinned] = {}
        """The snapshot of each skill whose files the client was given."""
        self.has_digests = False
        """Once the client was given any, it is served from `held` until it asks for them again."""
        self._chooses_out = options.get("out") is None and not self.workspace
        self._warned: set[str] = set()

    @property
    def tools(self) -> list[Tool]:
        return self._tools()

    async def prepare(self) -> None:
        """Raise now what each call would: a missing file, a bad folder, no sandbox."""
        services = await asyncio.to_thread(self._services)
        if self._chooses_out:
            self._options["out"] = await asyncio.to_thread(_place_for, self.session_id)
        job = OneCall(ToolCall(new_id("call"), "", "{}"))
        async with services.ledger.blobs.in_use():
            admitted = await admit(services, self.session_id, new_id("run"), job, self._options)
        self.workspace, self.inputs = admitted.started.workspace, admitted.started.inputs

    async def answer(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        run, events = await self._to_an_end(self._services(), name, arguments)
        return Answer(_shown(events), run)

    async def load(self, name: str, digest: str = "") -> tuple[str, Pinned]:
        """As a person's choice, so even with the model's own tool for that taken away."""
        services, chosen = self._services(), [f"{name}@{digest}" if digest else name]
        run, events = await self._to_an_end(services, LOAD, {"skill_id": name}, chosen)
        pin, limits = next(facts_of(events, SkillPinned)), services.settings.limits
        return run.output, await asyncio.to_thread(Pinned, pin, services.ledger.blobs, limits)

    def news(self, warnings: Sequence[str]) -> list[str]:
        """Those that the client has not had yet. Each call is a run, and would repeat most."""
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        return fresh

    async def _to_an_end(
        self,
        services: Services,
        name: str,
        arguments: Mapping[str, Any],
        skills: Sequence[str] = (),
    ) -> tuple[RunResult, list[Event]]:
        """A call that is given up is cancelled: nobody would read its result if it were resumed."""
        async with self._queue.locked():
            try:
                run = await self._run(services, name, arguments, skills)
            except asyncio.CancelledError:
                await uncancellable(self._cancel_last(services))
                raise
        return run, await services.ledger.events(run.run_id)

    async def _cancel_last(self, services: Services) -> None:
        if (
            last := await services.ledger.last_run(self.session_id)
        ) and last.status == "interrupted":
            await cancel(services, last.run_id)


def _shown(events: Sequence[Event]) -> ToolResult:
    results = (settled.result for settled in facts_of(events, Settled))
    return next(result for result in results if isinstance(result, ToolResult))


def _place_for(session_id: str) -> Path | Literal[False]:
    """A desktop application starts its servers in `/`, or in a folder of its own."""
    for base in (Path.cwd(), Path.home()):
        if base != base.parent:
            with suppress(SkillyardError):
                require_writable(folder := base / default_out(session_id))
                return folder
    return False
