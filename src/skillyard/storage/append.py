"""Appends facts to a run, and in the same transaction updates the tables that follow from them.

That is why a bot's memory or schedule changes exactly once, however often its run is resumed.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import datetime

import msgspec

from skillyard.core import events as e
from skillyard.core.fs.faults import lease_lost
from skillyard.core.jobs import Turn
from skillyard.core.metadata import metadata_json
from skillyard.core.results import UNFINISHED, Retry
from skillyard.core.states import stored_status_after
from skillyard.core.text import shorten
from skillyard.storage import (
    deliveries,
    event_rows,
    memories,
    schedule_states,
    schedules,
    sessions,
    texts,
    workspace_manifests,
)
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database


class Append(msgspec.Struct, frozen=True):
    """Facts to add to one run, all in one transaction."""

    scope: str
    session_id: str
    run_id: str
    facts: Sequence[msgspec.Struct]
    at: int
    step: str | None = None
    fence: int | None = None
    """The lease's fence, which must still be the session's. None for a run that is only queued."""

    async def encoded(self, blobs: Blobs) -> Callable[[Connection], int]:
        """Return the change to make in a transaction. That returns the first fact's seq."""
        payloads = [(e.TYPE_NAMES[type(f)], *await event_rows.encode(f, blobs)) for f in self.facts]

        def change(db: Connection) -> int:
            run, first, bot = self._update_run(db)
            rows = [
                (run, seq, self.scope, self.at, e.VERSION, kind, self.step, data, blob)
                for seq, (kind, data, blob) in enumerate(payloads, first)
            ]
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            for fact in self.facts:
                self._apply(db, bot, fact)
                texts.add_fact(db, self.session_id, self.run_id, fact)
            return first

        return change

    def _update_run(self, db: Connection) -> tuple[int, int, str]:
        """Update the run's row, and return its number, its next seq and its bot."""
        status = None
        for fact in self.facts:
            if isinstance(fact, e.RunStarted):
                self._insert_run(db, fact)
            else:
                status = stored_status_after(fact) or status
        background = any(isinstance(fact, e.RunQueued) and fact.background for fact in self.facts)
        is_let_go = any(isinstance(fact, e.RunInterrupted) for fact in self.facts)
        # A run that failed on a limit may go on once that limit is raised.
        is_changed = any(isinstance(fact, e.RunChanged) for fact in self.facts)
        # Temporal must be told of each change of status, except that a worker took the run.
        is_news = status and not any(isinstance(fact, e.RunDequeued) for fact in self.facts)
        due_at = _due_at(self.facts) or "NULL"
        # A column that is set has its indexes rewritten, even if it stays as it was.
        changes = [
            *([f"status = '{status}'", f"due_at = {due_at}"] if status else []),
            *([f"background = {int(background)}"] if background or is_let_go else []),
            *(["dispatch_at = dispatch_at * 0"] if is_news else []),
        ]
        update = f"""
            UPDATE runs SET {", ".join(["last_seq = last_seq + ?", "updated_at = ?", *changes])}
            WHERE id = ? AND status IN {(*UNFINISHED, "failed") if is_changed else UNFINISHED} AND (
                SELECT fence = COALESCE(?, fence) FROM sessions WHERE id = session_id
                {db.dialect.pinned}
            )
            RETURNING number, last_seq, bot
        """
        values = (len(self.facts), self.at, self.run_id, self.fence)
        for run, last, bot in list(db.execute(update, values)):
            return run, last - len(self.facts) + 1, bot
        raise lease_lost(self.run_id)  # or it was cancelled in the queue, which takes no lease

    def _insert_run(self, db: Connection, started: e.RunStarted) -> None:
        insert = """
            INSERT INTO runs (id, scope, session_id, bot, kind, title, project, parent, status,
                background, last_seq, created_at, updated_at, metadata, chat_key)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'running', 0, 0, ?, ?, ?, ?)
        """
        job, bot = started.job, started.bot.name if started.bot else ""
        what = (job.__struct_config__.tag, shorten(job.title, 200), started.project, started.parent)
        chat_key = job.chat_key if isinstance(job, Turn) else ""
        rest = (self.at, self.at, metadata_json(started.metadata), chat_key or None)
        db.execute(insert, (self.run_id, self.scope, self.session_id, bot, *what, *rest))
        sessions.mark_used(db, self.scope, self.session_id, bot, self.at)

    def _apply(self, db: Connection, bot: str, fact: msgspec.Struct) -> None:
        """Update the table that `fact` is about. The bot is the run's: no fact can name another."""
        match fact:
            case e.WorkspaceSaved():
                workspace_manifests.put(db, self.session_id, self.scope, bot, fact)
            case _ if not bot:
                pass
            case e.MemorySaved():
                memories.save(db, self.scope, bot, fact.key, fact.text, self.at, {})
            case e.MemoryForgotten():
                memories.forget(db, self.scope, bot, fact.key)
            case e.ScheduleCreated():
                schedules.create(db, self.scope, bot, fact)
            case e.ScheduleCancelled():
                schedules.remove(db, self.scope, bot, fact.schedule_id)
            case e.ScheduleFired():
                schedules.fire(db, self.scope, bot, self.run_id, fact)
            case e.RunInterrupted() | e.RunEnded():
                schedule_states.count_outcome(db, self.scope, bot, self.run_id, fact)
                deliveries.owe_result(db, self.run_id)


def _due_at(facts: Sequence[msgspec.Struct]) -> int | None:
    """Return the time of the retry that these facts schedule, if they have one."""
    retries = (datetime.fromisoformat(fact.at) for fact in facts if isinstance(fact, Retry))
    return next((round(at.timestamp() * 1000) for at in retries), None)


class Lease:
    """The right to append to a session's runs, until another owner raises the session's fence.

    `lost` is set some time after that has happened.
    """

    def __init__(
        self,
        database: Database,
        blobs: Blobs,
        scope: str,
        session_id: str,
        fence: int,
        lost: threading.Event,
    ) -> None:
        self.database, self.blobs, self.scope = database, blobs, scope
        self.session_id, self.fence, self.lost = session_id, fence, lost
        self._in_order = nullcontext() if database.keeps_order else asyncio.Lock()

    async def insert(
        self,
        run_id: str,
        facts: Sequence[msgspec.Struct],
        at: int,
        step: str | None,
        *,
        durable: bool,
    ) -> int:
        """Append `facts` to a run, in one transaction. Returns the first one's seq."""
        append = Append(self.scope, self.session_id, run_id, facts, at, step, self.fence)
        change = await append.encoded(self.blobs)
        async with self._in_order:
            return await self.database.write(change, durable=durable, brief=True)
