"""`Skillyard.sessions`: conversations, each with its workspace."""

import asyncio
import builtins
from collections.abc import Callable
from contextlib import suppress

import msgspec

from skillyard.admin.gc import forget_typed
from skillyard.core.aio import blocking
from skillyard.core.errors import SkillyardError, check_count
from skillyard.core.paths import this_project
from skillyard.core.results import RunResult, SessionInfo
from skillyard.runtime.result import summarize
from skillyard.runtime.services import Services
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
        """The one used last comes first. `here` keeps to conversations in this project.

        `bot` keeps to one bot's, or with "" to those of no bot.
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

    async def adelete(self, session_id: str) -> None:
        """Its runs and its private workspace. Delivered files stay, and blobs go with `gc`."""
        ledger = self._services().ledger
        folder = session_folder(ledger.blobs, session_id)
        await ledger.require_session(session_id)
        async with ledger.database.deleting(), ledger.lease(session_id):
            if (last := await ledger.last_run(session_id)) and last.bot:  # it may have loans out
                shared = bot_folder(ledger.blobs, ledger.scope, last.bot)
                with suppress(OSError, SkillyardError):
                    await asyncio.to_thread(Workspace(folder, None, ledger.blobs, shared).clean)
            await forget_typed(ledger, [session_id])
            await ledger.delete_session(session_id)
            await remove_folders([folder])

    list = blocking(alist)
    show = blocking(ashow)
    delete = blocking(adelete)
