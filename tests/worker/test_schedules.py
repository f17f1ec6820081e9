"""Schedules, fired by a worker whose clock the test sets."""

import asyncio
import json
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import HTTPServer
from itertools import pairwise

import pytest
from standardwebhooks import Webhook

from skillyard import Scope, SkillyardError, Worker, tool
from skillyard.core.clock import now_ms
from tests.bots.test_webhook import SECRET, Receiver
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, delivered, write_files

HOUR = 3_600_000


def ms(iso):
    return int(datetime.fromisoformat(iso).timestamp() * 1000)


def work(yard, at=None):
    """Gives the runs that were fired or advanced, the oldest first."""
    before = yard.runs.list(limit=10_000)
    asyncio.run(Worker(yard, clock=lambda: at or now_ms()).drain())
    return [
        yard.runs.result(r.run_id) for r in yard.runs.list(limit=10_000)[::-1] if r not in before
    ]


@pytest.fixture
def yard(rig):
    with rig.yard() as yard:
        yield yard


def test_a_time_months_ahead_fires_then_and_only_once(rig, yard):
    added = yard.schedules.add("Ring.", at="in 200d")
    due = ms(added.next_run_at)
    rig.server.script(say("Rang."))
    assert work(yard, due - 1) == []
    assert [run.output for run in work(yard, due)] == ["Rang."]
    assert work(yard, due + 1000 * HOUR) == []
    [shown] = yard.schedules.list()
    assert (shown.next_run_at, shown.last_run.status) == (None, "completed")


@pytest.mark.parametrize("timing", [{"every": "1h"}, {"cron": "0 * * * *"}])
@pytest.mark.parametrize(
    ("hours", "runs"),
    [
        ([9000, 3, 3, 4], [1, 1, 0, 1]),  # ahead for a moment
        ([9000, 9001, 3, 4, 4], [1, 1, 0, 1, 0]),  # ahead for several runs
        ([5, -400_000, 5, 6], [1, 0, 0, 1]),  # behind, as after a flat battery
    ],
)
def test_a_wrong_clock_neither_stops_a_schedule_nor_repeats_it(
    rig, yard, monkeypatch, timing, hours, runs
):
    start, made = now_ms() // HOUR * HOUR + HOUR // 2, []
    monkeypatch.setattr(time, "time_ns", lambda: (start + hour * HOUR) * 1_000_000)
    hour = 0
    yard.schedules.add("Check.", **timing)
    rig.server.script(*[say("Checked.")] * sum(runs))
    for hour in hours:  # noqa: B007
        made.append(len(work(yard)))
    assert made == runs


def test_times_missed_while_the_machine_was_off_give_one_run_and_are_recorded(rig, yard):
    due = ms(yard.schedules.add("Check.", every="1h").next_run_at)
    rig.server.script(say("Checked."))
    [run] = work(yard, due + 5 * HOUR + 1)
    [shown] = yard.schedules.list()
    assert "Skipped 5 later times" in run.warnings[0]
    assert (shown.skipped, ms(shown.next_run_at)) == (5, due + 6 * HOUR)


