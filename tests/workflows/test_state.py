"""Placeholders, `requires` and predicates, as a workflow meets them."""

import pytest

from tests.workflows.building import escalate, failure, flow, node, output, put, run, when

GIVEN = {"a": {"b": [7, {"c": "x"}]}, "yes": True, "none": None, "word": "né"}


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{a.b.0}", 7),
        ("{state.a.b.1}", {"c": "x"}),
        ("{none}", None),
        ("{word} {a.b} {yes} {none}", 'né [7,{"c":"x"}] true null'),
        ("{gone?}", None),
        ("{a.b.9?} {word?}", "null né"),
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


def test_as_overwrites_one_top_level_key():
    assert output(flow(put("a", {"z": 1})), {"a": {"y": 0}, "b": 2}) == {"a": {"z": 1}, "b": 2}


def test_a_summary_shows_a_missing_path_as_unset():
    result = run(flow(escalate(when("field_true", "yes"), "{word}, {gone}")), GIVEN)
    assert result.waiting[0].summary == "né, (gone: unset)"


@pytest.mark.parametrize("value", [0, False, "x", [None, [0]], {"a": {"b": False}}])
def test_requires_takes_something_at_any_depth(value):
    assert output(flow(put("got", 1, requires=["v"]), path="got"), {"v": value}) == 1


@pytest.mark.parametrize("given", [{}, *({"v": v} for v in (None, "", [], [None], {"a": ""}))])
def test_requires_refuses_what_holds_nothing(given):
    assert failure(flow(put("got", 1, requires=["v"])), given).reason == "required_nonempty"


@pytest.mark.parametrize(
    ("predicate", "holds_for", "fails_for"),
    [
        (when("field_equals", "item.v", value=1), [1, 1.0], [True, "1", 2, ...]),
        (when("field_equals", "item.v", value=None), [None], [0, "", ...]),
        (when("field_true", "item.v"), [True], [1, "true", False, ...]),
        (when("in", "item.v", values=["a", 0]), ["a", 0], ["b", False, ["a"], ...]),
        (when("count_gte", "item.v", n=2), [[0, 0], [1, 2, 3]], [[1], "abc", ...]),
        (when("gte", "item.v", n=1), [1, 1.5], [0.9, True, "2", None, ...]),
        (when("lt", "item.v", n=1), [0, -3], [1, False, "0", None, ...]),
        (when("empty", "item.v"), [..., None, "", []], [{}, 0, False, [None]]),
        (when("no_new_items", "item.v"), [..., []], [["new"]]),
    ],
    ids=lambda each: each["predicate"] if isinstance(each, dict) else "",
)
def test_a_predicate_holds_for_some_values_and_no_others(predicate, holds_for, fails_for):
    """`...` is an absent value. An item that meets the predicate waits."""
    items = [{} if value is ... else {"v": value} for value in holds_for + fails_for]
    each = node("map", "all", itemsPath="items", body=escalate(predicate, "{item_index}"))
    waiting = run(flow(each), {"items": items}).waiting
    assert sorted(int(request.summary) for request in waiting) == list(range(len(holds_for)))
