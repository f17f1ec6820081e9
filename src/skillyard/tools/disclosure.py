"""The four tools that open a skill step by step: catalog, manifest, instructions, resource."""

import asyncio
import io
import posixpath
from collections.abc import Awaitable, Callable, Collection
from functools import cache
from urllib.parse import unquote

import msgspec

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import SkillRead
from skillyard.core.limits import Limits
from skillyard.core.text import decode, encoding_note, encoding_of, shorten, some_of
from skillyard.skills.agent_plugin import file_named, fill_root, listed, session_folders
from skillyard.skills.placeholders import fill_arguments, fill_folder
from skillyard.tools.function import ToolSet
from skillyard.tools.lookalikes import exact_name_note, lookalike_among
from skillyard.tools.paging import Count, Offset, page
from skillyard.tools.session_skills import Pinned, SessionSkills
from skillyard.tools.tool import READ_ONLY, CallContext, Output, Traits
from skillyard.tools.toolbox import LOAD
from skillyard.tools.viewing import view
from skillyard.workspace.workspace import Workspace

_CATALOG_PAGE = 20
_FILES_LISTED = 100


class DisclosureTools:
    """The tools of one run. `arguments` replace `$ARGUMENTS` in a skill's instructions."""

    tools = ToolSet()

    def __init__(
        self, skills: SessionSkills, workspace: Workspace, limits: Limits, arguments: str
    ) -> None:
        self._skills, self._workspace = skills, workspace
        self._limits, self._arguments = limits, arguments
        self.offered: Collection[str] = ()
        """The names of the tools that the model has."""
        self.fork: Callable[[str, str], Awaitable[Output | None]] | None = None
        """Runs a skill in a subagent, given the call's key. If it returns None, load it here."""

    @tools.add(READ_ONLY)
    async def skill_catalog(self, query: str | None = None, offset: Offset = 0) -> str:
        """List the skills. With a query, those that match it, best first."""
        catalog = self._skills.catalog
        entries = list(catalog.skills.values())
        if query and query.strip():
            entries = [entry for entry, _ in await asyncio.to_thread(catalog.search, query)]
        if not entries:
            return "No skill matches. Try other words, or no query." if query else "No skills."
        lines = (f"{entry.name}: {shorten(entry.description, 1024)}\n" for entry in entries)
        return page(lines, offset, _CATALOG_PAGE, self._limits.shown_bytes)

    @tools.add(READ_ONLY)
    async def skill_read_manifest(self, skill_id: str) -> str:
        """See what a skill is for, what it needs and which files it has, without loading it."""
        await self._skills.require_allowed("skill_read_manifest", skill_id, skill_id)
        pinned = await self._skills.open(skill_id)
        files = listed(pinned.files)
        manifest = {
            "name": pinned.name,
            "summary": shorten(pinned.skill.description, 4096),
            "conditions": shorten(pinned.skill.compatibility, 1024),
            "tools": pinned.skill.allowed_tools[:_FILES_LISTED],
            "digest": pinned.digest,
            "files": files[:_FILES_LISTED],
            "files_not_listed": len(files[_FILES_LISTED:]),
        }
        return msgspec.json.encode(manifest).decode()

    @tools.add(Traits(read_only=True, repeatable=True, ordered=True, uncut=True))
    async def skill_read_instructions(self, context: CallContext, skill_id: str) -> Output:
        """Load a skill: read its instructions. Do this before using its files or scripts."""
        from skillyard.tools.other_hosts import tool_names_note

        await self._skills.require_allowed(LOAD, skill_id, skill_id)
        pinned = await self._skills.open(skill_id)
        skill = pinned.skill
        if skill.forks and self.fork and (forked := await self.fork(context.key, pinned.name)):
            return forked
        analysis = await asyncio.to_thread(lambda: pinned.analysis)
        await self._skills.trust.on_load(pinned.name, analysis.needs)
        text = fill_arguments(self._filled(pinned, skill.instructions), self._arguments)
        text = text or skill.description
        if names := tool_names_note(skill.instructions, skill.allowed_tools, self.offered):
            text += f"\n\n{names}"
        skill_md = pinned.snapshot.skill_file
        if files := [path for path in listed(pinned.files) if path != skill_md]:
            text += f"\n\nFiles of this skill, under $SKILL_DIR: {some_of(files, _FILES_LISTED)}"
        note = encoding_note(encoding_of(pinned.read(skill_md)))
        return Output(note + text, facts=self._skills.loading(pinned))

    @tools.add(Traits(read_only=True, repeatable=True, uncut=True))  # it may load a sibling
    async def skill_read_resource(
        self,
        context: CallContext,
        skill_id: str,
        resource_ref: str,
        offset: Offset = 0,
        limit: Count | None = None,
    ) -> Output:
        """Read a file of a loaded skill, by its path in the skill, as read_file does."""
        pinned = await self._skills.open_loaded(skill_id)
        root, folder = self._folders(pinned)
        reference = resource_ref.removeprefix(f"{folder}/").replace(f"{root}/", "$PLUGIN_ROOT/")
        paths = [file_named(path, pinned.files) or path for path in _candidate_paths(reference)]
        match paths[-1].split("/", 2):
            case ["..", sibling, file] if sibling != ".." and file.lower() == "skill.md":
                await self._skills.require_allowed(LOAD, sibling, skill_id)
                name = (await self._skills.open(sibling)).name
                return await self.skill_read_instructions(context, name)
            case ["..", sibling, _] if sibling != "..":
                pinned = await self._skills.open_loaded(sibling)
                paths = [path.split("/", 2)[-1] for path in paths]
        path, note = next((path for path in paths if path in pinned.files), paths[-1]), ""
        if path not in pinned.files and (similar := lookalike_among(path, pinned.files)):
            path, note = similar, exact_name_note(similar)
        await self._skills.require_allowed(
            "skill_read_resource", pinned.name, skill_id, resource_ref=path
        )
        if path not in pinned.files:
            files = listed(pinned.files)
            fix = f"{did_you_mean(path, files)}It has: {some_of(files, 30)}."
            raise bad_input("file_not_found", f"The skill '{pinned.name}' has no such file.", fix)
        data = pinned.read(path)
        if path.lower().endswith(".md") and (text := decode(data)):
            note += encoding_note(encoding_of(data))
            data = self._filled(pinned, text, path).encode()
        shown = await asyncio.to_thread(
            view, io.BytesIO(data), path, note, offset, limit, self._limits, self._skills.catalog
        )
        return msgspec.structs.replace(shown, facts=(SkillRead(pinned.name, pinned.digest, path),))

    def _filled(self, pinned: Pinned, text: str, file: str = "") -> str:
        """Replace the placeholders for a skill's folder with paths that work here."""
        names = {pinned.name, pinned.folder_name}
        # SKILL.md, README and the like more often mean the user's file than the skill's.
        own = {path for path in pinned.files if "/" in path or not path.lower().endswith(".md")}
        unlinked = () if self._workspace.is_private else own
        root, folder = self._folders(pinned)
        text = fill_folder(text, folder, names, unlinked, cache(self._catalog_name))
        return fill_root(text, root, pinned.files, file)

    def _folders(self, pinned: Pinned) -> list[str]:
        """Return the paths by which commands know the skill's plugin, and the skill."""
        folders = session_folders(pinned.name, pinned.files)
        return [str(self._workspace.skill_folder(folder)) for folder in folders]

    def _catalog_name(self, name: str) -> str | None:
        entry = self._skills.catalog.find(name)
        return entry.name if entry else None


def _candidate_paths(reference: str) -> list[str]:
    """Read a reference as a file's name first, then as a link with escapes and a `#section`."""
    spellings = (reference, reference.rpartition("#")[0], reference.partition("#")[0])
    return [
        posixpath.normpath(path.removeprefix("$SKILL_DIR/"))
        for spelling in filter(None, spellings)
        for path in (spelling, unquote(spelling))
    ] or ["."]