def test_a_daily_job_fires_once_on_each_day_around_both_clock_changes(rig, yard):
    yard.schedules.add("Go.", cron="30 2 * * *", tz="Europe/Berlin")
    rig.server.script(*[say("Went.")] * 20)
    year = datetime.now(UTC).year + 2
    for month in (3, 10):
        sunday = max(
            d
            for d in (datetime(year, month, n, tzinfo=UTC) for n in range(25, 32))
            if d.weekday() == 6
        )
        start = int((sunday - timedelta(hours=36)).timestamp() * 1000)
        work(yard, start)
        fired = [at for at in range(start, start + 72 * HOUR, HOUR // 2) if work(yard, at)]
        assert len(fired) == 3 and all(23 <= (b - a) / HOUR <= 25 for a, b in pairwise(fired))


@pytest.mark.embedded
def test_a_run_gets_fresh_files_its_own_folder_and_the_last_answer(rig, yard):
    prices = rig.folder / "prices.csv"
    prices.write_text("old")
    due = ms(yard.schedules.add("What changed?", every="1h", files=["prices.csv"]).next_run_at)
    rig.server.script(say("It is <b>old</b>."), 400, 400, bash("cp prices.csv seen"), say("New."))
    work(yard, due), work(yard, due + HOUR)
    prices.write_text("new")
    [run] = work(yard, due + 2 * HOUR)
    assert delivered(run) == {"seen": "new"} and run.out_dir.endswith(
        f"/skillyard-out/{run.run_id}"
    )
    assert "<last_result>\nIt is &lt;b&gt;old&lt;/b&gt;.\n" in rig.sent(3)

    prices.unlink()
    [run] = work(yard, due + 3 * HOUR)
    assert run.error.code == yard.schedules.list()[0].last_run.error.code == "file_not_found"


def test_a_job_does_not_overlap_itself(rig):
    with rig.yard(ask=["bash"]) as yard:
        due = ms(yard.schedules.add("Go.", every="1h").next_run_at)
        rig.server.script(bash("true"), say("One."), say("Two."))
        [first] = work(yard, due)
        assert (first.status, work(yard, due + 3 * HOUR)) == ("waiting", [])
        yard.runs.approve(first.run_id)
        assert [run.output for run in work(yard, due + 3 * HOUR)] == ["Two."]


def test_a_paused_or_removed_schedule_does_not_fire(rig, yard):
    due = ms(yard.schedules.add("Go.", every="1h", schedule_id="job").next_run_at)
    rig.server.script(say("Went."))
    yard.schedules.pause("job")
    assert work(yard, due) == []
    yard.schedules.resume("job")
    assert len(work(yard, due)) == 1
    yard.schedules.remove("job")
    assert work(yard, due + HOUR) == []


def test_a_bots_schedule_has_no_more_rights_than_the_run_that_made_it(rig):
    rig.bot(tools=["schedule_create", "read_file", "bash"], limits={"rounds": 4})
    create = call("schedule_create", prompt="Later.", at="in 1h", id="later")
    rig.run(create, bot="ada", settings={"disable_tools": ["bash"], "env": ["A=1"]})
    rig.bot()  # Neither a looser manifest nor a looser worker gives it more.
    rig.server.script(say("Did."))
    with rig.yard(sandbox="none", allow_hosts=["example.test"]) as yard:
        [run] = work(yard, now_ms() + 2 * HOUR)
        settings = yard.runs.events(run.run_id)[0].data.settings
    names = {each["function"]["name"] for each in rig.server.requests[-1]["tools"]}
    assert names == {"schedule_create", "read_file"}
    assert (settings.sandbox, settings.allow_hosts, settings.env) == ("auto", (), ("A=1",))
    assert settings.limits.rounds == 4


def test_a_bots_tools_keep_to_its_own_schedules_and_to_limits(rig, yard):
    rig.bot("ada", limits={"bot_schedules": 2}), rig.bot("bob")
    yard.schedules.add("Bob's.", every="1h", schedule_id="bobs", bot="bob")
    wishes = [("a", "1h"), ("a", "2h"), ("b", "5s"), ("../c", "1h"), ("d", "1h"), ("e", "1h")]
    creates = [("schedule_create", {"prompt": "Go", "id": i, "every": e}) for i, e in wishes]
    cancels = [("schedule_cancel", {"id": name}) for name in ("bobs", "d")]
    rig.run(calls(*creates, *cancels, ("schedule_list", {})), bot="ada")
    worked = [not result.is_error for result in rig.results]
    assert worked == [True, False, False, False, True, False, False, True, True]
    assert [each["id"] for each in json.loads(rig.texts[-1])["schedules"]] == ["a"]
    assert len(yard.schedules.list(bot="bob")) == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"at": "2001-01-01 09:00"}, "at: "),
        ({"at": "03/04/2099"}, "ambiguous"),
        ({"every": "1h", "schedule_id": "a b"}, "id: "),
        ({"every": "1h", "schedule_id": "taken"}, "already"),
        ({"every": "1h", "tz": "Mars/Base"}, "tz"),
        ({"every": "1h", "files": ["absent"]}, "no file"),
        ({"every": "1h", "skills": ["absent"]}, "no skill"),
        ({"every": "1h", "bot": "absent"}, "no bot"),
        ({"every": "1h", "webhook": "http://127.0.0.1/x"}, "SKILLYARD_WEBHOOK_SECRET is not set"),
    ],
)
def test_what_would_fail_later_is_refused_now(yard, options, named):
    yard.schedules.add("Go.", every="1h", schedule_id="taken")
    with pytest.raises(SkillyardError, match=named):
        yard.schedules.add("Go.", **options)
    assert len(yard.schedules.list()) == 1


