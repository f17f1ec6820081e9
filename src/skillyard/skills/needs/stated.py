"""Reads the programs, variables, hosts and MCP servers that a skill states it requires. No I/O."""

import re
from collections.abc import Iterator
from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.mcp import DECLARING_FILES
from skillyard.core.mcp_config import entries_of, parse_server
from skillyard.core.needs import Kind, Need
from skillyard.core.yaml_text import load_yaml
from skillyard.skills import front_matter
from skillyard.skills.front_matter import as_list
from skillyard.skills.needs.values import Unread, line_of

_MOST_SERVERS = 100

_KEYS: dict[str, Kind] = {
    "bins": "program",
    "anyBins": "program",
    "env": "secret",
    "hosts": "host",
    "mcp": "mcp",
}
_NAME = re.compile(r"[\w*][\w.:+-]{0,200}", re.ASCII)

_Stated = Iterator[tuple[Kind, object, bool]]
"""Each need's kind and value, and whether it is optional."""


def needs_in(file: str, text: str, unread: list[Unread]) -> list[Need]:
    """List the needs that a file states. An invalid file raises; `unread` gains a bad server."""
    if file in DECLARING_FILES:
        return list(_servers(file, text, unread))
    if file.lower() != "skill.md":
        return []
    fields = front_matter.parse(text, Limits()).fields
    found = _front_matter({key: field.value for key, field in fields.items()})
    return [
        Need(kind, value, file, line_of(text, value), optional=optional)
        for kind, value, optional in found
        if isinstance(value, str) and _NAME.fullmatch(value)
    ]


def _front_matter(fields: dict[str, Any]) -> _Stated:
    metadata = _table(fields.get("metadata"))
    # OpenClaw and its forerunners each keep theirs under their own name.
    for section in (fields, metadata, *map(_table, metadata.values())):
        yield "secret", section.get("primaryEnv"), False
        for key, kind in _KEYS.items():
            for value in as_list(_table(section.get("requires")).get(key)):
                yield kind, value, key == "anyBins"


def _servers(file: str, text: str, unread: list[Unread]) -> Iterator[Need]:
    is_yaml = file.endswith(".yaml")
    entries = _openai(load_yaml(text, Limits())) if is_yaml else entries_of(text, file, Limits())
    if len(entries) > _MOST_SERVERS:
        unread.append(Unread(file, f"Only its first {_MOST_SERVERS} servers were read"))
    for name, entry in list(entries.items())[:_MOST_SERVERS]:
        try:
            is_only_named = is_yaml and not {"url", "command"} & entry.keys()
            server = None if is_only_named else parse_server(name, entry, file, is_users=False)
        except SkillyardError as error:
            unread.append(Unread(file, error.message.rstrip(".")))
        else:
            yield Need("mcp", name, file, line_of(text, name), server=server)


def _openai(document: object) -> dict[str, Any]:
    tools = map(_table, as_list(_table(_table(document).get("dependencies")).get("tools")))
    return {
        tool["value"]: {key: each for key, each in tool.items() if key != "type"}
        for tool in tools
        if tool.get("type") == "mcp" and isinstance(tool.get("value"), str)
        if _NAME.fullmatch(tool["value"])
    }


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
