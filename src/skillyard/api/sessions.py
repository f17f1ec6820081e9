"""`Skillyard.sessions`: conversations, each with its workspace."""

import builtins
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from skillyard.admin.deleting import delete_session
from skillyard.core import export_format as f
from skillyard.core.aio import blocking
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, check_count
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.metadata import Metadata, checked_metadata
from skillyard.core.paths import this_project
from skillyard.core.results import (
    UNFINISHED,
    RunInfo,
    RunResult,
    SessionInfo,
    SessionMessage,
    Status,
)
from skillyard.core.session_input import checked_message, checked_title
from skillyard.runtime.bot_lookup import find_bot, managed_bot
from skillyard.runtime.preflight import redactor_for, with_trusted_secrets
from skillyard.runtime.result import summarize
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.ledger import new_id, not_found


class SessionTurn(RunResult, frozen=True, kw_only=True):
    title: str
    """A turn's whole prompt, the command of an `exec`, or a workflow's name."""


class Session(msgspec.Struct, frozen=True):
    session_id: str
    runs: list[SessionTurn]
    bot: str | None = None
    title: str = ""
    metadata: Metadata = {}
    messages: list[SessionMessage] = []
    """The messages that were added with `append`, the oldest first."""


class Sessions:
    """Manages sessions: conversations, each with its runs and its workspace."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def acreate(
        self, *, bot: str | None = None, title: str = "", metadata: Mapping[str, Any] | None = None
    ) -> SessionInfo:
        """Make an empty session. With no `title`, it takes the title of its first run."""
        services, session_id, now = self._services(), new_id("ses"), now_ms()
        redact = redactor_for(await with_trusted_secrets(services)).fact
        title, kept = redact((checked_title(title), checked_metadata(metadata)))
        found = managed_bot() if bot is None else await find_bot(services, bot)
        name = found.name if found else None
        await services.ledger.sessions.create(name or "", f.Session(session_id, now, title, kept))
        return SessionInfo(session_id, title, 0, iso(now), name, kept)

    async def aappend(
        self,
        session_id: str,
        text: str,
        *,
        role: str = "user",
        metadata: Mapping[str, Any] | None = None,
    ) -> SessionMessage:
        """Add a message for the session's next turn to see. No model is called.

        `role` is `user`, `assistant`, `system` or `tool`.
        """
        services, now = self._services(), now_ms()
        ledger, redact = services.ledger, redactor_for(await with_trusted_secrets(services)).fact
        role, text = checked_message(role, text)
        text, kept = redact((text, checked_metadata(metadata)))
        for run in await queue.in_session(ledger, session_id):
            if (status := (await ledger.run(run.run_id)).status) in UNFINISHED:
                message = f"Session {session_id} has a run that is {status}."
                fix = f"Let it end, or cancel it. `skillyard runs show {run.run_id}` shows it."
                raise SkillyardError("session_busy", message, fix)
        added = f.Message(new_id("msg"), session_id, role, text, now, kept)
        if not await ledger.sessions.append(added):
            raise not_found("session", session_id)
        return SessionMessage(added.id, role, text, kept, iso(now))

    async def alist(
        self,
        *,
        limit: int = 50,
        here: bool = False,
        bot: str | None = None,
        offset: int = 0,
        status: Status | None = None,
        search: str = "",
    ) -> builtins.list[SessionInfo]:
        """List sessions, the most recently used first.

        `here` keeps only this project's sessions. `bot` keeps only one bot's, and `bot=""` only
        those with no bot. `search` keeps those that have all of its words in a task, an answer, a
        message or the title.
        """
        check_count("limit", limit)
        check_count("offset", offset, least=0)
        project = this_project() if here else None
        return await self._services().ledger.sessions.latest(
            limit, project, bot, offset, status, search
        )

    async def ashow(self, session_id: str) -> Session:
        """Return a session with the result of each of its runs, and its appended messages."""
        ledger, turns = self._services().ledger, []
        for info in await ledger.runs_of(session_id):
            events = await ledger.events(info.run_id)
            result = summarize(info.run_id, session_id, info.status, events)
            fields = {name: getattr(result, name) for name in RunResult.__struct_fields__}
            turns.append(SessionTurn(title=events[0].data.job.title, **fields))
        about, messages = await self.ainfo(session_id), await self.amessages(session_id)
        return Session(session_id, turns, about.bot, about.title, about.metadata, messages)

    async def ainfo(self, session_id: str) -> SessionInfo:
        """Internal: return one session's entry, as `list` gives it."""
        if found := await self._services().ledger.sessions.find(session_id):
            return found
        raise not_found("session", session_id)

    async def amessages(self, session_id: str) -> builtins.list[SessionMessage]:
        """Internal: list the messages that were appended to a session, the oldest first."""
        return await self._services().ledger.sessions.messages(session_id)

    async def aruns(self, session_id: str) -> builtins.list[RunInfo]:
        """List a session's runs, the oldest first."""
        return await self._services().ledger.runs_of(session_id)

    async def auses_host_folder(self, session_id: str) -> bool:
        """Internal: whether the session works in a `workspace`, which its next turn inherits."""
        ledger = self._services().ledger
        await ledger.require_session(session_id)
        earlier = await ledger.history(session_id, whole=False)
        return any(started.workspace for started in facts_of(earlier, RunStarted))

    async def adelete(self, session_id: str) -> None:
        """Delete a session, with its runs and its private workspace.

        Files that were delivered stay. `gc` then frees the space of its stored files.
        """
        ledger = self._services().ledger
        await ledger.require_session(session_id)
        async with ledger.database.deleting():
            await delete_session(ledger, session_id)

    create = blocking(acreate)
    append = blocking(aappend)
    list = blocking(alist)
    show = blocking(ashow)
    runs = blocking(aruns)
    delete = blocking(adelete)
