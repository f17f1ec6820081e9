"""`Skillyard.bots`: adding and removing bots, and finding the one that a name means."""

import asyncio
import builtins
import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import IO

from msgspec.structs import asdict, replace

from skillyard.assistant.manifest import DEFAULT, VERSION, Bot, check_id, read_manifest
from skillyard.core import plugins
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import MIB
from skillyard.models import providers
from skillyard.runtime.blocking import blocking
from skillyard.runtime.folders import bot_folder, lane_of, remove_folders, session_folder
from skillyard.runtime.host import Host
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.sessions import forget_typed
from skillyard.runtime.transfer.report import Transferred
from skillyard.runtime.workspace_sync import files_of_bot
from skillyard.skills.catalog import scan
from skillyard.skills.names import split_digests
from skillyard.storage.bots import BotRows
from skillyard.tools.built_in import check_names

_PATH, _SHA256 = "SKILLYARD_BOT_MANIFEST", "SKILLYARD_BOT_SHA256"


class AddedBot(Bot, frozen=True):
    warnings: tuple[str, ...] = ()
    """What would stop its runs here and now."""


class Bots:
    def __init__(self, host: Callable[[], Host]) -> None:
        self._host = host

    async def aadd(self, manifest: PathLike | bytes, *, sha256: str | None = None) -> AddedBot:
        """From a file, or from its bytes. A bot of that name gets the new manifest."""
        host = self._host()
        if isinstance(manifest, bytes):
            data, source = manifest, "the manifest"
        else:
            data, source = await asyncio.to_thread(_read, manifest), os.fspath(manifest)
        bot = read_manifest(data, source, sha256)
        skills, _ = split_digests(bot.skills or ())
        if bot.model:
            providers.check_name(bot.model, plugins.offered("models", host.settings.plugins))
        check_names([*(bot.tools or ()), *bot.ask], [each.spec.name for each in host.tools])
        _check_unmanaged(bot.name)
        async with host.ledger.blobs.in_use():
            blob = await asyncio.to_thread(host.ledger.blobs.put, data)
            await _rows(host).put(bot.name, blob.sha256)
        warnings = await asyncio.to_thread(_lacking, host, bot.name, skills) if skills else ()
        return AddedBot(**asdict(bot), warnings=warnings)

    async def alist(self) -> builtins.list[Bot]:
        """Those that have a manifest, by name."""
        host, managed = self._host(), managed_bot()
        names = {*await _rows(host).all(), *([managed.name] if managed else [])}
        return [await find_bot(host, name) for name in sorted(names)]

    async def ashow(self, name: str | None = None) -> Bot:
        return await find_bot(self._host(), name)

    async def aremove(self, name: str, *, delete_data: bool = False) -> None:
        """Its schedules pause. They, its memory and its sessions are there if it is added again."""
        host = self._host()
        rows, ledger = _rows(host), host.ledger
        _check_unmanaged(name)
        if (
            not (delete_data and await has_data(host, name))
            and not (await find_bot(host, name)).digest
        ):
            message = f"The bot '{name}' has no manifest to remove."
            raise bad_input("bot_not_found", message, "--delete-data deletes what it has.")
        async with ledger.database.deleting(), AsyncExitStack() as stack:
            if delete_data:  # so that no run of its own is at work
                await stack.enter_async_context(ledger.database.hold(lane_of(ledger.scope, name)))
                await forget_typed(ledger, sessions := await rows.sessions(name))
                folders = [session_folder(ledger.blobs, each) for each in sessions]
                await rows.delete_data(name)
                await remove_folders([*folders, bot_folder(ledger.blobs, ledger.scope, name)])
            await rows.remove(name)

    async def aexport(self, name: str, file: PathLike | IO[bytes]) -> Transferred:
        """Write all that it has as JSON Lines. A path is written whole or not at all."""
        from skillyard.runtime.transfer.exporting import export

        return await export(self._host(), name, file)

    async def aimport(self, file: PathLike | IO[bytes]) -> Transferred:
        """Import what `export` wrote: all of it, or none. Read the result's `warnings`."""
        from skillyard.runtime.transfer.importing import load

        return await load(self._host(), file)

    add = blocking(aadd)
    list = blocking(alist)
    show = blocking(ashow)
    remove = blocking(aremove)
    export = blocking(aexport)
    import_ = blocking(aimport)


async def find_bot(host: Host, name: str | None) -> Bot:
    """With no name: the managed bot if there is one, else the default."""
    if (managed := managed_bot()) and name in (None, managed.name):
        return managed
    name = DEFAULT if name is None else name
    check_id("bot", name)
    if sha256 := await _rows(host).find(name):
        data = await asyncio.to_thread(host.ledger.blobs.get, sha256)
        return read_manifest(data, f"the manifest of '{name}'")
    if name == DEFAULT:
        return Bot(VERSION, DEFAULT)
    fix = f"{did_you_mean(name, await _rows(host).all())}`skillyard bot list` shows them."
    raise bad_input("bot_not_found", f"There is no bot '{name}'.", fix)


async def manifest_of(host: Host, name: str) -> bytes | None:
    """The very bytes that it was given as."""
    if (managed := managed_bot()) and managed.name == name:
        return await asyncio.to_thread(_read, os.environ[_PATH])
    sha256 = await _rows(host).find(name)
    return await asyncio.to_thread(host.ledger.blobs.get, sha256) if sha256 else None


async def has_data(host: Host, name: str) -> bool:
    """Files count: they outlast the sessions that made them."""
    check_id("bot", name)
    if await _rows(host).has_data(name):
        return True
    if host.ledger.blobs.is_shared:
        return bool(await files_of_bot(host.ledger, name))
    workspace = bot_folder(host.ledger.blobs, host.ledger.scope, name) / "workspace"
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


def _lacking(host: Host, bot: str, skills: Sequence[str]) -> tuple[str, ...]:
    """No more than a warning: a skill may be installed later, or be where the bot will run."""
    folders = host.settings.skill_dirs
    catalog = scan(folders and list(filter(os.path.isdir, folders)), host.settings.limits)
    return tuple(
        f"The bot '{bot}' lists the skill '{name}', which is not here."
        f" {did_you_mean(name, catalog.skills)}It cannot run without it."
        for name in skills
        if not catalog.find(name)
    )


def _check_unmanaged(name: str) -> None:
    if (managed := managed_bot()) and managed.name == name:
        message = f"The bot '{name}' is managed by this deployment."
        raise bad_input("bot_managed", message, f"Change {_PATH} and {_SHA256} instead.")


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


def _rows(host: Host) -> BotRows:
    return BotRows(host.ledger.database, host.ledger.scope)
