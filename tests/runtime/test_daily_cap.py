"""The cap on what one scope spends in a day. A scripted reply costs a dollar."""

import time
from pathlib import Path

import pytest

from skillyard import SkillyardError
from skillyard.runtime import billing
from tests.evals.trial import add_skill, follows, in_turn, serve
from tests.runtime.test_cost import A_DOLLAR_A_CALL, LOOK
from tests.runtime.test_usage import ADA, DAY, NOON
from tests.support.model_server import call, judged, raw, say
from tests.support.rig import delivered
from tests.worker.test_outages import is_over, until, working
from tests.worker.test_schedules import HOUR, ms, work
from tests.workflows.building import agent, flow, node

WRITE = call("write_file", path="a.txt", text="paid for")
PRICES = '[prices."openai-chat:test"]\ninput = 50_000\noutput = 100_000'
HERE_AND_IN_A_CLUSTER = ["alone", pytest.param("temporal", marks=pytest.mark.cluster)]


def cap(usd):
    return {"limits": {"daily_cost_usd": usd}}


@pytest.fixture(autouse=True)
def set_clock(rig, monkeypatch):
    """Sets the bill's clock, which stands at noon to begin with."""

    def to(ms):
        monkeypatch.setattr(billing, "now_ms", lambda: ms)

    rig.settings["prices"] = A_DOLLAR_A_CALL
    to(NOON)
    return to


def refusal(attempt):
    with pytest.raises(SkillyardError) as raised:
        attempt()
    return raised.value


