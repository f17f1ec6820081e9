"""Whatever stops a schedule, its owner is told, once. The clock is moved for every reader."""

import asyncio
import threading
import time
from datetime import timedelta
from http.server import HTTPServer

import pytest
from standardwebhooks import Webhook

from skillyard import SkillyardError, Worker, tool
from skillyard.core.clock import now_ms
from tests.bots.test_webhook import SECRET, Receiver
from tests.support.model_server import call, error, say
from tests.worker.test_schedules import HOUR, ms, work

DAY = 24 * HOUR
DOWN = error(503, "Overloaded", {"retry-after": "7200"})


class Owner:
    """Has a webhook, moves the clock, and looks wherever a notice shows."""

    def __init__(self, server):
        self.server, self.now = server, now_ms()
        self.url = f"http://127.0.0.1:{server.server_port}/hook"

    def add(self, yard, **options):
        added = yard.schedules.add("Go.", schedule_id="job", webhook=self.url, **options)
        self.now = ms(added.next_run_at)

    def posts(self):
        return [Webhook(SECRET).verify(body, headers) for _, headers, body in self.server.posts]

    def told(self):
        return [
            post["data"]["notice"]["reason"] for post in self.posts() if "notice" in post["data"]
        ]

    def sees(self, yard):
        [schedule] = yard.schedules.list(all=True)
        assert yard.schedules.notices() == schedule.notices
        return [notice.reason for notice in schedule.notices]


@pytest.fixture
def owner(monkeypatch):
    monkeypatch.setenv("SKILLYARD_WEBHOOK_SECRET", SECRET)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status, server.headers = [], 204, {}
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        owner = Owner(server)
        monkeypatch.setattr(time, "time_ns", lambda: owner.now * 1_000_000)
        # The receiver's library refuses a timestamp that is far from the real clock.
        monkeypatch.setattr("standardwebhooks.webhooks.timedelta", lambda **_: timedelta(days=999))
        yield owner
        server.shutdown()


def doctor_says(yard):
    checks = [each for each in yard.doctor().checks if each.subject == "schedule"]
    return [each.detail for each in checks if each.status == "problem"]


def test_a_month_of_a_daily_schedule_tells_its_owner_of_each_trouble_once(rig, owner):
    rig.bot("ada")
    sales, replies = rig.folder / "sales.csv", []
    sales.write_text("1")
    rig.server.script(*[lambda _: replies.pop() if replies else say("Done.")] * 100)
    with rig.yard(ask=["list_files"]) as yard:
        owner.add(yard, cron="0 9 * * *", tz="UTC", bot="ada", files=[sales])
        happens = {
            3: lambda: replies.extend([DOWN, DOWN]),
            8: lambda: replies.append(call("list_files")),
            11: lambda: yard.runs.approve(yard.schedules.notices()[0].run_id),
            14: sales.unlink,
            17: lambda: sales.write_text("2"),
            20: lambda: yard.bots.remove("ada"),
            24: lambda: rig.bot("ada"),
        }
        seen, first = {}, owner.now
        for day in range(30):
            owner.now = first + day * DAY
            happens.get(day, lambda: None)()
            work(yard)
            owner.now += 6 * HOUR
            work(yard)
            for reason in owner.sees(yard):
                seen.setdefault(reason, []).append(day)
            if day in (3, 8, 14, 20, 29):
                assert doctor_says(yard) == [*map(str, yard.schedules.notices())]
    assert seen == {
        "interrupted": [3, 4],
        "waiting": [8, 9, 10],
        "failed": [14, 15, 16],
        "bot_removed": [20, 21, 22, 23],
    }
    told = [(post["type"], post["data"].get("notice")) for post in owner.posts()]
    assert [(kind, notice["reason"], notice["code"]) for kind, notice in told if notice] == [
        ("run.interrupted", "interrupted", "model_unavailable"),
        ("schedule.notice", "waiting", None),
        ("run.failed", "failed", "file_not_found"),
        ("schedule.notice", "bot_removed", None),
    ]


def test_one_that_keeps_failing_is_paused_says_why_and_starts_afresh(rig, owner):
    with rig.yard(limits={"schedule_failures": 3}) as yard:
        owner.add(yard, every="1h")
        for reply in (401, 401, say("Done."), 401, 401, 401, None):
            rig.server.script(*[reply] * bool(reply))
            assert len(work(yard)) == bool(reply)
            owner.now += HOUR
        [schedule] = yard.schedules.list()
        [notice] = schedule.notices
        assert (schedule.paused, notice.code) == ("failing", "model_auth")
        assert "after 3 failed runs in a row" in notice.message
        assert owner.told() == ["failed", "failed", "failing"]

        assert yard.schedules.resume("job").paused is None
        rig.server.script(401)
        work(yard)
        assert (yard.schedules.list()[0].paused, owner.sees(yard)) == (None, ["failed"])


