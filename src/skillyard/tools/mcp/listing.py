"""Formats a server's tools for the model: with their schemas if those fit, or else more briefly."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from skillyard.core.text import counted, shorten
from skillyard.skills.terms import query_words

if TYPE_CHECKING:
    from mcp_types import Tool

_MOST_FOUND = 10
_MOST_DESCRIPTION = 4_000


def listing(server: str, tools: Mapping[str, "Tool"], about: str, query: str, room: int) -> str:
    """List all of a server's tools, or those that best fit `query`, in about `room` bytes."""
    head, found = f"# {server}: {counted(len(tools), 'tool')}", list(tools.values())
    if query:
        found = [tools[query]] if query in tools else _best(found, query)
        head += "" if found else f", of which none matches '{shorten(query, 100)}'"
    elif about:
        head += f"\nThe server says: {shorten(about, _MOST_DESCRIPTION)}"
    forms = [
        ("", _in_full),
        ("[For a tool's schema, give its name as the query.]", _in_a_line),
        ("[For descriptions and schemas, give a query.]", lambda tool: tool.name),
    ]
    for note, form in forms:
        text = "\n".join(filter(None, [head, *map(form, found), note]))
        if len(text.encode()) <= room or len(found) == 1:
            break
    return text


def _best(tools: list["Tool"], query: str) -> list["Tool"]:
    words = query_words(query)

    def score(tool: "Tool") -> int:
        name, description = tool.name.lower(), (tool.description or "").lower()
        return sum(3 * (word in name) + (word in description) for word in words)

    return sorted(filter(score, tools), key=score, reverse=True)[:_MOST_FOUND]


def _in_full(tool: "Tool") -> str:
    description = (tool.description or "").strip()[:_MOST_DESCRIPTION]
    schema = msgspec.json.encode(tool.input_schema).decode()
    return "\n".join(filter(None, [f"## {tool.name}", description, f"arguments: {schema}"]))


def _in_a_line(tool: "Tool") -> str:
    return f"{tool.name}: {shorten(tool.description or '', 100)}"
