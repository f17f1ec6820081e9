"""The `ask_user` tool over MCP, which shows a question as a form (MCP's elicitation).

A client that made the handshake is sent a request. A stateless one gets the form as the call's
result, and repeats the call with the answer.
"""

import asyncio
from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.session import ServerSession
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from skillyard.api.mcp_toolbox import Answer, McpToolbox
from skillyard.core.aio import uncancellable
from skillyard.core.events import Answered
from skillyard.core.results import Wait
from skillyard.core.text import shorten
from skillyard.tools.tool import Tool

_INPUT = "question"


def has_forms(capabilities: types.ClientCapabilities | None) -> bool:
    """Whether a client can show a form. One that names no mode of elicitation can."""
    modes = capabilities and capabilities.elicitation
    return bool(modes and (modes.form is not None or modes.url is None))


def tool_for(toolbox: McpToolbox, session: ServerSession) -> Tool | None:
    return toolbox.ask_user if has_forms(session.client_capabilities) else None


async def ask(
    toolbox: McpToolbox, params: types.CallToolRequestParams, session: ServerSession
) -> Answer | types.InputRequiredResult:
    arguments, given = params.arguments or {}, (params.input_responses or {}).get(_INPUT)
    client = session.client_params.client_info.name if session.client_params else "unnamed"
    by = f"MCP client {shorten(client, 100)}"
    if isinstance(given, types.ElicitResult):
        return await toolbox.answer_question(arguments, _answered(given, by))
    request = await toolbox.open_question(arguments)
    if not isinstance(request, Wait):
        return request
    form = _form(request)
    if session.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
        return types.InputRequiredResult(input_requests={_INPUT: types.ElicitRequest(params=form)})
    try:
        given = await _elicit(toolbox, session, form)
    except asyncio.CancelledError:
        await uncancellable(toolbox.withdraw_question())
        raise
    return await toolbox.answer_question(arguments, _answered(given, by))


async def _elicit(
    toolbox: McpToolbox, session: ServerSession, form: types.ElicitRequestFormParams
) -> types.ElicitResult:
    """Show the client a form. An error or a timeout counts as no answer."""
    with suppress(MCPError, TimeoutError, ValidationError):
        if toolbox.channels:
            async with asyncio.timeout(toolbox.yard.settings.limits.run_seconds):
                return await session.elicit_form(form.message, form.requested_schema)
    return types.ElicitResult(action="cancel")


def _form(request: Wait) -> types.ElicitRequestFormParams:
    """Make a field for the options, if there are any, and one for the user's own words."""
    fields: dict[str, Any] = {"text": {"type": "string", "title": "Your answer"}}
    if request.options:
        option = {"type": "string", "title": "Pick one", "enum": [*dict.fromkeys(request.options)]}
        fields = {"option": option, "text": {"type": "string", "title": "Or in your own words"}}
    schema = {"type": "object", "properties": fields}
    return types.ElicitRequestFormParams(message=request.question or "", requested_schema=schema)


def _answered(result: types.ElicitResult, by: str) -> Answered:
    content = result.content if result.action == "accept" and result.content else {}
    text = "\n".join(str(content.get(name) or "") for name in ("option", "text")).strip()
    return Answered("", "answer" if text else "deny", text, by)
