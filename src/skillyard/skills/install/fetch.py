"""Fetches skills from a source of any kind: a folder, an archive, a repository or a site."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import files_of, links_out_of
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.install import archives, git, site
from skillyard.skills.install.sources import SourceSpec, folder_of, without_secrets
from skillyard.skills.install.tree import (
    FetchedSkill,
    Member,
    SourceSkills,
    Tree,
    in_memory,
)
from skillyard.skills.install.web import Deadline, Web
from skillyard.skills.lock import Download, Git, Local, Site, Source

_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---")
_NO_REPOSITORY = ("fetch_failed", "git_missing")


class Fetcher:
    """Fetches for one command, under one deadline. Relative paths start from `base`."""

    def __init__(self, base: Path, limits: Limits, warnings: list[str]) -> None:
        self._base, self._limits, self._warnings = base, limits, warnings
        self._deadline = Deadline(limits)
        self._web = Web(limits, self._deadline)

    def requested(self, spec: SourceSpec, names: Collection[str]) -> list[FetchedSkill]:
        """Fetch the skills that the user asked for."""
        spec = self._meant(spec)
        source = spec.source
        names = [*names, spec.skill] if spec.skill else names
        try:
            with self._open(source, names, typed=True) as found:
                return [self._with_links_on_disk(each) for each in found.choose(names, spec.path)]
        except SkillyardError as error:
            if isinstance(source, Site) and error.code in (*site.NO_INDEX, "fetch_failed", "limit"):
                return self._not_a_site(source.location, names, error)
            raise

    def _with_links_on_disk(self, skill: FetchedSkill) -> FetchedSkill:
        """Name a local folder's links out. Its tree has none: they were followed or dropped."""
        source = skill.locked.source
        if isinstance(source, Local) and (top := self._base / source.location).is_dir():
            return replace(skill, links_out=tuple(links_out_of(top / skill.locked.path)))
        return skill

    def _meant(self, spec: SourceSpec) -> SourceSpec:
        """Choose among the readings of a URL, by asking its repository which refs it has."""
        readings = {r.source.ref: r for r in spec.other_readings if isinstance(r.source, Git)}
        if not readings:
            return spec
        repository = Git(spec.other_readings[0].source.location)
        try:
            remote = git.Remote(repository, self._limits, self._deadline, typed=True)
            existing = remote.existing(readings)
        except SkillyardError as error:
            if isinstance(spec.source, Git) or error.code not in _NO_REPOSITORY:
                raise
            existing = set()
        if existing:
            return next(readings[ref] for ref in readings if ref in existing)
        if spec.fragment:
            ref = shorten(spec.fragment, 80)
            self._warnings.append(f"Found no branch or tag {ref!r}, so that fragment is ignored.")
        return spec

    def _not_a_site(
        self, url: str, names: Collection[str], first: SkillyardError
    ) -> list[FetchedSkill]:
        """A plain URL gave no index of skills: try it as a download, then as a repository."""
        public = without_secrets(url)
        try:
            data = self._web.get(url)[0]
        except SkillyardError as error:
            if error.code == "limit":
                raise
            data, second = b"", error
        else:
            second = bad_input("source_not_found", "It is not a zip or a tar.", "Check the URL.")
        if archives.is_archive(data) or _FRONT_MATTER.match(data):
            tree = self._read_download(data, url)
            found = SourceSkills(Download(public), tree, _label(url), self._limits, self._warnings)
            return found.choose(names)
        if first.code not in site.NO_INDEX:
            raise first
        try:
            return self.requested(SourceSpec(Git(url.partition("?")[0])), names)
        except SkillyardError as third:
            if third.code not in _NO_REPOSITORY:
                raise
            message = (
                f"Found no skills at {public}. Tried as a site with an index: {first.message}"
                f" As an archive: {second.message} As a repository: {third.message}"
            )
        cause = second if second.code == "fetch_denied" else first
        raise SkillyardError(cause.code, message, cause.fix, bad_input=cause.bad_input)

    def recorded(
        self, wanted: Mapping[str, tuple[Source, str]], gone: list[str] | None = None
    ) -> list[FetchedSkill]:
        """Fetch the skills that a lock file names by source and folder, each source once.

        Given `gone`, a skill that is no longer at its source is listed there, and is no error.
        """
        by_source: dict[Source, dict[str, str]] = {}
        for name, (source, folder) in wanted.items():
            by_source.setdefault(source, {})[name] = folder
        skills = []
        for source, folders in by_source.items():
            listed_as = [folder.partition("/")[0] or name for name, folder in folders.items()]
            try:
                with self._open(source, listed_as, typed=False) as found:
                    for name, folder in folders.items():
                        if gone is None or found.has(name, folder):
                            skills.append(found.find(name, folder))
                        else:
                            gone.append(name)
            except SkillyardError as error:
                if gone is None or error.code not in ("skill_not_found", "source_not_found"):
                    raise
                if isinstance(source, Site) and len(folders) > 1:  # One lost name fails them all.
                    for name in folders:
                        skills += self.recorded({name: wanted[name]}, gone)
                else:
                    gone += folders
        return skills

    @contextmanager
    def _open(
        self, source: Source, names: Collection[str], *, typed: bool
    ) -> Iterator[SourceSkills]:
        location = source.location
        is_path = isinstance(source, Local) or location.startswith(("./", "/"))
        if is_path:
            location = os.path.abspath(self._base / location)
        with ExitStack() as stack:
            match source:
                case Local():
                    tree = self._read_path(Path(location))
                case Download():
                    tree = self._read_download(self._web.get(location)[0], location)
                case Site():
                    tree = site.read(location, names, self._web, self._limits, self._warnings)
                case Git():
                    source = replace(source, location=location)
                    remote = git.Remote(source, self._limits, self._deadline, typed=typed)
                    commit, tree = stack.enter_context(remote.open_commit())
                    source = replace(source, commit=commit)
            public = self._portable(location) if is_path else without_secrets(location)
            source = replace(source, location=public)
            yield SourceSkills(source, tree, _label(location), self._limits, self._warnings)

    def _read_download(self, data: bytes, url: str) -> Tree:
        """Read an archive, or a SKILL.md by itself."""
        public = without_secrets(url)
        if archives.is_archive(data):
            return archives.unpack(data, self._limits)
        if not _FRONT_MATTER.match(data):
            message = f"{public} is not a zip, a tar or a SKILL.md with front matter."
            raise bad_input("archive_invalid", message, "Give the URL of the file, not of a page.")
        self._warnings.append(f"{public} is one file: any other files of its skill are left out.")
        return {"SKILL.md": in_memory(data)}

    def _portable(self, path: str) -> str:
        """Make a path within the project relative, so that a clone can use the lock file too."""
        real, base = Path(path).resolve(), self._base.resolve()
        return f"./{real.relative_to(base)}" if real.is_relative_to(base) else str(real)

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
    name = folder_of(without_secrets(location).partition("?")[0]).rpartition("/")[2]
    return re.sub(r"\.(?:git|zip|skill|tar|tar\.gz|tgz)$", "", name)
