"""An eval that stops early, by a kill, an outage or its cost, and goes on."""

import shutil
import signal
import subprocess
import sys
import threading

import pytest

from skillyard import SkillyardError
from skillyard.models import transport
from tests.evals.trial import SAYS_IT, add_skill, attempts, follows, in_turn, is_judge, serve
from tests.support.model_server import ModelServer, call, error
from tests.support.waiting import eventually

CENT_A_CALL = {"openai-chat:test": {"input": 0, "output": 2_000}}
PROGRAM = """
import sys, skillyard
yard = skillyard.Skillyard("openai-chat:test", base_url=sys.argv[1], skill_dirs=["skills"])
known = yard.evals.list()
if known:
    yard.evals.resume(known[0].eval_id, parallel=2)
else:
    yard.evals.run("door", attempts=1, parallel=2)
"""


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0)


@pytest.mark.slow
def test_an_eval_that_is_killed_and_interrupted_asks_again_only_what_was_unanswered(rig):
    add_skill(rig, 3, assertions=[SAYS_IT, "It is polite."])
    answers, answered, gone = threading.Semaphore(0), [], threading.Event()

    def model(body):
        if not answers.acquire(blocking=False):
            gone.wait(60)
            return 500
        answered.append(body)
        return follows(body)

    serve(rig, model)
    for stop, more in ((signal.SIGKILL, 3), (signal.SIGINT, 4)):
        answers.release(more)
        stuck_at = len(rig.server.requests) + more + 2
        with subprocess.Popen([sys.executable, "-c", PROGRAM, rig.server.url]) as process:
            try:
                eventually(lambda: len(rig.server.requests) == stuck_at)  # noqa: B023
                with rig.yard() as yard:
                    [info] = yard.evals.list()
                    assert info.status == "running"
                    for use in (yard.evals.resume, yard.evals.delete):
                        with pytest.raises(SkillyardError, match="under way"):
                            use(info.eval_id)
            finally:
                process.send_signal(stop)
    gone.set()
    answers.release(100)
    with rig.yard() as yard:
        assert yard.evals.show(info.eval_id).status == "interrupted"
        result = yard.evals.resume(info.eval_id)
    assert (result.status, result.errors, result.lift.value) == ("completed", 0, 0.5)
    assert len(answered) == 12
    assert result.usage.output_tokens == 12 * 5


def test_the_cost_limit_covers_the_judge_and_a_resume_raises_it_with_the_skill_gone(rig):
    folder = add_skill(rig, 3, assertions=[SAYS_IT, "It is polite."], files={"evals/files/a": "1"})
    serve(rig, lambda b: follows(b) if is_judge(b) else in_turn(b, call("list_files"), follows(b)))
    with rig.yard(prices=CENT_A_CALL, limits={"cost_usd": 0.075}) as yard:
        stopped = yard.evals.run("door", attempts=1, parallel=2)
    assert (stopped.status, stopped.error.reason) == ("interrupted", "cost_usd")
    assert f"eval resume {stopped.eval_id}" in stopped.error.fix
    assert len(rig.server.requests) in (8, 9)
    assert stopped.usage.cost_usd == len(rig.server.requests) / 100
    shutil.rmtree(folder)
    with rig.yard(model="openai-chat:another", base_url=None) as yard:
        yard.gc()
        assert yard.evals.resume(stopped.eval_id).usage == stopped.usage
        result = yard.evals.resume(stopped.eval_id, max_cost=1)
    assert (result.status, result.error, result.errors) == ("completed", None, 0)
    assert (result.skill, result.lift.value) == (stopped.skill, 0.5)
    assert (len(rig.server.requests), result.usage.cost_usd) == (18, 0.18)
    assert {each["model"] for each in rig.server.requests} == {"test"}


def test_a_cost_limit_is_refused_if_the_judge_has_no_price(rig):
    add_skill(rig, assertions=["It is polite."])
    with rig.yard(prices=CENT_A_CALL, limits={"cost_usd": 1}) as yard:
        with pytest.raises(SkillyardError, match="openai-chat:unpriced"):
            yard.evals.run("door", judge="openai-chat:unpriced")
        assert yard.evals.list() == []


@pytest.mark.parametrize(("fails_at", "again"), [("start", 3), ("middle", 2), ("judge", 1)])
def test_an_outage_is_an_error_and_a_resume_does_only_what_it_stopped(rig, fails_at, again):
    add_skill(rig, 2, assertions=["It is polite."])
    down = {fails_at}

    def model(body):
        stage = "judge" if is_judge(body) else in_turn(body, "start", "middle")
        if stage in down and "Question 1." in str(body):
            return 503
        return call("list_files") if stage == "start" else follows(body)

    serve(rig, model)
    with rig.yard() as yard:
        first = yard.evals.run("door", attempts=1)
        assert (first.status, first.errors) == ("completed", 2)
        assert [each.score for each in attempts(first)] == [1, 1, None, None]
        down.clear()
        before = len(rig.server.requests)
        result = yard.evals.resume(first.eval_id)
    assert (result.errors, len(rig.server.requests) - before) == (0, 2 * again)


@pytest.mark.parametrize(
    ("reply", "code"),
    [(error(401), "model_auth"), (error(404, "model not found"), "model_not_found")],
)
@pytest.mark.parametrize("whose", ["model", "judge"])
def test_a_wrong_key_or_model_stops_the_eval_at_once(rig, whose, reply, code):
    add_skill(rig, 5, assertions=["It is polite."])
    serve(rig, lambda body: reply if is_judge(body) == (whose == "judge") else follows(body))
    with rig.yard() as yard:
        result = yard.evals.run("door", parallel=1)
    assert (result.status, result.error.code, result.errors) == ("interrupted", code, 0)
    assert len(rig.server.requests) == 1 + (whose == "judge")


def test_a_server_that_was_never_reached_stops_the_eval_at_once(rig):
    add_skill(rig, 5)
    with ModelServer() as closed:
        pass
    with rig.yard(base_url=closed.url) as yard:
        result = yard.evals.run("door", parallel=1)
    assert (result.error.code, result.finished) == ("model_unreachable", 1)


def test_time_that_runs_out_on_a_silent_server_is_an_error(rig):
    add_skill(rig)
    silence = threading.Event()
    serve(rig, lambda body: silence.wait(60) and 500)
    with rig.yard(limits={"run_seconds": 0.3}) as yard:
        result = yard.evals.run("door", attempts=1)
    silence.set()
    assert [each.error.reason for each in attempts(result)] == ["run_seconds"] * 2


def test_a_server_that_stays_down_stops_the_eval(rig):
    add_skill(rig, 5)
    serve(rig, lambda body: error(503, headers={"retry-after": "3600"}))
    with rig.yard() as yard:
        result = yard.evals.run("door", parallel=1)
    assert (result.status, result.errors, result.planned) == ("interrupted", 20, 30)
