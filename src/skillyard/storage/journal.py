"""Writing one run: appends under a lease, and the effect primitive."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.events import (
    TYPE_NAMES,
    VERSION,
    Action,
    Event,
    Prepared,
    Result,
    RunEnded,
    RunStarted,
    Settled,
    Warned,
)
from skillyard.core.text import shorten
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database
from skillyard.storage.faults import StorageFault

R = TypeVar("R", bound=Result)
Facts = Sequence[msgspec.Struct]


class Lease(NamedTuple):
    """The right to append to a session's runs, until another owner raises the fence."""

    database: Database
    blobs: Blobs
    scope: str
    session_id: str
    fence: int


class OutcomeUnknown(SkillyardError):
    """An effect was prepared and never settled, and doing it again could do it twice."""

    def __init__(self) -> None:
        super().__init__(
            "effect_outcome_unknown",
            "The run was interrupted during this call, so its outcome is unknown:"
            " it may have taken effect wholly, partly or not at all.",
            "Check what happened before doing it again.",
        )


class Journal:
    """A run's events so far, and the only way to add to them."""

    def __init__(self, lease: Lease, run_id: str, events: Sequence[Event] = ()) -> None:
        self.run_id = run_id
        self.session_id = lease.session_id
        self.blobs = lease.blobs
        self.events: list[Event] = []
        self._lease = lease
        self._watchers: list[Callable[[Event], None]] = []
        self._prepared: dict[str, Prepared] = {}
        self._settled: dict[str, Result] = {}
        self._warned: set[str] = set()
        for event in events:
            self._take(event)

    def watch(self, watcher: Callable[[Event], None]) -> None:
        """Pass each event from now on to `watcher`; a stored one, only once it is committed."""
        self._watchers.append(watcher)

    def announce(self, data: msgspec.Struct) -> None:
        """Tell the watchers something that is not stored."""
        event = Event(VERSION, self.run_id, None, iso(now_ms()), TYPE_NAMES[type(data)], data)
        for watcher in self._watchers:
            watcher(event)

    async def append(self, *facts: msgspec.Struct, durable: bool = False) -> None:
        """Store all of `facts`, or none."""
        # Shielded: a commit that went on after a cancellation would be missing from `events`.
        await asyncio.shield(self._append(facts, durable))

    async def warn(self, text: str) -> None:
        """Tell the user, once a run."""
        if text not in self._warned:
            await self.append(Warned(text))

    async def effect(
        self,
        key: str,
        action: Action,
        act: Callable[[], Awaitable[tuple[R, Facts]]],
        *,
        repeatable: bool,
    ) -> R:
        """Do `act` once for `key`, however often the run is resumed.

        The facts that it returns are committed together with its result. Raises `OutcomeUnknown`
        when an earlier attempt may have acted and cannot be repeated.
        """
        earlier = self._prepared.get(key)
        if earlier is None:
            await self.append(Prepared(key, action, repeatable), durable=not repeatable)
        elif earlier.action != action:
            raise SkillyardError(
                "replay_mismatch",
                f"Step {key} of {self.run_id} differs from what the ledger recorded.",
                "Start a new run.",
            )
        elif key in self._settled:
            return cast(R, self._settled[key])
        elif not earlier.repeatable:
            raise OutcomeUnknown
        return await self.settle(key, *await act())

    async def settle(self, key: str, result: R, facts: Facts = ()) -> R:
        await self.append(*facts, Settled(key, result))
        return result

    async def _append(self, facts: Facts, durable: bool) -> None:
        lease, at = self._lease, now_ms()
        payloads = [await event_rows.encode(fact, lease.blobs) for fact in facts]

        def insert(db: Connection) -> int:
            run, first = self._advance(db, facts, at)
            for seq, (fact, payload) in enumerate(zip(facts, payloads, strict=True), first):
                row = (run, seq, lease.scope, at, VERSION, TYPE_NAMES[type(fact)], *payload)
                db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            return first

        first = await lease.database.write(insert, durable=durable)
        for seq, fact in enumerate(facts, first):
            self._take(Event(VERSION, self.run_id, seq, iso(at), TYPE_NAMES[type(fact)], fact))

    def _advance(self, db: Connection, facts: Facts, at: int) -> tuple[int, int]:
        """Check the fence and bring the run's row up to date. Gives its number and next seq."""
        lease = self._lease
        owner = "SELECT 1 FROM sessions WHERE id = ? AND fence = ?"
        if not list(db.execute(owner, (lease.session_id, lease.fence))):
            raise StorageFault(
                "lease_lost",
                f"Another process has taken over {self.run_id}.",
                f"`skillyard runs show {self.run_id}` shows how it is doing.",
            )
        status = None
        for fact in facts:
            match fact:
                case RunStarted(job=job):
                    kind, title = job.__struct_config__.tag, shorten(job.prompt, 200)
                    db.execute(
                        "INSERT INTO runs (id, scope, session_id, kind, title, status, last_seq,"
                        " created_at, updated_at) VALUES (?, ?, ?, ?, ?, 'running', 0, ?, ?)",
                        (self.run_id, lease.scope, lease.session_id, kind, title, at, at),
                    )
                case RunEnded():
                    status = fact.status
        [(run, last)] = db.execute(
            "UPDATE runs SET last_seq = last_seq + ?, status = COALESCE(?, status), updated_at = ?"
            " WHERE id = ? RETURNING number, last_seq",
            (len(facts), status, at, self.run_id),
        )
        return run, last - len(facts) + 1

    def _take(self, event: Event) -> None:
        self.events.append(event)
        match event.data:
            case Prepared(key=key):
                self._prepared[key] = event.data
            case Settled(key=key, result=result):
                self._settled[key] = result
            case Warned(text=text):
                self._warned.add(text)
        for watcher in self._watchers:
            watcher(event)
