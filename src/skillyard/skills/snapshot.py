"""A skill's files at one moment, named by a digest of them all.

The digest is the SHA-256 of a listing in the format of `sha256sum`, sorted by path. The listing is
stored as a blob too, so a digest is all that it takes to get the files back.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.tree import files_of
from skillyard.core.limits import Limits
from skillyard.skills.case_files import LINKS_TO_CASE, case_files
from skillyard.skills.discovery import lacks_its_plugin, read_skill_file, skill_file
from skillyard.storage.blobs import Blobs

T = TypeVar("T")


class Snapshot(msgspec.Struct, frozen=True):
    files: Mapping[str, str]
    """The SHA-256 of each file, by its path in the skill."""

    @classmethod
    def of(cls, contents: Mapping[str, bytes]) -> "Snapshot":
        return cls({path: sha256_of(data) for path, data in contents.items()})

    @classmethod
    def parse(cls, listing: bytes) -> "Snapshot":
        return cls({line[66:]: line[:64] for line in listing.decode().split("\n")[:-1]})

    @property
    def listing(self) -> bytes:
        return "".join(f"{self.files[path]}  {path}\n" for path in sorted(self.files)).encode()

    @property
    def digest(self) -> str:
        return f"sha256:{sha256_of(self.listing)}"

    @property
    def skill_file(self) -> str:
        name = skill_file(self.files)
        assert name, "a snapshot is only ever taken of a skill"
        return name


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def check_size(count: int, size: int, limits: Limits, what: str) -> None:
    """Refuse more files, or more bytes, than one skill may have."""
    if count > limits.skill_files:
        raise limits.exceeded("skill_files", what)
    if size > limits.skill_bytes:
        raise limits.exceeded("skill_bytes", what)


def hash_files(folder: Path, limits: Limits, left_out: list[str]) -> Snapshot:
    """Hash a skill's files, and store nothing. `left_out` gains a note for each one skipped."""
    return Snapshot(_read(folder, limits, left_out, sha256_of))


def contents_of(folder: Path, limits: Limits, left_out: list[str]) -> dict[str, bytes]:
    """Read into memory just the files that a skill's digest covers."""
    return _read(folder, limits, left_out, bytes)


def take(folder: Path, blobs: Blobs, limits: Limits, left_out: list[str]) -> tuple[Snapshot, bool]:
    """Store a skill's files. Also say whether the store had this snapshot already."""
    with blobs.batch() as put:
        snapshot = Snapshot(_read(folder, limits, left_out, put))
    left_out += lacks_its_plugin(folder, snapshot.files, folder)
    return snapshot, store_listing(snapshot, blobs)


def store_listing(snapshot: Snapshot, blobs: Blobs) -> bool:
    """Store the listing of a snapshot whose files are stored. Return whether it was there."""
    was_there = blobs.holds(sha256_of(listing := snapshot.listing))
    blobs.put(listing)
    return was_there


def restore(digest: str, blobs: Blobs) -> Snapshot:
    """Read a stored snapshot's listing."""
    return Snapshot.parse(blobs.get(digest.removeprefix("sha256:")))


def _read(
    folder: Path, limits: Limits, left_out: list[str], convert: Callable[[bytes], T]
) -> dict[str, T]:
    """Check a skill's size, then read each file once and `convert` it. Sorted by path."""
    what = f"The skill in '{folder.name}'"
    try:
        main = skill_file(os.listdir(folder))
        if main is None:
            raise bad_input("skill_not_found", f"'{folder.name}' has no SKILL.md.", "Write one.")
        notes: list[str] = []
        paths: dict[str, Path] = {}
        size = 0
        for name, path in files_of(folder, notes):
            paths[name] = path
            size += path.stat().st_size
            check_size(len(paths), size, limits, what)
        for name in _links_to_cases(folder, paths):
            notes.append(f"{name!r} is left out: {LINKS_TO_CASE}.")
            del paths[name]
        # SKILL.md alone may be a link out of its folder.
        files = {name: convert(path.read_bytes()) for name, path in paths.items() if name != main}
        files[main] = convert(read_skill_file(str(folder / main), limits.skill_md_bytes))
    except OSError as error:
        message = f"{what} cannot be read: {Path(error.filename or '').name}: {error.strerror}."
        raise bad_input("unreadable", message, "Make its files readable.") from None
    left_out += [note for note in notes if not note.startswith(repr(main))]
    return dict(sorted(files.items()))


def _links_to_cases(folder: Path, paths: Mapping[str, Path]) -> list[str]:
    """Name the links that would show a case file under another path. `paths` are real ones."""
    top, cases = folder.resolve(), case_files(paths, lambda name: paths[name].read_bytes())
    targets = {top / name for name in cases}
    return [name for name in paths if targets and paths[name] in targets and name not in cases]
