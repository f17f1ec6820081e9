"""The rows of evals: each one's plan, and the grade of each attempt. Its runs are in the ledger."""

from typing import NamedTuple

from skillyard.core.errors import bad_input
from skillyard.storage.database import Database, Rows, change, select

_EVALS = """
    SELECT id, skill, model, planned, created_at, plan, state, queued,
        (SELECT count(*) FROM eval_grades WHERE eval_id = evals.id)
    FROM evals WHERE scope = ?
"""


class StoredEval(NamedTuple):
    eval_id: str
    skill: str
    model: str
    planned: int
    created_at: int
    plan: str
    """The blob that holds it."""
    state: str
    queued: int
    """Whether it is left to the workers."""
    graded: int = 0


class EvalRows(Rows):
    async def add(self, row: StoredEval, blobs: set[str]) -> None:
        """Store an eval, unless its id is taken. `gc` keeps `blobs` for as long as it is there."""
        insert = """
            INSERT INTO evals
                (scope, id, skill, model, planned, created_at, plan, state, queued, blobs)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING
        """
        await self._change(insert, *row[:-1], " ".join(sorted(blobs)))

    async def find(self, eval_id: str) -> StoredEval | None:
        rows = await self._select(f"{_EVALS} AND id = ?", eval_id)
        return StoredEval(*rows[0]) if rows else None

    async def require(self, eval_id: str) -> StoredEval:
        if row := await self.find(eval_id):
            return row
        fix = "`skillyard eval list` shows them."
        raise bad_input("eval_not_found", f"There is no eval '{eval_id}'.", fix)

    async def newest(self, limit: int, offset: int) -> list[StoredEval]:
        rows = await self._select(f"{_EVALS} ORDER BY number DESC LIMIT ? OFFSET ?", limit, offset)
        return [StoredEval(*row) for row in rows]

    async def set_state(self, eval_id: str, state: str) -> None:
        update = "UPDATE evals SET state = ? WHERE scope = ? AND id = ?"
        await change(self.database, update, state, self.scope.key, eval_id)

    async def set_queued(self, eval_id: str, queued: bool) -> None:
        update = f"UPDATE evals SET queued = {int(queued)} WHERE scope = ? AND id = ?"
        await self._change(update, eval_id)

    async def count_queued(self) -> int:
        [(count,)] = await self._select("SELECT count(*) FROM evals WHERE scope = ? AND queued = 1")
        return int(count)

    async def put_grade(self, eval_id: str, key: str, data: str) -> None:
        upsert = """
            INSERT INTO eval_grades (scope, eval_id, key, data) VALUES (?, ?, ?, ?)
            ON CONFLICT (eval_id, key) DO UPDATE SET data = excluded.data
        """
        await self._change(upsert, eval_id, key, data)

    async def grades(self, eval_id: str) -> dict[str, str]:
        query = "SELECT key, data FROM eval_grades WHERE scope = ? AND eval_id = ?"
        return dict(await self._select(query, eval_id))

    async def runs(self, eval_id: str) -> dict[str, str]:
        """Return the session of each of an eval's runs, by the run's id."""
        query = "SELECT id, session_id FROM runs WHERE scope = ? AND parent = ?"
        return dict(await self._select(query, eval_id))

    async def delete(self, eval_id: str) -> None:
        await self._change("DELETE FROM evals WHERE scope = ? AND id = ?", eval_id)

    async def pins(self, digest_start: str) -> list[str]:
        """Return the data of the scope's `skill.pinned` events whose digest has this start."""
        query = """
            SELECT DISTINCT data FROM events
            WHERE scope = ? AND type = 'skill.pinned' AND data LIKE ?
        """
        return [data for (data,) in await self._select(query, f'%"sha256:{digest_start}%')]


async def next_for_workers(database: Database) -> dict[str, str]:
    """Map the oldest queued eval of each scope to that scope."""
    query = """
        SELECT id, scope FROM evals
        WHERE number IN (SELECT min(number) FROM evals WHERE queued = 1 GROUP BY scope)
    """
    return dict(await select(database, query))


async def blobs_of_all(database: Database) -> set[str]:
    """Return the blobs that the evals of every scope need."""
    rows = await select(database, "SELECT blobs FROM evals")
    return {sha256 for (blobs,) in rows for sha256 in blobs.split()}
