"""The user's trust in skills and approval of packages."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.locks import locked
from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import data_dir
from skillyard.core.settings import Grants

T = TypeVar("T")
_MOST_REFUSED_HOSTS = 20
_MOST_REFUSED_SKILLS = 200


class Trust(Grants, frozen=True, kw_only=True):
    """What the user gives to one skill's commands."""

    name: str
    digest: str | None
    """None stands for any skill of that name. Only a stored run can have that, never the store."""
    folder: str = ""
    """The real path of the skill when it was trusted."""
    editing: bool = False
    """Whether it holds for whatever is in that folder, and not only for the digest."""
    approved: tuple[str, ...] = ()
    """Packages that are installed when a command needs them. `packages` are for every command."""
    servers: dict[str, str] = {}
    """The fingerprint of each MCP server of its own that it may use, by name."""
    declined: bool = False
    """The user said no, or revoked it. It then gives nothing."""

    def covers(self, name: str, digest: str) -> bool:
        return self.name == name if self.digest is None else self.digest == digest


class TrustStore(msgspec.Struct):
    skills: list[Trust] = []
    approved: list[str] = []
    """The packages that the user let a run install."""
    refused: dict[str, list[str]] = {}
    """By a skill's digest, the hosts that the proxy refused its commands."""

    @property
    def approved_packages(self) -> set[str]:
        """The bare name of each package that was approved, by itself or with a skill."""
        return {*self.approved, *(name for each in self.skills for name in each.approved)}

    def find(self, digest: str, folder: str = "") -> Trust | None:
        """Return the user's answer about a skill with this digest, or at this real path."""
        edited = (each for each in self.skills if each.editing and each.folder == folder)
        same = (each for each in self.skills if each.digest == digest and not each.editing)
        return next(edited, None) or next(same, None)

    def put(self, trust: Trust) -> None:
        """Add an answer, replacing any about the same files. A yes replaces its folder's too."""

        def is_outdated(old: Trust) -> bool:
            is_same = old.digest == trust.digest and not (old.editing or trust.editing)
            return is_same or (old.folder == trust.folder and not trust.declined)

        self.skills = [*(each for each in self.skills if not is_outdated(each)), trust]

    def revoke(self, names: Collection[str]) -> list[Trust]:
        """Remove and return all trust in these names. A marker stays, so schedules lose it too."""
        taken = [each for each in self.skills if each.name in names and not each.declined]
        self.skills = [each for each in self.skills if each.name not in names]
        self.skills += [Trust(name=name, digest="", declined=True) for name in names]
        return taken

    def approve(self, package: str) -> None:
        self.approved = sorted({*self.approved, package})

    def remember_refused(self, digest: str, hosts: Iterable[str]) -> None:
        """Note hosts that a skill's commands could not reach. Only the latest are kept."""
        known = dict.fromkeys([*self.refused.pop(digest, ()), *hosts])
        self.refused[digest] = list(known)[-_MOST_REFUSED_HOSTS:]
        self.refused = dict(list(self.refused.items())[-_MOST_REFUSED_SKILLS:])


class TrustKeeper(Protocol):
    """Where the store is: in a file, or in a cluster's database. Its methods block."""

    def read(self) -> TrustStore: ...

    def change(self, edit: Callable[[TrustStore], T]) -> T:
        """Save what `edit` makes of the store. Other writers wait, and it may be called twice."""


class TrustFile:
    """Keeps the store as one private file in a data folder, by default the user's."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file = (folder or data_dir()) / "trust.json"

    def read(self) -> TrustStore:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=TrustStore)
        except (FileNotFoundError, NotADirectoryError):
            return TrustStore()
        except (OSError, ValueError) as error:
            fix = "Mend it, or delete it and trust your skills again."
            raise bad_input("trust_invalid", f"Cannot read {self._file}: {error}.", fix) from None

    def change(self, edit: Callable[[TrustStore], T]) -> T:
        private_folder(self._file.parent)
        with locked(self._file.with_suffix(".lock"), temporary=True):
            result = edit(store := self.read())
            text = msgspec.json.format(msgspec.json.encode(store))
            write_file(self._file, text, 0o600, durable=True)
        return result
