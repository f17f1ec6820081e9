"""The skills extension (SEP-2640): each skill's front matter, and its files with their digests."""

import asyncio
import logging

from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog
from pydantic import ValidationError

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten, some_of
from skillyard.mcp import addresses
from skillyard.mcp.addresses import SKILL_MD
from skillyard.mcp.paging import page_of
from skillyard.runtime import skill_files
from skillyard.runtime.mcp_toolbox import McpToolbox
from skillyard.tools.session_skills import Pinned

log = logging.getLogger("skillyard.mcp")


async def listing(
    toolbox: McpToolbox, params: wire.ListSkillsRequestParams
) -> wire.ListSkillsResult:
    toolbox.has_digests = True
    return await asyncio.to_thread(_page, toolbox, params)


async def get(toolbox: McpToolbox, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
    _, name, _ = addresses.split(params.uri)
    if params.uri != addresses.of_skill(name):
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


def _entry(manifest: skill_files.Manifest) -> wire.Skill:
    """We load a skill that bends the format. A client of the extension must refuse one."""
    name, files = manifest.name, manifest.files
    try:
        size = sum(file.size for file in files.values())
        if len(files) > wire.MAX_RESOURCES_PER_SKILL or size > wire.MAX_TOTAL_SIZE:
            raise ValueError("it has more than 512 files or 16 MiB")
        # The SDK's own reading, since a client compares each field with that.
        [alone] = SkillCatalog({f"{name}/{SKILL_MD}": manifest.skill_md}).skills.values()
        resources = [
            wire.SkillResource(uri=addresses.of_skill(name, path), digest=f"sha256:{sha}", size=n)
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
