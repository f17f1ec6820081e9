"""Fetches skills from a source of any kind: a folder, an archive, a repository or a site."""

import os
import posixpath
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import files_of, links_out_of
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.discovery import lacks_its_plugin
from skillyard.skills.install import archives, git, npx, site
from skillyard.skills.install.marketplace import Listing, inside, is_same_server
from skillyard.skills.install.plugin_skills import PluginSkills
from skillyard.skills.install.report import Offered
from skillyard.skills.install.sources import SourceSpec, folder_of, without_secrets
from skillyard.skills.install.tree import FetchedSkill, Member, Tree, in_memory
from skillyard.skills.install.web import Deadline, Web
from skillyard.skills.lock import AgentPlugin, Download, Git, Local, Locked, Site, Source

_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---")
_NO_REPOSITORY = ("fetch_failed", "git_missing")


class Wanted(msgspec.Struct, frozen=True):
    """Where a skill that was installed before is to be found."""

    source: Source
    path: str
    plugin: AgentPlugin | None = None
    from_npx: bool = False


class Fetcher:
    """Fetches for one command, under one deadline. Relative paths start from `base`."""

    def __init__(self, base: Path, limits: Limits, warnings: list[str]) -> None:
        self._base, self._limits, self._warnings = base, limits, warnings
        self._deadline = Deadline(limits)
        self._web = Web(limits, self._deadline)
        self._marketplaces: dict[Source, dict[str, Listing]] = {}
        self.offered: list[Offered] = []

    def requested(
        self, spec: SourceSpec, names: Collection[str], plugins: Collection[str] = ()
    ) -> list[FetchedSkill]:
        """Fetch the skills that the user asked for, by their own names or their plugins'."""
        spec = self._disambiguated(spec)
        source = spec.source
        names = [*names, spec.skill] if spec.skill else names
        try:
            with self._open(source, names, typed=True) as found:
                return self._chosen(found, names, plugins, spec.path)
        except SkillyardError as error:
            if isinstance(source, Site) and error.code in (*site.NO_INDEX, "fetch_failed", "limit"):
                return self._not_a_site(source.location, names, plugins, error)
            raise

    def _chosen(
        self, found: PluginSkills, names: Collection[str], plugins: Collection[str], under: str = ""
    ) -> list[FetchedSkill]:
        """Read the named skills and plugins, or else every skill. A skill wins a clash of names."""
        plugins = [*plugins, *(n for n in names if n in found.plugin_names and not found.has(n))]
        if not (names or plugins):
            self.offered = found.offered(under)
        names = [name for name in names if name not in plugins or found.has(name)]
        skills = found.choose(names, under) if names or not plugins else []
        for name in dict.fromkeys(plugins):
            skills += self._of_plugin(found, name)
        if not skills:
            raise bad_input("skill_not_found", "Nothing to install.", " ".join(self._warnings))
        chosen: dict[str, FetchedSkill] = {}
        for skill in skills:
            if chosen.setdefault(skill.name, skill).locked.digest != skill.locked.digest:
                self._warnings.append(f"{skill.locked.path!r} is left out: its name is taken.")
        return [self._with_links_on_disk(skill) for skill in chosen.values()]

    def _of_plugin(self, found: PluginSkills, name: str) -> list[FetchedSkill]:
        """Read a plugin's skills. Only now is one in another repository fetched."""
        if listing := found.plugins.listed.get(name):
            listing.check()
        if not (listing and listing.repository):
            return found.of_plugin(found.plugin_named(name))
        marketplace = _newest(found.source)
        typed = is_same_server(listing.repository.location, marketplace.location)
        with self._open(listing.repository, (), typed=typed, listed_by=marketplace) as other:
            return other.of_plugin(other.plugins.adopt(listing, marketplace))

    def latest(self, locked: Locked) -> Wanted | None:
        """Say where `update` finds a skill. None if its marketplace no longer lists its plugin."""
        plugin = locked.agent_plugin
        if not (plugin and (marketplace := plugin.marketplace)):
            return Wanted(_newest(locked.source), locked.path)
        if marketplace not in self._marketplaces:
            with self._open(marketplace, (), typed=False) as found:
                self._marketplaces[marketplace] = found.plugins.listed
        if not (listing := self._marketplaces[marketplace].get(plugin.name)):
            return None
        listing.check()
        path = inside(listing.path, posixpath.relpath(f"/{locked.path}", f"/{plugin.path}")) or ""
        if not listing.repository:
            return Wanted(marketplace, path)
        return Wanted(listing.repository, path, replace(plugin, path=listing.path))

    def _with_links_on_disk(self, skill: FetchedSkill) -> FetchedSkill:
        """Note the links that lead out of a skill in a local folder. Its tree holds no links."""
        source = skill.locked.source
        if isinstance(source, Local) and (top := self._base / source.location).is_dir():
            notes = lacks_its_plugin(top / skill.locked.path, skill.files, top)
            self._warnings += [f"In the skill {skill.name}, {note}" for note in notes]
            return replace(skill, links_out=tuple(links_out_of(top / skill.locked.path)))
        return skill

    def _disambiguated(self, spec: SourceSpec) -> SourceSpec:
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
        self, url: str, names: Collection[str], plugins: Collection[str], first: SkillyardError
    ) -> list[FetchedSkill]:
        """Try a URL that has no index of skills as a download, and then as a repository."""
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
            found = PluginSkills(Download(public), tree, _label(url), self._limits, self._warnings)
            return self._chosen(found, names, plugins)
        if first.code not in site.NO_INDEX:
            raise first
        try:
            return self.requested(SourceSpec(Git(url.partition("?")[0])), names, plugins)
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
        self, wanted: Mapping[str, Wanted], gone: list[str] | None = None
    ) -> list[FetchedSkill]:
        """Fetch the skills that a lock file names by source and folder, each source once.

        Given `gone`, a skill that is no longer at its source is listed there, and is no error.
        """
        by_source: dict[tuple[Source, Source | None], dict[str, str]] = {}
        for name, each in wanted.items():
            marketplace = each.plugin.marketplace if each.plugin else None
            by_source.setdefault((each.source, marketplace), {})[name] = each.path
        skills = []
        for (source, marketplace), folders in by_source.items():
            listed_as = [folder.partition("/")[0] or name for name, folder in folders.items()]
            try:
                with self._open(source, listed_as, typed=False, listed_by=marketplace) as found:
                    for name, folder in folders.items():
                        if marketplace and (plugin := wanted[name].plugin):
                            place = posixpath.relpath(f"/{folder}", f"/{plugin.path}")
                            listing = Listing(plugin.name, plugin.path, {"skills": place})
                            found.plugins.adopt(listing, marketplace)
                        if gone is None or found.has(name, folder):
                            skill = found.find(name, folder)
                            if wanted[name].from_npx:
                                skill = self._with_npx_hash(skill, found.whole)
                            skills.append(skill)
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

    def _with_npx_hash(self, skill: FetchedSkill, tree: Tree) -> FetchedSkill:
        source, folder = skill.locked.source, skill.locked.path
        if isinstance(source, Local) and (top := self._base / source.location).is_dir():
            tree, folder = (
                dict(_plain_files(top / folder)),
                "",
            )  # npx hashes more files than we read
        return replace(skill, npx_hash=npx.source_hash(tree, folder, self._limits))

    @contextmanager
    def _open(
        self,
        source: Source,
        names: Collection[str],
        *,
        typed: bool,
        listed_by: Source | None = None,
    ) -> Iterator[PluginSkills]:
        """Open a source. From a site, only the skills in `names` are downloaded, if any are.

        `typed` says that the user gave its address, and `listed_by` that this marketplace did.
        """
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
                    foreign = bool(listed_by and not is_same_server(location, listed_by.location))
                    remote = git.Remote(
                        source, self._limits, self._deadline, typed=typed, foreign=foreign
                    )
                    commit, tree = stack.enter_context(remote.open_commit())
                    source = replace(source, commit=commit)
            public = self._portable(location) if is_path else without_secrets(location)
            source = replace(source, location=public)
            yield PluginSkills(source, tree, _label(location), self._limits, self._warnings)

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
            top = path.resolve()
            return {name: _on_disk(file, top) for name, file in files_of(top, self._warnings)}
        if not path.is_file():
            fix = "Put it back, or add the skill from where it is now."
            raise bad_input("source_not_found", f"There is no file or folder {path}.", fix)
        if path.stat().st_size > self._limits.archive_bytes:
            raise self._limits.exceeded("archive_bytes", path.name)
        return archives.unpack(path.read_bytes(), self._limits)


def _newest(source: Source) -> Source:
    return replace(source, commit="") if isinstance(source, Git) else source


def _on_disk(file: Path, top: Path) -> Member:
    status, real_path = file.stat(), str(file.relative_to(top))
    executable = bool(status.st_mode & stat.S_IXUSR)
    return Member(status.st_size, file.read_bytes, executable, real_path=real_path)


def _plain_files(top: Path) -> Iterator[tuple[str, Member]]:
    for parent, folders, names in os.walk(top):
        folders[:] = set(folders) - npx.UNHASHED
        for file in (Path(parent, name) for name in names):
            if file.is_file() and not file.is_symlink() and os.access(file, os.R_OK):
                yield str(file.relative_to(top)), _on_disk(file, top)


def _label(location: str) -> str:
    name = folder_of(without_secrets(location).partition("?")[0]).rpartition("/")[2]
    return re.sub(r"\.(?:git|zip|skill|tar|tar\.gz|tgz)$", "", name)
