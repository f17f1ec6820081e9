"""Each skill as a prompt, which a person chooses."""

import asyncio

from mcp import types

from skillyard.agent.prompt import loaded_block
from skillyard.api import skill_files
from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.text import shorten
from skillyard.mcp_server.skills import page_of

_TASK = types.PromptArgument(name="task", description="What to do with it.", required=False)
_WHERE = "Its files are with Skillyard's MCP server, so use that server's tools on them."


async def listing(
    toolbox: McpToolbox, params: types.PaginatedRequestParams | None
) -> types.ListPromptsResult:
    catalog = await asyncio.to_thread(skill_files.for_people, toolbox.yard.settings)
    entries, cursor = page_of(catalog, params)
    prompts = [
        types.Prompt(name=each.name, description=shorten(each.description, 1024), arguments=[_TASK])
        for each in entries
    ]
    return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


async def get(toolbox: McpToolbox, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    entry = await asyncio.to_thread(
        lambda: skill_files.for_people(toolbox.yard.settings).require(
            params.name, "See prompts/list."
        )
    )
    instructions, _ = await toolbox.load(entry.name)
    task = (params.arguments or {}).get("task", "")
    text = f"{loaded_block(entry.name, instructions)} {_WHERE}\n\n{task}".rstrip()
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=shorten(entry.description, 1024), messages=[message])
