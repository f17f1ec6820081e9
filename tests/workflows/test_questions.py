"""Schemas as questions."""

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.judgement import Question
from skillyard.workflows.questions import questions_of


def test_each_property_becomes_a_question_with_its_criteria():
    properties = {
        "due": {"type": ["boolean", "null"], "description": " Due? ", "criteria": {"true": "Now"}},
        "team": {"enum": ["a", "b"], "description": "Whose?", "criteria": {"b": "Bills"}},
        "tone": {"$ref": "#/definitions/Scale", "description": "How kind?"},
    }
    scale = {"type": "integer", "description": "How much?", "criteria": ["low", "high"]}
    assert questions_of({"properties": properties, "definitions": {"Scale": scale}}) == [
        Question("due", "boolean", "Due?", {"true": "Now", "false": ""}),
        Question("team", "choice", "Whose?", {"a": "", "b": "Bills"}),
        Question("tone", "score", "How kind?", {"0": "low", "1": "high"}),
    ]


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ({"type": "boolean", "description": " "}, "no description"),
        ({"type": "string"}, "not a question"),
        ({"type": "object"}, "not a question"),
        ({"enum": [1, 2]}, "not a list of strings"),
        ({"enum": [str(n) for n in range(241)]}, "241 options"),
        ({"enum": ["a"], "criteria": {"b": "B"}}, "criteria for 'b'"),
        ({"enum": ["a"], "criteria": ["A"]}, "not an object"),
        ({"type": "integer"}, "list of levels"),
        ({"type": "integer", "criteria": ["x"] * 11}, "list of levels"),
        ({"type": "integer", "criteria": ["x", "y"], "maximum": 2}, "maximum"),
        ({"$ref": "#/definitions/Loop"}, "no schema"),
        ({"$ref": "#/definitions/Absent"}, "no schema"),
    ],
)
def test_a_property_that_is_no_question_is_named(part, problem):
    schema = {"properties": {"it": {"description": "Well?"} | part}}
    with pytest.raises(SkillyardError) as raised:
        questions_of(schema | {"definitions": {"Loop": {"$ref": "#/definitions/Loop"}}})
    error = raised.value
    assert (error.code, error.bad_input) == ("workflow_invalid", True)
    assert "'it'" in error.message and problem in error.message and error.fix


@pytest.mark.parametrize("schema", [{}, {"type": "boolean"}, {"type": "object", "properties": {}}])
def test_a_schema_with_no_properties_is_refused(schema):
    with pytest.raises(SkillyardError, match="at least one property"):
        questions_of(schema)
