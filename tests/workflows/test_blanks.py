"""An agent may say that it has no value for a field, and is not made to invent one."""

import pytest

from skillyard.testing import ScriptedModel
from skillyard.workflows.blanks import is_blank, with_nulls
from tests.workflows.building import Judge, agent, flow, output, submit

NULLABLE = {"type": ["string", "null"]}


def test_what_is_blank():
    blank = None, False, [], "", " \n", "-", "None", "NULL", "nil", "N/A", "na", " Unknown "
    said = (f"Not {x}" for x in ("stated", "found", "available", "applicable", "published"))
    assert all(map(is_blank, [*blank, *said]))
    assert not any(map(is_blank, [0, True, [None], {}, "no", "not", "nan", "none of them"]))


@pytest.mark.parametrize(
    ("schema", "given", "kept"),
    [
        (NULLABLE, "NULL", None),
        (NULLABLE, "nil", "nil"),
        ({"type": "string"}, "null", "null"),
        ({}, "null", "null"),
        ({"enum": ["low", None]}, "N/A", None),
        ({"enum": ["none", None]}, "none", "none"),
        ({"enum": ["none", None]}, "null", None),
        (NULLABLE | {"enum": ["low"]}, "null", "null"),
        ({"anyOf": [{"enum": ["None"]}, {"type": "null"}]}, "None", "None"),
        ({"oneOf": [{"type": "integer"}, {"type": "null"}]}, "none", None),
        ({"items": {"$ref": "#/$defs/N"}, "$defs": {"N": NULLABLE}}, ["a", "n/a"], ["a", None]),
        ({"prefixItems": [{"type": "string"}], "items": NULLABLE}, ["none"] * 2, ["none", None]),
        ({"additionalProperties": NULLABLE}, {"a": "none"}, {"a": None}),
        (
            {"properties": {"a": NULLABLE, "b": {"$ref": "#"}}},
            {"b": {"a": "none"}},
            {"b": {"a": None}},
        ),
        ({"anyOf": [{"items": NULLABLE}, {"items": {"type": "string"}}]}, ["none"], ["none"]),
    ],
)
def test_a_word_for_null_is_null_where_the_schema_names_null(schema, given, kept):
    assert with_nulls(given, schema) == kept


def verified(submission, judge):
    fields = {"price": {"type": ["number", "null"]}, "name": {"type": "string"}}
    checks = {name: {"type": "boolean", "description": "Is it right?"} for name in fields}
    schemas = {"Out": {"properties": fields}, "Checks": {"properties": checks}}
    document = flow(agent(out="Out", verify={"out": "Checks"}), schemas=schemas)
    return output(document, model=ScriptedModel(submit(submission)), judge=judge)


def test_null_is_read_before_any_check_and_its_question_is_skipped():
    judge = Judge({"name": True, "price": False})
    state = verified({"price": "N/A", "name": "Al"}, judge)
    [(seen, [question])] = judge.asked
    assert state["draft"] == seen["submission"] == {"price": None, "name": "Al"}
    assert question.id == "name"


def test_no_judge_is_asked_if_every_field_is_blank():
    judge = Judge()
    [verdict] = verified({"price": None, "name": "not stated"}, judge)["draft$verify"]["verdicts"]
    assert verdict["accepted"] and not judge.asked
