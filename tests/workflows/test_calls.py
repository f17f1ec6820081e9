"""The `call` node by tool and by shell, with retries and polls, and the file that it delivers."""

import asyncio

import pytest

from tests.support.rig import delivered, write_skill
from tests.workflows.building import chain, failure, flow, node, output, put, run, shell, use, when


class HttpError(Exception):
    def __init__(self, status_code):
        self.status_code = status_code


def scripted(*outcomes):
    """A tool that raises or returns each in turn, and the idempotency keys that it was given."""
    keys = []

    def fetch(idempotency_key: str):
        keys.append(idempotency_key)
        if isinstance(outcome := outcomes[len(keys) - 1], Exception):
            raise outcome
        return outcome

    return [fetch], keys


def retried(attempts=2, as_="got", **retry):
    return use("fetch", as_, retry={"attempts": attempts, "backoff_s": 0, **retry})


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (TimeoutError(), "timeout"),
        (HttpError(503), "http_5xx"),
        (HttpError(429), "http_429"),
        (ConnectionResetError(), "connection"),
    ],
)
def test_a_failure_is_retried_if_its_class_is_listed(error, kind):
    tools, _ = scripted(error, "ok")
    assert output(flow(retried(on=[kind])), tools=tools) == {"got": "ok"}
    tools, keys = scripted(error, "ok")
    assert (failure(flow(retried(on=["exit"])), tools=tools).reason, len(keys)) == (kind, 1)


@pytest.mark.parametrize("error", [ValueError(), HttpError(404)])
def test_a_failure_of_no_class_is_never_retried(error):
    tools, keys = scripted(error, "ok")
    assert (failure(flow(retried()), tools=tools).code, len(keys)) == ("call_failed", 1)


def test_the_delay_grows_with_each_attempt_until_they_run_out(monkeypatch):
    delays, sleep = [], asyncio.sleep

    async def note(seconds):
        is_backoff = seconds % 1001 == 0 and seconds > 0
        delays.extend([seconds] * is_backoff)
        await sleep(0 if is_backoff else seconds)

    monkeypatch.setattr(asyncio, "sleep", note)
    tools, keys = scripted(*[TimeoutError()] * 4)
    assert failure(flow(retried(3, backoff_s=1001)), tools=tools).code == "call_failed"
    assert (delays, len(keys)) == ([1001, 2002], 3)


def test_all_attempts_share_an_idempotency_key_and_no_other_call_does():
    tools, keys = scripted(*[TimeoutError(), 1, 2] * 2)
    for _ in range(2):
        assert run(flow(retried(), retried(as_="next")), tools=tools).calls["tool"] == 3
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 3, 5]


def polled(**more):
    poll = {"until": when("field_true", "done"), "interval_s": 0.001, "deadline_s": 600} | more
    return flow(use("fetch", "job", poll=poll), path="job")


def test_a_poll_calls_until_the_result_meets_its_condition():
    tools, keys = scripted({}, {"done": False}, {"done": True, "n": 3})
    assert (output(polled(), tools=tools), len(keys)) == ({"done": True, "n": 3}, 3)


def test_fail_when_is_tested_first():
    tools, _ = scripted({"done": True, "bad": True})
    assert failure(polled(fail_when=when("field_true", "bad")), tools=tools).code == "call_failed"


def test_a_poll_gives_up_at_its_deadline():
    tools, _ = scripted({})
    assert (
        failure(polled(interval_s=9, deadline_s=5), tools=tools).code == "effect_deadline_exceeded"
    )


def test_the_host_can_refuse_a_call():
    tools, keys = scripted("ok")
    error = failure(flow(use("fetch", "got")), tools=tools, authorize=lambda call: "deny")
    assert (error.code, keys) == ("denied", [])


