"""The embedded model as a judge."""

import asyncio

import pytest

from skillyard.core.judgement import Question
from skillyard.models.connect import ModelChoice, connect
from skillyard.workflows.judges import ask_model
from skillyard.workflows.questions import level_of, value_of
from tests.models.asking import ignore

pytestmark = pytest.mark.real_model

HAPPY = Question("happy", "boolean", "Is the customer happy?", {"true": "", "false": ""})
TOPIC = Question("topic", "choice", "What is it about?", {"food": "", "software": "", "cars": ""})
RATING = Question("rating", "score", "How good was it?", {"0": "awful", "1": "okay", "2": "great"})


def test_the_local_model_judges_with_its_logprobs():
    async def main():
        async with connect(ModelChoice("local"), ignore) as model:
            return [
                (await ask_model(model, {"review": review}, [HAPPY, TOPIC, RATING])).answers
                for review in (
                    "I love this pizza. Best meal of my life!",
                    "I hate this app. It crashes and deletes my files. Awful!",
                )
            ]

    praise, complaint = asyncio.run(main())

    for answer in (*praise.values(), *complaint.values()):
        assert answer.source == "logprobs"
        assert all(0 <= p <= 1 for p in answer.probabilities.values())  # 0 if it is no candidate
        assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert 0 < level_of(HAPPY, complaint["happy"]) < 0.5 < level_of(HAPPY, praise["happy"]) < 1
    assert [value_of(TOPIC, each["topic"]) for each in (praise, complaint)] == ["food", "software"]
    assert level_of(RATING, complaint["rating"]) < 1 < level_of(RATING, praise["rating"])
