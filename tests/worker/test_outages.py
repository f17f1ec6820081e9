"""A worker waits for a model's server that is down, and keeps its queue."""

import asyncio
import json
from contextlib import suppress

import pytest

from skillyard import Worker
from skillyard.bots import webhook
from skillyard.core.results import ACTIVE
from skillyard.models import transport
from skillyard.runtime import outage
from tests.bots.test_webhook import SECRET
from tests.support.model_server import error, say
from tests.support.rig import bash
from tests.worker.test_schedules import HOUR, ms, work

DOWN = error(503, "Overloaded", {"retry-after": "7200"})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(outage, "FIRST_WAIT_SECONDS", 0.3)
    monkeypatch.setattr(outage, "REST_SECONDS", 0.2)


def working(yard, story):
    """Runs `story` beside a worker."""

    async def main():
        worker = asyncio.create_task(Worker(yard).run())
        try:
            async with asyncio.timeout(90):
                await story()
        finally:
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker

    asyncio.run(main())


async def until(yard, runs, test):
    for run in runs:
        while not test(await yard.runs.aresult(run.run_id)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def is_over(run):
    return run.status not in ACTIVE


@pytest.mark.parametrize("_", ["alone", pytest.param("temporal", marks=pytest.mark.cluster)])
def test_twenty_queued_runs_outlast_an_outage_and_no_command_runs_twice(rig, caplog, _):
    begun, down = [], [True]

    def reply(body):
        if down and len(begun) >= 5:
            return error(503, "Overloaded")
        if body["messages"][-1]["role"] == "tool":
            return say("Done.")
        begun.append(body)
        return bash("echo ran >>log")

    async def story():
        await until(yard, runs, lambda run: run.retry or is_over(run))
        down.clear()
        await until(yard, runs, is_over)

    rig.server.script(*[reply] * 5000)
    with rig.yard() as yard:
        runs = [yard.submit("Go.") for _ in range(20)]
        working(yard, story)
        results = [yard.runs.result(run.run_id) for run in runs]
        logs = [b"".join(yard.runs.artifact(run.run_id, "log")) for run in runs]
    assert [(run.status, run.warnings) for run in results] == [("completed", [])] * 20
    assert (logs, len(begun)) == ([b"ran\n"] * 20, 20)
    assert "Overloaded (HTTP 503). Trying again in" in caplog.text


def test_a_server_that_is_down_is_left_to_rest_and_holds_up_no_other(rig, monkeypatch):
    monkeypatch.setattr(outage, "REST_SECONDS", 600)
    monkeypatch.setattr(outage, "FIRST_WAIT_SECONDS", 60)
    rig.server.script(*[503] * 5, say("Done."))
    with rig.yard() as yard:
        runs = [yard.submit("Go.") for _ in range(4)]
        runs.append(yard.submit("Go.", model="openai-chat:other"))
        asyncio.run(Worker(yard, slots=1).drain())
        asyncio.run(Worker(yard, slots=1).drain())  # another worker keeps to their times
        results = [yard.runs.result(run.run_id) for run in runs]
    assert [run.status for run in results] == ["queued"] * 4 + ["completed"]
    assert {run.retry.error.code for run in results[:4]} == {"model_unavailable"}
    assert len(rig.server.requests) == 6


@pytest.mark.parametrize("_", ["alone", pytest.param("temporal", marks=pytest.mark.cluster)])
def test_past_the_bound_a_run_stays_interrupted_until_a_person_resumes_it(rig, _):
    async def story():
        await until(yard, [run], is_over)
        stopped, asked = await yard.runs.aresult(run.run_id), len(rig.server.requests)
        assert stopped.status == "interrupted" and "outage_seconds" in stopped.error.fix
        await asyncio.sleep(0.6)
        assert len(rig.server.requests) == asked > 5
        down.clear()
        await yard.runs.ahand_over(run.run_id)
        await until(yard, [run], lambda run: run.status == "completed")

    down = [True]
    rig.server.script(*[lambda body: 503 if down else say("Done.")] * 500)
    with rig.yard(limits={"outage_seconds": 0.8}) as yard:
        run = yard.submit("Go.")
        working(yard, story)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (error(401), "failed"),
        (error(404, "No such model"), "failed"),
        (error(429, code="insufficient_quota"), "interrupted"),
        (error(429, headers={"retry-after": "600"}), "queued"),
    ],
)
def test_at_a_first_call_only_a_mistake_fails_a_run(rig, reply, status):
    rig.server.script(reply)
    with rig.yard() as yard:
        yard.submit("Go.")
        [run] = work(yard)
    assert (run.status, len(rig.server.requests)) == (status, 1)
    assert (run.retry and run.retry.seconds) == (600 if status == "queued" else None)


def test_a_schedule_shows_and_posts_an_interrupted_run_and_goes_on_firing(rig, monkeypatch):
    posts = []

    async def post(url, secret, message_id, body, now):
        posts.append((message_id, json.loads(body)["type"]))
        return webhook.Attempt(True, False, "")

    monkeypatch.setattr(webhook, "post", post)
    monkeypatch.setenv("SKILLYARD_WEBHOOK_SECRET", SECRET)
    rig.server.script(DOWN, say("Second."), say("First."))
    with rig.yard() as yard:
        due = ms(yard.schedules.add("Go.", every="1h", webhook=rig.server.url).next_run_at)
        [first] = work(yard, due)
        last = yard.schedules.list()[0].last_run
        assert (last.status, last.error.code) == ("interrupted", "model_unavailable")
        assert [run.output for run in work(yard, due + HOUR)] == ["Second."]
        assert yard.runs.resume(first.run_id).output == "First."
        work(yard, due + HOUR)
    assert [kind for _, kind in posts] == ["run.interrupted", "run.completed", "run.completed"]
    assert len(dict(posts)) == 3 and posts[-1][0] == first.run_id
