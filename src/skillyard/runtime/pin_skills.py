"""Finds a run's skills, in folders or in a cluster's bundles, and pins those it begins with."""

import os
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event, RunStarted, SkillPinned, SkillSelected
from skillyard.core.limits import Limits
from skillyard.core.settings import name_in
from skillyard.core.trust import TrustKeeper
from skillyard.skills import skill_bundle
from skillyard.skills.catalog import Catalog, scan
from skillyard.skills.names import split_digests
from skillyard.skills.own import with_own
from skillyard.storage.blobs import Blobs
from skillyard.storage.ledger import Ledger
from skillyard.tools.session_skills import Disclosure, pin, resets
from skillyard.tools.trust import answers_about
from skillyard.workspace.store import workspace_store

_LISTED = "Install it, or take it out of the manifest's `skills` and add the bot again."


async def with_bots_own(catalog: Catalog, ledger: Ledger, bot: str | None) -> Catalog:
    """Add to the host's skills those in a bot's workspace, as that is now."""
    if bot is None:
        return catalog
    return await interruptible(with_own, catalog, await workspace_store(ledger).files_of(bot))


def skills_of(run: RunStarted, catalog: Catalog) -> Catalog:
    """Narrow a catalog to the skills that both the run's settings and its bot allow."""
    return catalog.only(run.settings.only_skills).only(run.bot.skills if run.bot else None)


def bind_skills(
    started: RunStarted, catalog: Catalog, earlier: Sequence[Event], blobs: Blobs
) -> tuple[Catalog, list[msgspec.Struct]]:
    """Return the skills that exist for a new run, and the facts that pin the chosen ones.

    One with a digest is snapshotted now, so that what is checked is what runs. Blocks on the disk.
    """
    limits, asked = started.settings.limits, [*started.digests.items()]
    for reference in started.settings.only_skills or ():
        catalog.require(name_in(reference))
        asked += split_digests([reference])[1].items()
    _check_bot(started, catalog)
    catalog = skills_of(started, catalog)
    facts = resets(Disclosure(earlier), catalog, limits)
    wanted = [(entry.name, start) for name, start in asked if (entry := catalog.find(name))]
    for name in dict.fromkeys([*started.skills, *dict(wanted)]):
        pinning = pin(catalog.require(name), blobs, limits)
        digest = next(fact for fact in pinning if isinstance(fact, SkillPinned)).digest
        for start in (start for each, start in wanted if each == name):
            if not digest.startswith(f"sha256:{start}"):
                raise bad_input(
                    "digest_mismatch",
                    f"The skill '{name}' is {digest}, not {start}.",
                    "Restore its files, or review them and give the new digest.",
                )
        facts += [SkillSelected(name, "user"), *pinning] if name in started.skills else pinning
    return catalog, facts


def _check_bot(run: RunStarted, catalog: Catalog) -> None:
    """Require the skills of the bot's list that the run may use, and refuse it any other."""
    if not (bot := run.bot) or bot.skills is None:
        return
    listed = bot.skills if run.settings.only_skills is None else filter(catalog.find, bot.skills)
    try:
        own = [catalog.require(name, _LISTED).name for name in listed]
    except SkillyardError as error:
        message = f"The bot '{bot.name}' lists a skill that it cannot have. {error.message}"
        raise bad_input(error.code, message, error.fix) from None
    if outside := [name for name in run.skills if name not in own]:
        message = f"The bot '{bot.name}' does not have the skill '{outside[0]}'."
        raise bad_input("skill_not_found", message, "Add it to the manifest's `skills`.")


def with_trust(run: RunStarted, catalog: Catalog, keeper: TrustKeeper) -> RunStarted:
    """Give a new run what the user now trusts its skills with. Blocks on the disk.

    A schedule's plan may hold trust that goes by name. That lasts until the user next trusts or
    revokes a skill of the name.
    """
    store = keeper.read()
    answered = {each.name for each in store.skills}
    by_name = [each for each in run.trusted if each.digest is None and each.name not in answered]
    answers = answers_about(store, catalog.skills, run.settings.limits)
    return replace(run, trusted=(*by_name, *(each for each in answers if not each.declined)))


def skill_source(blobs: Blobs) -> "SkillSource":
    return BundledSkills(blobs) if blobs.is_shared else SkillSource(blobs)


class SkillSource:
    """Reads skills from a run's folders, or from its eval's bundle. Its methods block."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def catalog_of(self, run: RunStarted) -> Catalog:
        if run.skill_bundle and (run.parent or self._blobs.is_shared):
            return skill_bundle.unpack(run.skill_bundle, self._blobs, run.settings.limits)
        return _scan(run, run.settings.limits)

    def attach(self, run: RunStarted, catalog: Catalog, warnings: list[str]) -> RunStarted:
        """Return a new run with all that `catalog_of` will need to find these skills."""
        return run

    def adopt(self, run: RunStarted, limits: Limits, warnings: list[str]) -> RunStarted:
        """Return a run that was recorded elsewhere, with this machine's skills instead of its own.

        Its bundle is never read: it could pass any stored files off as one of the user's skills.
        """
        return replace(run, skill_bundle=None)


class BundledSkills(SkillSource):
    """Stores a run's skills in the bucket, since a worker may not have their folders."""

    def __init__(self, blobs: Blobs) -> None:
        super().__init__(blobs)
        self.adopted: dict[tuple[str, ...], str] = {}
        """The bundles that `adopt` has made, by their skill folders."""

    def attach(self, run: RunStarted, catalog: Catalog, warnings: list[str]) -> RunStarted:
        return replace(run, skill_bundle=skill_bundle.pack(catalog, self._blobs, warnings))

    def adopt(self, run: RunStarted, limits: Limits, warnings: list[str]) -> RunStarted:
        if (roots := run.skill_roots) not in self.adopted:
            self.adopted[roots] = skill_bundle.pack(_scan(run, limits), self._blobs, warnings)
        return replace(run, skill_bundle=self.adopted[roots])


def _scan(run: RunStarted, limits: Limits) -> Catalog:
    return scan(list(filter(os.path.isdir, run.skill_roots)), limits)