def test_a_result_is_posted_signed_until_it_is_taken(rig, yard, monkeypatch):
    monkeypatch.setenv("SKILLYARD_WEBHOOK_SECRET", SECRET)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status, server.headers = [], 503, {}
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/hook"
        due = ms(yard.schedules.add("Go.", at="in 30s", schedule_id="job", webhook=url).next_run_at)
        rig.server.script(say("Went."))
        [run] = work(yard, due)
        work(yard, due + 1000)
        assert yard.schedules.list()[0].last_run.webhook.startswith("retrying: ")
        server.status = 204
        work(yard, due + 6000), work(yard, due + HOUR)
        server.shutdown()
    assert yard.schedules.list()[0].last_run.webhook == "delivered"
    assert [headers["webhook-id"] for _, headers, _ in server.posts] == [run.run_id] * 2
    body = Webhook(SECRET).verify(server.posts[1][2], server.posts[1][1])
    assert (body["type"], body["data"]["schedule_id"]) == ("run.completed", "job")
    assert body["data"]["output"] == "Went."


def test_queued_runs_of_any_scope_go_in_order_with_their_history(rig, yard):
    with rig.yard(scope=Scope(user="a/b")) as other:
        first = other.submit("One", out=False)
        second = other.submit("Two", session=first.session_id)
        assert (first.status, second.status) == ("queued", "queued")
        rig.server.script(bash("echo hi > a.txt"), say("Uno."), say("Dos."))
        assert work(yard) == []
        assert other.runs.result(second.run_id).output == "Dos."
        assert b"".join(other.runs.artifact(first.run_id, "a.txt")) == b"hi\n"
    assert "Uno." in json.dumps(rig.server.requests[-1])
    assert not (rig.folder / "skillyard-out").exists()


def test_a_run_that_needs_another_programs_tool_is_left_to_it_and_blocks_nothing(rig, yard):
    @tool
    def ring() -> None:
        """Ring."""

    with rig.yard(tools=[ring]) as own:
        needy, plain = own.submit("One", bot="default"), yard.submit("Two", bot="default")
        rig.server.script(say("Two."), say("One."))
        assert [run.run_id for run in work(yard)] == [plain.run_id]
        assert [(run.run_id, run.output) for run in work(own)] == [(needy.run_id, "One.")]


@pytest.mark.embedded
def test_a_queued_run_whose_skill_has_gone_fails_with_the_reason(rig, yard):
    folder = rig.skill("gone")
    yard.submit("Go", skills=["gone"])
    (folder / "SKILL.md").unlink()
    assert [run.error.code for run in work(yard)] == ["skill_not_found"]


def test_a_schedule_does_not_outlive_the_manifest_that_restricted_it(rig, yard):
    rig.bot("default", read_only=True)
    due = ms(yard.schedules.add("Go.", every="1h", schedule_id="job").next_run_at)
    yard.bots.remove("default")
    assert work(yard, due) == []
    with pytest.raises(SkillyardError, match="was removed"):
        yard.schedules.resume("job")


def test_a_removed_bots_schedule_can_be_removed(rig, yard):
    rig.bot()
    yard.schedules.add("Go.", every="1h", schedule_id="job", bot="ada")
    yard.bots.remove("ada")
    yard.schedules.remove("job", bot="ada")
    assert yard.schedules.list(all=True) == []


def test_a_scheduled_run_cannot_chain_itself_or_cancel_a_persons_other_schedule(rig, yard):
    yard.schedules.add("Mine.", every="1w", schedule_id="mine")
    due = ms(yard.schedules.add("Go.", every="1h", schedule_id="job").next_run_at)
    again = ("schedule_create", {"prompt": "Go on.", "at": "in 1s"})
    cancels = [("schedule_cancel", {"id": name}) for name in ("mine", "job")]
    rig.server.script(calls(again, *cancels), say("Done."))
    [run] = work(yard, due)
    assert [each.schedule_id for each in yard.schedules.list()] == ["mine"]
    assert "This run removed the schedule 'job'." in run.warnings


def test_a_scheduled_run_may_add_one_follow_up_and_never_a_copy_of_itself(rig, yard):
    def create(name, prompt, **when):
        return "schedule_create", {"id": name, "prompt": prompt, **when}

    due = ms(yard.schedules.add("Count crates.", every="1d", schedule_id="job").next_run_at)
    copies = create("same", "count  Crates.", at="in 2d"), create("reworded", "Count.", every="1d")
    rig.server.script(calls(*copies, create("later", "Recount.", at="in 1h")), say("Counted."))
    chain, forget = create("chain", "Count once more.", at="in 2d"), {"id": "later"}
    rig.server.script(calls(chain, ("schedule_cancel", forget), chain), say("Recounted."))
    assert [run.output for run in work(yard, due) + work(yard, due)] == ["Counted.", "Recounted."]
    assert [each.schedule_id for each in yard.schedules.list()] == ["job"]
    assert "do not schedule it again" in rig.sent(0)


