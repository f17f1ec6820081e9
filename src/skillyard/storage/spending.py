"""What each scope has spent: one row of sums for each day, model and set of loaded skills.

The rows refer to no run. So they outlive a deleted session, and an import adds nothing to them.
"""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import Usage
from skillyard.core.scope import Scope
from skillyard.core.states import is_reply
from skillyard.core.usage import By, Sums
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database, select

_SUMS = (
    *("calls", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"),
    *("cost_usd", "unpriced_calls"),
)
_ADD = f"""
    INSERT INTO spending VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, day, sha256)
    DO UPDATE SET {", ".join(f"{name} = spending.{name} + excluded.{name}" for name in _SUMS)}
"""
_MOST_TOKENS = 1 << 40  # whatever a server claims, a sum must fit its column


class Charge(NamedTuple):
    """One model call. `day` is YYYY-MM-DD, in UTC."""

    scope: str
    day: str
    model: str
    skills: Iterable[str]
    usage: Usage


def add(db: Connection, charge: Charge) -> None:
    skills = msgspec.json.encode(sorted(charge.skills)).decode()
    sha256 = hashlib.sha256((skills + charge.model).encode()).hexdigest()
    *tokens, cost = msgspec.structs.astuple(charge.usage)
    sums = (*(min(count, _MOST_TOKENS) for count in tokens), float(cost or 0), int(cost is None))
    db.execute(_ADD, (charge.scope, charge.day, sha256, charge.model, skills, *sums))


async def spent_on(database: Database, scope: str, day: str) -> float:
    query = "SELECT COALESCE(sum(cost_usd), 0) FROM spending WHERE scope = ? AND day = ?"
    return round(float((await select(database, query, scope, day))[0][0]), 9)


async def grouped(
    database: Database, scope: Scope | None, since: str, by: By
) -> list[tuple[Sequence[str], Sums]]:
    """Return the sums of one scope or of all, each with the keys that it is reported under."""
    column = "skills" if by == "skill" else by
    query = f"""
        SELECT {column}, {", ".join(f"sum({name})" for name in _SUMS)} FROM spending
        WHERE day >= ? {"AND scope = ?" if scope else ""} GROUP BY {column}
    """
    rows = await select(database, query, since, *([scope.key] if scope else []))
    return [(_keys(by, value), sums) for value, *sums in rows]


def _keys(by: By, value: str) -> Sequence[str]:
    if by == "skill":
        return msgspec.json.decode(value, type=list[str]) or [""]
    return [str(Scope.from_key(value)) if by == "scope" else value]


async def count_earlier(database: Database, blobs: Blobs, session_id: str | None = None) -> None:
    """Add to the sums the calls that were made in format 1, by all sessions or by one.

    The migration could only list those sessions, since SQL cannot read a reply that is in a blob.
    """
    listing = f"SELECT session_id FROM unbilled {'WHERE session_id = ?' if session_id else ''}"
    query = f"""
        SELECT runs.scope, runs.id, {event_rows.COLUMNS} FROM runs JOIN events ON run = number
        WHERE session_id = ? AND v = 1
            AND type IN ('run.started', 'skill.loaded', 'skill.reset', 'effect.settled')
        ORDER BY number, seq
    """
    for (name,) in await select(database, listing, *filter(None, [session_id])):
        charges = await asyncio.to_thread(_charges_in, await select(database, query, name), blobs)
        await database.write(partial(_add_once, name, charges))


def _charges_in(rows: Iterable[Any], blobs: Blobs) -> list[Charge]:
    """List the model calls among a session's events. A damaged one is passed over."""
    model, loaded = "", defaultdict[object, frozenset[str]](frozenset)
    charges = []
    for scope, run_id, *row in rows:
        try:
            event = event_rows.decode(run_id, row, blobs)
        except SkillyardError as error:
            if error.code not in ("blob_damaged", "database_damaged"):
                raise
        else:
            agent = (run_id, event.step) if event.step else None
            match event.data:
                case e.RunStarted(settings=settings):
                    model = settings.model
                case e.SkillLoaded(name=name):
                    loaded[agent] |= {name}
                case e.SkillReset(name=name):
                    loaded[agent] -= {name}
                case fact if is_reply(fact):
                    day, usage = event.at[:10], fact.result.usage
                    charges.append(Charge(scope, day, model, loaded[agent], usage))
    return charges


def _add_once(session_id: str, charges: Iterable[Charge], db: Connection) -> None:
    if list(db.execute("DELETE FROM unbilled WHERE session_id = ? RETURNING 1", (session_id,))):
        for charge in charges:
            add(db, charge)
