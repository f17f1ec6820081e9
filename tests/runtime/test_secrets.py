import json

import msgspec
import pytest

from skillyard import SkillyardError
from skillyard.core.redaction import Redactor
from tests.support.model_server import call, error, say
from tests.support.rig import bash, delivered, load
from tests.workflows.building import flow, output, put, shell

SECRET = 'c4nary/"s3cret"+v4lue'
KEY = "sk-c4nary-0123456789"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def stored(home):
    files = [*home.glob("ledger.db*"), *home.glob("blobs/*/*"), *home.glob("sessions/*/tmp/*")]
    return b"".join(path.read_bytes() for path in files if path.is_file())


def test_the_command_gets_the_value_and_nobody_else_does(rig, home):
    report = """python -c 'import os, json; print(json.dumps(
        {"type": "x", "attributes": {"message": os.environ["TOKEN"]}}))' > $SKILL_EVENT_FILE"""
    result = rig.run(
        bash('echo ${#TOKEN} "$TOKEN"; echo "$TOKEN" | tee ~/t $TMPDIR/.t >&2'),
        bash(report),
        bash('for n in $(seq 5000); do echo "$TOKEN"; done'),
        call("read_file", path="$TMPDIR/.t"),
        bash("rm $TMPDIR/.t; echo $OPENAI_API_KEY"),
        prompt=f"Use {SECRET}",
        settings={"secrets": ["TOKEN"], "env": ["OPENAI_API_KEY"]},
    )
    assert rig.texts[0].startswith(f"{len(SECRET)} [redacted TOKEN]\n")
    assert rig.texts[3:] == ["[redacted TOKEN]\n", "[redacted OPENAI_API_KEY]\n[exit code 0]"]
    shown = msgspec.json.encode([result, rig.events, rig.server.requests])
    assert b"c4nary" not in shown + stored(home)


def test_a_key_that_a_server_echoes_is_in_no_error(rig, home):
    rig.server.script(error(401, f"Incorrect key {KEY}"))
    done = rig.cli("run", "Go.", *rig.flags, "--api-key-env", "OPENAI_API_KEY", "-v")
    assert done.returncode == 1
    assert rig.server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert b"c4nary" not in (done.stdout + done.stderr).encode() + stored(home)


def test_a_skills_own_secret_reaches_only_its_commands(rig, home):
    rig.skill("one"), rig.skill("two")
    rig.yard().trust.grant("one", secrets=["TOKEN"])
    rig.run(load("one"), load("two"), bash("echo $TOKEN", skill_id="one"), bash("echo $TOKEN"))
    assert rig.texts[2:] == ["[redacted TOKEN]\n[exit code 0]", "[exit code 0]"]


@pytest.mark.slow
def test_a_resumed_run_reads_the_secret_again(rig, monkeypatch):
    rig.server.script(bash("echo $TOKEN"), say("Done."))
    run_id = rig.json("run", "Go.", *rig.flags, "--secret", "TOKEN", "--ask", "bash", status=3)[
        "run_id"
    ]
    monkeypatch.delenv("TOKEN")
    assert rig.json("runs", "approve", run_id, status=2)["error"]["code"] == "env_not_found"
    monkeypatch.setenv("TOKEN", "another-value")
    assert rig.json("runs", "approve", run_id)["status"] == "completed"
    assert "[redacted TOKEN]" in json.dumps(rig.server.requests[-1])


def test_a_value_on_the_command_line_is_refused_and_not_echoed(rig):
    rig.skill("tool")
    with rig.yard(secrets=["TOKEN"]) as yard, pytest.raises(SkillyardError) as in_command:
        yard.exec("tool", ["echo", SECRET])
    with pytest.raises(SkillyardError) as in_flag:
        rig.run(settings={"secrets": [f"TOKEN={SECRET}"]})
    assert in_command.value.code == in_flag.value.code == "secret_invalid"
    assert "c4nary" not in f"{in_command.value} {in_flag.value}"


@pytest.mark.parametrize(
    "spelling",
    [
        'printf %s "$TOKEN" | base64',
        'printf %s "user:$TOKEN" | base64',
        'python -c \'import os, urllib.parse as u; print(u.quote(os.environ["TOKEN"], safe=""))\'',
    ],
)
def test_its_common_encodings_are_redacted_too(rig, spelling):
    rig.run(bash(spelling), settings={"secrets": ["TOKEN"]})
    assert "[redacted TOKEN]" in rig.texts[0]