def test_a_bots_schedule_keeps_the_model_that_its_run_was_given(rig, yard):
    rig.bot(model="openai-chat:manifest")
    rig.run(call("schedule_create", prompt="Go.", at="in 1h"), bot="ada", model="openai-chat:mine")
    rig.server.script(say("Went."))
    work(yard, now_ms() + 2 * HOUR)
    assert [request["model"] for request in rig.server.requests] == ["mine"] * 3


@pytest.mark.embedded
def test_a_folder_is_as_it_is_now_and_keeps_what_the_bot_put_in_it(rig, yard):
    write_files(rig.folder / "in", {"a": "1", "b": "1"})
    due = ms(yard.schedules.add("Go.", every="1h", files=["in"]).next_run_at)
    rig.server.script(bash("touch in/own"), say("One."), bash("ls in > seen"), say("Two."))
    work(yard, due)
    (rig.folder / "in/a").unlink()
    assert [delivered(run) for run in work(yard, due + HOUR)] == [{"seen": "b\nown\n"}]


def test_a_schedule_keeps_to_its_session_and_out_of_a_persons_way(rig, yard):
    session = rig.run(bot="default").session_id
    due = ms(yard.schedules.add("Here.", every="1h", session=session).next_run_at)
    yard.schedules.add("Apart.", at="in 90m")
    rig.server.script(say("One."), say("Two."))
    assert [run.session_id == session for run in work(yard, due + HOUR - 1)] == [True, False]
    assert [each.session_id for each in yard.sessions.list(here=True)] == [session]
    yard.sessions.delete(session)
    assert [run.error.code for run in work(yard, due + HOUR)] == ["session_not_found"]


def test_adding_a_schedule_gives_the_warnings_that_its_runs_would_have(rig):
    rig.bot(limits={"rounds": 51})
    done = rig.cli("schedule", "add", "Go.", "--every", "1h", "--bot", "ada", *rig.flags, "--json")
    [warning] = json.loads(done.stdout)["warnings"]
    assert "cannot raise limits.rounds" in warning and warning in done.stderr


@pytest.mark.parametrize(("zone", "offset"), [("Asia/Tokyo", "+0900"), ("-03:30", "-0330")])
def test_commands_have_the_schedules_time_zone(rig, yard, zone, offset):
    added = yard.schedules.add("Ring.", at="in 1h", tz=zone)
    rig.server.script(bash("date +%z > zone"), say("Rang."))
    (result,) = work(yard, ms(added.next_run_at))
    assert b"".join(yard.runs.artifact(result.run_id, "zone")) == f"{offset}\n".encode()


def test_a_replaced_schedule_keeps_its_last_run_and_pause_and_a_bad_one_changes_nothing(rig, yard):
    rig.server.script(say("Went."))
    work(
        yard,
        ms(yard.schedules.add("Old.", every="1h", schedule_id="job", replace=True).next_run_at),
    )
    old = yard.schedules.pause("job")
    for bad, code in (
        ({"schedule_id": "job"}, "schedule_exists"),
        ({"replace": True}, "usage"),
        ({"schedule_id": "job", "replace": True, "files": ["absent"]}, "file_not_found"),
        ({"schedule_id": "job", "replace": True, "metadata": [1]}, "metadata_invalid"),
    ):
        with pytest.raises(SkillyardError) as refused:
            yard.schedules.add("New.", every="1d", **bad)
        assert (refused.value.code, yard.schedules.list()) == (code, [old])
    new = yard.schedules.add("New.", every="1d", schedule_id="job", replace=True)
    assert (new.prompt, new.paused, new.last_run) == ("New.", "by_user", old.last_run)
    assert ms(new.next_run_at) > now_ms() + 23 * HOUR


def test_a_schedules_runs_inherit_its_metadata_and_no_model_sees_it(rig, yard, served):
    when = ("--every", "1h", "--id", "job", "--replace", "--metadata", "team=heron")
    added = rig.json("schedule", "add", "Go.", *when, *rig.flags)
    rig.server.script(call("schedule_list"), say("Went."))
    [run] = work(yard, ms(added["next_run_at"]))
    assert added["metadata"] == run.metadata == {"team": "heron"}
    assert "heron" not in json.dumps(rig.server.requests)

    body = {"prompt": "Go.", "every": "1d", "metadata": {"n": [1]}}
    put = served.start().api.put("/v1/schedules/job", json=body).json()
    assert (put["metadata"], put["last_run"]["run_id"]) == ({"n": [1]}, run.run_id)
