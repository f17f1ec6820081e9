import json
import socket

import pytest

from tests.support.model_server import call, say
from tests.support.rig import bash, load

ESCAPES = "\x1b]0;title\x07\x1b[2Jsafe\x9b\r"


def test_the_answer_goes_to_stdout_and_progress_to_stderr(rig):
    rig.server.script(bash("echo x > made.txt"), say("The answer."))
    done = rig.cli("run", "Go.", *rig.flags, "--out", "out")
    assert (done.returncode, done.stdout) == (0, "The answer.\n")
    assert "$ echo x > made.txt" in done.stderr
    assert "1 file in out" in done.stderr


def test_json_is_one_document_and_runs_show_adds_the_events(rig):
    rig.skill("notes")
    rig.server.script(load("notes"), bash("true"), say("Done."))
    result = rig.json("run", "Go.", *rig.flags)
    assert list(result) == [
        *("run_id", "session_id", "status", "output", "out_dir", "artifacts", "changes", "skills"),
        *("usage", "warnings", "waiting", "sandbox", "error", "retry", "metadata"),
    ]
    assert list(result["sandbox"]) == [
        "backend",
        "applied",
        "unsupported",
        "cleanup",
        "failure_stage",
    ]
    shown = rig.json("runs", "show", result["run_id"])
    assert list(shown.pop("events")[0]) == ["v", "run_id", "seq", "at", "type", "data"]
    assert shown == result
    [listed] = rig.json("runs", "list")["runs"]
    assert (listed["run_id"], listed["status"]) == (result["run_id"], "completed")
    timeline = rig.cli("runs", "show", result["run_id"]).stdout
    assert timeline.index("skill_read_instructions notes") < timeline.index("$ true")


def test_jsonl_prints_events_and_ends_with_the_result(rig):
    rig.server.script(say("Done."))
    lines = map(json.loads, rig.cli("run", "Go.", *rig.flags, "--jsonl").stdout.splitlines())
    first, *_, last = lines
    assert (first["type"], last["type"], last["output"]) == ("run.started", "result", "Done.")


def test_piped_input_is_context_or_when_long_a_file(rig):
    rig.server.script(say("Done."), call("read_file", path="stdin.txt", limit=1), say("Done."))
    rig.cli("run", "Sum up.", *rig.flags, stdin="some notes\n")
    assert rig.sent().endswith("Sum up.\n\nsome notes")
    rig.cli("run", "Sum up.", *rig.flags, stdin="line\n" * 100_000)
    assert rig.server.requests[-1]["messages"][-1]["content"].startswith("line\n")


@pytest.mark.parametrize(
    "flags",
    [["-f", "nope"], ["--skill", "nope"], ["-m", "nope:x"], ["--max-rounds", "0"], ["--nope"]],
)
def test_bad_input_is_a_cause_and_a_fix_and_status_2(rig, flags):
    done = rig.cli("run", "Go.", *rig.flags, *flags)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 2)
    error = rig.json("run", "Go.", *rig.flags, *flags, status=2)["error"]
    assert done.stderr == f"error: {error['message']}\n{error['fix']}\n"


def test_a_traceback_comes_only_with_v(rig):
    assert "Traceback" in rig.cli("runs", "show", "nope", "-v").stderr


def test_an_unreachable_server_fails_the_run(rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        result = rig.json("run", "Go.", *rig.flags, "--base-url", url, status=1)
    assert result["status"] == "failed"
    assert "127.0.0.1" in result["error"]["message"]


def test_no_sandbox_means_no_run(rig, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    error = rig.json("run", "Go.", *rig.flags, "--sandbox", "bubblewrap", status=1)["error"]
    assert (error["code"], rig.server.requests) == ("sandbox_unavailable", [])


@pytest.mark.slow
def test_no_control_sequence_reaches_the_terminal(rig):
    rig.skill("notes", ESCAPES, description='"\\e[2Jsafe"')
    rig.server.script(bash(f"echo '{ESCAPES}'; false"), say(ESCAPES))
    printed = [rig.cli("run", "Go.", *rig.flags)]
    run_id = rig.json("runs", "list")["runs"][0]["run_id"]
    printed += [rig.cli("runs", "show", run_id), rig.cli("runs", "show", run_id, "--json")]
    printed += [
        rig.cli(*words, "--skills-dir", rig.skills) for words in (["list"], ["show", "notes"])
    ]
    for done in printed:
        assert "safe" in done.stdout
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b")


def test_list_and_show_describe_skills(rig):
    folder = rig.skill("notes", "The body.", {"a.txt": ""})
    assert rig.json("list", "--skills-dir", rig.skills) == {
        "skills": [
            {
                "name": "notes",
                "description": "The notes skill.",
                "path": str(folder),
                "warnings": [],
                "own": False,
            }
        ],
        "problems": [],
    }
    shown = rig.json("show", "notes", "--skills-dir", rig.skills)
    assert (shown["instructions"], shown["files"]) == ("The body.", ["SKILL.md", "a.txt"])


def test_search_prints_utf8_json_in_any_locale(rig, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    rig.skill("menus", description="Café menus.")
    [found] = rig.json("search", "a", "cafe", "--skills-dir", rig.skills)["results"]
    assert (list(found), found["description"]) == (
        ["name", "description", "path", "score"],
        "Café menus.",
    )
