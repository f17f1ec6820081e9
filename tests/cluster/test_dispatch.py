"""Runs that Temporal hands to workers which share nothing but the three servers."""

import asyncio
import os
import shutil

import pytest
from temporalio.client import WorkflowExecutionStatus

from skillyard.worker.temporal import connect
from tests.support.model_server import say
from tests.support.rig import bash, load
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


def reaching(yard, run, status):
    eventually(lambda: yard.runs.result(run.run_id).status == status)
    return yard.runs.result(run.run_id)


def files_of(yard, run):
    return {a.path: b"".join(yard.runs.artifact(run.run_id, a.path)) for a in run.artifacts}


def with_workflow(run, work):
    async def main():
        client = await connect(os.environ["SKILLYARD_TEMPORAL"])
        return await work(client.get_workflow_handle(run.run_id))

    return asyncio.run(main())


def has_closed(run):
    return with_workflow(run, lambda own: own.describe()).status != WorkflowExecutionStatus.RUNNING


def test_a_run_that_waits_on_one_worker_is_finished_by_another(rig, served, workers):
    rig.skill("stamp", files={"scripts/stamp.sh": "cat in.txt first.txt >second.txt"})
    rig.server.script(
        load("stamp"), bash("echo hush-made >first.txt"), bash("scripts/stamp.sh"), say("hush-said")
    )
    api, first = served.start("--ask", "bash").api, workers.start()
    upload = api.post("/v1/uploads", files={"file": ("in.txt", b"given\n")}).json()["upload_id"]
    run_id = served.run("hush-asked", files=[upload])["run_id"]
    shutil.rmtree(rig.skills / "stamp")
    assert api.post(f"/v1/runs/{run_id}/approve?wait=60").json()["status"] == "waiting"
    workers.stop(first)
    second = workers.start()
    assert api.post(f"/v1/runs/{run_id}/approve?wait=60").json()["output"] == "hush-said"

    with rig.yard() as yard:
        run = yard.runs.result(run_id)
        made = {"first.txt": b"hush-made\n", "second.txt": b"given\nhush-made\n"}
        assert files_of(yard, run) == made
    eventually(lambda: f"{run_id}: completed" in second.log.read_text())
    assert run_id not in served.log
    eventually(lambda: has_closed(run))
    history = with_workflow(run, lambda own: own.fetch_history())
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert run_id.encode() in recorded and b"hush" not in recorded and b"stamp" not in recorded


def test_a_sessions_turns_run_in_order_and_a_bots_see_each_others_files(rig, workers):
    rig.bot("ada")
    for number in range(4):
        rig.server.script(bash(f"echo {number} >>log"), say("Done."))
    with rig.yard() as yard:
        runs = [yard.submit("Go.", bot="ada") for _ in range(2)]
        runs += [yard.submit("Go.", session=runs[0].session_id) for _ in range(2)]
        workers.start(), workers.start()
        logs = [files_of(yard, reaching(yard, run, "completed"))["log"].split() for run in runs]
    assert logs == [[b"0", b"1", b"2", b"3"][:count] for count in (1, 2, 3, 4)]


@pytest.mark.parametrize("by", ["skillyard", "temporal"])
def test_cancelling_ends_a_command_and_a_wait_and_their_workflows(rig, workers, by):
    rig.server.script(bash("true"), bash("echo kept >a.txt"), bash("sleep 600"))
    workers.start("--slots", 1)  # which the command takes, so that a cancel finds none free
    with rig.yard(ask=["bash"]) as asking, rig.yard() as yard:
        waiting = reaching(yard, asking.submit("Go."), "waiting")
        running = yard.submit("Go.")
        eventually(lambda: "sleep 600" in str(yard.runs.events(running.run_id)))
        for run in (running, waiting):
            if by == "temporal":
                with_workflow(run, lambda own: own.cancel())
            else:
                yard.runs.cancel(run.run_id)
            reaching(yard, run, "cancelled")
            eventually(lambda run=run: has_closed(run))
        assert files_of(yard, yard.runs.result(running.run_id)) == {"a.txt": b"kept\n"}


def test_a_worker_stops_while_temporal_is_down_and_what_was_queued_then_is_run(
    rig, servers, workers
):
    rig.server.script(say("Before."), say("After."))
    with rig.yard() as yard:
        first = workers.start()
        reaching(yard, yard.submit("Go."), "completed")
        servers.temporal.stop()
        try:
            queued = yard.submit("Go.")
            eventually(lambda: "No runs are being dispatched" in first.log.read_text())
            workers.stop(first)
            workers.start()
        finally:
            servers.temporal.start()
        assert reaching(yard, queued, "completed").output == "After."
