"""Python types as JSON Schema, and JSON as those types: whatever msgspec knows, pydantic, paths."""

import os
from pathlib import PurePath
from typing import Any

import msgspec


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

    return msgspec.convert(value, kind, strict=False, dec_hook=custom)


def encode(value: Any) -> str:
    def custom(item: Any) -> Any:
        if hasattr(item, "model_dump"):
            return item.model_dump(mode="json")
        return os.fspath(item) if isinstance(item, os.PathLike) else str(item)

    return msgspec.json.encode(value, enc_hook=custom).decode()
