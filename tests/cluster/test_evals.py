"""An eval in a cluster: its runs spread over workers that have none of its files."""

import pytest

from tests.evals.trial import SAYS_IT, add_skill, follows, in_turn, is_judge, serve
from tests.support.model_server import call, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("temporal", [True, False])
def test_the_attempts_spread_over_the_workers_within_the_cost_limit(
    rig, workers, monkeypatch, temporal
):
    if not temporal:
        monkeypatch.delenv("SKILLYARD_TEMPORAL")
    add_skill(rig, 5, assertions=[SAYS_IT, "It is polite."], files={"evals/files/a": "1"})
    serve(rig, lambda b: follows(b) if is_judge(b) else in_turn(b, call("list_files"), follows(b)))
    both = [workers.start("--slots", 2) for _ in range(2)]
    rig.settings["prices"] = {"openai-chat:test": {"input": 0, "output": 2_000}}
    with rig.yard(limits={"cost_usd": 0.1}, ask=["list_files"]) as yard:

        def each_has_worked():
            run = yard.submit("Are you there?")
            eventually(lambda: yard.runs.result(run.run_id).status == "waiting")
            return all("waiting" in each.log.read_text() for each in both)

        eventually(each_has_worked)
        before = len(rig.server.requests)
        stopped = yard.evals.run("door", attempts=1, parallel=4)
        assert stopped.error.reason == "cost_usd"
        assert 0.1 <= stopped.usage.cost_usd <= 0.14
        result = yard.evals.resume(stopped.eval_id, max_cost=1)
    assert (result.status, result.errors, result.lift.value) == ("completed", 0, 0.5)
    assert len(rig.server.requests) - before == 30
    done = [each.log.read_text().count(": completed") for each in both]
    assert min(done) > 0
    assert sum(done) >= 20


def test_with_no_worker_the_eval_makes_its_runs_itself(rig):
    add_skill(rig)
    serve(rig, lambda body: say("swordfish"))
    with rig.yard() as yard:
        result = yard.evals.run("door", attempts=1)
        assert (result.status, result.errors, yard.runs.list()) == ("completed", 0, [])
        yard.evals.delete(result.eval_id)
        assert yard.evals.list() == []
