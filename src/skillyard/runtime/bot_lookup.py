"""Finds the bot that a name stands for."""

import asyncio
import os
from pathlib import Path

from msgspec.structs import replace

from skillyard.bots.manifest import DEFAULT, VERSION, Bot, original_of, read_manifest
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import MIB
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.services import Services
from skillyard.storage.bots import BotRows
from skillyard.storage.schedules import Stored
from skillyard.workspace.store import workspace_store

PATH_VARIABLE, HASH_VARIABLE = "SKILLYARD_BOT_MANIFEST", "SKILLYARD_BOT_SHA256"


async def find_bot(services: Services, name: str | None) -> Bot:
    """Find a bot. With no name, that is the managed bot if there is one, else the default."""
    if (managed := managed_bot()) and name in (None, managed.name):
        return managed
    name = DEFAULT if name is None else name
    if (original := original_of(name)) != name:
        return replace(await find_bot(services, original), name=name)
    if sha256 := await bot_rows(services).find(name):
        data = await asyncio.to_thread(services.ledger.blobs.get, sha256)
        return read_manifest(data, f"the manifest of '{name}'")
    if name == DEFAULT:
        return Bot(VERSION, DEFAULT)
    fix = f"{did_you_mean(name, await bot_rows(services).all())}`skillyard bot list` shows them."
    raise bad_input("bot_not_found", f"There is no bot '{name}'.", fix)


async def bot_of_schedule(services: Services, row: Stored) -> Bot:
    """Find a schedule's bot. Raises if its manifest is gone, even if it is the default bot."""
    managed, name = managed_bot(), original_of(row.bot)
    has_manifest = (managed and managed.name == name) or await bot_rows(services).find(name)
    if not has_manifest and (row.plan.needs_manifest or name != DEFAULT):
        message = f"The schedule's bot '{name}' was removed, or its manifest is not here."
        fix = f"Add it again with `skillyard bot add`. For a managed bot, set {PATH_VARIABLE}."
        raise bad_input("bot_not_found", message, fix)
    return await find_bot(services, row.bot)


async def manifest_of(services: Services, name: str) -> bytes | None:
    """Return the bot's manifest, byte for byte as it was given."""
    if (managed := managed_bot()) and managed.name == name:
        return await asyncio.to_thread(read_file, os.environ[PATH_VARIABLE])
    sha256 = await bot_rows(services).find(name)
    return await asyncio.to_thread(services.ledger.blobs.get, sha256) if sha256 else None


async def has_data(services: Services, name: str) -> bool:
    """Whether the bot has stored anything: rows, or files in its workspace."""
    original_of(name)
    has_rows = await bot_rows(services).has_data(name)
    return has_rows or await workspace_store(services.ledger).has_files(name)


async def copies_of(services: Services, name: str) -> list[str]:
    """List the users' copies of a bot that have stored rows or files."""
    with_files = await workspace_store(services.ledger).bots()
    own = (each for each in with_files if each != name == original_of(each))
    return sorted({*await bot_rows(services).copies(name), *own})


def managed_bot() -> Bot | None:
    """Read the bot that the environment names. A changed file is refused at its next use."""
    path, sha256 = os.environ.get(PATH_VARIABLE), os.environ.get(HASH_VARIABLE)
    if path and sha256:
        return replace(read_manifest(read_file(path), path, sha256), managed=True)
    if path or sha256:
        given, missing = (PATH_VARIABLE, HASH_VARIABLE) if path else (HASH_VARIABLE, PATH_VARIABLE)
        message = f"{given} is set, and {missing} is not."
        raise bad_input("manifest_invalid", message, "Set both, or neither.")
    return None


def read_file(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MIB + 1)
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise bad_input("file_unreadable", message, "Check the path.") from None
    if len(data) > MIB:
        raise bad_input("manifest_invalid", f"{path} is over 1 MiB.", "Shorten its prompt.")
    return data


def bot_rows(services: Services) -> BotRows:
    return BotRows(services.ledger.database, services.ledger.scope)