def test_a_short_secret_garbles_no_id_and_redacting_twice_changes_nothing(rig, monkeypatch):
    monkeypatch.setenv("TOKEN", "7")
    rig.skill("tool")
    result = rig.run(load("tool"), bash("echo $TOKEN > made"), settings={"secrets": ["TOKEN"]})
    assert (result.status, len(result.artifacts[0].sha256)) == ("completed", 64)
    redactor = Redactor({"X": "red"})
    assert redactor.text(redactor.text("red")) == "[redacted X]"


def test_a_secret_in_a_files_name_is_redacted(rig):
    settings = {"secrets": ["OPENAI_API_KEY"]}
    result = rig.run(bash("echo a > $OPENAI_API_KEY.txt"), settings=settings)
    assert delivered(result) == {"[redacted OPENAI_API_KEY].txt": "a\n"}
    assert KEY.encode() not in msgspec.json.encode([result, rig.events])


def test_a_long_secret_is_redacted_however_its_lines_are_broken(rig, monkeypatch):
    monkeypatch.setenv("TOKEN", "\n".join(f"c4nary line {number} of a key" for number in range(9)))
    rig.run(bash("echo $TOKEN"), bash('echo "$TOKEN" | base64'), settings={"secrets": ["TOKEN"]})
    assert rig.texts[0] == "[redacted TOKEN]\n[exit code 0]"
    assert rig.texts[1].startswith("[redacted TOKEN]")
    assert len(rig.texts[1]) < 40


@pytest.mark.slow
def test_a_call_runs_as_written_after_an_approval_in_another_process(rig, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "c4nary")
    rig.server.script(
        call("write_file", path="a", text="image: c4nary"),
        bash("echo c4nary $URL | cat a - | tr 4 a"),
        say("Done."),
    )
    flags = [*rig.flags, "--secret", "TOKEN", "--env", "URL=u:c4nary@h", "--ask", "bash"]
    waiting = rig.json("run", "Go.", *flags, status=3)
    monkeypatch.setenv("TOKEN", "changed")
    refused = rig.json("runs", "approve", waiting["run_id"], status=2)
    assert refused["error"]["code"] == "secret_changed"
    monkeypatch.setenv("TOKEN", "c4nary")
    rig.json("runs", "approve", waiting["run_id"])
    assert "image: canarycanary u:canary@h" in rig.server.requests[-1]["messages"][-1]["content"]
    ledger = b"".join(path.read_bytes() for path in home.glob("ledger.db*"))
    assert b"c4nary" not in ledger + json.dumps([waiting, rig.server.requests]).encode()


def test_a_model_cannot_get_a_key_by_writing_its_mark(rig):
    result = rig.run(
        bash("echo '[redacted OPENAI_API_KEY]' | rev"),
        bash("echo '[redacted OPENAI_API_KEY#0123456789ab]' | rev"),
    )
    assert rig.texts[0].startswith("]YEK_IPA_IANEPO detcader[")
    assert rig.texts[1].startswith("Nothing ran.")
    assert any("[redacted OPENAI_API_KEY]" in warning for warning in result.warnings)


def test_a_value_is_redacted_across_the_pieces_of_a_streamed_reply(rig):
    pieces = ["It is ", KEY[:4], KEY[4:12], f"{KEY[12:]}, s", "o ask"]
    deltas = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    deltas.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    stream = "".join(f"data: {json.dumps(delta)}\n\n" for delta in deltas) + "data: [DONE]\n\n"
    rig.run(stream.encode())
    shown = [delta.text for delta in rig.facts("text")]
    assert (shown[0], "".join(shown)) == ("It is ", "It is [redacted OPENAI_API_KEY], so ask")


def test_a_value_that_the_limit_on_output_cuts_in_two_is_not_shown(rig):
    command = bash("echo -n $OPENAI_API_KEY; seq 99; echo -n $OPENAI_API_KEY")
    rig.run(command, settings={"env": ["OPENAI_API_KEY"], "limits": {"stream_bytes": 24}})
    assert rig.texts[0].count("[redacted OPENAI_API_KEY]") == 2


def test_a_schema_that_holds_a_value_is_kept_to_and_not_shown(rig, home):
    result = rig.run(call("submit", value=KEY), schema={"enum": [KEY]})
    assert (result.status, result.output) == ("completed", "[redacted OPENAI_API_KEY]")
    assert b"c4nary" not in stored(home) + json.dumps(rig.server.requests).encode()


def test_a_workflows_document_input_and_state_are_used_as_written(home):
    steps = put("word", "{given}"), shell(f"echo {KEY} $WORD | rev", env={"WORD": "{word}"})
    said = output(flow(*steps, path="ran.stdout"), {"given": KEY}, allow_shell=True)
    assert said == f"{KEY[::-1]} {KEY[::-1]}\n"
    assert b"c4nary" not in stored(home)
