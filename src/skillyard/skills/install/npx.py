"""Reads the `skills-lock.json` of `npx skills`, and reproduces the hash in it."""

import hashlib
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.skills.install.sources import folder_of, parse_remote
from skillyard.skills.install.tree import Tree, is_within
from skillyard.skills.lock import Git, Local, Site, Source
from skillyard.skills.names import usable_name

LOCK_NAME = "skills-lock.json"
UNHASHED = frozenset({".git", "node_modules"})
# The order of JavaScript's `localeCompare` in English. All of these come before digits and letters.
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


class NpxSkill(msgspec.Struct, frozen=True):
    source: Source
    path: str
    hash: str


class _Entry(msgspec.Struct, frozen=True, rename="camel"):
    source: str
    source_type: str = "github"
    source_url: str = ""
    ref: str = ""
    skill_path: str = ""
    computed_hash: str = ""


class _LockFile(msgspec.Struct, frozen=True):
    version: int
    skills: dict[str, _Entry]


def read(path: Path, warnings: list[str]) -> dict[str, NpxSkill]:
    if not path.is_file():
        return {}
    try:
        document = msgspec.json.decode(path.read_bytes(), type=_LockFile)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(str(error)) from None
    if document.version != 1:
        raise _invalid(f"it has format {document.version}, not 1")
    skills = {}
    for key, entry in document.skills.items():
        if (name := usable_name(key)) and (source := _source(entry)):
            skills[name] = NpxSkill(source, folder_of(entry.skill_path), entry.computed_hash)
        else:
            warnings.append(f"{key!r} of {LOCK_NAME} is left out. Add it by its source.")
    return skills


def source_hash(tree: Tree, folder: str, limits: Limits) -> str:
    """Hash a folder of a source, litter included. Returns "" if it is too large to be a skill."""
    members = {
        path.removeprefix(f"{folder}/"): member
        for path, member in tree.items()
        if is_within(path, folder) and not (member.is_link or member.submodule)
    }
    files = {p: each for p, each in members.items() if UNHASHED.isdisjoint(p.split("/")[:-1])}
    size = sum(each.size for each in files.values())
    if len(files) > limits.skill_files or size > limits.skill_bytes:
        return ""
    return folder_hash({path: each.read() for path, each in files.items()})


def folder_hash(files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files, key=_collated):
        digest.update(path.encode(errors="replace") + files[path])
    return digest.hexdigest()


def copied(files: Mapping[str, str]) -> dict[str, str]:
    """Pick the files of a skill that `npx skills` puts in its folder."""
    return {
        path: sha
        for path, sha in files.items()
        if Path(path).name != "metadata.json" and "__pypackages__" not in Path(path).parent.parts
    }


def _source(entry: _Entry) -> Source | None:
    address = entry.source_url or entry.source
    match entry.source_type:
        case "local":
            return Local(entry.source)
        case "well-known":
            return Site(address if "://" in address else f"https://{address}")
        case "gitlab" if ":" not in address:
            return Git(f"https://gitlab.com/{address}.git", entry.ref)
        case "github" | "gitlab" | "git":
            return Git(parse_remote(address).source.location, entry.ref)
    return None


def _collated(path: str) -> tuple[list[int], str, str]:
    """Sort as `localeCompare` does: by letters, then by accents, then lower case first."""
    spelled = unicodedata.normalize("NFD", path)
    letters = [char for char in spelled.lower() if not unicodedata.combining(char)]
    ranks = [_PUNCTUATION.index(char) if char in _PUNCTUATION else ord(char) for char in letters]
    return ranks, spelled.lower(), spelled.swapcase()


def _invalid(reason: str) -> SkillyardError:
    message = f"Cannot use {LOCK_NAME}: {reason}."
    return bad_input("lock_invalid", message, "Mend it, or add each skill by its source.")
