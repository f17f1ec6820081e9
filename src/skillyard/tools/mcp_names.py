"""Handles `mcp__SERVER__TOOL`, the name that skills and other hosts use for an MCP tool."""

from typing import Any

MCP_CALL, PREFIX = "mcp_call", "mcp__"


def names_of(server: str, tool: str) -> tuple[str, ...]:
    """Return the names that match a call in `ask` and `disable_tools`, the exact one first."""
    return f"{PREFIX}{server}__{tool}", f"{PREFIX}{server}__*", f"{PREFIX}{server}"


def as_mcp_call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of the `mcp_call` that a call of `name` means."""
    server, _, tool = name.removeprefix(PREFIX).partition("__")
    return {"server": server, "tool": tool, "arguments": arguments}
