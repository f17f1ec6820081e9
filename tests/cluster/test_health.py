"""A server whose own servers fail: it says so, loses no run that it took, and recovers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.model_server import say
from tests.support.rig import bash
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


def until_health_is(served, code, word):
    def is_so():
        answer = served.api.get("/health")
        return answer.status_code == code and word in answer.text

    eventually(is_so)


def test_it_follows_a_pooler_that_reaches_the_standby_before_its_promotion(rig, servers, served):
    """PgBouncer then tells every new client that it is a standby, also afterwards."""
    standby = servers.new_standby()
    servers.postgres.wait_for_standby()
    rig.server.script(say("Before."), say("After."))
    assert served.start("--slots", 2).run()["output"] == "Before."
    servers.postgres.stop()
    servers.pooler.point_at(standby)
    with ThreadPoolExecutor() as threads:
        try:
            until_health_is(served, 503, "database_unreachable")
            asking = threads.submit(served.run)
            until_health_is(served, 503, "database_unreachable")
        finally:
            servers.fail_over(standby)
        assert asking.result()["output"] == "After."
    until_health_is(served, 200, "ok")
    assert len(served.api.get("/v1/runs").json()["runs"]) == 2


def test_a_run_that_is_taken_while_s3_and_temporal_are_down_is_done_later(rig, servers, served):
    rig.server.script(say("Before."), bash("echo kept >a"), say("After."))
    assert served.start("--slots", 2).run()["output"] == "Before."
    servers.temporal.stop()
    try:
        until_health_is(served, 200, '"degraded"')
        servers.seaweed.stop()
        until_health_is(served, 503, "blobs_unreachable")
        run_id = served.api.post("/v1/runs", json={"prompt": "Go."}).json()["run_id"]
    finally:
        servers.seaweed.stop()
        for each in [each.start(wait=False) for each in (servers.seaweed, servers.temporal)]:
            each.wait()
    until_health_is(served, 200, '"ok"')
    done = served.api.get(f"/v1/runs/{run_id}?wait=50").json()
    assert (done["output"], [each["path"] for each in done["artifacts"]]) == ("After.", ["a"])
