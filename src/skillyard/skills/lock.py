"""`skillyard.lock`: where each installed skill came from, and the check that it is still that."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from posixpath import basename

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import is_dotenv
from skillyard.core.needs import Need
from skillyard.core.paths import project_dirs
from skillyard.core.text import shorten, some_of
from skillyard.skills import discovery
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import Snapshot

LOCK_NAME = "skillyard.lock"
VERSION = 1


class Installation(msgspec.Struct, frozen=True):
    """The skills and the lock file of a project, or of the home folder."""

    base: Path

    @property
    def is_global(self) -> bool:
        return os.path.realpath(self.base) == os.path.realpath(Path.home())

    @property
    def skills(self) -> Path:
        return self.base / ".agents" / "skills"

    @property
    def lock(self) -> Path:
        return (self.skills.parent if self.is_global else self.base) / LOCK_NAME

    @property
    def next_lock(self) -> Path:
        """The new lock file. It exists only during an install, or after one was killed."""
        return self.lock.with_name(f"{LOCK_NAME}.new")

    def command(self, words: str) -> str:
        """Format a command for an error's fix, with `-g` if these skills are the global ones."""
        return f"`skillyard {words}{' -g' if self.is_global else ''}`"


class _Source(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type"):
    location: str


class Local(_Source, frozen=True, tag="local"):
    """A folder or an archive on this machine."""


class Download(_Source, frozen=True, tag="download"):
    """An archive at a URL."""


class Site(_Source, frozen=True, tag="site"):
    """A site that publishes an index of skills."""


class Git(_Source, frozen=True, tag="git"):
    ref: str = ""
    """What `update` follows. Empty for the default branch."""
    commit: str = ""
    """What `sync` restores. Empty until `ref` is resolved."""


Source = Local | Download | Site | Git


class AgentPlugin(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    path: str = ""
    """The plugin's folder within the skill's source."""
    marketplace: Source | None = None
    """The marketplace that listed it, if that is another source. `update` takes its commit."""


class Locked(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One skill's entry in the lock file."""

    source: Source
    path: str = ""
    """The skill's folder within its source."""
    agent_plugin: AgentPlugin | None = None
    """Set if the skill carries files of its plugin, or came through a marketplace."""
    digest: str
    edited: bool = False
    """Whether the user has edited it and accepted that, so that the source has other files."""
    needs: dict[str, tuple[str, ...]] | None = None
    """What the skill asks for, by kind. It grants nothing. None in an older lock file."""
    versions: tuple[str, ...] = ()
    """What its packages and theirs resolved to, such as `pandas==2.2.3` or `npm:docx@9.5.1`."""
    files: dict[str, str]
    executable: tuple[str, ...] = ()


class Difference(msgspec.Struct, frozen=True):
    """The paths at which two versions of a skill differ."""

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


def recorded_needs(needs: Iterable[Need]) -> dict[str, tuple[str, ...]]:
    """Return a skill's needs as a lock file records them: by kind, sorted, with no file or line."""
    values: dict[str, set[str]] = {}
    for need in needs:
        # Whether an import is a guess depends on the standard library of the Python at hand.
        if not (need.kind in ("python", "npm") and need.basis == "guessed"):
            values.setdefault(need.kind, set()).add(need.value)
    return {kind: tuple(sorted(values[kind])) for kind in sorted(values)}


def read(installation: Installation) -> dict[str, Locked]:
    """Read the locked skills, by name. Each name is safe to use as a folder's."""
    if not installation.lock.is_file():
        return {}
    try:
        data = installation.lock.read_bytes()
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
    """Drop any `.env` that an older lock file lists: it is the user's file, not the skill's."""
    files = {path: sha for path, sha in locked.files.items() if not is_dotenv(basename(path))}
    if files == locked.files:
        return locked
    executable = tuple(path for path in locked.executable if path in files)
    return replace(locked, digest=Snapshot(files).digest, files=files, executable=executable)


def encode(skills: Mapping[str, Locked]) -> bytes:
    """Format a lock file: sorted, a fact a line and no dates, so a diff shows only changes."""
    document = _LockFile(VERSION, dict(sorted(skills.items())))
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def verify(folder: Path, snapshot: Snapshot) -> None:
    """Refuse a skill whose files are not the locked ones. A model may see the message."""
    for installation, (name, *inner) in _installed_as(folder):
        if locked := read(installation).get(name):
            # A skill within a locked skill is compared with its own part of the files.
            prefix = "".join(f"{part}/" for part in inner)
            expected = {path: sha for path, sha in locked.files.items() if path.startswith(prefix)}
            found = {prefix + path: sha for path, sha in snapshot.files.items()}
            if found != expected:
                raise modified(installation, name, difference(expected, found))


def versions_for(folder: Path) -> tuple[str, ...]:
    """Return the locked versions of the packages of the skill in `folder`."""
    return next((locked.versions for locked in _entries_for(folder)), ())


def is_installed(folder: Path) -> bool:
    """Whether a lock file has an entry for `folder`, or for a skill that holds it."""
    return any(_entries_for(folder))


def files_covering(folder: Path) -> list[Path]:
    """List the lock files that `verify` would read."""
    return [each.lock for each, _ in _installed_as(folder) if each.lock.is_file()]


def error_for(folder: Path, snapshot: Snapshot) -> SkillyardError | None:
    """Return the error that `verify` would raise, if any."""
    try:
        verify(folder, snapshot)
    except SkillyardError as error:
        return error
    return None


def modified(installation: Installation, name: str, edits: Difference) -> SkillyardError:
    """Make the error for a skill whose files are not the locked ones."""
    message = f"The skill '{name}' differs from {LOCK_NAME} ({edits})."
    return bad_input("skill_modified", message, fix_for_edits(installation, name))


def fix_for_edits(installation: Installation, name: str) -> str:
    if installation.next_lock.exists():
        return f"An install did not finish: {installation.command('sync')} puts things back."
    return (
        f"Keep the changes with {installation.command(f'update {name} --accept')},"
        f" or undo them with {installation.command('sync --force')}."
    )


def missing(installation: Installation, name: str, why: str = "") -> SkillyardError:
    """Make the error for a locked skill that is absent or does not load. A model may see it."""
    folder = installation.skills / name
    if os.path.lexists(folder):
        state = f"its folder does not load. {why or 'It has no SKILL.md.'}"
        fix = f"Mend it, or restore it with {installation.command('sync --force')}."
    else:
        state, fix = "it is not installed.", f"Run {installation.command('sync')}."
    return bad_input("skill_missing", f"{LOCK_NAME} names '{name}', but {state}", fix)


def installations_with_lock(skill_dirs: Sequence[str] | None) -> list[Installation]:
    """List the installations that have a lock file and whose skills are searched, in order."""
    installations = [Installation(base) for base in dict.fromkeys([*project_dirs(), Path.home()])]
    # A resumed run passes the default roots as `skill_dirs`. Those keep every lock file, even one
    # whose skills a fresh clone has not installed yet.
    if skill_dirs is not None and list(skill_dirs) != discovery.roots(None):
        real = [Path(os.path.realpath(root)) for root in skill_dirs]
        known = {Path(os.path.realpath(each.skills)): each for each in installations}
        named = {root: known.get(root) or Installation(root.parent.parent) for root in real}
        installations = [each for root, each in named.items() if root in (*known, each.skills)]
    return [each for each in dict.fromkeys(installations) if os.path.isfile(each.lock)]


def _entries_for(folder: Path) -> Iterator[Locked]:
    for installation, (name, *_) in _installed_as(folder):
        if locked := read(installation).get(name):
            yield locked


def _installed_as(folder: Path) -> Iterator[tuple[Installation, tuple[str, ...]]]:
    """Yield each installation that holds `folder`, even through links, and its path there."""
    paths = dict.fromkeys([Path(os.path.abspath(folder)), Path(os.path.realpath(folder))])
    above = [up.parent for path in paths for up in path.parents if up.name == ".agents"]
    for installation in map(Installation, dict.fromkeys([*above, *project_dirs(), Path.home()])):
        roots = {installation.skills, Path(os.path.realpath(installation.skills))}
        for path in paths:
            for root in roots.intersection(path.parents):
                yield installation, path.relative_to(root).parts


def _invalid(reason: str, fix: str = "Mend it, or restore it from git.") -> SkillyardError:
    return bad_input("lock_invalid", f"Cannot use {LOCK_NAME}: {reason}.", fix)
