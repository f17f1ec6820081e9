"""Opens a source of any kind as a shelf of skills."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.tree import files_of
from skillyard.skills.install import archives, git
from skillyard.skills.install.deadline import Deadline
from skillyard.skills.install.members import Member, Tree
from skillyard.skills.install.packages import Package, Shelf
from skillyard.skills.install.place import Place
from skillyard.skills.install.site import read_site
from skillyard.skills.install.sources import Download, Git, Local, Site, Source, without_secrets
from skillyard.skills.install.spelling import Request
from skillyard.skills.install.web import Web

_NO_INDEX = ("source_not_found", "index_invalid", "fetch_denied")


class Fetcher:
    def __init__(self, place: Place, limits: Limits, warnings: list[str]) -> None:
        self._place, self._limits, self._warnings = place, limits, warnings
        self._deadline = Deadline(limits)
        self._web = Web(limits, self._deadline)

    def requested(self, request: Request, names: Collection[str]) -> list[Package]:
        """The skills that the user asked for just now."""
        source = request.source
        names = [*names, request.skill] if request.skill else names
        try:
            with self._open(source, names) as shelf:
                return shelf.choose(names, request.path)
        except SkillyardError as error:
            if not (
                isinstance(source, Site) and error.code in (*_NO_INDEX, "fetch_failed", "limit")
            ):
                raise
            return self._not_a_site(source.location, names, error)

    def _not_a_site(self, url: str, names: Collection[str], first: SkillyardError) -> list[Package]:
        """A plain URL may be a site, an archive or a repository, and only asking tells which."""
        public = without_secrets(url)
        try:
            data = self._web.get(url)[0]
        except SkillyardError as error:
            if error.code == "limit":
                raise
            data, second = b"", error
        else:
            second = bad_input("source_not_found", "It is not a zip or a tar.", "Check the URL.")
        if archives.is_archive(data):
            tree = archives.unpack(data, self._limits)
            shelf = Shelf(Download(public), tree, _label(url), self._limits, self._warnings)
            return shelf.choose(names)
        if first.code not in _NO_INDEX:
            raise first
        try:
            return self.requested(Request(Git(url)), names)
        except SkillyardError as third:
            if third.code not in ("fetch_failed", "git_missing"):
                raise
            message = (
                f"Found no skills at {public}. Tried as a site with an index: {first.message}"
                f" As an archive: {second.message} As a repository: {third.message}"
            )
        cause = second if second.code == "fetch_denied" else first
        raise SkillyardError(cause.code, message, cause.fix, bad_input=cause.bad_input)

    def recorded(
        self, wanted: Mapping[str, tuple[Source, str]], gone: list[str] | None = None
    ) -> list[Package]:
        """Skills that a lock file names, by source and folder. Each source is fetched once.

        Given `gone`, a skill that is no longer at its source is put there, and is no error.
        """
        by_source: dict[Source, dict[str, str]] = {}
        for name, (source, folder) in wanted.items():
            by_source.setdefault(source, {})[name] = folder
        packages = []
        for source, folders in by_source.items():
            listed_as = [folder.partition("/")[0] or name for name, folder in folders.items()]
            try:
                with self._open(source, listed_as) as shelf:
                    for name, folder in folders.items():
                        if gone is None or shelf.has(name, folder):
                            packages.append(shelf.again(name, folder))
                        else:
                            gone.append(name)
            except SkillyardError as error:
                if gone is None or error.code not in ("skill_not_found", "source_not_found"):
                    raise
                if isinstance(source, Site) and len(folders) > 1:  # It fails whole for one name.
                    for name in folders:
                        packages += self.recorded({name: wanted[name]}, gone)
                else:
                    gone += folders
        return packages

    @contextmanager
    def _open(self, source: Source, names: Collection[str]) -> Iterator[Shelf]:
        location = source.location
        is_path = isinstance(source, Local) or location.startswith(("./", "/"))
        if is_path:
            location = os.path.abspath(self._place.base / location)
        with ExitStack() as stack:
            match source:
                case Local():
                    tree = self._read_path(Path(location))
                case Download():
                    tree = archives.unpack(self._web.get(location)[0], self._limits)
                case Site():
                    tree = read_site(location, names, self._web, self._limits, self._warnings)
                case Git():
                    opened = git.open_commit(
                        replace(source, location=location),
                        self._limits,
                        self._deadline,
                        self._warnings,
                    )
                    commit, tree = stack.enter_context(opened)
                    source = replace(source, commit=commit)
            public = self._place.recorded(location) if is_path else without_secrets(location)
            source = replace(source, location=public)
            yield Shelf(source, tree, _label(location), self._limits, self._warnings)

    def _read_path(self, path: Path) -> Tree:
        if path.is_dir():
            return {name: _on_disk(file) for name, file in files_of(path, self._warnings)}
        if not path.is_file():
            fix = "Put it back, or add the skill from where it is now."
            raise bad_input("source_not_found", f"There is no file or folder {path}.", fix)
        if path.stat().st_size > self._limits.archive_bytes:
            raise self._limits.exceeded("archive_bytes", path.name)
        return archives.unpack(path.read_bytes(), self._limits)


def _on_disk(file: Path) -> Member:
    status = file.stat()
    return Member(status.st_size, file.read_bytes, bool(status.st_mode & stat.S_IXUSR))


def _label(location: str) -> str:
    name = without_secrets(location).partition("?")[0].rstrip("/").rpartition("/")[2]
    return re.sub(r"\.(?:git|zip|skill|tar|tar\.gz|tgz)$", "", name)
