"""`Skillyard.sessions`: conversations, each with its workspace."""

import asyncio
import builtins
from collections.abc import Callable
from contextlib import suppress

import msgspec

from skillyard.admin.gc import forget_typed
from skillyard.core.aio import blocking
from skillyard.core.errors import SkillyardError, check_count
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.paths import this_project
from skillyard.core.results import RunInfo, RunResult, SessionInfo
from skillyard.runtime.result import summarize
from skillyard.runtime.services import Services
from skillyard.tools.background import unfinished
from skillyard.tools.processes import evict
from skillyard.workspace.folders import bot_folder, remove_folders, session_folder
from skillyard.workspace.workspace import Workspace


class SessionTurn(RunResult, frozen=True, kw_only=True):
    title: str
    """A turn's whole prompt, the command of an `exec`, or a workflow's name."""


class Session(msgspec.Struct, frozen=True):
    session_id: str
    runs: list[SessionTurn]
    bot: str | None = None


class Sessions:
    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def alist(
        self, *, limit: int = 50, here: bool = False, bot: str | None = None, offset: int = 0
    ) -> builtins.list[SessionInfo]:
        """List sessions, the one used last first.

        `here` lists only this project's conversations. `bot` lists only one bot's, and "" only
        those of no bot.
        """
        check_count("limit", limit)
        check_count("offset", offset, least=0)
        project = this_project() if here else None
        return await self._services().ledger.sessions(limit, project, bot, offset)

    async def ashow(self, session_id: str) -> Session:
        ledger, turns = self._services().ledger, []
        for info in (runs := await ledger.runs_of(session_id)):
            events = await ledger.events(info.run_id)
            result = summarize(info.run_id, session_id, info.status, events)
            fields = {name: getattr(result, name) for name in RunResult.__struct_fields__}
            turns.append(SessionTurn(title=events[0].data.job.title, **fields))
        return Session(session_id, turns, runs[0].bot if runs else None)

    async def aruns(self, session_id: str) -> builtins.list[RunInfo]:
        """List a session's runs, the oldest first."""
        return await self._services().ledger.runs_of(session_id)

    async def auses_host_folder(self, session_id: str) -> bool:
        """Whether a run of the session was given a `workspace`, which its next turn inherits."""
        ledger = self._services().ledger
        await ledger.require_session(session_id)
        earlier = await ledger.history(session_id, whole=False)
        return any(started.workspace for started in facts_of(earlier, RunStarted))

    async def adelete(self, session_id: str) -> None:
        """Delete a session, with its runs and its private workspace.

        Delivered files stay, and `gc` frees its blobs.
        """
        ledger = self._services().ledger
        folder = session_folder(ledger.blobs, session_id)
        await ledger.require_session(session_id)
        async with ledger.database.deleting(), ledger.lease(session_id):
            if (last := await ledger.last_run(session_id)) and last.bot:
                shared = bot_folder(ledger.blobs, ledger.scope, last.bot)
                # The session may still have skill files linked into its bot's workspace.
                with suppress(OSError, SkillyardError):
                    await asyncio.to_thread(Workspace(folder, None, ledger.blobs, shared).clean)
            await forget_typed(ledger, [session_id])
            in_use = True
            with unless_damaged():
                in_use = bool(unfinished(await ledger.history(session_id, whole=False)))
            await ledger.delete_session(session_id)
            await remove_folders([await evict(folder) if in_use else folder])

    list = blocking(alist)
    show = blocking(ashow)
    delete = blocking(adelete)