def test_a_run_stops_with_its_work_kept_and_new_ones_are_refused_until_midnight(rig, set_clock):
    rig.skill("tool")
    rig.server.script(WRITE, call("delegate", task="Help."), say("Ada's."), *[say("Done.")] * 2)
    with rig.yard(**cap(2)) as yard:
        run = yard.run("Go.")
        assert (run.status, run.error.code) == ("interrupted", "daily_cap")
        assert delivered(run) == {"a.txt": "paid for"}
        for attempt in (
            lambda: yard.run("Go."),
            lambda: yard.run("Go.", **cap(100)),
            lambda: yard.run("Go.", ephemeral=True),
            lambda: yard.submit("Go."),
            lambda: yard.workflows.run(flow(agent())),
        ):
            error = refusal(attempt)
            assert (error.code, error.retry_after) == ("daily_cap", 12 * 3600)
            assert error.fix == "It lifts at 2026-02-01 00:00 UTC."
        assert yard.runs.resume(run.run_id, **cap(100)).error.code == "daily_cap"
        assert yard.exec("tool", "true").status == "completed"
        assert yard.with_scope(ADA).run("Go.").output == "Ada's."
        set_clock(NOON + DAY // 2)
        resumed = yard.runs.resume(run.run_id)
    assert (resumed.output, resumed.usage.cost_usd, resumed.warnings) == ("Done.", 4, [])


def test_a_workflow_stops_between_its_items_and_pays_for_none_twice(rig, set_clock):
    judge = node("judge", "said", state={"name": "{item}"}, out="Rating")
    items = node("map", "all", itemsPath="names", body=judge, maxConcurrency=1)
    rig.server.script(*[judged(urgent=True)] * 3)
    with rig.yard(**cap(2)) as yard:
        run = yard.workflows.run(flow(items), {"names": [*"abc"]})
        assert (run.status, run.error.code) == ("interrupted", "daily_cap")
        set_clock(NOON + DAY)
        assert yard.runs.resume(run.run_id).status == "completed"
    assert len(rig.server.requests) == 3


def test_an_ephemeral_run_fails_at_the_cap_and_delivers_its_files(rig):
    run = rig.run(WRITE, settings=cap(1), ephemeral=True)
    assert (run.status, run.error.code) == ("failed", "daily_cap")
    assert delivered(run) == {"a.txt": "paid for"}


@pytest.mark.parametrize("_", HERE_AND_IN_A_CLUSTER)
def test_a_worker_with_no_cap_keeps_the_runs_own_and_goes_on_when_it_lifts(rig, set_clock, _):
    async def story():
        await until(host, [run], lambda run: run.retry)
        assert (await host.runs.aresult(run.run_id)).retry.error.code == "daily_cap"
        assert len(rig.server.requests) == 1
        set_clock(NOON + DAY)
        await until(host, [run], is_over)

    set_clock(NOON + DAY // 2 - 500)
    rig.server.script(WRITE, say("Done."))
    with rig.yard(**cap(1)) as server, rig.yard() as host:
        run = server.submit("Go.")
        working(host, story)
        assert host.runs.result(run.run_id).output == "Done."


def test_a_workers_cap_holds_an_older_schedule_which_neither_fails_nor_piles_up(rig):
    with rig.yard() as yard:
        due = ms(yard.schedules.add("Go.", every="1h").next_run_at)
    rig.run()
    with rig.yard(**cap(1)) as yard:
        [run] = work(yard, due)
        assert (run.status, run.retry.seconds) == ("queued", 12 * 3600)
        assert work(yard, due + HOUR) == []
        assert yard.schedules.list()[0].last_run.status == "queued"
    assert len(rig.server.requests) == 1


def test_waiting_runs_and_schedules_follow_the_hosts_present_cap_but_keep_their_own(rig):
    rig.server.script(WRITE, say("Done."), say("Fired."))
    with rig.yard(**cap(1)) as yard:
        due = ms(yard.schedules.add("Go.", every="1h").next_run_at)
        yard.schedules.add("Go.", every="2h", **cap(0.5))
        yard.submit("Go.")
        [run] = work(yard)
        assert run.retry.error.code == "daily_cap"
        assert work(yard) == []
    with rig.yard(**cap(9)) as yard:
        assert [each.output for each in work(yard)] == ["Done."]
        runs = work(yard, due + HOUR + 60_000)
        assert [each.output or each.retry.error.code for each in runs] == ["Fired.", "daily_cap"]


def test_a_schedule_from_before_the_cap_has_no_more_rights_than_the_host(rig):
    with rig.yard() as yard:
        yard.schedules.add("Go.", every="1h", schedule_id="job", out=False)
    with rig.yard(**cap(1)) as yard:
        assert not yard.schedules.has_more_rights("job")


def test_an_eval_stops_and_a_resume_pays_for_nothing_twice(rig, set_clock):
    add_skill(rig, 2)
    serve(rig, lambda body: in_turn(body, LOOK, follows(body)))
    with rig.yard(**cap(5)) as yard:
        stopped = yard.evals.run("door", attempts=1, parallel=1)
        assert (stopped.status, stopped.error.code) == ("interrupted", "daily_cap")
        assert "It lifts at" in stopped.error.fix
        set_clock(NOON + DAY)
        result = yard.evals.resume(stopped.eval_id)
        assert (result.status, result.errors) == ("completed", 0)
        assert [row.cost_usd for row in yard.usage().rows] == [5, 3]


def test_an_unknown_cost_is_no_way_round_and_a_free_model_is_not_stopped(rig):
    empty = raw({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]})
    rig.server.script(empty, say("Paid."), say("Free."))
    prices = A_DOLLAR_A_CALL | {"openai-chat:free": {"input": 0, "output": 0}}
    with rig.yard(prices=prices, **cap(1)) as yard:
        assert refusal(lambda: yard.submit("Go.", model="openai-chat:x")).code == "price_unknown"
        assert yard.run("Go.").error.code == "cost_unknown"
        yard.run("Go.")
        assert yard.run("Go.", model="openai-chat:free").output == "Free."


def test_a_projects_file_can_only_lower_it(rig, home):
    (home / "config.toml").write_text("[limits]\ndaily_cost_usd = 2")
    for asked, in_force in ((3, 2), (1, 1)):
        Path("skillyard.toml").write_text(f"[limits]\ndaily_cost_usd = {asked}")
        with rig.yard() as yard:
            assert yard.settings.limits.daily_cost_usd == in_force


@pytest.mark.slow
def test_over_http_it_is_a_429_that_says_when_and_no_request_lifts_it(rig, home, served):
    (home / "config.toml").write_text(PRICES)
    rig.server.script(LOOK, say("Ada's."))
    api = served.start("--max-daily-cost", 1).api
    chat = {"model": "default", "messages": [{"role": "user", "content": "Go."}]}
    for route, body in (
        ("chat/completions", chat | {"user": "first"}),  # it is stopped under way
        ("chat/completions", chat | {"user": "invented"}),
        ("runs", {"prompt": "Go."}),
        ("runs", {"prompt": "Go.", "ephemeral": True}),
        ("workflows/runs", {"document": flow(agent())}),
    ):
        answer = api.post(f"/v1/{route}", json=body)
        assert (answer.status_code, answer.json()["error"]["code"]) == (429, "daily_cap")
        lifts = time.time() + int(answer.headers["retry-after"])
        assert lifts % 86_400 < 60
    assert api.post("/v1/runs", json={"prompt": "Go.", **cap(2)}).status_code == 403
    ada = served.client(served.token_for(user="ada"))
    assert ada.post("/v1/runs?wait=60", json={"prompt": "Go."}).json()["output"] == "Ada's."


def test_an_evals_key_outlasts_a_change_of_the_hosts_cap(rig):
    add_skill(rig, 2)
    with rig.yard(**cap(1)) as before, rig.yard(**cap(2)) as after:
        first, again = (each.evals.submit("door", idempotency_key="k") for each in (before, after))
    assert first.eval_id == again.eval_id


@pytest.mark.slow
def test_the_flag_of_schedule_add_stays_with_its_schedule(rig, home):
    (home / "config.toml").write_text(PRICES)
    rig.run()
    rig.json("schedule", "add", "Go.", "--every", "1h", "--max-daily-cost", "1", *rig.flags)
    with rig.yard(**cap(9)) as yard:
        [run] = work(yard, ms(yard.schedules.list()[0].next_run_at))
    assert run.retry.error.code == "daily_cap"
