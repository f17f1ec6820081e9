"""Rewrites a JSON Schema into what servers take."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from typing import Any

import msgspec

from skillyard.models.wire.reply import Json

MAX_DEPTH = 20
MAX_INLINED = 1_000
"""How many references of one schema are inlined. Nested ones can multiply without end."""


def inlined(schema: Json) -> Json:
    """Replace each `$ref` by what it names, since some servers drop it. One that recurses stays."""
    if b'"$ref"' not in msgspec.json.encode(schema):
        return schema
    done, recurses = count(), cache(partial(_recurses, schema))

    def expand(node: Any, depth: int) -> Any:
        if isinstance(node, list):
            return [expand(child, depth) for child in node]
        if not isinstance(node, dict):
            return node
        rest = {key: expand(child, depth) for key, child in node.items()}
        target = _target(schema, ref := node.get("$ref"))
        if target is None or depth >= MAX_DEPTH or next(done) >= MAX_INLINED or recurses(ref):
            return rest
        del rest["$ref"]
        return expand(target, depth + 1) | rest

    named = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    whole: Json = expand({key: schema[key] for key in schema if key not in named}, 0)
    return whole | named if _refs(whole) else whole


def _recurses(schema: Json, ref: str) -> bool:
    reached: set[str] = set()
    last = {ref}
    while last:
        last = _refs([_target(schema, each) for each in last]) - reached
        reached |= last
    return ref in reached


def _refs(value: Any) -> set[str]:
    return {node["$ref"] for node in _nodes(value) if isinstance(node.get("$ref"), str)}


def _target(schema: Json, ref: Any) -> Json | None:
    if not (isinstance(ref, str) and ref.startswith("#/")):
        return None
    node: Any = schema
    try:
        for step in ref.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return node if isinstance(node, dict) else None


def openai_format(schema: Json) -> Json:
    """Wrap a schema for OpenAI, in strict mode unless it has open objects, which that refuses."""
    strict = all(
        node.get("additionalProperties") is False
        and set(node.get("required", ())) == set(node.get("properties", ()))
        for node in _nodes(schema)
        if node.get("type") == "object"
    )
    return {"name": "reply", "schema": schema, "strict": strict}


def _nodes(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _nodes(child)
