"""Gives each skill of a source what it uses of its agent plugin: shared files and servers."""

import posixpath
from collections.abc import Callable, Collection
from functools import cache, cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import is_dotenv
from skillyard.core.json_text import load_json
from skillyard.core.text import decode, shorten, some_of
from skillyard.skills.agent_plugin import MARK, SERVERS, SHARED, place_of
from skillyard.skills.install.agent_plugins import Plugin, Plugins, shared_paths, uses_shared
from skillyard.skills.install.report import Offered
from skillyard.skills.install.sources import without_secrets
from skillyard.skills.install.tree import (
    FetchedSkill,
    Member,
    SourceSkills,
    check_paths,
    in_memory,
    is_within,
)
from skillyard.skills.snapshot import check_size

_MOST_NAMES = 500


class PluginSkills(SourceSkills):
    """A source's skills and plugins. A skill gets its plugin's files only if it uses some."""

    @cached_property
    def plugins(self) -> Plugins:
        return Plugins(self.source, self.tree, self._read_json)

    @property
    def plugin_names(self) -> list[str]:
        return sorted({*self.plugins.listed, *(each.origin.name for each in self.plugins.all)})

    def plugin_named(self, name: str) -> Plugin:
        if plugin := self.plugins.named(name):
            return plugin
        name, names = shorten(name, 80), self.plugin_names
        fix = f"{did_you_mean(name, names)}It has: {some_of(names) or 'none'}."
        raise bad_input("agent_plugin_not_found", f"The source has no plugin '{name}'.", fix)

    def offered(self, under: str) -> list[Offered]:
        """List the marketplace's plugins, unless the user has named a folder of the source."""
        return [
            Offered(
                each.name,
                shorten(str(each.fields.get("description", "")), 1024),
                without_secrets(each.repository.location) if each.repository else None,
            )
            for each in (() if under else self.plugins.listed.values())
        ]

    def of_plugin(self, plugin: Plugin) -> list[FetchedSkill]:
        root = plugin.origin.path
        skills = self.within(plugin.skills) or self.within([root] if root in self.skill_mds else [])
        self._warnings += [] if skills else plugin.without_skills
        return skills

    def choose(self, names: Collection[str], under: str = "") -> list[FetchedSkill]:
        try:
            return super().choose(names, under)
        except SkillyardError as error:
            if error.code == "skill_not_found" and (notes := self._other_choices(names, under)):
                raise bad_input(error.code, error.message, " ".join([error.fix, *notes])) from None
            raise

    def _other_choices(self, names: Collection[str], under: str) -> list[str]:
        here = [each for each in self.plugins.all if is_within(each.origin.path, under)]
        if not names and len(here) == 1 and (under or len(self.plugin_names) == 1):
            return here[0].without_skills
        listed = some_of(self.plugin_names, 10 if names else _MOST_NAMES)
        return [f"Choose one of its plugins with --agent-plugin: {listed}."] if listed else []

    def _read(self, name: str, folder: str) -> FetchedSkill:
        skill = super()._read(name, folder)
        owners = (
            each
            for each in self.plugins.all
            if folder == each.origin.path or any(is_within(folder, at) for at in each.skills)
        )
        # A skill with a place is a copy of an installed one, and has its plugin's files already.
        if not (plugin := next(owners, None)) or place_of(skill.files):
            return skill
        self._warnings += plugin.warnings
        carried = self._carried(plugin, skill)
        if carried or plugin.origin.marketplace:
            skill = replace(skill, locked=replace(skill.locked, agent_plugin=plugin.origin))
        files = skill.files | {path: self._bytes_of(member) for path, member in carried.items()}
        return skill.with_files(files, (path for path in carried if carried[path].executable))

    def _carried(self, plugin: Plugin, skill: FetchedSkill) -> dict[str, Member]:
        """Return what a skill takes of its plugin, by the paths that it has in the skill."""
        root, folder = plugin.origin.path, skill.locked.path
        servers = msgspec.json.format(msgspec.json.encode({"mcpServers": plugin.servers})) + b"\n"
        carried = {SERVERS: in_memory(servers)} if plugin.servers else {}
        paths = [] if folder == root else shared_paths(self.tree, self.skill_mds, root)
        if folder != root and uses_shared(plugin, skill.files, paths):
            members = self.members(root, [posixpath.join(root, path) for path in paths])
            shared = {SHARED + path: member for path, member in members if _may_be_carried(path)}
            shared[f"{SHARED}{folder.removeprefix(f'{root}/')}/{MARK}"] = in_memory(b"")
            carried |= shared if self._fits(skill, shared | carried) else {}
        return {path: member for path, member in carried.items() if path not in skill.files}

    def _fits(self, skill: FetchedSkill, more: dict[str, Member]) -> bool:
        size = sum(map(len, skill.files.values())) + sum(each.size for each in more.values())
        what = f"With its plugin, the skill '{skill.name}'"
        try:
            check_size(len(skill.files) + len(more), size, self._limits, what)
            check_paths({*skill.files, *more})
        except SkillyardError as error:
            self._warnings.append(f"{error.message} Its plugin's files are left out. {error.fix}")
            return False
        return True

    @cached_property
    def _bytes_of(self) -> Callable[[Member], bytes]:
        """Read each shared file once, however many skills carry it."""
        return cache(lambda member: member.read())

    def _read_json(self, path: str) -> dict[str, Any]:
        member = dict(self.members("", [path] if path in self.tree else [])).get(path)
        try:
            if member and member.size > self._limits.parse_bytes:
                raise self._limits.exceeded("parse_bytes", path)
            value = load_json(decode(member.read()) or "", self._limits, path) if member else {}
        except SkillyardError as error:
            self._warnings.append(f"{error.message} It is ignored.")
            return {}
        return value if isinstance(value, dict) else {}


def _may_be_carried(path: str) -> bool:
    """Whether a shared file may be copied into a skill. A SKILL.md would be a second skill."""
    name = posixpath.basename(path)
    return not is_dotenv(name) and name.lower() not in ("skill.md", MARK)
