"""json-outline describes a file's structure, or says where the file is invalid."""

import json

import pytest

RECORDS = [
    {"id": 1, "price": 2, "tags": ["é"], "shop": {"open": True}},
    {"id": 2.0, "price": 2.5, "tags": [], "shop": None, "note": "late"},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "price": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "shop": {
            "type": ["object", "null"],
            "properties": {"open": {"type": "boolean"}},
            "required": ["open"],
        },
        "note": {"type": "string"},
    },
    "required": ["id", "price", "tags", "shop"],
}
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def test_an_array_of_records_is_outlined_field_by_field(json_outline):
    assert json_outline.output(json.dumps(RECORDS, indent=2)).splitlines() == [
        "data.json is valid JSON: an array of 2 records with 5 fields.",
        "id: integer",
        "price: number",
        "tags: array of string",
        "shop: object or null",
        "note: string, optional (in 1 of 2)",
        "shop.open: boolean",
        "Wrote a JSON Schema to schema.json.",
    ]
    schema = json.loads(json_outline.wrote("schema.json"))
    assert schema == {**DIALECT, "type": "array", "items": SCHEMA}


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("cp1252"),
        LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\r"),
    ],
)
def test_json_lines_get_the_schema_of_one_record(json_outline, content):
    assert "JSON Lines: 2 records with 5 fields" in json_outline.output(content)
    assert json.loads(json_outline.wrote("schema.json")) == {**DIALECT, **SCHEMA}


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("42", "data.json is valid JSON: one integer."),
        ("1." + "0" * 40 + "1", "data.json is valid JSON: one number."),
        ("9" * 5000, "data.json is valid JSON: one integer."),
        ("[]", "data.json is valid JSON: one empty array."),
        ('[1, "a"]', "data.json is valid JSON: an array of 2 values of type integer or string."),
        ('{"rows": [{"a": 1}, {}]}', "rows: array of object (2 items)"),
        ('{"rows": [{"a.b": 1}, {}]}', 'rows[]."a.b": integer, optional (in 1 of 2)'),
        ('{"a": 1, "a": 2}', 'Note: An object repeats the key "a"; its last value counts.'),
        (json.dumps(dict.fromkeys(range(500))), "The schema has 480 more fields."),
    ],
    ids=lambda text: text[:20],
)
def test_any_value_has_an_outline(json_outline, content, line):
    assert line in json_outline.output(content).splitlines()


def test_an_input_named_like_the_output_is_kept(json_outline):
    assert "schema-2.json" in json_outline.output("{}", name="schema.json")
    assert json_outline.wrote("schema.json") == "{}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a" 2}\n', "line 2, column 6: expecting ':' delimiter"),
        ('{\r\n"NaN": NaN}', "line 2, column 8: a number that JSON does not have"),
        ("[1,\n2,]", "comma before the closing bracket"),
        ("{'a': 1}", "line 1, column 2: the wrong kind of quote"),
        ("// note\n{}", "line 1, column 1: a comment"),
        ('{"a": [1', "line 1, column 9: the file ends too soon"),
        ('{"zip": 007}', "a number with a leading zero"),
        ("{}}", "line 1, column 3: more text after the value"),
        pytest.param("[" * 5000 + "]" * 5000, "nested too deeply", id="deep"),
        (b"PK\x03\x04\x14\x00", "is binary"),
        (" \n", "is empty"),
        (None, "No such file"),
    ],
)
def test_bad_input_is_refused_in_one_line(json_outline, content, message):
    assert message in json_outline.refusal(content)
