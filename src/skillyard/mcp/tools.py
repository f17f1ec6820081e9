"""The toolbox as MCP tools."""

import asyncio
import base64

from mcp import types

from skillyard.core.errors import SkillyardError
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.mcp import addresses, briefing
from skillyard.mcp.privacy import told
from skillyard.runtime.mcp_toolbox import Answer, McpToolbox
from skillyard.tools.built_in import BUILT_IN
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import LOAD

_MOST_LINKS = 50


async def listing(
    toolbox: McpToolbox, _: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    return await asyncio.to_thread(
        lambda: types.ListToolsResult(tools=[_described(toolbox, tool) for tool in toolbox.tools])
    )


async def call(toolbox: McpToolbox, params: types.CallToolRequestParams) -> types.CallToolResult:
    """A failure of ours is a result too: a client may keep a protocol error from its model."""
    try:
        answer = await toolbox.answer(params.name, params.arguments or {})
    except SkillyardError as error:
        text = types.TextContent(text=told(toolbox, str(error)))
        return types.CallToolResult(content=[text], is_error=True)
    return types.CallToolResult(content=_content(toolbox, answer), is_error=answer.shown.is_error)


def _described(toolbox: McpToolbox, tool: Tool) -> types.Tool:
    name, description = tool.spec.name, tool.spec.description
    if name == LOAD:
        description = f"{description}\n\n{briefing.names(toolbox)}".rstrip()
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=not tool.read_only and name != "install_packages",
        idempotent_hint=tool.repeatable or name == "write_file",
        open_world_hint=_reaches_out(name, toolbox.yard.settings),
    )
    return types.Tool(
        name=name, description=description, input_schema=tool.spec.parameters, annotations=hints
    )


def _reaches_out(name: str, settings: Settings) -> bool:
    """Nothing is known of a host's or a plugin's own tools, so they may."""
    if name == "bash":
        grants = (settings, *settings.grants.values())
        return settings.sandbox == "none" or any(each.allow_hosts for each in grants)
    return name == "install_packages" or name not in BUILT_IN


def _content(toolbox: McpToolbox, answer: Answer) -> list[types.ContentBlock]:
    shown, run = answer.shown, answer.run
    text = shown.text
    # A tool's error that is also a warning is our own sentence, and may name a folder.
    if is_ours := text in run.warnings:
        text = told(toolbox, text)
    warnings = [each for each in run.warnings if not (is_ours and each == shown.text)]
    notes = [f"Warning: {told(toolbox, warning)}" for warning in toolbox.news(warnings)]
    if run.artifacts:
        where = f", in {run.out_dir}" if run.out_dir else ""
        paths = some_of([artifact.path for artifact in run.artifacts], _MOST_LINKS)
        notes.append(f"Files made or changed{where}: {paths}")
    return [
        types.TextContent(text=text),
        *(
            types.ImageContent(data=base64.b64encode(each.data).decode(), mime_type=each.media_type)
            for each in shown.images
        ),
        *([types.TextContent(text="\n".join(notes))] if notes else []),
        *(
            types.ResourceLink(
                uri=addresses.of_artifact(run.run_id, artifact.path),
                name=artifact.path,
                size=artifact.size,
                mime_type=addresses.media_type(artifact.path),
            )
            for artifact in run.artifacts[:_MOST_LINKS]
        ),
    ]
