"""The host's own function as a judge."""

import asyncio
import math
import threading

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.workflows.judges import ask_host
from tests.workflows.asking import ALL, probabilities, sources

GOOD = {"3.urgent": True, "team": "bugs", "tone": 2}


def ask(judge, state=None):
    return asyncio.run(ask_host(judge, state, ALL))


def test_an_option_is_certain():
    judgement = ask(lambda *_: GOOD)
    assert probabilities(judgement) == [[1, 0], [0, 1, 0], [0, 0, 1]]
    assert sources(judgement) == {"host"}


def test_an_async_judge_may_give_probabilities_and_weights():
    async def judge(state, questions):
        return {"3.urgent": 0.2, "team": {"sales": 3, "bills": 1}, "tone": 1.25}

    assert probabilities(ask(judge)) == [[0.2, 0.8], [0.25, 0, 0.75], [0, 0.75, 0.25]]


def test_a_plain_function_runs_off_the_loop_on_a_copy_of_the_state():
    def judge(state, questions):
        assert threading.current_thread() is not threading.main_thread()
        state["notes"].clear()
        return GOOD

    state = {"notes": ["one"]}
    ask(judge, state)
    assert state == {"notes": ["one"]}


@pytest.mark.parametrize(
    "said",
    [
        "private",
        {},
        GOOD | {"team": "private"},
        GOOD | {"team": {"bugs": 0}},
        GOOD | {"team": {"bugs": "private"}},
        GOOD | {"3.urgent": 1.5},
        GOOD | {"3.urgent": math.nan},
        GOOD | {"tone": 3},
        KeyError("private"),
    ],
)
def test_a_bad_judge_fails_without_being_quoted(said):
    def judge(*_):
        if isinstance(said, Exception):
            raise said
        return said

    with pytest.raises(SkillyardError) as raised:
        ask(judge)
    assert raised.value.code == "judge_failed" and "private" not in str(raised.value)
