"""Editing a schedule changes what is named, and nothing else."""

import json
from datetime import datetime

import pytest

from skillyard import SkillyardError
from tests.support.model_server import say
from tests.support.rig import write_files
from tests.worker.test_schedules import ms, work


@pytest.fixture
def yard(rig):
    with rig.yard() as yard:
        yield yard


def test_the_next_run_has_the_new_task_and_model_and_all_the_old_options(rig, yard):
    rig.skill("count")
    write_files(rig.folder, {"in.csv": "x"})
    options = {"skills": ["count"], "files": [rig.folder / "in.csv"], "system": "Be terse."}
    old = yard.schedules.add("Old.", every="1h", schedule_id="job", metadata={"n": 1}, **options)
    new = yard.schedules.edit("job", prompt="New.", model="openai-chat:other", **old.timing)
    assert (new.next_run_at, new.metadata, new.skills) == (old.next_run_at, {"n": 1}, ["count"])
    assert (new.model, new.keeps_model) == ("openai-chat:other", True)

    rig.server.script(say("Done."))
    [run] = work(yard, ms(new.next_run_at))
    [request] = rig.server.requests
    assert (run.status, request["model"]) == ("completed", "other")
    assert all(words in json.dumps(request) for words in ("New.", "Be terse.", "in.csv"))
    new = yard.schedules.edit("job", model="")
    assert (new.model, new.keeps_model, new.last_run.run_id) == (old.model, False, run.run_id)


@pytest.mark.parametrize("timing", [{"at": "in 1h"}, {"every": "90m"}, {"cron": "0  9 * * 1"}])
def test_a_time_that_is_given_back_as_shown_moves_nothing(yard, timing, monkeypatch):
    old = yard.schedules.add("Go.", schedule_id="job", tz="Asia/Tokyo", **timing)
    monkeypatch.setattr("skillyard.api.schedules.now_ms", lambda: ms(old.next_run_at) + 1)
    assert yard.schedules.edit("job", **old.timing).next_run_at == old.next_run_at


def test_a_new_time_keeps_the_zone_and_the_pause_and_a_bad_edit_changes_nothing(rig, yard):
    yard.schedules.add("Go.", schedule_id="job", every="1d", tz="Asia/Tokyo")
    yard.schedules.pause("job")
    new = yard.schedules.edit("job", cron="0 9 * * *")
    assert (new.when, new.paused) == ("cron 0 9 * * * (Asia/Tokyo)", "by_user")
    assert datetime.fromisoformat(new.next_run_at).hour == 9
    for bad in ({"cron": "x"}, {"at": "in 1h", "every": "1h"}, {"prompt": " "}, {"model": "no:x"}):
        with pytest.raises(SkillyardError):
            yard.schedules.edit("job", **{"prompt": "New."} | bad)
    assert yard.schedules.show("job") == new
    assert rig.json("schedule", "edit", "job", "--tz", "UTC")["when"] == "cron 0 9 * * * (UTC)"


def test_a_schedule_has_more_rights_than_a_host_that_would_not_grant_them(rig, yard, monkeypatch):
    monkeypatch.setenv("SALES_KEY", "a-long-enough-value")
    write_files(rig.folder, {"in.csv": "x", "work/a.txt": "x"})
    files = [rig.folder / "in.csv"]
    yard.schedules.add("Go.", every="1w", schedule_id="plain", files=files)
    spent = yard.schedules.add("Go.", at="in 1h", schedule_id="spent", files=files)
    yard.schedules.add("Go.", every="1w", schedule_id="folder", workspace=rig.folder / "work")
    with rig.yard(secrets=["SALES_KEY"]) as granting:
        granting.schedules.add("Go.", every="1w", schedule_id="secret")
        assert not granting.schedules.has_more_rights("secret")
    rig.server.script(say("Done."))
    work(yard, ms(spent.next_run_at))
    names = [each.schedule_id for each in yard.schedules.list()]
    assert [*filter(yard.schedules.has_more_rights, names)] == ["folder", "secret", "spent"]
