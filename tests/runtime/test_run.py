import asyncio
import hashlib
import json
import threading
from pathlib import Path

import pytest

from skillyard import SkillyardError
from skillyard.core.limits import Limits
from skillyard.runtime.inputs import store_inputs
from tests.support.model_server import Turn, call, calls, say
from tests.support.rig import bash, delivered, load, write_files

SALES = Path(__file__).parents[2] / "examples" / "sales.csv"


@pytest.mark.parametrize("protocol", ["openai-chat", "openai", "anthropic"])
def test_a_task_and_a_file_go_in_and_an_answer_and_artifacts_come_out(rig, protocol, each_backend):
    result = rig.run(
        load("csv-report"),
        bash("python scripts/report.py sales.csv"),
        files=[SALES],
        settings={"model": f"{protocol}:test", "skill_dirs": None},
    )
    assert (result.status, result.output) == ("completed", "Done.")
    assert "13787.50" in json.dumps(rig.server.requests[-1])
    assert list(delivered(result)) == ["chart.svg", "report.json", "report.md"]
    for artifact in result.artifacts:
        data = (rig.folder / "skillyard-out" / result.run_id / artifact.path).read_bytes()
        assert (artifact.size, artifact.sha256) == (len(data), hashlib.sha256(data).hexdigest())
    assert (result.sandbox.backend, result.sandbox.cleanup) == (each_backend, "ok")
    assert [skill.name for skill in result.skills] == ["csv-report"]
    assert (result.usage.input_tokens, result.usage.output_tokens) == (30, 15)


def test_a_run_that_makes_nothing_makes_no_folder(rig):
    result = rig.run()
    assert (result.out_dir, result.sandbox) == (None, None)
    assert not (rig.folder / "skillyard-out").exists()


def test_stream_gives_stored_events_in_order_then_the_result(rig):
    rig.server.script(call("list_files"), say("All done."))

    async def main():
        async with rig.yard() as yard:
            return [event async for event in yard.stream("Go.")]

    events = asyncio.run(main())
    assert "".join(event.data.text for event in events if event.type == "text") == "All done."
    assert (events[-1].type, events[-1].data.output) == ("result", "All done.")
    with rig.yard() as yard:
        assert [event for event in events if event.seq] == yard.runs.events(events[0].run_id)
        assert yard.runs.result(events[0].run_id) == events[-1].data


def test_closing_a_stream_interrupts_its_run(rig):
    rig.interrupt_a_command()
    with rig.yard() as yard:
        assert [run.status for run in yard.runs.list()] == ["interrupted"]


def test_run_works_inside_a_running_loop(rig):
    async def notebook_cell():
        return rig.run()

    assert asyncio.run(notebook_cell()).output == "Done."


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (call("bush", command="ls"), "Did you mean 'bash'?"),
        (calls(("bash", '{"command": "touch x')), "JSON cannot be read"),
        (calls(("bash", "[]")), "not a JSON object"),
        (call("bash", line="touch x"), "bash takes: command, skill_id, timeout_s"),
        (call("bash", command=["touch", "x"]), "Expected `str`"),
        (Turn(calls=(("bash", '{"command": "touch x"}'),), cut=True), "did not run"),
        (load("nope"), "There is no skill 'nope'"),
        (call("read_file", path="nope"), "No such file"),
        (call("read_file", path="a\0b"), "not a path"),
    ],
)
def test_a_models_mistake_is_an_error_that_it_can_correct(rig, home, mistake, said):
    result = rig.run(mistake)
    assert (result.status, result.artifacts) == ("completed", [])
    [error] = rig.results
    assert error.is_error
    assert said in error.text
    assert str(home) not in error.text


@pytest.mark.parametrize(
    ("limits", "fix", "model_calls"),
    [
        ({"rounds": 2}, "--max-rounds", 2),
        ({"tool_calls": 2}, "--max-tool-calls", 3),
        ({"disclosed_bytes": 30}, "limits.disclosed_bytes", 2),
    ],
)
def test_a_limit_ends_the_run_and_what_was_made_arrives(rig, limits, fix, model_calls):
    write = call("write_file", path="made.txt", text="hi")
    result = rig.run(*[write] * 5, settings={"limits": limits})
    assert (result.status, result.error.code) == ("failed", "limit")
    assert fix in result.error.fix
    assert len(rig.server.requests) == model_calls
    assert delivered(result) == {"made.txt": "hi"}


def test_the_time_limit_ends_a_run_whose_model_hangs(rig):
    released = threading.Event()
    result = rig.run(
        lambda _: released.wait(60) and say(""), settings={"limits": {"run_seconds": 0.2}}
    )
    released.set()
    fix = f"Raise it with --timeout. To go on, give that to: skillyard runs resume {result.run_id}"
    assert (result.error.code, result.error.fix) == ("limit", fix)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"files": ["nope.csv"]}, "file_not_found"),
        ({"skills": ["nope"]}, "skill_not_found"),
        ({"workspace": "nope"}, "workspace_not_found"),
        ({"workspace": "/"}, "workspace_invalid"),
        ({"out": "file/out"}, "folder_unwritable"),
        ({"prompt": " "}, "prompt_missing"),
        ({"settings": {"skill_dirs": ["nope"]}}, "skills_dir_not_found"),
        ({"settings": {"env": ["NOT_SET_ANYWHERE"]}}, "env_not_found"),
        ({"settings": {"disable_tools": ["nope"]}}, "tool_not_found"),
    ],
)
def test_bad_input_is_refused_before_there_is_a_run(rig, options, code):
    write_files(rig.folder, {"file": ""})
    with pytest.raises(SkillyardError) as caught:
        rig.run(**options)
    assert (caught.value.code, caught.value.bad_input) == (code, True)
    assert caught.value.fix
    assert rig.server.requests == rig.events == []