def test_a_shell_call_gets_values_through_env_and_never_in_its_command():
    step = shell('echo "{a} $A $N"; echo oh >&2', env={"A": "{a}", "N": "{n}"})
    assert output(flow(step, path="ran"), {"a": "$(id);", "n": [1]}, allow_shell=True) == {
        "code": 0,
        "stdout": "{a} $(id); [1]\n",
        "stderr": "oh\n",
    }


@pytest.mark.parametrize("value", ["a\0b", "x" * 3_000_000], ids=["nul", "huge"])
def test_a_value_that_no_environment_can_hold_fails_its_step(value):
    error = failure(flow(shell("true", env={"A": "{a}"})), {"a": value}, allow_shell=True)
    assert (error.code, error.step) == ("call_failed", "/root/steps/0")
    assert "variable A" in error.message


def test_a_deadline_cannot_outlast_the_hosts_limit():
    limits = {"command_seconds": 0.05, "command_max_seconds": 0.05}
    error = failure(flow(shell("sleep 600")), allow_shell=True, limits=limits)
    assert "limits.command_max_seconds" in error.message


def test_output_that_is_not_whole_is_warned_of():
    *_, warning = run(
        flow(shell("seq 1000")), allow_shell=True, limits={"stream_bytes": 100}
    ).warnings
    assert "stream_bytes" in warning


def test_a_shell_call_is_retried_on_exit_with_the_same_key():
    command = 'echo "$IDEMPOTENCY_KEY" >> "$TMPDIR/k"; uniq -cd "$TMPDIR/k" | grep " 2 ."'
    step = shell(command, retry={"attempts": 2, "backoff_s": 0, "on": ["exit"]})
    assert output(flow(step, path="ran.code"), allow_shell=True) == 0


def test_a_shell_call_can_use_a_skill(tmp_path):
    write_skill(tmp_path, "notes", files={"hi.txt": "Hello"})
    document = flow(shell('cat "$SKILL_DIR/hi.txt"', skill="notes"), path="ran.stdout")
    result = run(document, allow_shell=True, skill_dirs=[tmp_path])
    assert (result.output, result.calls["tool"]) == ("Hello", 1)


def test_an_artifact_delivers_a_file_that_a_shell_call_produced(tmp_path):
    make = shell("mkdir d; echo 1,2 > d/t.csv", produces=["d/{name}.csv"])
    document = flow(put("name", "t"), make, node("artifact", type="csv", path="d/t.csv"))
    result = run(document, allow_shell=True, options={"out": tmp_path})
    assert result.output["artifact"] == {"path": "d/t.csv", "filename": "t.csv", "type": "csv"}
    assert delivered(result) == {"d/t.csv": "1,2\n"}


def test_a_file_that_would_not_be_delivered_is_not_produced():
    error = failure(flow(shell("touch ~/t.csv", produces=["~/t.csv"])), allow_shell=True)
    assert "outside the workspace" in error.message


def test_a_file_that_was_not_produced_fails_its_call():
    error = failure(flow(shell("true", produces=["t.csv"])), allow_shell=True)
    assert (error.code, error.step) == ("output_invalid", "/root/steps/0")


def test_commands_that_wait_for_the_workspace_are_not_in_doubt():
    each = node("map", "r", itemsPath="xs", body=shell("sleep 60", deadline_s=0.3))
    result = run(flow(each), {"xs": [0, 1, 2, 3]}, allow_shell=True)
    assert result.error.code == "effect_deadline_exceeded"
    assert not [text for text in result.warnings if "/items/2/" in text or "/items/3/" in text]


def test_a_tool_call_that_is_late_before_it_starts_is_not_in_doubt():
    late = use("bash", "b", args={"command": "true"}, deadline_s=0.2)
    after_a_pause = chain(put("p", 1), put("p", 1), late)
    both = node("parallel", branches=[shell("sleep 60"), after_a_pause])
    result = run(flow(both), allow_shell=True)
    assert (result.error.code, result.error.reason) == ("call_failed", "timeout")
    assert not [text for text in result.warnings if "/branches/1/" in text]
