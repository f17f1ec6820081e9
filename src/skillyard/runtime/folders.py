"""Where a session and a bot keep their files."""

import hashlib
from pathlib import Path

from skillyard.core.paths import data_dir
from skillyard.core.scope import Scope
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.journal import Journal


def session_folder(session_id: str) -> Path:
    return data_dir() / "sessions" / session_id


def lane_of(scope: Scope, bot: str) -> str:
    """The name that a bot's run holds while it is that one's turn in the bot's workspace."""
    return f"bot_{hashlib.sha256(f'{scope.key} {bot}'.encode()).hexdigest()[:24]}"


def bot_folder(scope: Scope, bot: str) -> Path:
    return data_dir() / "bots" / lane_of(scope, bot)


def workspace_of(journal: Journal) -> Workspace:
    started, folder = journal.started, session_folder(journal.session_id)
    if started.workspace:
        return Workspace(folder, Path(started.workspace), journal.blobs)
    shared = bot_folder(journal.scope, started.bot.name) if started.bot else None
    return Workspace(folder, None, journal.blobs, shared)
