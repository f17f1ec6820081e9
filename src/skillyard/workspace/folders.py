"""Where a session and a bot keep their files, and where a run delivers its own."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skillyard.core.aio import uncancellable
from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.core.scope import Scope
from skillyard.storage.blobs import Blobs

_OUT = "skillyard-out"
_OWNER = "owner"  # in a bot's folder, whose name is a hash: the bot's name, and then its scope


def default_out(name: str) -> Path:
    """Return the default folder for artifacts, by the id of a run or of a toolbox's session."""
    return Path(_OUT, name)


def output_folder(given: Path) -> Path:
    """Resolve an output folder. A link at `skillyard-out` is refused: a repository can hold one."""
    folder = given.expanduser().absolute()
    for each in (folder, *folder.parents):
        if _OUT in each.parts[-2:] and os.path.islink(each):
            message = f"{each} is a link, which would send files to {os.path.realpath(each)}."
            fix = "Remove the link, or name a folder with --out (in Python, out)."
            raise bad_input("folder_unwritable", message, fix)
    return Path(os.path.realpath(folder))


def session_folder(blobs: Blobs, session_id: str) -> Path:
    return blobs.home / "sessions" / session_id


def open_lock_name(session_id: str) -> str:
    """Name the lock that a process holds while it keeps a session open between runs."""
    return f"open_{session_id}"


def bot_lock_name(scope: Scope, bot: str) -> str:
    """Name the lock that a bot's run holds while it works in the bot's workspace."""
    return f"bot_{hashlib.sha256(f'{scope.key} {bot}'.encode()).hexdigest()[:24]}"


def bot_folder(blobs: Blobs, scope: Scope, bot: str) -> Path:
    return blobs.home / "bots" / bot_lock_name(scope, bot)


def name_owner(folder: Path, scope: Scope, bot: str) -> None:
    """Write a bot's name and scope into its folder, which can outlast every row that names it."""
    if not (folder / _OWNER).exists():
        SafeDir(folder).write(_OWNER, [f"{bot} {scope.key}".encode()], durable=True)


def folder_owners(blobs: Blobs) -> list[tuple[str, str]]:
    """List the scope's key and the name of each bot that has a folder here. Blocks on the disk."""
    owners = []
    for path in blobs.home.glob(f"bots/*/{_OWNER}"):
        with suppress(FileNotFoundError):  # it has just been deleted
            bot, _, scope = path.read_bytes().decode().partition(" ")
            owners.append((scope, bot))
    return owners


async def remove_folders(folders: Iterable[Path], *, dry_run: bool = False) -> int:
    """Remove these folders, and return the bytes freed. With `dry_run`, only count those."""
    freed = 0
    for folder in folders:
        with writing_to(folder):
            freed += await uncancellable(asyncio.to_thread(remove_tree, folder, dry_run=dry_run))
    return freed


@asynccontextmanager
async def scratch_folder(beside: Path) -> AsyncIterator[Path]:
    """Yield an empty, temporary folder beside a bot's. The bot's lock must be held."""
    scratch = beside.with_suffix(".moving")
    await remove_folders([scratch])  # left by a process that was killed
    with writing_to(scratch):
        private_folder(scratch.parent)
        scratch.mkdir(0o700)
    try:
        yield scratch
    finally:
        await remove_folders([scratch])
