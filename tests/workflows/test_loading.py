"""Reading workflows and inputs: the types, the lines and the refusals."""

import datetime
import json

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.workflows.loading import load, parse

LIMITS = Limits()


def refusal(function, *arguments):
    with pytest.raises(SkillyardError) as caught:
        function(*arguments)
    assert caught.value.bad_input and caught.value.fix
    return caught.value


@pytest.mark.parametrize(
    "text", ["on", "no", "tRUE", "+49", "2026-01-02", "1:30", "010", "0x1F", ".nan", "1_0", "1e999"]
)
def test_what_json_would_not_type_stays_text(text):
    assert parse(f"a: {text}", LIMITS).data == {"a": text}


def test_booleans_and_null_are_spelt_as_in_yaml():
    data = parse("[True, TRUE, False, FALSE, Null, NULL, ~, .5, -.5, 'True']", LIMITS).data
    assert json.dumps(data) == '[true, true, false, false, null, null, null, 0.5, -0.5, "True"]'


def test_a_merge_gives_the_keys_that_a_mapping_lacks():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: {'<<': *a}"
    data = parse(text, LIMITS).data
    assert (data["c"], data["d"]) == ({"x": 0, "y": 1, "z": 2}, {"<<": {"x": 1, "y": 1}})


@pytest.mark.parametrize(
    ("name", "text"),
    [("w.yaml", "\n```yaml\na: 1\n```\n"), ("w.json", '```\r\n{\r\n"a": 1}\r\n```')],
)
def test_a_code_fence_is_dropped_and_the_lines_stay(name, text):
    source = parse(text, LIMITS, file=name)
    assert (source.data, source.line_of(("a",))) == ({"a": 1}, 3)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\n\xa0\xa0b: 1", 2, "no-break space"),
        ("a:\n  b:\xa0true", 2, "no-break space"),
        ("a: 1\nb: true\xa0", 2, "no-break space"),
        ("a: {b:\xa01}", 1, "no-break space"),
        ("a:\n  -\xa0b", 2, "no-break space"),
        ("a: 1\nb:\xa02\nc: 3", 3, "no-break space"),
        ("Here it is:\n```yaml\na: 1\n```", 2, "code fence"),
        ("a: {b} and {c}", 1, "in quotes"),
        ("a: {b: Dear {c}}", 1, "in quotes"),
        ('// Notes\n{"a": 1}', 2, "no comments"),
        ("a: 1\n<<: 2", 2, "takes a mapping"),
    ],
)
def test_a_slip_in_typing_is_named(text, line, cause):
    said = str(refusal(parse, text, LIMITS))
    assert f"line {line}:" in said and cause in said


def test_a_no_break_space_inside_text_is_kept():
    data = parse("a: 5\xa0kg\nb: '\xa0'\nc: |-\n  \xa0d", LIMITS).data
    assert data == {"a": "5\xa0kg", "b": "\xa0", "c": "\xa0d"}


def test_json_values_are_typed_unless_they_are_quoted_or_keys():
    data = parse("1: [true, null, -2, 1.5e2, '3', !!str 4]\ntrue:\nb: |-\n  5", LIMITS).data
    assert json.dumps(data) == '{"1": [true, null, -2, 150.0, "3", "4"], "true": null, "b": "5"}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("w.yaml", "# é\r\na:\r\n  - 1\r\n  - b: 😀\r\n"),
        ("w.json", '{\r\n\t"a": [\r\n1,\r\n{"b": "\\ud83d\\ude00"}]}'),
    ],
)
def test_a_file_gives_its_data_and_lines_in_any_usual_encoding(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    source = load(tmp_path / name, LIMITS)
    assert (source.data, source.file) == ({"a": [1, {"b": "😀"}]}, str(tmp_path / name))
    places = [("a",), ("a", 0), ("a", 1, "b"), ("a", 1, "absent")]
    assert [source.line_of(place) for place in places] == [2, 3, 4, 4]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("w.yaml", b"a: 1\na: 2", "line 2: the key 'a' is there twice"),
        ("w.json", b'{"a": "[",\n"\\u0061": 2}', "line 2: the key 'a' is there twice"),
        ("w.json", b'{"a": 1,\n"b": NaN}', "Invalid JSON on line 2"),
        ("w.json", b'{"a":\n[1\n', "Invalid JSON on line 2"),
        ("w.yaml", b"a: 1\nb: !!python/name:os.system", "line 2: the tag"),
        ("w.yaml", bytes(range(256)), "not text"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    error = refusal(load, tmp_path / name, LIMITS)
    assert error.code == "workflow_invalid"
    assert said in error.message and name in error.message
    assert refusal(load, tmp_path / name, LIMITS, "input").code == "input_invalid"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_is_read_as_it_was_saved(encoding):
    note = "Le café coûte 3 €, et la crème brûlée est déjà très chère."
    assert load(f"note: {note}".encode(encoding), LIMITS).data == {"note": note}


def test_a_missing_file_or_a_folder_is_not_found(tmp_path):
    assert refusal(load, tmp_path / "absent.yaml", LIMITS).code == "file_not_found"
    assert refusal(load, tmp_path, LIMITS).code == "file_not_found"


def test_data_is_copied_and_has_no_lines():
    data = {"a": [1], "b": (2,)}
    source = load(data, LIMITS)
    data["a"].clear()
    assert (source.data, source.line_of(("a",))) == ({"a": [1], "b": [2]}, None)


@pytest.mark.parametrize("value", [float("nan"), datetime.date(2026, 1, 2), b"x", "\ud800"])
def test_data_that_is_not_json_is_refused(value):
    assert refusal(load, {"a": value}, LIMITS, "input").code == "input_invalid"


@pytest.mark.parametrize(
    "text", ["[" * 200 + "]" * 200, "a: &a [1, 2, 3, 4]\nb: &b [*a, *a, *a]\nc: [*b, *b, *b]"]
)
def test_the_parse_limits_hold(text):
    assert refusal(parse, text, Limits(parse_values=50)).code == "limit"