def test_inputs_are_copies_and_keep_distinct_names(rig):
    write_files(rig.folder, {"a/t.csv": "a", "b/t.csv": "b", "docs/x/y.txt": "y"})
    result = rig.run(
        bash("cat t.csv t-2.csv docs/x/y.txt; echo changed > t.csv"),
        files=["a/t.csv", "b/t.csv", "docs"],
    )
    assert rig.texts == ["aby\n[exit code 0]"]
    assert delivered(result) == {"t.csv": "changed\n"}
    assert (rig.folder / "a/t.csv").read_text() == "a"


def test_delivery_replaces_an_earlier_artifact_but_never_a_file_of_the_users(rig):
    write_files(rig.folder, {"out/mine.txt": "the user's"})
    rig.run(bash("echo 1 > report.txt"), out="out")
    result = rig.run(bash("echo 2 | tee report.txt mine.txt"), out="out")
    assert delivered(result) == {"mine-2.txt": "2\n", "report.txt": "2\n"}
    assert (rig.folder / "out/mine.txt").read_text() == "the user's"
    assert "mine.txt was there already, so the new one is mine-2.txt." in result.warnings


def test_the_users_own_workspace_is_changed_in_place(rig, each_backend):
    folder = write_files(rig.folder / "own", {"old.txt": "old", "same.txt": "same"})
    result = rig.run(bash("echo new >> old.txt; echo x > new.txt"), workspace=folder)
    assert result.out_dir == str(folder)
    assert delivered(result) == {"new.txt": "x\n", "old.txt": "oldnew\n"}
    assert sorted(path.name for path in folder.iterdir()) == ["new.txt", "old.txt", "same.txt"]


def test_only_regular_files_outside_caches_are_artifacts(rig):
    canary = write_files(rig.folder, {"canary": "secret"}) / "canary"
    result = rig.run(
        bash(
            f"ln -s {canary} link; ln -s {canary.parent} folder; mkfifo pipe; touch empty;"
            "mkdir -p .git node_modules __pycache__ env; touch {.git,node_modules,__pycache__}/x;"
            "touch env/pyvenv.cfg"
        )
    )
    assert delivered(result) == {"empty": ""}


def test_artifacts_past_the_limit_are_named(rig):
    result = rig.run(bash("touch a b c"), settings={"limits": {"artifact_files": 2}})
    assert list(delivered(result)) == ["a", "b"]
    assert any(
        "limits.artifact_files" in text and text.endswith(": c.") for text in result.warnings
    )


def test_an_input_keeps_its_execute_bit_and_what_is_not_copied_is_named(rig):
    files = {"go": "#!/bin/sh\necho ran", ".git/HEAD": "", "node_modules/a": ""}
    (write_files(rig.folder / "repo", files) / "go").chmod(0o755)
    (rig.folder / "hollow").mkdir()
    result = rig.run(bash("repo/go"), files=["repo", "hollow"])
    assert rig.texts == ["ran\n[exit code 0]"]
    assert "repo is copied without .git, node_modules" in result.warnings[0]
    assert "hollow has no files" in result.warnings[1]


def test_an_input_that_the_users_folder_has_already_is_not_copied_again(rig):
    own = write_files(rig.folder / "own", {"d.csv": "theirs"})
    write_files(rig.folder, {"d.csv": "given", "more/e": "e"})
    for _ in range(2):
        rig.run(files=["d.csv", "more"], workspace=own)
    assert sorted(path.name for path in own.iterdir()) == ["d-2.csv", "d.csv", "more"]


def test_a_read_only_run_may_copy_no_input_into_the_users_folder(rig):
    own = write_files(rig.folder / "own", {"a": ""})
    write_files(rig.folder, {"d.csv": ""})
    with pytest.raises(SkillyardError, match="read-only run cannot copy"):
        store_inputs(["d.csv"], own, None, [], True, Limits())


def test_a_folder_whose_name_a_file_has_is_delivered_beside_it(rig):
    rig.skill("s")
    out = write_files(rig.folder / "o", {"d": "theirs"})
    make = "mkdir -p d/e; echo 1 > d/e/x; echo 2 > s; echo 3 > $SKILL_DIR/x"
    result = rig.run(load("s"), bash(make), out=out)
    assert delivered(result) == {"d-2/e/x": "1\n", "s": "2\n", "s-2/x": "3\n"}
    assert (result.status, (out / "d").read_text()) == ("completed", "theirs")


def test_what_was_delivered_before_an_error_is_reported(rig):
    longest = "z" * 255  # so that there is no name beside it
    out = write_files(rig.folder / "o", {longest: "theirs"})
    result = rig.run(bash(f"echo 1 | tee a {longest}"), out=out)
    assert (result.status, delivered(result)) == ("failed", {"a": "1\n"})


def test_a_read_only_run_copies_nothing_into_the_users_folder(rig):
    folder = write_files(rig.folder, {"own/x": "", "d.csv": ""}) / "own"
    with pytest.raises(SkillyardError) as caught:
        rig.run(files=["d.csv"], workspace=folder, settings={"read_only": True})
    assert (caught.value.code, list(folder.iterdir())) == ("workspace_read_only", [folder / "x"])
