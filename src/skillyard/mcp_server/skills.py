"""Whole skills over MCP: as prompts, and through the skills extension (SEP-2640).

A person chooses a prompt. The extension gives each skill's front matter, and its files with their
digests.
"""

import asyncio
import logging
from pathlib import Path

from mcp import types
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog
from pydantic import ValidationError

from skillyard.agent.prompt import loaded_block
from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten, some_of
from skillyard.mcp_server.catalog import for_models, for_people, page_of
from skillyard.mcp_server.resources import SKILL_MD, load_snapshot, skill_uri, split_uri
from skillyard.skills import lock
from skillyard.skills.case_files import without_cases
from skillyard.skills.snapshot import Snapshot, contents_of
from skillyard.tools.session_skills import Pinned

_TASK = types.PromptArgument(name="task", description="What to do with it.", required=False)
_WHERE = "Its files are with Skillyard's MCP server, so use that server's tools on them."
log = logging.getLogger("skillyard.mcp")


async def list_skills(
    toolbox: McpToolbox, params: wire.ListSkillsRequestParams
) -> wire.ListSkillsResult:
    toolbox.has_digests = True
    return await asyncio.to_thread(_page, toolbox, params)


async def get_skill(toolbox: McpToolbox, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
    _, name, _ = split_uri(params.uri)
    if params.uri != skill_uri(name):
        message = f"There is no skill at {shorten(params.uri, 200)}."
        raise bad_input("skill_not_found", message, "See skills/list.")
    toolbox.has_digests = True
    skill = await load_snapshot(toolbox, name)
    return wire.GetSkillResult(skill=await asyncio.to_thread(_describe_stored, skill))


async def list_prompts(
    toolbox: McpToolbox, params: types.PaginatedRequestParams | None
) -> types.ListPromptsResult:
    catalog = await asyncio.to_thread(for_people, toolbox.yard.settings)
    entries, cursor = page_of(catalog, params)
    prompts = [
        types.Prompt(name=each.name, description=shorten(each.description, 1024), arguments=[_TASK])
        for each in entries
    ]
    return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


async def get_prompt(
    toolbox: McpToolbox, params: types.GetPromptRequestParams
) -> types.GetPromptResult:
    catalog = await asyncio.to_thread(for_people, toolbox.yard.settings)
    entry = catalog.require(params.name, "See prompts/list.")
    instructions, _ = await toolbox.load(entry.name)
    task = (params.arguments or {}).get("task", "")
    text = f"{loaded_block(entry.name, instructions)} {_WHERE}\n\n{task}".rstrip()
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=shorten(entry.description, 1024), messages=[message])


def _page(toolbox: McpToolbox, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
    settings, skills, left_out = toolbox.yard.settings, [], []
    entries, cursor = page_of(for_models(settings), params)
    for entry in entries:
        try:
            # Nothing is stored, or a listing would copy every skill.
            contents = contents_of(Path(entry.path), settings.limits, [])
            lock.verify(Path(entry.path), snapshot := Snapshot.of(contents))
            shown = Snapshot(without_cases(snapshot.files, contents.__getitem__))
            skills.append(_describe(entry.name, shown, contents))
        except SkillyardError:
            left_out.append(entry.name)
            continue
        if (kept := toolbox.snapshots.get(entry.name)) and kept.digest != snapshot.digest:
            # Reads must match the digests that were given last.
            toolbox.snapshots.pop(entry.name, None)
    if not left_out:
        return wire.ListSkillsResult(skills=skills, next_cursor=cursor)
    log.warning("skills/list leaves out %s. skills/get says why.", some_of(left_out))
    return wire.ListSkillsResult(
        skills=skills, next_cursor=cursor, _meta={"skillyard/leftOut": left_out}
    )


def _describe_stored(skill: Pinned) -> wire.Skill:
    contents = {path: skill.read(path) for path in skill.files}
    return _describe(skill.name, Snapshot(skill.files), contents)


def _describe(name: str, snapshot: Snapshot, contents: dict[str, bytes]) -> wire.Skill:
    """Describe a skill for the extension, which refuses some that Skillyard can load.

    `contents` has each file's bytes, by path.
    """
    files, skill_md = snapshot.files, contents[snapshot.skill_file]
    try:
        size = sum(len(contents[path]) for path in files)
        if len(files) > wire.MAX_RESOURCES_PER_SKILL or size > wire.MAX_TOTAL_SIZE:
            raise ValueError("it has more than 512 files or 16 MiB")
        # The SDK's own reading, since a client compares each field with that.
        [alone] = SkillCatalog({f"{name}/{SKILL_MD}": skill_md}).skills.values()
        resources = [
            wire.SkillResource(
                uri=skill_uri(name, path), digest=f"sha256:{sha}", size=len(contents[path])
            )
            for path, sha in files.items()
        ]
        return wire.Skill(uri=alone.uri, frontmatter=alone.frontmatter, resources=resources)
    except ValueError as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise bad_input(
            "skill_invalid",
            f"The skills extension cannot carry '{name}': {shorten(reason, 300)}.",
            "It still works through the tools, and as a prompt.",
        ) from None
