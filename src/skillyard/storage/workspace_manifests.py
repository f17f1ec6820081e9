"""The tables that name the current manifest of each session's and bot's files, in a cluster."""

from collections.abc import Container

from skillyard.core.events import WorkspaceSaved
from skillyard.storage.database import Connection, Database, select


def put(db: Connection, session_id: str, scope: str, bot: str, saved: WorkspaceSaved) -> None:
    put_session(db, session_id, saved.session)
    if saved.bot:
        put_bot(db, scope, bot, saved.bot)


def put_session(db: Connection, session_id: str, manifest: str) -> None:
    upsert = """
        INSERT INTO session_folders VALUES (?, ?)
        ON CONFLICT (session_id) DO UPDATE SET manifest = excluded.manifest
    """
    db.execute(upsert, (session_id, manifest))


def put_bot(db: Connection, scope: str, bot: str, manifest: str) -> None:
    upsert = """
        INSERT INTO bot_folders VALUES (?, ?, ?)
        ON CONFLICT (scope, bot) DO UPDATE SET manifest = excluded.manifest
    """
    db.execute(upsert, (scope, bot, manifest))


async def of_session(database: Database, session_id: str) -> str | None:
    query = "SELECT manifest FROM session_folders WHERE session_id = ?"
    return next((manifest for (manifest,) in await select(database, query, session_id)), None)


async def of_bot(database: Database, scope: str, bot: str) -> str | None:
    query = "SELECT manifest FROM bot_folders WHERE scope = ? AND bot = ?"
    return next((manifest for (manifest,) in await select(database, query, scope, bot)), None)


async def every(database: Database, without: Container[str]) -> set[str]:
    """Return the manifests of all bots, and of all sessions but those in `without`."""
    query = """
        SELECT session_id, manifest FROM session_folders UNION SELECT '', manifest FROM bot_folders
    """
    return {manifest for owner, manifest in await select(database, query) if owner not in without}


async def bots(database: Database, scope: str) -> list[str]:
    """Name the scope's bots that have a saved workspace."""
    rows = await select(database, "SELECT bot FROM bot_folders WHERE scope = ?", scope)
    return [bot for (bot,) in rows]
