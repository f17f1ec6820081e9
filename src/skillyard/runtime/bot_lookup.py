"""Finds the bot that a name stands for."""

import asyncio
import os
from pathlib import Path

from msgspec.structs import replace

from skillyard.bots.manifest import DEFAULT, VERSION, Bot, check_id, read_manifest
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import MIB
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.services import Services
from skillyard.storage.bots import BotRows
from skillyard.workspace.folders import bot_folder
from skillyard.workspace.store import files_of_bot

_PATH, _SHA256 = "SKILLYARD_BOT_MANIFEST", "SKILLYARD_BOT_SHA256"


async def find_bot(services: Services, name: str | None) -> Bot:
    """With no name: the managed bot if there is one, else the default."""
    if (managed := managed_bot()) and name in (None, managed.name):
        return managed
    name = DEFAULT if name is None else name
    check_id("bot", name)
    if sha256 := await _rows(services).find(name):
        data = await asyncio.to_thread(services.ledger.blobs.get, sha256)
        return read_manifest(data, f"the manifest of '{name}'")
    if name == DEFAULT:
        return Bot(VERSION, DEFAULT)
    fix = f"{did_you_mean(name, await _rows(services).all())}`skillyard bot list` shows them."
    raise bad_input("bot_not_found", f"There is no bot '{name}'.", fix)


async def manifest_of(services: Services, name: str) -> bytes | None:
    """The very bytes that it was given as."""
    if (managed := managed_bot()) and managed.name == name:
        return await asyncio.to_thread(_read, os.environ[_PATH])
    sha256 = await _rows(services).find(name)
    return await asyncio.to_thread(services.ledger.blobs.get, sha256) if sha256 else None


async def has_data(services: Services, name: str) -> bool:
    """Files count: they outlast the sessions that made them."""
    check_id("bot", name)
    if await _rows(services).has_data(name):
        return True
    if services.ledger.blobs.is_shared:
        return bool(await files_of_bot(services.ledger, name))
    workspace = bot_folder(services.ledger.blobs, services.ledger.scope, name) / "workspace"
    return workspace.is_dir() and any(workspace.iterdir())


def managed_bot() -> Bot | None:
    """Read and verified at each use, so a file that was changed stops the next turn."""
    path, sha256 = os.environ.get(_PATH), os.environ.get(_SHA256)
    if path and sha256:
        return replace(read_manifest(_read(path), path, sha256), managed=True)
    if path or sha256:
        message = f"{_PATH if path else _SHA256} is set, and {_SHA256 if path else _PATH} is not."
        raise bad_input("manifest_invalid", message, "Set both, or neither.")
    return None


def _read(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MIB + 1)
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise bad_input("file_unreadable", message, "Check the path.") from None
    if len(data) > MIB:
        raise bad_input("manifest_invalid", f"{path} is over 1 MiB.", "Shorten its prompt.")
    return data


def _rows(services: Services) -> BotRows:
    return BotRows(services.ledger.database, services.ledger.scope)
