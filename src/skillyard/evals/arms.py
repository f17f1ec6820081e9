"""Describes the runs of an eval's arms, which differ only in their skills.

An arm is one side of the comparison: with the skill, without it, or with an older version. Its runs
take their skills from a bundle of snapshots, so a later edit of a folder does not change them.
"""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.events import RunStarted, SkillPinned
from skillyard.core.jobs import Turn
from skillyard.core.mcp import DECLARING_FILES
from skillyard.core.paths import this_project
from skillyard.core.text import some_of
from skillyard.runtime.mounts import real_mounts
from skillyard.runtime.pin_skills import with_trust
from skillyard.runtime.request import of_host
from skillyard.runtime.services import Services
from skillyard.skills import skill_bundle, snapshot
from skillyard.skills.catalog import Catalog
from skillyard.skills.skill_bundle import PackedSkill
from skillyard.storage.evals import EvalRows

TRIGGER_ROUNDS = 6
"""A model that has not loaded the skill in this many replies has done without it."""


def bare_run(services: Services, catalog: Catalog, hidden: Sequence[Path]) -> RunStarted:
    """Describe an attempt with no skill. Blocks on the disk.

    It can change none of the user's folders, and cannot read the paths that are `hidden`.
    """
    host = services.settings
    mounts = [replace(each, writable=False) for each in host.mounted]
    for mount, folder in ((m.resolved().host, f.resolve()) for m in mounts for f in hidden):
        if folder.is_relative_to(mount) or mount.is_relative_to(folder):
            message = f"Through the mount of {mount}, both arms could read {folder}."
            raise bad_input("mount_invalid", message, "Mount another folder.")
    settings = replace(host, mounts=tuple(map(str, mounts)), only_skills=None, questions=False)
    settings = replace(settings, mounts=real_mounts(settings, None, catalog))
    return replace(
        of_host(replace(services, settings=settings), Turn(""), None),
        project=this_project(),
        skill_roots=(*catalog.roots, *map(os.path.abspath, hidden)),
        skill_bundle=skill_bundle.bundle_of((), services.ledger.blobs),
    )


def with_skills(
    bare: RunStarted, skills: Sequence[PackedSkill], catalog: Catalog, services: Services
) -> RunStarted:
    """Give a run these skills, and the trust granted to these digests. Blocks on the disk."""
    digests = {each.name: each.digest for each in skills}
    trusted = with_trust(bare, catalog.only(digests), services.trust).trusted
    return replace(
        bare,
        skill_bundle=skill_bundle.bundle_of(skills, services.ledger.blobs),
        trusted=tuple(each for each in trusted if each.digest == digests[each.name]),
    )


def among_others(
    bare: RunStarted, skill: PackedSkill, catalog: Catalog, services: Services, warnings: list[str]
) -> RunStarted:
    """Describe a run that tests triggering: it sees all of the user's skills, and is short."""
    blobs = services.ledger.blobs
    packed = skill_bundle.contents(skill_bundle.pack(catalog, blobs, []), blobs)
    if broken := sorted(catalog.usable(()).skills.keys() - {each.name for each in packed}):
        warnings.append(f"No attempt sees {some_of(broken)}. `skillyard doctor NAME` says why.")
    packed = [skill if each.name == skill.name else each for each in packed]
    run = with_skills(bare, packed, catalog, services)
    limits = replace(run.settings.limits, rounds=min(run.settings.limits.rounds, TRIGGER_ROUNDS))
    return replace(run, settings=replace(run.settings, limits=limits))


async def old_version(services: Services, name: str, against: str) -> PackedSkill:
    """Find a version of the skill `name`: in a folder, or by a digest that some run has used."""
    ledger, folder = services.ledger, Path(against).expanduser()
    if await asyncio.to_thread(os.path.isdir, folder):
        parts = (Path(os.path.abspath(folder)), ledger.blobs, services.settings.limits)
        return await asyncio.to_thread(skill_bundle.pack_folder, name, *parts)
    is_digest = re.fullmatch(r"(?:sha256:)?([0-9a-f]{12,64})", against.lower())
    pins = await EvalRows(ledger.database, ledger.scope).pins(is_digest[1]) if is_digest else []
    if not pins:
        message = f"'{against}' is neither a folder, nor the digest of a skill that a run has used."
        raise bad_input("skill_not_found", message, "Give the folder of the older version.")
    pin = msgspec.json.decode(pins[0], type=SkillPinned)
    old = await asyncio.to_thread(snapshot.restore, pin.digest, ledger.blobs)
    has_servers = not old.files.keys().isdisjoint(DECLARING_FILES)
    skill_md = old.files[old.skill_file]
    return PackedSkill(name, pin.folder_name, pin.digest, skill_md, (), has_servers, pin.versions)
