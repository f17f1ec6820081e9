"""The right to append to a session's runs, which lasts until another owner raises the fence."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from skillyard.core.events import TYPE_NAMES, VERSION, RunEnded, RunResumed, RunStarted, RunWaiting
from skillyard.core.text import shorten
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database
from skillyard.storage.faults import StorageFault


class Lease(NamedTuple):
    database: Database
    blobs: Blobs
    scope: str
    session_id: str
    fence: int

    async def insert(
        self,
        run_id: str,
        facts: Sequence[msgspec.Struct],
        at: int,
        step: str | None,
        *,
        durable: bool,
    ) -> int:
        """Append `facts` to a run, in one transaction. Gives the first one's seq."""
        payloads = [await event_rows.encode(fact, self.blobs) for fact in facts]

        def change(db: Connection) -> int:
            self._check_fence(db, run_id)
            run, first = self._update_run(db, run_id, facts, at)
            for seq, (fact, payload) in enumerate(zip(facts, payloads, strict=True), first):
                row = (run, seq, self.scope, at, VERSION, TYPE_NAMES[type(fact)], step, *payload)
                db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            return first

        return await self.database.write(change, durable=durable)

    def _check_fence(self, db: Connection, run_id: str) -> None:
        owner = "SELECT 1 FROM sessions WHERE id = ? AND fence = ?"
        if not list(db.execute(owner, (self.session_id, self.fence))):
            raise StorageFault(
                "lease_lost",
                f"Another process has taken over {run_id}.",
                f"`skillyard runs show {run_id}` shows how it is doing.",
            )

    def _update_run(
        self, db: Connection, run_id: str, facts: Sequence[msgspec.Struct], at: int
    ) -> tuple[int, int]:
        """Gives the run's number, and the next seq."""
        status: str | None = None
        for fact in facts:
            match fact:
                case RunStarted(job=job):
                    kind, title = job.__struct_config__.tag, shorten(job.title, 200)
                    db.execute(
                        "INSERT INTO runs (id, scope, session_id, kind, title, project, status,"
                        " last_seq, created_at, updated_at)"
                        " VALUES (?, ?, ?, ?, ?, ?, 'running', 0, ?, ?)",
                        (run_id, self.scope, self.session_id, kind, title, fact.project, at, at),
                    )
                case RunWaiting():
                    status = "waiting"
                case RunResumed():
                    status = "running"
                case RunEnded():
                    status = fact.status
        [(run, last)] = db.execute(
            "UPDATE runs SET last_seq = last_seq + ?, status = COALESCE(?, status), updated_at = ?"
            " WHERE id = ? RETURNING number, last_seq",
            (len(facts), status, at, run_id),
        )
        return run, last - len(facts) + 1
