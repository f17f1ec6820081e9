"""Probabilities as values."""

import pytest

from skillyard.core.judgement import Answer
from skillyard.workflows.questions import confidence_of, level_of, record, value_of
from tests.workflows.asking import TEAM, TONE, URGENT


def answer(question, *probabilities):
    return Answer(dict(zip(question.options, probabilities, strict=True)), "host")


@pytest.mark.parametrize(
    ("question", "probabilities", "value", "level", "confidence"),
    [
        (URGENT, (0.5, 0.5), True, 0.5, 0),
        (URGENT, (0.1, 0.9), False, 0.1, 0.8),
        (TEAM, (0.1, 0.8, 0.1), "bugs", 0.8, 0.7),
        (TEAM, (0.5, 0.5, 0), "bills", 0.5, 0.25),
        (TONE, (0, 0.2, 0.8), 2, 1.8, 0.7),
        (TONE, (0.5, 0.5, 0), 1, 0.5, 0.25),
        (TONE, (0.5, 0, 0.5), 1, 1, 0),
    ],
)
def test_probabilities_decode(question, probabilities, value, level, confidence):
    given = answer(question, *probabilities)
    decoded = [decode(question, given) for decode in (value_of, level_of, confidence_of)]
    assert decoded == [value, level, confidence]


def test_the_record_names_the_least_sure_answer():
    answers = {URGENT.id: answer(URGENT, 0.9, 0.1), "tone": answer(TONE, 0, 0.2, 0.8)}
    made = record([URGENT, TONE], answers)
    assert made["confidence"] == {URGENT.id: 0.8, "tone": 0.7}
    assert (made["weakest"], made["min_confidence"]) == ("tone", 0.7)
    assert made["answers"]["tone"]["score"] == 1.8
    assert made["answers"][URGENT.id] == {
        "type": "noul",
        "noul": 0.9,
        "probabilities": {"true": 0.9, "false": 0.1},
        "confidence": 0.8,
        "source": "host",
    }
