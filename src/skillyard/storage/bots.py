"""The bots table, which maps each name to a manifest, and the queries on a bot's data."""

from skillyard.storage import memories
from skillyard.storage.database import Connection, Rows

_DATA = ("sessions", "schedules", "memories")
_PAUSE = "UPDATE schedules SET paused = ? WHERE scope = ? AND bot = ? AND paused = ?"


class BotRows(Rows):
    async def all(self) -> dict[str, str]:
        """Return the SHA-256 of each bot's manifest, by name."""
        query = "SELECT name, sha256 FROM bots WHERE scope = ? ORDER BY name"
        return dict(await self._select(query))

    async def find(self, name: str) -> str | None:
        rows = await self._select("SELECT sha256 FROM bots WHERE scope = ? AND name = ?", name)
        return rows[0][0] if rows else None

    async def put(self, name: str, sha256: str) -> None:
        """Add or replace a bot, and resume the schedules that its removal paused."""
        upsert = """
            INSERT INTO bots VALUES (?, ?, ?)
            ON CONFLICT (scope, name) DO UPDATE SET sha256 = excluded.sha256
        """
        names = [name, *await self.copies(name)]

        def change(db: Connection) -> None:
            db.execute(upsert, (self.scope.key, name, sha256))
            for each in names:
                db.execute(_PAUSE, ("", self.scope.key, each, "bot_removed"))

        await self.database.write(change, durable=True)

    async def remove(self, name: str) -> None:
        names = [name, *await self.copies(name)]

        def change(db: Connection) -> None:
            db.execute("DELETE FROM bots WHERE scope = ? AND name = ?", (self.scope.key, name))
            for each in names:
                db.execute(_PAUSE, ("bot_removed", self.scope.key, each, ""))

        await self.database.write(change, durable=True)

    async def copies(self, name: str) -> list[str]:
        """List the per-user copies of a bot, named `BOT@USER`, that have data."""
        if "@" in name:
            return []
        query = "SELECT DISTINCT bot FROM {} WHERE scope = ? AND bot > ? AND bot < ?"
        bounds = f"{name}@", f"{name}A"  # A is the character after @
        found = [await self._select(query.format(table), *bounds) for table in _DATA]
        return sorted({bot for rows in found for (bot,) in rows})

    async def sessions(self, name: str) -> list[str]:
        """Return the ids of a bot's sessions."""
        query = "SELECT id FROM sessions WHERE scope = ? AND bot = ?"
        return [session_id for (session_id,) in await self._select(query, name)]

    async def has_data(self, name: str) -> bool:
        queries = (f"SELECT 1 FROM {each} WHERE scope = ? AND bot = ? LIMIT 1" for each in _DATA)
        return any([await self._select(query, name) for query in queries])

    async def delete_data(self, name: str) -> None:
        """Delete a bot's sessions, schedules, files and memories."""
        own = (self.scope.key, name)

        def change(db: Connection) -> None:
            db.execute("DELETE FROM sessions WHERE scope = ? AND bot = ?", own)
            db.execute("DELETE FROM schedules WHERE scope = ? AND bot = ?", own)
            db.execute("DELETE FROM bot_folders WHERE scope = ? AND bot = ?", own)
            memories.forget_all(db, *own)

        await self.database.write(change, durable=True)
