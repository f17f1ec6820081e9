"""Which skills exist for a run, and which snapshots it begins with."""

import os
from collections.abc import Sequence

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event, RunStarted, SkillPinned, SkillSelected
from skillyard.skills import skill_bundle
from skillyard.skills.catalog import Catalog, scan
from skillyard.storage.blobs import Blobs
from skillyard.tools.session_skills import Disclosure, pin, resets

_LISTED = "Install it, or take it out of the manifest's `skills` and add the bot again."


def catalog_of(started: RunStarted, blobs: Blobs) -> Catalog:
    """The skills of a run that was admitted earlier, or elsewhere. Blocks on the disk."""
    limits = started.settings.limits
    if started.skill_bundle and blobs.is_shared:
        return skill_bundle.unpack(started.skill_bundle, blobs, limits)
    return scan(list(filter(os.path.isdir, started.skill_roots)), limits)


def bind_skills(
    started: RunStarted, catalog: Catalog, earlier: Sequence[Event], blobs: Blobs
) -> tuple[Catalog, list[msgspec.Struct]]:
    """The skills that exist for a run, and the facts about them that it begins with.

    One with a digest is snapshotted now, so that what is checked is what runs. Blocks on the disk.
    """
    bot, limits = started.bot, started.settings.limits
    if bot and bot.skills is not None:
        try:
            own = [catalog.require(name, _LISTED).name for name in bot.skills]
        except SkillyardError as error:
            message = f"The bot '{bot.name}' lists a skill that it cannot have. {error.message}"
            raise bad_input(error.code, message, error.fix) from None
        if outside := [name for name in started.skills if name not in own]:
            message = f"The bot '{bot.name}' does not have the skill '{outside[0]}'."
            raise bad_input("skill_not_found", message, "Add it to the manifest's `skills`.")
        catalog = catalog.only(own)
    facts = resets(Disclosure(earlier), catalog, limits)
    wanted = {e.name: text for name, text in started.digests.items() if (e := catalog.find(name))}
    for name in dict.fromkeys([*started.skills, *wanted]):
        pinning = pin(catalog.require(name), blobs, limits)
        digest = next(fact for fact in pinning if isinstance(fact, SkillPinned)).digest
        if not digest.startswith(f"sha256:{wanted.get(name, '')}"):
            raise bad_input(
                "digest_mismatch",
                f"The skill '{name}' is {digest}, not {wanted[name]}.",
                "Restore its files, or review them and give the new digest.",
            )
        facts += [SkillSelected(name, "user"), *pinning] if name in started.skills else pinning
    return catalog, facts
