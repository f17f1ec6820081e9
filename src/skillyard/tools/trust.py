"""Applies the user's trust in a skill to its commands, and says how to grant what is missing."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.events import SkillPinned, SkillTrusted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.limits import Limits
from skillyard.core.mcp import Server
from skillyard.core.needs import Need
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.core.trust import Trust, TrustKeeper, TrustStore
from skillyard.sandbox.policy import Connection
from skillyard.sandbox.proxy.hosts import authority
from skillyard.skills import lock
from skillyard.skills.catalog import Catalog
from skillyard.skills.skill_bundle import PackedEntry
from skillyard.skills.snapshot import hash_files
from skillyard.storage.journal import Journal
from skillyard.tools.run_secrets import RunSecrets
from skillyard.tools.trust_request import (
    TrustRequest,
    add_command,
    granted_server,
    is_met,
    trust_command,
)

AskTrust: TypeAlias = Callable[[TrustRequest], bool]
"""Asks a person whether to trust a skill. It is called on a thread, and may block."""

_MOST_NAMED = 10


def answers_about(store: TrustStore, names: Collection[str], limits: Limits) -> Iterator[Trust]:
    """Yield the user's stored answers about the skills of these names. Blocks on the disk.

    An answer given with `--editing` gets the digest of the skill's folder as it is now. If that
    folder is missing, as on a worker, it keeps the digest that was trusted.
    """
    for each in store.skills:
        if each.name not in names or not each.digest:
            continue
        if not (each.editing and os.path.isdir(each.folder)):
            yield each
        elif not lock.is_installed(Path(each.folder)):
            with suppress(SkillyardError):  # it is no skill any more
                yield replace(each, digest=hash_files(Path(each.folder), limits, []).digest)


class RunTrust:
    """The trust in one run's skills: what the run began with, and what the user has added since."""

    def __init__(
        self,
        journal: Journal,
        catalog: Catalog,
        pinned: Mapping[str, SkillPinned],
        ask: AskTrust | None,
        secrets: RunSecrets,
        keeper: TrustKeeper,
    ) -> None:
        self.secrets, self._keeper = secrets, keeper
        self.approved = set[str]()
        """The bare names of the packages that the user had approved at the last `read`."""
        self._journal, self._catalog, self._pinned, self._ask = journal, catalog, pinned, ask
        self._settings = journal.started.settings
        self._answers: dict[str, list[Trust]] = {}
        self._asked_to_install = set[str]()
        self._asking = asyncio.Lock()

    async def read(self) -> TrustStore:
        store = await asyncio.to_thread(self._keeper.read)
        self.approved = store.approved_packages
        return store

    async def approve(self, package: str) -> None:
        await asyncio.to_thread(self._keeper.change, lambda store: store.approve(package))
        self.approved.add(package)

    async def settings_for(self, skill: str | None) -> Settings:
        """Return the settings for a skill's commands. A variable that is not set is left out."""
        settings = self._settings
        for given in await self._answers_for(skill) if skill else ():
            ours = given.env if self.secrets.get_secret else (*given.secrets, *given.env)
            unset = [name for name in ours if "=" not in name and name not in os.environ]
            if unset:
                await self._journal.warn(
                    f"The skill '{skill}' is trusted with {some_of(unset)}, which is not set."
                )
            secrets = tuple(name for name in given.secrets if name not in unset)
            env = tuple(item for item in given.env if item not in unset)
            settings = settings.with_grants(replace(given, secrets=secrets, env=env))
        return settings

    async def on_load(self, skill: str, needs: Iterable[Need]) -> None:
        """Ask the user about a skill's unmet needs, or warn if nobody can be asked.

        A skill that the user has already answered for is left alone.
        """
        wanted = [each for each in needs if each.kind in ("host", "secret", "mcp")]
        for each in wanted:
            if each.kind == "mcp" and not (each.server or is_met(each, self._settings)):
                await self._journal.warn(
                    f"The skill '{skill}' needs the MCP server '{each.value}', which you do not"
                    f" have. To add it: {add_command(each.value)}"
                )
        if not wanted or self._pinned[skill].is_own:
            return
        digest, folder = self._pinned[skill].digest, self._folder(skill)
        request = TrustRequest.of(skill, digest, folder, wanted, self._settings)
        unmet = [each for each in request.needs if not is_met(each, self._settings)]
        # A loopback host is as likely the skill's own server, which needs no trust.
        keys = [n for n in request.withheld if n.kind == "secret" and not is_met(n, self._settings)]
        async with self._asking:
            if not (unmet or keys) or await self._answers_for(skill):
                return
            if self._ask and unmet:
                answer = request.answered(await interruptible(self._ask, request))
                await asyncio.to_thread(self._keeper.change, lambda store: store.put(answer))
                del self._answers[skill]
                await self._answers_for(skill)  # so that its secrets are redacted from here on
                return
        await self._journal.warn(
            f"The skill '{skill}' asks for {some_of([each.value for each in (*unmet, *keys)])}, and"
            f" is not trusted. To allow that: {trust_command(skill, folder, keys)}"
        )

    async def ask_to_install(self, skill: str, need: Need, package: str, why: str) -> None:
        """Ask the user, if one is there and was not asked before, to approve a skill's package."""
        async with self._asking:
            is_new = package not in self._asked_to_install | self.approved
            # The trust store is the host user's, so another scope cannot add to it.
            if not (self._ask and is_new and self._journal.scope == Scope()):
                return
            self._asked_to_install.add(package)
            await self._journal.warn(why)  # it also ends a terminal's display of the install
            digest, folder = self._pinned[skill].digest, self._folder(skill)
            request = TrustRequest(skill, digest, folder, (need,), (), why)
            if await interruptible(self._ask, request):
                await self.approve(package)

    async def server_of(self, skill: str, need: Need) -> Server:
        """Return the MCP server that a skill describes, with its hosts. Raises unless trusted."""
        given, answers = await self.settings_for(skill), await self._answers_for(skill)
        return granted_server(skill, self._folder(skill), need, answers, given)

    async def note_refused(self, skill: str | None, connections: Iterable[Connection]) -> list[str]:
        """Remember the hosts that a skill was refused, and say how to trust it with them."""
        hosts = dict.fromkeys(
            authority(each.host, None if each.port in (80, 443) else each.port)
            for each in connections
            if not each.allowed
        )
        if not (skill and hosts) or self._pinned[skill].is_own:
            return []
        settings = await self.settings_for(skill)
        # An allowed name that leads to a private address is refused too. Its reason has the fix.
        needs = [n for host in hosts if not is_met(n := Need("host", host, "", 0), settings)]
        if not needs:
            return []
        with suppress(OSError, StorageFault):  # the command has run: its result must not be lost
            digest, refused = self._pinned[skill].digest, [need.value for need in needs]
            await asyncio.to_thread(
                self._keeper.change, lambda store: store.remember_refused(digest, refused)
            )
        command = trust_command(skill, self._folder(skill), needs[:_MOST_NAMED])
        return [f"To allow that for this skill from now on: {command}"]

    async def _answers_for(self, skill: str) -> list[Trust]:
        """Return the user's answers about a skill as it is pinned, and record any new one."""
        if self._pinned[skill].is_own:  # even if it is a copy of a trusted skill
            return []
        if skill not in self._answers:
            digest, limits = self._pinned[skill].digest, self._settings.limits
            recorded = [
                each for each in self._journal.started.trusted if each.covers(skill, digest)
            ]
            store = await self.read()
            stored = await asyncio.to_thread(list, answers_about(store, [skill], limits))
            new = [each for each in stored if each.digest == digest and each not in recorded]
            for each in new:
                if not each.declined:
                    self._journal.redactor.add({n: os.environ.get(n, "") for n in each.secrets})
                    await self._journal.append(SkillTrusted(each))
            self._answers[skill] = recorded + new
        return self._answers[skill]

    def _folder(self, skill: str) -> str:
        """Return where the user could trust a skill. One from a bundle has no such folder."""
        entry = self._catalog.find(skill)
        return "" if entry is None or isinstance(entry, PackedEntry) else entry.path
