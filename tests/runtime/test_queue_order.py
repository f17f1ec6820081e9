"""The one rule for who is next."""

import pytest

from skillyard.storage.queue import QueuedRun, next_for_workers


def run(run_id, status="queued", background=True, bot="ada"):
    """The letter of its id names its session."""
    return QueuedRun(run_id, "", run_id[0], bot, status, background, 0, None, 1, 1, None)


@pytest.mark.parametrize(
    ("first", "owned", "set_aside", "expected"),
    [
        (run("a1"), (), (), ["a1", "c1"]),
        (run("a1", "waiting"), (), (), ["b1", "c1"]),
        (run("a1"), (), ["a1"], ["a1", "b1", "c1"]),
        (run("a1", "running", background=False), ["a1"], (), ["c1"]),
        (run("a1", "running", background=False), (), (), ["a2", "c1"]),
    ],
    ids=["queued", "waiting", "set aside", "in a terminal", "died in a terminal"],
)
def test_a_run_holds_up_its_session_and_its_bot_only_while_it_will_go_on(
    first, owned, set_aside, expected
):
    runs = [first, run("a2"), run("b1"), run("c1", bot="bob")]
    assert [each.run_id for each in next_for_workers(runs, owned, set_aside)] == expected