def test_with_no_worker_it_says_so_and_then_what_was_missed(rig, owner):
    rig.server.script(say("One."), say("Two."))
    with rig.yard() as yard:
        owner.add(yard, every="1h")
        owner.now += 3 * HOUR
        assert owner.sees(yard) == ["no_worker"] and "No worker" in doctor_says(yard)[0]
        work(yard)
        assert owner.sees(yard) == ["missed"] and doctor_says(yard) == []
        owner.now += HOUR
        work(yard)
        assert (owner.sees(yard), owner.told()) == ([], ["missed"])


def test_the_times_of_a_persons_own_pause_are_no_news(rig, owner):
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        owner.add(yard, every="1h")
        yard.schedules.pause("job")
        owner.now += 5 * HOUR
        work(yard)
        yard.schedules.resume("job")
        assert (len(work(yard)), owner.sees(yard), owner.told()) == (1, [], [])


@pytest.mark.parametrize("when", [{"every": "1h"}, {"at": "in 1h"}])
def test_a_run_that_no_worker_can_take_names_what_it_lacks(rig, owner, when):
    @tool
    def ring() -> None:
        """Ring."""

    rig.server.script(say("Rang."), say("Rang."))
    with rig.yard(tools=[ring]) as own, rig.yard() as yard:
        owner.add(own, **when)
        work(yard)
        assert owner.told() == []  # a worker that has the tool may yet take it
        for _ in range(3):
            owner.now += HOUR
            work(yard)
        assert "'ring'" in yard.schedules.notices()[0].message
        work(own), work(own)
        assert (owner.sees(yard), owner.told()) == ([], ["stuck"])


def test_of_several_workers_one_tells_of_a_run_that_none_takes_up(rig, owner):
    async def look():
        await asyncio.gather(*(Worker(yard, slots=0).drain() for _ in range(4)))

    with rig.yard() as yard:
        owner.add(yard, every="1d")
        for told in ([], ["late"], ["late"]):
            asyncio.run(look())
            assert owner.told() == told
            owner.now += HOUR


def test_a_webhook_that_fails_is_a_notice_and_gets_what_it_missed(rig, owner):
    rig.bot("ada")
    owner.server.status = 503
    with rig.yard() as yard:
        owner.add(yard, every="1d", bot="ada")
        yard.bots.remove("ada")
        work(yard)
        owner.now -= HOUR
        rig.bot("ada")
        assert owner.sees(yard) == ["webhook"] and "503" in doctor_says(yard)[0]
        owner.server.status = 204
        yard.schedules.pause("job")
        owner.now += 2 * HOUR
        work(yard), work(yard)
        assert owner.told() == ["bot_removed"] * 2
        assert len({headers["webhook-id"] for _, headers, _ in owner.server.posts}) == 1


@pytest.mark.parametrize("bot", ["ada", "default"])
def test_a_removed_bots_schedule_cannot_be_resumed(rig, bot):
    rig.bot(bot)
    with rig.yard() as yard:
        yard.schedules.add("Go.", every="1h", schedule_id="job", bot=bot)
        yard.bots.remove(bot)
        for paused in ("bot_removed", "by_user"):
            with pytest.raises(SkillyardError, match="was removed"):
                yard.schedules.resume("job")
            assert yard.schedules.list(all=True)[0].paused == paused
            yard.schedules.pause("job")


@pytest.mark.slow
def test_the_list_and_the_inbox_show_notices_of_every_bot(rig, served):
    rig.bot("ada")
    rig.server.script(call("list_files"), 401)
    with rig.yard(ask=["list_files"], limits={"schedule_failures": 1}) as yard:
        yard.schedules.add("Go.", every="1d", schedule_id="gone", bot="ada")
        yard.bots.remove("ada")
        for name, every in (("asks", "1h"), ("fails", "2h")):
            work(yard, ms(yard.schedules.add("Go.", every=every, schedule_id=name).next_run_at))
        messages = [each.message for each in yard.schedules.notices()]
    listed, api = rig.cli("schedule", "list"), served.start().api
    assert len(messages) == 3 and "'gone' of 'ada'" in listed.stderr
    assert "failed run in a row" in listed.stdout and "waits for a person" in listed.stdout
    over_http = api.get("/v1/schedules").json()["schedules"]
    assert [notice["message"] for each in over_http for notice in each["notices"]] == messages
    inbox = api.get("/inbox").text
    assert [inbox.count(each[:30]) for each in messages] == [1, 1, 1]
    assert "3 items in the inbox" in inbox and "/v1/schedules/fails/resume?bot=default" in inbox
    assert api.post("/v1/schedules/gone/resume").json()["error"]["code"] == "bot_not_found"
