"""Skills as files with digests, for a front end that hands them out. It blocks on the disk."""

from pathlib import Path

import msgspec

from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.skills import lock
from skillyard.skills.catalog import Catalog, scan
from skillyard.skills.index import Entry
from skillyard.skills.snapshot import Snapshot, hash_files, sha256_of
from skillyard.storage.blobs import Blob
from skillyard.tools.session_skills import Pinned


class SkillFiles(msgspec.Struct, frozen=True):
    name: str
    digest: str
    files: dict[str, Blob]
    skill_md: bytes


def for_models(settings: Settings) -> Catalog:
    return scan(settings.skill_dirs, settings.limits).usable(())


def for_people(settings: Settings) -> Catalog:
    """Also the skills that only a person may choose."""
    catalog = scan(settings.skill_dirs, settings.limits)
    return catalog.usable(catalog.skills)


def surveyed(entry: Entry, limits: Limits) -> SkillFiles:
    """As its folder is now. Nothing is stored, or a listing would copy every skill."""
    contents: dict[str, bytes] = {}

    def keep(data: bytes) -> str:
        contents[sha256 := sha256_of(data)] = data
        return sha256

    snapshot = hash_files(Path(entry.path), limits, [], keep)
    lock.verify(Path(entry.path), snapshot)
    return _manifest(entry.name, snapshot, contents)


def stored(skill: Pinned) -> SkillFiles:
    contents = {sha256: skill.read(path) for path, sha256 in skill.files.items()}
    return _manifest(skill.name, skill.snapshot, contents)


def _manifest(name: str, snapshot: Snapshot, contents: dict[str, bytes]) -> SkillFiles:
    files = {path: Blob(sha256, len(contents[sha256])) for path, sha256 in snapshot.files.items()}
    return SkillFiles(name, snapshot.digest, files, contents[files[snapshot.skill_file].sha256])
