"""The tools' schemas, as a client hands them to its own model's provider."""

from typing import Annotated, Literal

import msgspec
import pytest

from skillyard.mcp_server.schemas import portable
from skillyard.tools.built_in import NEWER, unbound_tools
from skillyard.tools.function import object_schema

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


class Tree(msgspec.Struct):
    title: str
    parts: "list[Tree]" = []


def test_each_built_in_parameter_is_offered_with_one_type_and_common_keywords():
    common = {"type", "description", "default", "minimum", "items", "maxLength", "maxItems"}
    flags = {"with_commands": True, "with_background": True, "has_servers": True}
    for tool in unbound_tools(**flags, newer=NEWER):
        given, schema = tool.spec.parameters, portable(tool.spec.parameters)
        assert schema.keys() <= {"type", "properties", "required"}
        assert schema["properties"].keys() == given["properties"].keys()
        assert schema.get("required", []) == given["required"]
        for each in schema["properties"].values():
            assert isinstance(each["type"], str) and each.keys() <= common, tool.spec.name


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (str | None, TEXT),
        (Literal["a", "b"], TEXT | {"enum": ["a", "b"]}),
        (Literal[1, 2], NUMBER | {"description": 'Must also fit {"enum":[1,2]}.'}),
        (list[str | None], {"type": "array", "items": {"anyOf": [TEXT, {"type": "null"}]}}),
        (list, {"type": "array", "items": {}}),
        (
            Annotated[int | str | None, msgspec.Meta(description="Id.")],
            {"anyOf": [NUMBER | {"description": "Id."}, TEXT | {"description": "Id."}]},
        ),
        (
            Annotated[int, msgspec.Meta(gt=0, description="Size.")],
            NUMBER | {"description": 'Size. Must also fit {"exclusiveMinimum":0}.'},
        ),
    ],
)
def test_a_hosts_parameter_keeps_its_meaning(hint, expected):
    schema = object_schema(msgspec.defstruct("Arguments", [("x", hint, None)]))
    assert portable(schema) == {"type": "object", "properties": {"x": expected}}


def test_no_reference_is_left_and_a_field_may_have_a_keywords_name():
    parts = {"type": "array", "items": {"type": "object"}, "default": []}
    assert portable(object_schema(Tree))["properties"] == {"title": TEXT, "parts": parts}
