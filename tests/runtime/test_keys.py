"""A key goes only where the user sent it: not to a typed, stored or imported address."""

import pytest

from skillyard import SkillyardError
from skillyard.core.settings_sources import user_file
from tests.admin.test_bot_archive import exported, find, imported, move, records, work
from tests.support.model_server import call, say
from tests.support.rig import bash

__all__ = ["move"]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "MINE", "HOOK"):
        monkeypatch.setenv(name, f"{name[:4]}0123")


def leave_work(rig, **settings):
    """Leaves a schedule and a waiting run, and returns that run's id."""
    rig.server.script(call("list_files"))
    with rig.yard(**settings) as yard:
        yard.schedules.add("Report.", every="1h", schedule_id="hourly")
    with rig.yard(ask=["list_files"], **settings) as yard:
        return yard.run("Go.", bot="default").run_id


def keys_sent_by(rig, run_id):
    rig.server.script(say("Done."), say("Reported."))
    with rig.yard() as yard:
        yard.runs.approve(run_id)
        yard.schedules.resume("hourly")
    work(rig, hours=1)
    return [headers.get("authorization") for headers in rig.server.headers[1:]]


@pytest.mark.parametrize(("variable", "key"), [(None, None), ("MINE", "Bearer MINE0123")])
def test_a_resumed_run_and_a_schedule_send_only_a_key_that_was_named(rig, variable, key):
    assert keys_sent_by(rig, leave_work(rig, api_key_env=variable)) == [key, key]


@pytest.mark.parametrize(("variable", "key"), [(None, None), ("HOOK", "Bearer HOOK0123")])
def test_an_import_sends_the_hosts_key_for_that_server_or_none(rig, move, variable, key):
    run_id = leave_work(rig, api_key_env="MINE")
    data = exported(rig, "default")
    move()
    warnings = imported(rig, data, api_key_env=variable).warnings
    assert sum("is not given MINE" in each for each in warnings) == 2
    assert keys_sent_by(rig, run_id) == [key, key]


def test_an_imported_run_reads_only_the_variables_that_the_host_gives(rig, move):
    run_id = leave_work(rig, secrets=["MINE"], env=["HOOK", "OPENAI_API_KEY", "PLAIN=yes"])
    data = exported(rig, "default")
    move()
    assert "is not given MINE, OPENAI_API_KEY:" in " ".join(
        imported(rig, data, env=["HOOK"]).warnings
    )
    rig.server.script(bash("echo $MINE,$OPENAI_API_KEY,$HOOK,$PLAIN"), say("Done."))
    with rig.yard() as yard:
        yard.runs.approve(run_id)
    assert rig.server.requests[-1]["messages"][-1]["content"].startswith(",,HOOK0123,yes")


def test_an_imported_run_has_only_the_mounts_that_the_host_gives(rig, move):
    for name in ("theirs", "ours"):
        (rig.folder / name).mkdir()
        (rig.folder / name / "file").write_text(f"{name.upper()}\n")
    run_id = leave_work(rig, mounts=["theirs", "ours"])
    data = exported(rig, "default")
    move()
    warnings = imported(rig, data, mounts=["ours"]).warnings
    assert sum(f"is not given {rig.folder}/theirs:" in each for each in warnings) == 2
    rig.server.script(bash(f"cat {rig.folder}/{{theirs,ours}}/file"), say("Done."))
    with rig.yard() as yard:
        yard.runs.approve(run_id)
    assert rig.server.requests[-1]["messages"][-1]["content"].startswith("OURS\n[stderr]")


def test_an_import_cannot_name_a_webhooks_variable(rig, move):
    with rig.yard() as yard:
        yard.schedules.add("Report.", every="1h", webhook=rig.server.url, webhook_secret="HOOK")
    data = exported(rig, "default")
    move()
    imported(rig, data)
    schedule = find(records(exported(rig, "default")), type="schedule")
    assert schedule["plan"]["webhook"]["secret"] == "SKILLYARD_WEBHOOK_SECRET"


def test_a_key_that_is_set_for_one_server_does_not_follow_a_flag_to_another(rig):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_text('base_url = "https://gate.example/v1"\napi_key_env = "MINE"\n')
    rig.server.script(401, say("Done."))
    assert "--api-key-env" in rig.json("run", "Go.", *rig.flags, status=1)["error"]["fix"]
    rig.json("run", "Go.", *rig.flags, "--api-key-env", "HOOK")
    assert [each.get("authorization") for each in rig.server.headers] == [None, "Bearer HOOK0123"]


@pytest.mark.parametrize("query", ["key=hunter2", "v=1&api-key=hunter2", "access_token=hunter2"])
def test_a_key_in_a_query_is_taken_only_from_a_variable_which_no_run_records(
    rig, monkeypatch, query
):
    url = f"{rig.server.url}?{query}"
    with pytest.raises(SkillyardError, match="OPENAI_BASE_URL") as refused:
        rig.run(settings={"base_url": url})
    assert refused.value.code == "base_url_invalid" and "hunter2" not in str(refused.value)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert rig.run(settings={"base_url": None}).output == "Done."
    assert "hunter2" not in repr(rig.events)
