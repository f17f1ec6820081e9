"""Packs a catalog into blobs, so that a run can use it on another machine. All calls block."""

import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.tree import files_of
from skillyard.core.fs.write import write_file
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir
from skillyard.core.text import some_of
from skillyard.skills import lock, snapshot
from skillyard.skills.catalog import Catalog
from skillyard.skills.index import Entry, Index, describes_servers, file_stamp
from skillyard.storage.blobs import Blobs

_UPLOADS = 8
_CACHE_SECONDS = 3600  # well within the time that a blob lasts when nothing refers to it


class PackedSkill(msgspec.Struct, frozen=True, omit_defaults=True):
    """One skill of a bundle."""

    name: str
    folder_name: str
    digest: str
    skill_md: str
    """That file's SHA-256, so that a catalog can be built without fetching any listing."""
    left_out: tuple[str, ...] = ()
    has_servers: bool = False
    versions: tuple[str, ...] = ()
    """The versions of its packages that its lock file pins."""


class PackedEntry(Entry, frozen=True):
    """A catalog's entry that came from a bundle. Its folder has only its SKILL.md."""

    packed: PackedSkill


class _Bundle(msgspec.Struct, frozen=True):
    version: int
    skills: list[PackedSkill]


def pack(catalog: Catalog, blobs: Blobs, warnings: list[str]) -> str:
    """Store each of the host's skills that may run, and return their bundle's hash."""
    usable = catalog.usable(catalog.skills).skills
    entries = [entry for name, entry in usable.items() if name not in catalog.own]
    with ThreadPoolExecutor(_UPLOADS) as threads:
        packed = list(threads.map(partial(_pack_skill, blobs, catalog.limits), entries))
    if failed := [entry.name for entry, each in zip(entries, packed, strict=True) if not each]:
        warnings.append(f"Workers go without {some_of(failed)}. `skillyard doctor NAME` says why.")
    return bundle_of(filter(None, packed), blobs)


def bundle_of(skills: Iterable[PackedSkill], blobs: Blobs) -> str:
    """Store a list of packed skills, which is a bundle, and return its hash."""
    return blobs.put(msgspec.json.encode(_Bundle(1, list(skills)))).sha256


def unpack(bundle: str, blobs: Blobs, limits: Limits) -> Catalog:
    """Build a catalog from a bundle. Only SKILL.md files are fetched until a skill is pinned."""
    root = blobs.home / "carried"
    files = {_skill_md(root, each): each for each in contents(bundle, blobs)}
    absent = {file: each.skill_md for file, each in files.items() if not os.path.exists(file)}
    blobs.fetch(absent.values())
    for file, sha256 in absent.items():
        with writing_to(root):
            Path(file).parent.mkdir(0o700, parents=True, exist_ok=True)
            write_file(Path(file), blobs.get(sha256))
    index = Index(cache_dir() / "index", [str(root), bundle], limits)
    skills: dict[str, Entry] = {}
    for found in index.refresh(files):
        if isinstance(found, Entry):
            each = files[found.file]
            read = (found.description, found.file, found.offered, found.warnings)
            skills[each.name] = PackedEntry(each.name, *read, each.has_servers, each)
    return Catalog(skills, [], [], index, limits, {}, {})


def contents(bundle: str, blobs: Blobs) -> list[PackedSkill]:
    return msgspec.json.decode(blobs.get(bundle), type=_Bundle).skills


def blobs_in(bundle: str, blobs: Blobs) -> Iterator[str]:
    """Yield the hash of every blob that a bundle needs."""
    yield bundle
    for each in contents(bundle, blobs):
        yield each.digest.removeprefix("sha256:")
        yield from snapshot.restore(each.digest, blobs).files.values()


def unneeded_folders(needed: Iterable[PackedSkill], blobs: Blobs, older_than: float) -> list[Path]:
    """List the old folders that `unpack` wrote on this machine for any other skill."""
    root, old = blobs.home / "carried", []
    for folder in set(root.glob("*")) - {Path(_skill_md(root, each)).parents[1] for each in needed}:
        with suppress(FileNotFoundError):
            old += [folder] if folder.stat().st_mtime < older_than else []
    return old


def _pack_skill(blobs: Blobs, limits: Limits, entry: Entry) -> PackedSkill | None:
    """Pack a skill, or return None if it is unusable. Unchanged files are not read again."""
    folder = Path(entry.path)
    try:
        paths = [Path(entry.file), *(path for _, path in files_of(folder, []))]
        paths += lock.files_covering(folder)
        stamp = hash(tuple((path, file_stamp(path)) for path in paths))
        return _packed(entry.name, folder, blobs, limits, (stamp, time.time() // _CACHE_SECONDS))
    except StorageFault:
        raise
    except (SkillyardError, OSError):
        return None


@lru_cache(maxsize=1 << 15)
def _packed(name: str, folder: Path, blobs: Blobs, limits: Limits, _key: object) -> PackedSkill:
    """Cache `pack_folder`, until `_key` changes."""
    return pack_folder(name, folder, blobs, limits)


def pack_folder(name: str, folder: Path, blobs: Blobs, limits: Limits) -> PackedSkill:
    """Store a skill's files, and check them against its lock file."""
    left_out: list[str] = []
    taken, _ = snapshot.take(folder, blobs, limits, left_out)
    lock.verify(folder, taken)
    skill_md = taken.files[taken.skill_file]
    notes = tuple(left_out), describes_servers(str(folder)), lock.versions_for(folder)
    return PackedSkill(name, folder.name, taken.digest, skill_md, *notes)


def _skill_md(root: Path, skill: PackedSkill) -> str:
    """Choose where to unpack a SKILL.md. The folder keeps its name: it may name the skill."""
    own = snapshot.sha256_of(f"{skill.name} {skill.skill_md}".encode())[:24]
    return f"{root}/{own}/{Path(skill.folder_name).name}/SKILL.md"
