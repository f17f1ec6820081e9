"""Placeholders and `requires`, as a workflow meets them."""

import pytest

from tests.workflows.building import escalate, failure, flow, output, put, run, shell, when

GIVEN = {"a": {"b": [7, {"c": "x"}]}, "yes": True, "none": None, "word": "né"}


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{a.b.0}", 7),
        ("{state.a.b.1}", {"c": "x"}),
        ("{none}", None),
        ("{word} {a.b} {yes} {none}", 'né [7,{"c":"x"}] true null'),
        ("{gone?}", None),
        ("{a.b.9?} {word?}", " né"),
        ("{{word}} is {word}", "{word} is né"),
        ('{"json": 1} { word } {}', '{"json": 1} { word } {}'),
        ({"{word}": ["{yes}", 3]}, {"{word}": [True, 3]}),
    ],
)
def test_a_placeholder_reads_the_state(template, filled):
    assert output(flow(put("got", template), path="got"), GIVEN) == filled


def test_a_value_that_looks_like_a_placeholder_is_not_filled_again():
    given = {"note": "{word}", "word": "no"}
    assert output(flow(put("got", ["{note}", "<{note}>"]), path="got"), given) == [
        "{word}",
        "<{word}>",
    ]


def test_an_absent_optional_value_is_an_empty_variable():
    step = shell('printf "<$A><$B><$C>"', env={"A": "{gone?}", "B": "x{gone?}", "C": "{a.b.0}"})
    assert output(flow(step, path="ran.stdout"), GIVEN, allow_shell=True) == "<><x><7>"


def test_as_overwrites_one_top_level_key():
    assert output(flow(put("a", {"z": 1})), {"a": {"y": 0}, "b": 2}) == {"a": {"z": 1}, "b": 2}


def test_a_summary_shows_a_missing_path_as_unset():
    result = run(flow(escalate(when("field_true", "yes"), "{word}{gone?}, {gone}")), GIVEN)
    assert result.waiting[0].summary == "né, (gone: unset)"


@pytest.mark.parametrize("value", [0, False, "x", [None, [0]], {"a": {"b": False}}])
def test_requires_takes_something_at_any_depth(value):
    assert output(flow(put("got", 1, requires=["v"]), path="got"), {"v": value}) == 1


@pytest.mark.parametrize("given", [{}, *({"v": v} for v in (None, "", [], [None], {"a": ""}))])
def test_requires_refuses_what_holds_nothing(given):
    error = failure(flow(put("got", 1, requires=["a.v"])), {"a": given})
    assert error.reason == "required_nonempty"
