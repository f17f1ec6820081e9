"""The user's trust in skills and approval of packages, as one private file in their data."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.locks import locked
from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import data_dir
from skillyard.core.settings import Grants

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

    def find(self, digest: str, folder: str = "") -> Trust | None:
        """Return the user's answer about a skill with this digest, or at this real path."""
        edited = (each for each in self.skills if each.editing and each.folder == folder)
        same = (each for each in self.skills if each.digest == digest and not each.editing)
        return next(edited, None) or next(same, None)

    def put(self, trust: Trust) -> None:
        """Add an answer, in place of any about the same files. A yes also ends its folder's."""

        def is_outdated(old: Trust) -> bool:
            is_same = old.digest == trust.digest and not (old.editing or trust.editing)
            return is_same or (old.folder == trust.folder and not trust.declined)

        self.skills = [*(each for each in self.skills if not is_outdated(each)), trust]

    def revoke(self, names: Collection[str]) -> None:
        """Take all trust from these names. Each leaves an entry, for schedules to find."""
        self.skills = [each for each in self.skills if each.name not in names]
        self.skills += [Trust(name=name, digest="", declined=True) for name in names]


def read() -> TrustStore:
    try:
        return msgspec.json.decode(_file().read_bytes(), type=TrustStore)
    except (FileNotFoundError, NotADirectoryError):
        return TrustStore()
    except (OSError, ValueError) as error:
        fix = "Mend it, or delete it and trust your skills again."
        raise bad_input("trust_invalid", f"Cannot read {_file()}: {error}.", fix) from None


@contextmanager
def changing() -> Iterator[TrustStore]:
    """Yield the store to change, and then save it. Other writers wait meanwhile."""
    private_folder(data_dir())
    with locked(_file().with_suffix(".lock")):
        yield (store := read())
        write_file(_file(), msgspec.json.format(msgspec.json.encode(store)), 0o600, durable=True)


def is_approved(package: str) -> bool:
    """Whether the user approved a package, by itself or with a skill. Give its bare name."""
    store = read()
    return package in store.approved or any(package in each.approved for each in store.skills)


def approve(package: str) -> None:
    with changing() as store:
        store.approved = sorted({*store.approved, package})


def remember_refused(digest: str, hosts: Iterable[str]) -> None:
    """Note hosts that a skill's commands could not reach. Only the latest are kept."""
    with changing() as store:
        known = dict.fromkeys([*store.refused.pop(digest, ()), *hosts])
        store.refused[digest] = list(known)[-_MOST_REFUSED_HOSTS:]
        store.refused = dict(list(store.refused.items())[-_MOST_REFUSED_SKILLS:])


def _file() -> Path:
    return data_dir() / "trust.json"
