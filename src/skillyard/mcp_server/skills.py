"""The skills extension (SEP-2640): each skill's front matter, and its files with their digests.

Cuts a list of skills into pages. A cursor is a name, so an added skill shifts no page.

The URIs of a skill's files and of artifacts. No I/O.
"""

import asyncio
import logging
import mimetypes
import posixpath
from urllib.parse import quote, unquote

from mcp import types
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog
from pydantic import ValidationError

from skillyard.api import skill_files
from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten, some_of
from skillyard.skills.catalog import Catalog
from skillyard.skills.index import Entry
from skillyard.tools.session_skills import Pinned

log = logging.getLogger("skillyard.mcp")
# Large, since each page looks at every skill's folder again.
_SIZE = 1_000
# The official client gives up on a list with more.
_MOST_PAGES = 100
_AFTER = "after:"
SKILL_MD = "SKILL.md"
# A client makes these URIs from the links in a SKILL.md too, so no more is escaped than must be.
_PLAIN = "/!$&'()*+,;=:@"
# Python's own table, and not this machine's.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}


async def listing(
    toolbox: McpToolbox, params: wire.ListSkillsRequestParams
) -> wire.ListSkillsResult:
    toolbox.has_digests = True
    return await asyncio.to_thread(_page, toolbox, params)


async def get(toolbox: McpToolbox, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
    _, name, _ = split(params.uri)
    if params.uri != of_skill(name):
        message = f"There is no skill at {shorten(params.uri, 200)}."
        raise bad_input("skill_not_found", message, "See skills/list.")
    toolbox.has_digests = True
    skill = await hold(toolbox, name)
    return wire.GetSkillResult(
        skill=await asyncio.to_thread(lambda: _entry(skill_files.stored(skill)))
    )


async def hold(toolbox: McpToolbox, name: str) -> Pinned:
    """Load a skill as it is now, and keep its snapshot."""
    catalog = await asyncio.to_thread(skill_files.for_models, toolbox.yard.settings)
    if name not in catalog.skills:
        message = f"There is no skill '{shorten(name, 80)}'."
        raise bad_input("skill_not_found", message, "See skills/list.")
    _, skill = await toolbox.load(name)
    toolbox.held[name] = skill
    return skill


def _page(toolbox: McpToolbox, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
    settings, skills, left_out = toolbox.yard.settings, [], []
    entries, cursor = page_of(skill_files.for_models(settings), params)
    for entry in entries:
        try:
            skills.append(_entry(manifest := skill_files.surveyed(entry, settings.limits)))
        except SkillyardError:
            left_out.append(entry.name)
            continue
        if (held := toolbox.held.get(entry.name)) and held.digest != manifest.digest:
            toolbox.held.pop(entry.name, None)  # reads must match the digests that were given last
    if not left_out:
        return wire.ListSkillsResult(skills=skills, next_cursor=cursor)
    log.warning("skills/list leaves out %s. skills/get says why.", some_of(left_out))
    return wire.ListSkillsResult(
        skills=skills, next_cursor=cursor, _meta={"skillyard/leftOut": left_out}
    )


def _entry(manifest: skill_files.SkillFiles) -> wire.Skill:
    """We load a skill that bends the format. A client of the extension must refuse one."""
    name, files = manifest.name, manifest.files
    try:
        size = sum(file.size for file in files.values())
        if len(files) > wire.MAX_RESOURCES_PER_SKILL or size > wire.MAX_TOTAL_SIZE:
            raise ValueError("it has more than 512 files or 16 MiB")
        # The SDK's own reading, since a client compares each field with that.
        [alone] = SkillCatalog({f"{name}/{SKILL_MD}": manifest.skill_md}).skills.values()
        resources = [
            wire.SkillResource(uri=of_skill(name, path), digest=f"sha256:{sha}", size=n)
            for path, (sha, n) in files.items()
        ]
        return wire.Skill(uri=alone.uri, frontmatter=alone.frontmatter, resources=resources)
    except ValueError as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise bad_input(
            "skill_invalid",
            f"The skills extension cannot carry '{name}': {shorten(reason, 300)}.",
            "It still works through the tools, and as a prompt.",
        ) from None


def page_of(
    catalog: Catalog, params: types.PaginatedRequestParams | None
) -> tuple[list[Entry], str | None]:
    """With the next page's cursor, if there is one."""
    cursor = (params and params.cursor) or _AFTER
    if not cursor.startswith(_AFTER):
        raise bad_input("cursor_invalid", "That cursor is not one of ours.", "Start without one.")
    last = cursor.removeprefix(_AFTER)
    rest = [entry for name, entry in catalog.skills.items() if name > last]
    size = max(_SIZE, len(catalog.skills) // _MOST_PAGES + 1)
    return rest[:size], _AFTER + rest[size - 1].name if len(rest) > size else None


def of_skill(name: str, path: str = SKILL_MD) -> str:
    return f"skill://{quote(name)}/{quote(path, _PLAIN)}"


def of_artifact(run_id: str, path: str) -> str:
    return f"artifact://{run_id}/{quote(path, _PLAIN)}"


def split(uri: str) -> tuple[str, str, str]:
    """The scheme, the skill or run, and the path. Each is only ever looked up, never opened."""
    scheme, _, rest = uri.partition("://")
    owner, _, path = rest.partition("/")
    return scheme, unquote(owner), unquote(path)


def media_type(path: str) -> str | None:
    return _TYPES.get(posixpath.splitext(path)[1].lower())
