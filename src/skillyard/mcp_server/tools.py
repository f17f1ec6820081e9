"""The toolbox's tools as MCP tools."""

import asyncio
import base64
import re
from pathlib import Path

from mcp import types
from mcp.server.session import ServerSession

from skillyard.api.mcp_toolbox import Answer, McpToolbox
from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError
from skillyard.core.paths import cache_dir, config_dir, data_dir
from skillyard.core.text import some_of
from skillyard.mcp_server import questions
from skillyard.mcp_server.catalog import skill_names
from skillyard.mcp_server.resources import artifact_uri, media_type
from skillyard.mcp_server.schemas import portable
from skillyard.tools.built_in import ASK_USER
from skillyard.tools.function import FunctionTool
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import LOAD

_MOST_LINKS = 50
_FOLDERS = re.compile(r"""(?<![^\s'"`(=])/(?:[^\s/]+/)+""")


async def listing(toolbox: McpToolbox, _: object, session: ServerSession) -> types.ListToolsResult:
    def described() -> list[types.Tool]:
        tools = filter(None, [*toolbox.tools, questions.tool_for(toolbox, session)])
        return [_described(toolbox, tool) for tool in tools]

    return types.ListToolsResult(tools=await asyncio.to_thread(described))


async def call(
    toolbox: McpToolbox, params: types.CallToolRequestParams, session: ServerSession
) -> types.CallToolResult | types.InputRequiredResult:
    """Call a tool.

    Skillyard's own errors are returned as results too, since a client may hide protocol errors from
    its model.
    """
    try:
        if params.name == ASK_USER and questions.tool_for(toolbox, session):
            answer = await questions.ask(toolbox, params, session)
        else:
            answer = await toolbox.answer(params.name, params.arguments or {})
    except SkillyardError as error:
        text = types.TextContent(text=without_host_paths(toolbox, str(error)))
        return types.CallToolResult(content=[text], is_error=True)
    if isinstance(answer, types.InputRequiredResult):
        return answer
    return types.CallToolResult(content=_content(toolbox, answer), is_error=answer.shown.is_error)


def _described(toolbox: McpToolbox, tool: Tool) -> types.Tool:
    name, description = tool.spec.name, tool.spec.description
    if name == LOAD:
        description = f"{description}\n\n{skill_names(toolbox)}".rstrip()
    hints = types.ToolAnnotations(
        read_only_hint=tool.traits.read_only,
        destructive_hint=not tool.traits.read_only and name != "install_packages",
        idempotent_hint=tool.traits.repeatable or name == "write_file",
        open_world_hint=_reaches_out(tool, toolbox.yard),
    )
    return types.Tool(
        name=name,
        description=description,
        input_schema=portable(tool.spec.parameters),
        annotations=hints,
    )


def _reaches_out(tool: Tool, yard: Skillyard) -> bool:
    """Whether a tool can reach the network. A host's or a plugin's tool is assumed to."""
    if not (isinstance(tool, FunctionTool) and tool.is_built_in):
        return True
    if tool.spec.name == "bash":
        has_hosts = any(each.allow_hosts for each in (yard.settings, *yard.trust.list()))
        return has_hosts or yard.settings.sandbox == "none"
    return tool.spec.name in ("install_packages", "web_fetch", "mcp_call", "mcp_tools")


def _content(toolbox: McpToolbox, answer: Answer) -> list[types.ContentBlock]:
    shown, run = answer.shown, answer.run
    # A result that is also a warning was written by Skillyard, and may name a host folder.
    is_ours = shown.text in answer.warnings
    text = without_host_paths(toolbox, shown.text) if is_ours else shown.text
    images = [
        types.ImageContent(data=base64.b64encode(each.data).decode(), mime_type=each.media_type)
        for each in shown.images
    ]
    notes = [
        f"Warning: {without_host_paths(toolbox, warning)}"
        for warning in toolbox.new_warnings(answer.warnings)
        if warning != shown.text
    ]
    links = []
    if run and run.artifacts:
        where = f", in {run.out_dir}" if run.out_dir else ""
        paths = some_of([artifact.path for artifact in run.artifacts], _MOST_LINKS)
        notes.append(f"Files made or changed{where}: {paths}")
        links = [
            types.ResourceLink(
                uri=artifact_uri(run.run_id, artifact.path),
                name=artifact.path,
                size=artifact.size,
                mime_type=media_type(artifact.path),
            )
            for artifact in run.artifacts[:_MOST_LINKS]
        ]
    noted = [types.TextContent(text="\n".join(notes))] if notes else []
    return [types.TextContent(text=text), *images, *noted, *links]


def without_host_paths(toolbox: McpToolbox, text: str) -> str:
    """For a remote client, reduce each absolute path in `text` to its last part."""
    if toolbox.is_local:
        return text
    # These come first, since their names may have spaces, at which the pattern stops.
    known = [data_dir(), cache_dir(), config_dir(), Path.cwd(), Path.home()]
    known += [Path(each).absolute() for each in toolbox.yard.settings.skill_dirs or ()]
    for folder in sorted((str(each) for each in known if each.name), key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(folder)}\b", "/host/folder", text)
    return _FOLDERS.sub("…/", text)
