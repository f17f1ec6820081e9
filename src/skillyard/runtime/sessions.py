"""`Skillyard.sessions`: conversations, each with its workspace."""

import asyncio
import builtins
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from skillyard.core import chat_history
from skillyard.core.errors import SkillyardError, check_count
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.paths import this_project
from skillyard.core.results import RunResult
from skillyard.runtime.blocking import blocking
from skillyard.runtime.folders import bot_folder, remove_folders, session_folder
from skillyard.runtime.host import Host
from skillyard.runtime.summary import summarize
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.ledger import Ledger, SessionInfo


class SessionTurn(RunResult, frozen=True, kw_only=True):
    title: str
    """A turn's whole prompt, the command of an `exec`, or a workflow's name."""


class Session(msgspec.Struct, frozen=True):
    session_id: str
    runs: list[SessionTurn]
    bot: str | None = None


async def forget_typed(ledger: Ledger, sessions: Iterable[str]) -> None:
    """Take their prompts out of `chat`'s history. No damage keeps them from being deleted."""
    prompts = set[str]()
    for session_id in sessions:
        with suppress(SkillyardError):
            history = await ledger.history(session_id, whole=False)
            prompts.update(started.job.title for started in facts_of(history, RunStarted))
    with suppress(OSError):
        await asyncio.to_thread(chat_history.forget, prompts)


class Sessions:
    def __init__(self, host: Callable[[], Host]) -> None:
        self._host = host

    async def alist(
        self, *, limit: int = 50, here: bool = False, bot: str | None = None, offset: int = 0
    ) -> builtins.list[SessionInfo]:
        """The one used last comes first. `here` keeps to conversations in this project.

        `bot` keeps to one bot's, or with "" to those of no bot.
        """
        check_count("limit", limit)
        check_count("offset", offset, least=0)
        project = this_project() if here else None
        return await self._host().ledger.sessions(limit, project, bot, offset)

    async def ashow(self, session_id: str) -> Session:
        ledger, turns = self._host().ledger, []
        for info in (runs := await ledger.runs_of(session_id)):
            events = await ledger.events(info.run_id)
            result = summarize(info.run_id, session_id, info.status, events)
            fields = {name: getattr(result, name) for name in RunResult.__struct_fields__}
            turns.append(SessionTurn(title=events[0].data.job.title, **fields))
        return Session(session_id, turns, runs[0].bot if runs else None)

    async def adelete(self, session_id: str) -> None:
        """Its runs and its private workspace. Delivered files stay, and blobs go with `gc`."""
        ledger = self._host().ledger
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
