"""A user's headers reach their own server, and nothing else."""

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.settings import Settings
from skillyard.models.connect import ModelChoice, check, model_choice
from tests.support.model_server import ModelServer, error, say
from tests.support.rig import bash

SECRET = "tok-0123456789"
HEADERS = {"Authorization": f"Bearer {SECRET}", "X-Team": "7"}


def test_they_are_sent_but_neither_stored_nor_shown(rig, provider, home):
    settings = {"model": f"{provider}:m", "headers": HEADERS}
    result = rig.run(error(403, f"{SECRET} may not ask 777 times"), settings=settings)
    [sent] = rig.server.headers
    assert (sent["authorization"], sent["x-team"]) == (f"Bearer {SECRET}", "7")
    assert "[authorization] may not ask 777 times" in result.error.message
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"X-Team" in stored and SECRET.encode() not in stored


def test_a_chat_sends_them_until_it_moves_to_another_server(rig):
    rig.server.script(say("One."))
    with ModelServer(say("Two.")) as other:
        lines = f"1\n/model openai-chat:b {other.url}\n2\n"
        done = rig.cli("chat", *rig.flags, "--header", "X-Team=7", "--no-stream", stdin=lines)
    assert done.stdout == "One.\nTwo.\n"
    assert (rig.server.headers[0]["x-team"], rig.server.requests[0]["stream"]) == ("7", False)
    assert "x-team" not in other.headers[0]


def test_a_resumed_run_takes_the_values_of_its_process_or_says_that_it_has_none(rig):
    run = rig.run(bash("true"), 402, settings={"headers": HEADERS})
    with rig.yard() as yard, pytest.raises(SkillyardError) as raised:
        yard.runs.resume(run.run_id)
    assert raised.value.code == "header_missing" and len(rig.server.requests) == 2
    rig.server.script(say("Done."))
    with rig.yard(headers={"authorization": "Bearer new", "x-team": "8"}) as yard:
        assert yard.runs.resume(run.run_id).output == "Done."
    assert rig.server.headers[-1]["authorization"] == "Bearer new"


@pytest.mark.parametrize("host", [{"model": "openai-chat:m", "base_url": "https://b.example"}, {}])
def test_another_servers_values_are_not_used(host):
    recorded = Settings(model="openai-chat:m", base_url="https://a.example", headers=HEADERS)
    choice = model_choice(recorded.recorded(), Settings(headers=HEADERS, **host))
    assert choice.headers == dict.fromkeys(HEADERS, "")


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Key": f"{SECRET}\r\nHost: b"},
        {"X-Key": f"{SECRET}é"},
        {f"X {SECRET}": "1"},
        {"Content-Length": "1"},
    ],
)
def test_one_that_cannot_be_sent_is_refused_without_its_value(headers):
    with pytest.raises(SkillyardError) as raised:
        check(ModelChoice("ollama:m", headers=headers))
    assert raised.value.code == "header_invalid" and SECRET not in str(raised.value)


@pytest.mark.parametrize("model", ["openai-chat:b", "anthropic:b"])
def test_a_resume_with_a_header_takes_no_key_to_another_server(rig, monkeypatch, model):
    monkeypatch.setenv("OLD_KEY", SECRET)
    run = rig.run(bash("true"), 402, settings={"api_key_env": "OLD_KEY"})
    with ModelServer(say("Done.")) as other, rig.yard(api_key_env="OLD_KEY") as yard:
        yard.runs.resume(run.run_id, model=model, base_url=other.url, headers={"X-Team": "7"})
    [sent] = other.headers
    assert sent["x-team"] == "7" and SECRET not in str(sent)


def test_a_resume_that_gives_one_value_keeps_the_others(rig):
    run = rig.run(bash("true"), 402, settings={"headers": HEADERS})
    rig.server.script(say("Done."))
    with rig.yard(headers=HEADERS) as yard:
        yard.runs.resume(run.run_id, headers={"Authorization": "Bearer new"})
    sent = rig.server.headers[-1]
    assert (sent["authorization"], sent["x-team"]) == ("Bearer new", "7")


def test_a_schedule_says_that_its_worker_needs_the_values(rig):
    with rig.yard(headers=HEADERS) as yard:
        [warning] = yard.schedules.add("Go.", every="1d").warnings
    assert "X-Team" in warning and "worker" in warning and SECRET not in warning
