"""Reads the programs, variables, hosts and MCP servers that a skill states it requires. No I/O."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from skillyard.core.limits import Limits
from skillyard.core.needs import Kind, Need
from skillyard.core.yaml_text import load_yaml
from skillyard.skills import front_matter
from skillyard.skills.needs.values import line_of

FILES = ("agents/openai.yaml", ".mcp.json", "mcp.json")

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


def needs_in(file: str, text: str) -> list[Need]:
    """Raises the parser's error for a file that is not valid JSON or YAML."""
    if file.lower() == "skill.md":
        fields = front_matter.parse(text, Limits()).fields
        found = _front_matter({key: field.value for key, field in fields.items()})
    elif file not in FILES:
        return []
    elif file.endswith(".yaml"):
        found = _openai(load_yaml(text, Limits()))
    else:
        found = _servers(msgspec.json.decode(text, type=dict[str, Any]))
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
            for value in _items(_table(section.get("requires")).get(key)):
                yield kind, value, key == "anyBins"


def _openai(document: object) -> _Stated:
    for tool in map(_table, _items(_table(_table(document).get("dependencies")).get("tools"))):
        if tool.get("type") == "mcp":
            yield "mcp", tool.get("value"), False


def _servers(document: dict[str, Any]) -> _Stated:
    for name, server in _table(document.get("mcpServers", document)).items():
        if isinstance(server, dict):
            yield "mcp", name, False


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
