"""Rewrites a tool's JSON Schema into the subset that every major provider takes. No I/O.

A client hands the schema to its own model's provider. Gemini refuses the whole request for one
keyword that it does not know, or for a union with another key beside it. OpenAI refuses an array
with no `items`. A call is still checked against the whole schema.
"""

from typing import Any

import msgspec

from skillyard.models.wire.reply import Json
from skillyard.models.wire.schemas import inlined

_KEPT = {
    *("type", "description", "default", "enum", "properties", "required", "items", "pattern"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
}
_DROPPED = {"title", "$schema", "$id", "$defs", "definitions", "discriminator"}
_NULL = {"type": "null"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_HUGE = 1 << 32


def portable(schema: Json) -> Json:
    """Rewrite a tool's input schema so that every major provider accepts it."""
    return {"type": "object", "properties": {}} | _rewritten(inlined(schema))


def _rewritten(given: Any, *, is_optional: bool = False) -> Json:
    node = dict(given) if isinstance(given, dict) else {}
    if branches := _pop_union(node):
        if is_optional:  # the model can leave it out, so it needs no null
            branches = [each for each in branches if each != _NULL] or branches
        parts = [_rewritten(each | node) for each in branches]
        return parts[0] if len(parts) == 1 else {"anyOf": parts}
    if node.pop("$ref", None):  # it recurses, so it could not be inlined
        node.setdefault("type", "object")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if len(kinds := {type(each) for each in node.get("enum", ())}) == 1 and kinds <= _TYPES.keys():
        node.setdefault("type", _TYPES[kinds.pop()])
    if "properties" in node:
        node["properties"] = {
            name: _rewritten(each, is_optional=name not in node.get("required", ()))
            for name, each in node["properties"].items()
        }
    if node.get("type") == "array":
        node["items"] = _rewritten(node.get("items") or {"anyOf": node.get("prefixItems")})
    return _in_subset({key: value for key, value in node.items() if not _is_noise(key, value)})


def _pop_union(node: Json) -> list[Json]:
    if isinstance(node.get("type"), list):
        return [{"type": each} for each in node.pop("type")]
    if len(node.get("allOf", ())) == 1:
        return list(node.pop("allOf"))
    branches = node.pop("anyOf", None) or node.pop("oneOf", None) or ()
    return [each for each in branches if isinstance(each, dict)]


def _is_noise(key: str, value: Any) -> bool:
    """Whether a keyword tells a model nothing."""
    match key, value:
        case ("default", None) | ("required", []) | ("additionalProperties", bool()):
            return True
        case "maximum", int():
            return bool(value > _HUGE)
    return key in _DROPPED


def _in_subset(node: Json) -> Json:
    """Move the keywords that a provider may refuse into the description, for the model to read."""
    kept = _KEPT if node.get("type") == "string" else _KEPT - {"enum"}
    if rest := {key: node.pop(key) for key in [*node] if key not in kept}:
        said = f"{node.get('description', '')} Must also fit {msgspec.json.encode(rest).decode()}."
        node["description"] = said.strip()
    return node
