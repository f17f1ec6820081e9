"""Fetches skills from a source of any kind: a folder, an archive, a repository or a site."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import files_of
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.install import archives, git
from skillyard.skills.install.sources import SourceSpec, without_secrets
from skillyard.skills.install.tree import (
    FetchedSkill,
    Member,
    SourceSkills,
    Tree,
    in_memory,
    not_in_source,
)
from skillyard.skills.install.web import Deadline, Web
from skillyard.skills.lock import Download, Git, Local, Site, Source
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import sha256_of

_NO_INDEX = ("source_not_found", "index_invalid", "fetch_denied")
_INDEX_PATH = "/.well-known/agent-skills/index.json"


class _SiteSkill(msgspec.Struct, frozen=True):
    name: str
    type: str = ""
    url: str = ""
    digest: str = ""


class _SiteIndex(msgspec.Struct, frozen=True):
    """A site's list of skills, by version 0.2 of the Agent Skills discovery draft."""

    skills: list[_SiteSkill]


class Fetcher:
    """Fetches for one command, under one deadline. Relative paths start from `base`."""

    def __init__(self, base: Path, limits: Limits, warnings: list[str]) -> None:
        self._base, self._limits, self._warnings = base, limits, warnings
        self._deadline = Deadline(limits)
        self._web = Web(limits, self._deadline)

    def requested(self, spec: SourceSpec, names: Collection[str]) -> list[FetchedSkill]:
        """Fetch the skills that the user asked for."""
        source = spec.source
        names = [*names, spec.skill] if spec.skill else names
        try:
            with self._open(source, names) as found:
                return found.choose(names, spec.path)
        except SkillyardError as error:
            if isinstance(source, Site) and error.code in (*_NO_INDEX, "fetch_failed", "limit"):
                return self._not_a_site(source.location, names, error)
            raise

    def _not_a_site(
        self, url: str, names: Collection[str], first: SkillyardError
    ) -> list[FetchedSkill]:
        """A plain URL gave no index of skills: try it as an archive, then as a repository."""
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
            found = SourceSkills(Download(public), tree, _label(url), self._limits, self._warnings)
            return found.choose(names)
        if first.code not in _NO_INDEX:
            raise first
        try:
            return self.requested(SourceSpec(Git(url)), names)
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
                with self._open(source, listed_as) as found:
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
    def _open(self, source: Source, names: Collection[str]) -> Iterator[SourceSkills]:
        location = source.location
        is_path = isinstance(source, Local) or location.startswith(("./", "/"))
        if is_path:
            location = os.path.abspath(self._base / location)
        with ExitStack() as stack:
            match source:
                case Local():
                    tree = self._read_path(Path(location))
                case Download():
                    tree = archives.unpack(self._web.get(location)[0], self._limits)
                case Site():
                    tree = _read_site(location, names, self._web, self._limits, self._warnings)
                case Git():
                    source = replace(source, location=location)
                    opened = git.open_commit(source, self._limits, self._deadline, self._warnings)
                    commit, tree = stack.enter_context(opened)
                    source = replace(source, commit=commit)
            public = self._portable(location) if is_path else without_secrets(location)
            source = replace(source, location=public)
            yield SourceSkills(source, tree, _label(location), self._limits, self._warnings)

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
    name = without_secrets(location).partition("?")[0].rstrip("/").rpartition("/")[2]
    return re.sub(r"\.(?:git|zip|skill|tar|tar\.gz|tgz)$", "", name)


def _read_site(
    address: str, names: Collection[str], web: Web, limits: Limits, warnings: list[str]
) -> Tree:
    """Download the named skills of a site, or all, each into a folder of its name."""
    listed, index_url = _read_index(address, web)
    by_name = {usable_name(skill.name): skill for skill in listed}
    tree: dict[str, Member] = {}
    for name in dict.fromkeys(map(usable_name, names)) or by_name:
        if name not in by_name:
            raise not_in_source(name, by_name)
        skill = by_name[name]
        if skill.type and skill.type not in ("skill-md", "archive"):
            warnings.append(f"'{name}' is left out: the type {skill.type!r} is not known.")
            continue
        data = _download(skill, index_url, web)
        is_archive = skill.type == "archive"
        files = archives.unpack(data, limits) if is_archive else {"SKILL.md": in_memory(data)}
        tree |= {f"{name}/{path}": member for path, member in files.items()}
        if sum(member.size for member in tree.values()) > limits.skill_bytes:
            raise limits.exceeded("skill_bytes", "The site's skills together")
    return tree


def _read_index(address: str, web: Web) -> tuple[list[_SiteSkill], str]:
    base = address.partition("/.well-known/")[0].rstrip("/")
    is_index = address.partition("?")[0].endswith(".json")
    data, url = web.get(address if is_index else base + _INDEX_PATH, "parse_bytes")
    try:
        return msgspec.json.decode(data, type=_SiteIndex).skills, url
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = f"The site's index of skills cannot be read: {error}."
        raise bad_input("index_invalid", message, "Check the URL.") from None


def _download(skill: _SiteSkill, index_url: str, web: Web) -> bytes:
    name = repr(shorten(skill.name, 80))
    if not (usable_name(skill.name) and skill.type and skill.url and skill.digest):
        raise bad_input(
            "index_invalid",
            f"The site's index lacks a name, type, URL or digest for {name}.",
            "Ask its owner for an index of version 0.2, whose files can be verified.",
        )
    limit = "archive_bytes" if skill.type == "archive" else "skill_md_bytes"
    data, _ = web.get(skill.url, limit, base=index_url)
    if f"sha256:{sha256_of(data)}" != skill.digest.lower():
        raise SkillyardError(
            "digest_mismatch",
            f"The download of {name} does not have the digest that the site's index gives.",
            "Try again, and tell the site's owner if it persists.",
        )
    return data
