"""`skillyard.lock`: where each installed skill came from, and the check that it is still that."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import basename

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import is_dotenv
from skillyard.core.paths import project_dirs
from skillyard.core.text import shorten, some_of
from skillyard.skills.install.place import LOCK_NAME, Place
from skillyard.skills.install.sources import Source
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import Snapshot

VERSION = 1


class Locked(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    source: Source
    path: str = ""
    """The skill's folder within its source."""
    digest: str
    edited: bool = False
    """The user accepted edits, so the source does not have these files."""
    files: dict[str, str]
    executable: tuple[str, ...] = ()


class Difference(msgspec.Struct, frozen=True):
    changed: list[str]
    added: list[str]
    missing: list[str]

    def __str__(self) -> str:
        kinds = msgspec.structs.asdict(self).items()
        return "; ".join(f"{kind}: {some_of(paths, 20)}" for kind, paths in kinds if paths)


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class _LockFile(_Versioned, frozen=True):
    skills: dict[str, Locked]


def difference(old: Mapping[str, str], new: Mapping[str, str]) -> Difference:
    return Difference(
        changed=sorted(path for path in old.keys() & new.keys() if old[path] != new[path]),
        added=sorted(new.keys() - old.keys()),
        missing=sorted(old.keys() - new.keys()),
    )


def read(place: Place) -> dict[str, Locked]:
    """The locked skills by name. A name that comes out of here is safe to use as a folder's."""
    if not place.lock.is_file():
        return {}
    try:
        data = place.lock.read_bytes()
        if (version := msgspec.json.decode(data, type=_Versioned).version) != VERSION:
            raise _invalid(f"it has format {version}, not {VERSION}", "Upgrade Skillyard.")
        skills = msgspec.json.decode(data, type=_LockFile).skills
    except OSError as error:
        raise _invalid(str(error.strerror), "Make it readable.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(str(error)) from None
    for name, locked in skills.items():
        if not name or name != usable_name(name):
            raise _invalid(f"{shorten(name, 80)!r} is not a skill's name")
        if locked.digest != Snapshot(locked.files).digest:
            raise _invalid(f"the digest of '{name}' is not that of its files")
    return {name: _without_dotenv(locked) for name, locked in skills.items()}


def _without_dotenv(locked: Locked) -> Locked:
    """An older lock file may list a `.env`, which is the user's own file and not the skill's."""
    files = {path: sha for path, sha in locked.files.items() if not is_dotenv(basename(path))}
    if files == locked.files:
        return locked
    executable = tuple(path for path in locked.executable if path in files)
    return replace(locked, digest=Snapshot(files).digest, files=files, executable=executable)


def encode(skills: Mapping[str, Locked]) -> bytes:
    """Sorted, one fact a line and free of dates, so that a diff shows only what changed."""
    document = _LockFile(VERSION, dict(sorted(skills.items())))
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def verify(folder: Path, snapshot: Snapshot) -> None:
    """Refuse a skill whose files are not the locked ones. A model may see the message."""
    for place, (name, *inner) in _installed_as(folder):
        if locked := read(place).get(name):
            # A skill within a locked skill answers for its own part of the files.
            prefix = "".join(f"{part}/" for part in inner)
            expected = {path: sha for path, sha in locked.files.items() if path.startswith(prefix)}
            found = {prefix + path: sha for path, sha in snapshot.files.items()}
            if found != expected:
                raise modified(place, name, difference(expected, found))


def files_over(folder: Path) -> list[Path]:
    """The lock files that `verify` would read."""
    return [place.lock for place, _ in _installed_as(folder) if place.lock.is_file()]


def objection(folder: Path, snapshot: Snapshot) -> SkillyardError | None:
    """What `verify` would raise."""
    try:
        verify(folder, snapshot)
    except SkillyardError as error:
        return error
    return None


def modified(place: Place, name: str, edits: Difference) -> SkillyardError:
    message = f"The skill '{name}' differs from {LOCK_NAME} ({edits})."
    return bad_input("skill_modified", message, way_out(place, name))


def way_out(place: Place, name: str) -> str:
    if place.next_lock.exists():
        return f"An install did not finish: {place.command('sync')} puts things back."
    return (
        f"Keep the changes with {place.command(f'update {name} --accept')},"
        f" or undo them with {place.command('sync --force')}."
    )


def _installed_as(folder: Path) -> Iterator[tuple[Place, tuple[str, ...]]]:
    """Each place whose skills hold `folder`, by its path or through links, and where in them."""
    paths = dict.fromkeys([Path(os.path.abspath(folder)), Path(os.path.realpath(folder))])
    above = [up.parent for path in paths for up in path.parents if up.name == ".agents"]
    for place in map(Place, dict.fromkeys([*above, *project_dirs(), Path.home()])):
        roots = {place.skills, Path(os.path.realpath(place.skills))}
        for path in paths:
            for root in roots.intersection(path.parents):
                yield place, path.relative_to(root).parts


def _invalid(reason: str, fix: str = "Mend it, or restore it from git.") -> SkillyardError:
    return bad_input("lock_invalid", f"Cannot use {LOCK_NAME}: {reason}.", fix)
