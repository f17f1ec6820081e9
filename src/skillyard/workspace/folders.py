"""Where a session and a bot keep their files, and where a run delivers its own."""

import asyncio
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from skillyard.core.aio import uncancellable
from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.scope import Scope
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.workspace.workspace import Workspace

_OUT = "skillyard-out"


def default_out(name: str) -> Path:
    """Where artifacts go unless the user says: by a run's id, or a toolbox's session's."""
    return Path(_OUT, name)


def output_folder(given: Path) -> Path:
    """Its real path. A repository can hold `skillyard-out`, so a link there is not followed."""
    folder = given.expanduser().absolute()
    for each in (folder, *folder.parents):
        if _OUT in each.parts[-2:] and os.path.islink(each):
            message = f"{each} is a link, which would send files to {os.path.realpath(each)}."
            fix = "Remove the link, or name a folder with --out (in Python, out)."
            raise bad_input("folder_unwritable", message, fix)
    return Path(os.path.realpath(folder))


def session_folder(blobs: Blobs, session_id: str) -> Path:
    return blobs.home / "sessions" / session_id


def bot_lock_name(scope: Scope, bot: str) -> str:
    """The name that a bot's run holds while it works in the bot's workspace."""
    return f"bot_{hashlib.sha256(f'{scope.key} {bot}'.encode()).hexdigest()[:24]}"


def bot_folder(blobs: Blobs, scope: Scope, bot: str) -> Path:
    return blobs.home / "bots" / bot_lock_name(scope, bot)


async def remove_folders(folders: Iterable[Path]) -> int:
    """Gives the bytes freed."""
    freed = 0
    for folder in folders:
        with writing_to(folder):
            freed += await uncancellable(asyncio.to_thread(remove_tree, folder))
    return freed


def workspace_of(journal: Journal, *, apart: bool = False) -> Workspace:
    """`apart` gives a bot's run a private one, which needs no hold on the bot's."""
    started, blobs = journal.started, journal.blobs
    folder = session_folder(blobs, journal.session_id)
    if started.workspace:
        return Workspace(folder, Path(started.workspace), blobs)
    shared = bot_folder(blobs, journal.scope, started.bot.name) if started.bot else None
    return Workspace(folder, None, blobs, None if apart else shared)
