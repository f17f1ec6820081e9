"""Python types as JSON Schema, and JSON as those types: whatever msgspec knows, pydantic, paths."""

import math
import os
import re
from pathlib import PurePath
from typing import Any

import msgspec

from skillyard.core.json_text import dotted, fits_float, leaves

_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?")


def object_schema(kind: Any) -> dict[str, Any]:
    """With the type itself at the top, and not behind a `$ref`: model servers want it there."""
    shared: dict[str, Any] = {}

    def custom(each: Any) -> dict[str, Any]:
        if PurePath in each.__mro__:
            return {"type": "string"}
        if not hasattr(each, "model_json_schema"):
            raise TypeError(f"JSON cannot carry a {each.__name__}")
        schema: dict[str, Any] = each.model_json_schema()
        shared.update(schema.pop("$defs", {}))
        return schema

    schema = msgspec.json.schema(kind, schema_hook=custom)
    shared |= schema.pop("$defs", {})
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema |= {key: part for key, part in shared[name].items() if key != "title"}
        if f'"{reference}"'.encode() not in msgspec.json.encode([schema, shared]):
            del shared[name]
    return schema | ({"$defs": shared} if shared else {})


def convert(value: Any, kind: Any) -> Any:
    """Raises `ValueError`. Not strict, since models do write 5 as "5"."""

    def custom(each: Any, item: Any) -> Any:
        return each(item) if issubclass(each, PurePath) else each.model_validate(item)

    converted = msgspec.convert(value, kind, strict=False, dec_hook=custom)
    if at_risk := [place for place, leaf in leaves(value) if _outgrows_float(leaf)]:
        became = dict(leaves(msgspec.to_builtins(converted, enc_hook=_plain)))
        for place in at_risk:
            if isinstance(became.get(place), float):
                raise ValueError(f"The number at {dotted(place)} would not stay exact")
    return converted


def encode(value: Any) -> str:
    """JSON has no NaN or infinity, so they become text, where msgspec would write null."""
    plain = msgspec.to_builtins(value, enc_hook=_plain)
    return msgspec.json.encode(_finite(plain)).decode()


def _outgrows_float(value: Any) -> bool:
    is_number = type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return bool(is_number) and not fits_float(value)


def _plain(item: Any) -> Any:
    if hasattr(item, "model_dump"):
        return item.model_dump(mode="json")
    return os.fspath(item) if isinstance(item, os.PathLike) else str(item)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
