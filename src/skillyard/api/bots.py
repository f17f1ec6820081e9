"""`Skillyard.bots`: adds, lists, removes, exports and imports bots."""

import asyncio
import builtins
import os
from collections.abc import Callable, Sequence
from typing import IO

from msgspec.structs import asdict

from skillyard.admin.bot_archive.transfer import Transferred
from skillyard.admin.deleting import forget_typed
from skillyard.bots.manifest import Bot, read_manifest
from skillyard.core import plugins
from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.models import providers
from skillyard.runtime.bot_lookup import (
    HASH_VARIABLE,
    PATH_VARIABLE,
    bot_rows,
    copies_of,
    find_bot,
    has_data,
    managed_bot,
    read_file,
)
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.pin_skills import with_bots_own
from skillyard.runtime.services import Services
from skillyard.skills.catalog import scan
from skillyard.skills.names import split_digests
from skillyard.storage import spending
from skillyard.tools.built_in import check_names
from skillyard.workspace.folders import bot_folder, bot_lock_name, remove_folders, session_folder


class AddedBot(Bot, frozen=True):
    warnings: tuple[str, ...] = ()
    """Problems that would stop its runs on this machine, such as a missing skill."""


class Bots:
    """Adds, moves and removes bots: assistants with their own memory, schedules and workspace."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def aadd(self, manifest: PathLike | bytes, *, sha256: str | None = None) -> AddedBot:
        """Add a bot from its manifest's path or bytes, or give an existing bot a new manifest.

        With `sha256`, a manifest that has another digest is refused.
        """
        services = self._services()
        if isinstance(manifest, bytes):
            data, source = manifest, "the manifest"
        else:
            data, source = await asyncio.to_thread(read_file, manifest), os.fspath(manifest)
        bot = read_manifest(data, source, sha256)
        skills, _ = split_digests(bot.skills or ())
        if bot.model:
            providers.check_name(bot.model, plugins.offered("models", services.settings.plugins))
        check_names([*(bot.tools or ()), *bot.ask], [each.spec.name for each in services.tools])
        _check_unmanaged(bot.name)
        async with services.ledger.blobs.in_use():
            blob = await asyncio.to_thread(services.ledger.blobs.put, data)
            await bot_rows(services).put(bot.name, blob.sha256)
        warnings = await _missing_skills(services, bot.name, skills) if skills else ()
        return AddedBot(**asdict(bot), warnings=warnings)

    async def alist(self) -> builtins.list[Bot]:
        """List the bots that have a manifest, sorted by name."""
        services, managed = self._services(), managed_bot()
        names = {*await bot_rows(services).all(), *([managed.name] if managed else [])}
        return [await find_bot(services, name) for name in sorted(names)]

    async def ashow(self, name: str | None = None) -> Bot:
        """Return a bot's manifest. With no `name`, return the default bot's."""
        return await find_bot(self._services(), name)

    async def aremove(self, name: str, *, delete_data: bool = False) -> None:
        """Remove a bot, and pause its schedules. Its data stays, unless `delete_data` is set.

        `delete_data` also deletes the copies of the bot that chat users were given. To delete one
        copy alone, name it as `BOT@USER`.
        """
        services = self._services()
        rows, ledger = bot_rows(services), services.ledger
        _check_unmanaged(name)
        names = [name, *await copies_of(services, name)] if delete_data else []
        if not any([await has_data(services, each) for each in names]):
            await find_bot(services, name)
            if not await rows.find(name):
                message = f"The bot '{name}' has no manifest to remove."
                raise bad_input("bot_not_found", message, "--delete-data deletes what it has.")
        async with ledger.database.deleting():
            for each in names:
                # None of its runs may be at work.
                async with ledger.database.hold(bot_lock_name(ledger.scope, each)):
                    await forget_typed(ledger, sessions := await rows.sessions(each))
                    folders = [session_folder(ledger.blobs, session) for session in sessions]
                    for session in sessions:
                        await spending.count_earlier(ledger.database, ledger.blobs, session)
                    await rows.delete_data(each)
                    await remove_folders([*folders, bot_folder(ledger.blobs, ledger.scope, each)])
            await rows.remove(name)

    async def aexport(self, name: str, file: PathLike | IO[bytes]) -> Transferred:
        """Write a bot and all its data as JSON Lines. A path is written whole or not at all."""
        from skillyard.admin.bot_archive.export import export

        return await export(self._services(), name, file)

    async def aimport(self, file: PathLike | IO[bytes]) -> Transferred:
        """Add a bot from a file that `export` wrote, completely or not at all.

        The result's `warnings` say what needs attention on this machine.
        """
        from skillyard.admin.bot_archive.load import load

        return await load(self._services(), file)

    add = blocking(aadd)
    list = blocking(alist)
    show = blocking(ashow)
    remove = blocking(aremove)
    export = blocking(aexport)
    import_ = blocking(aimport)


async def _missing_skills(services: Services, bot: str, skills: Sequence[str]) -> tuple[str, ...]:
    """Warn of each skill that is missing. It is no error, since it may be installed later."""
    folders = services.settings.skill_dirs
    folders = folders and tuple(filter(os.path.isdir, folders))
    catalog = await asyncio.to_thread(scan, folders, services.settings.limits)
    catalog = await with_bots_own(catalog, services.ledger, bot)
    return tuple(
        f"The bot '{bot}' lists the skill '{name}', which is not here."
        f" {did_you_mean(name, catalog.skills)}It cannot run without it."
        for name in skills
        if not catalog.find(name)
    )


def _check_unmanaged(name: str) -> None:
    if (managed := managed_bot()) and managed.name == name:
        message = f"The bot '{name}' is managed by this deployment."
        raise bad_input(
            "bot_managed", message, f"Change {PATH_VARIABLE} and {HASH_VARIABLE} instead."
        )
