"""A model's server that is down is no fault of the run, and nor is a limit that can be raised."""

import asyncio
import re

import pytest

from skillyard import Skillyard, SkillyardError
from skillyard.models import transport
from tests.agent.test_subagents import Team, delegate
from tests.support.model_server import ModelServer, call, error, judged, say
from tests.support.rig import bash, delivered

DOWN = error(503, "Overloaded", {"retry-after": "3600"})
FAULTS = {
    "model_unavailable": DOWN,
    "rate_limited": error(429, headers={"retry-after": "3600"}),
    "model_quota": error(429, code="insufficient_quota"),
    "model_auth": error(401),
}


def write(name, text="A"):
    return call("write_file", path=name, text=text)


def failing_once(reply):
    attempts = iter([None, reply])

    async def attempt():
        if answer := next(attempts):
            return answer
        raise SkillyardError("model_unavailable", "It is down.")

    return attempt


@pytest.fixture
def yard(rig):
    with rig.yard() as yard:
        yield yard


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_interrupts_a_run_with_work_to_lose_and_fails_one_without(rig, yard, code):
    rig.server.script(FAULTS[code], write("a.txt"), FAULTS[code], say("Done."))
    first, second = yard.run("Go."), yard.run("Go.")
    assert (first.status, first.error.code) == ("failed", code)
    assert (second.status, second.error.code) == ("interrupted", code)
    assert second.error.fix.endswith(f"skillyard runs resume {second.run_id}")
    assert yard.runs.result(second.run_id) == second
    assert [run.run_id for run in yard.runs.list(status="interrupted")] == [second.run_id]
    done = yard.runs.resume(second.run_id)
    assert (done.status, done.error, len(rig.server.requests)) == ("completed", None, 4)


def test_files_are_delivered_at_the_outage_and_brought_up_to_date_at_the_end(rig, yard):
    rig.server.script(bash("echo 1 >>log; echo >scratch; echo k >kept"), DOWN)
    stopped = yard.run("Go.")
    assert delivered(stopped) == {"kept": "k\n", "log": "1\n", "scratch": "\n"}
    assert b"".join(yard.runs.artifact(stopped.run_id, "log")) == b"1\n"
    rig.server.script(DOWN, bash("echo 2 >>log; rm scratch"), say("Done."))
    assert delivered(yard.runs.resume(stopped.run_id)) == delivered(stopped)
    done = yard.runs.resume(stopped.run_id)
    assert (delivered(done), done.warnings) == ({"kept": "k\n", "log": "1\n2\n"}, [])


@pytest.mark.parametrize("stop", [[DOWN], []], ids=["outage", "limit"])
def test_changes_to_ones_own_folder_add_up_over_a_stop_and_are_undone_as_one(rig, stop):
    (folder := rig.folder / "own").mkdir()
    rig.server.script(write("a.txt"), *stop, write("b.txt"), say("Done."))
    with rig.yard(limits={"rounds": 1 + len(stop)}) as yard:
        stopped = yard.run("Go.", workspace=folder)
        assert [each.path for each in stopped.changes] == ["a.txt"]
        done = yard.runs.resume(stopped.run_id, limits={"rounds": 9})
        assert [each.path for each in done.changes] == ["a.txt", "b.txt"]
        assert sorted(yard.runs.undo(done.run_id).restored) == ["a.txt", "b.txt"]


def test_a_subagents_outage_is_no_result_for_its_parent(rig):
    team = Team(BOSS=[delegate("CHILD"), "Done."], CHILD=[failing_once("Found.")])
    with Skillyard(team, skill_dirs=[rig.skills]) as yard:
        stopped = yard.run("BOSS")
        assert (stopped.status, len(team.requests["BOSS"])) == ("interrupted", 1)
        assert yard.runs.resume(stopped.run_id).warnings == []
    assert [each.text for each in team.results("BOSS")] == ["Found."]


def test_a_subagent_that_met_a_limit_goes_on_when_that_is_raised(rig):
    from skillyard.testing import call

    team = Team(BOSS=[delegate("CHILD"), "Done."], CHILD=[call("list_files"), "Found."])
    with Skillyard(team, skill_dirs=[rig.skills], limits={"rounds": 2}) as yard:
        assert yard.runs.resume(yard.run("BOSS").run_id, limits={"rounds": 4}).output == "Done."
    assert [each.text for each in team.results("BOSS")] == ["Found."]


def test_a_map_collects_no_outage_and_lets_a_command_under_way_finish(rig):
    yes = {"type": "object", "properties": {"ok": {"type": "boolean", "description": "Fine?"}}}
    judge = {"node": "judge", "label": "j", "out": "Yes", "as": "j", "state": {"n": "{item}"}}
    each = {"node": "map", "label": "m", "itemsPath": "items", "as": "m", "body": judge}
    each |= {"onItemFailure": "collect", "maxConcurrency": 1}
    slow = {"node": "call", "label": "s", "via": "shell", "as": "s", "deadline_s": 30}
    slow |= {"command": "sleep 0.3; echo ran >>log"}
    document = {"v": 2, "name": "w", "schemas": {"Yes": yes | {"required": ["ok"]}, "Any": {}}}
    document |= {"output": {"schemaId": "Any", "path": "m"}}
    document |= {"root": {"node": "parallel", "label": "p", "branches": [each, slow]}}
    rig.server.script(judged(ok=True), DOWN, judged(ok=False), judged(ok=True))
    with rig.yard(allow_shell=True) as yard:
        stopped = yard.workflows.run(document, {"items": [1, 2, 3]})
        assert (stopped.status, len(rig.server.requests)) == ("interrupted", 2)
        done = yard.runs.resume(stopped.run_id)
    assert done.output == [{"ok": True}, {"ok": False}, {"ok": True}]
    assert (delivered(done), done.warnings) == ({"log": "ran\n"}, [])


def test_another_model_takes_over_and_gets_no_key_of_the_old_server(rig, monkeypatch):
    monkeypatch.setenv("FIRST_KEY", "the-first-servers-key")
    rig.server.script(bash("echo 1 >>log"), DOWN)
    with rig.yard(api_key_env="FIRST_KEY") as yard, ModelServer(DOWN, say("Done.")) as other:
        run_id = yard.run("Go.").run_id
        again = yard.runs.resume(run_id, model="anthropic:other", base_url=other.url)
        assert again.status == "interrupted"
        done = yard.runs.resume(run_id)  # the change was recorded
        prepared = [x.data.action for x in yard.runs.events(run_id) if x.type == "effect.prepared"]
    assert (done.output, delivered(done)) == ("Done.", {"log": "1\n"})
    assert [request["model"] for request in other.requests] == ["other", "other"]
    assert prepared[-1].model == "anthropic:other"
    assert "first-servers" in str(rig.server.headers) and "first-servers" not in str(other.headers)


def test_a_mistake_in_a_resume_loses_nothing(rig, yard):
    rig.server.script(write("a.txt"), DOWN, error(404, "No such model"), say("Done."))
    run_id = yard.run("Go.").run_id
    for wrong in ({"model": "nobody:x"}, {"limits": {"rounds": 0}}, {"limits": {"round": 5}}):
        with pytest.raises(SkillyardError) as refusal:
            yard.runs.resume(run_id, **wrong)
        assert refusal.value.bad_input
    typo = yard.runs.resume(run_id, model="openai-chat:typo")
    assert (typo.status, typo.error.code) == ("interrupted", "model_not_found")
    assert yard.runs.resume(run_id, model="openai-chat:right").output == "Done."


@pytest.mark.parametrize(
    ("limit", "bot"),
    [
        ({"rounds": 1}, "ada"),
        ({"tool_calls": 1}, None),
        ({"tokens": 15}, None),
        ({"cost_usd": 1e-6}, None),
        ({"run_seconds": 1e-9}, None),
    ],
)
def test_a_run_that_a_limit_failed_goes_on_once_that_is_raised(rig, limit, bot):
    [name] = limit
    if bot:
        rig.bot(bot)
    rig.server.script(write("a.txt"), write("b.txt", "B"), say("Done."))
    with rig.yard(limits=limit, prices={"openai-chat:test": {"input": 1, "output": 1}}) as yard:
        failed = yard.run("Go.", bot=bot)
        assert (failed.status, failed.error.code, failed.error.reason) == ("failed", "limit", name)
        assert yard.runs.resume(failed.run_id) == failed
        with pytest.raises(SkillyardError, match=name):
            yard.runs.resume(failed.run_id, limits={"shown_bytes": 999})
        done = yard.runs.resume(failed.run_id, limits={name: 100})
        assert yard.runs.result(failed.run_id) == done
    assert (done.status, done.error, len(rig.server.requests)) == ("completed", None, 3)
    assert delivered(done) == {"a.txt": "A", "b.txt": "B"}


def test_a_failed_run_cannot_go_on_once_it_is_undone_or_its_session_has_moved_on(rig):
    (folder := rig.folder / "own").mkdir()
    rig.server.script(write("a.txt"), say("Other."))
    with rig.yard(limits={"rounds": 1}) as yard:
        failed = yard.run("Go.", workspace=folder)
        yard.runs.undo(failed.run_id)
        with pytest.raises(SkillyardError, match="was undone"):
            yard.runs.resume(failed.run_id, limits={"rounds": 5})
        yard.run("Next.", session=failed.session_id)
        with pytest.raises(SkillyardError, match="has followed"):
            yard.runs.resume(failed.run_id, limits={"rounds": 5})


def test_an_import_takes_from_a_changed_run_what_it_takes_from_any(rig, monkeypatch):
    monkeypatch.setenv("THE_KEY", "a-key-of-this-host")
    rig.bot("ada")
    rig.server.script(write("a.txt"), write("b.txt"), say("Done."))
    with rig.yard(limits={"rounds": 1}) as yard:
        run_id = yard.run("Go.", bot="ada").run_id
        yard.runs.resume(run_id, limits={"rounds": 2}, api_key_env="THE_KEY")
        yard.bots.export("ada", file := rig.folder / "ada.jsonl")
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "elsewhere"))
    with rig.yard() as yard:
        yard.bots.import_(file)
        assert yard.runs.resume(run_id, limits={"rounds": 3}).output == "Done."
    assert ["a-key" in str(each) for each in rig.server.headers] == [False, True, False]


def test_a_wait_to_retry_is_in_the_stream_and_in_the_result_meanwhile(rig, yard, monkeypatch):
    rig.server.script(error(429, "Slow down", {"retry-after": "20"}), say("Done."))

    async def main():
        over = asyncio.Event()
        monkeypatch.setattr(transport, "sleep", lambda _: asyncio.wait_for(over.wait(), 20))
        async for event in yard.stream("Go."):
            if event.type == "model.retry":
                meanwhile = await yard.runs.aresult(event.run_id)
                over.set()
        return meanwhile, event.data

    meanwhile, result = asyncio.run(main())
    assert (meanwhile.status, meanwhile.retry.seconds, result.retry) == ("running", 20, None)
    assert "Slow down" in meanwhile.retry.error.message


def test_the_command_exits_1_and_names_the_resume_which_takes_a_model_and_limits(rig):
    rig.server.script(write("a.txt"), DOWN, say("Done."))
    stopped = rig.cli("run", "Go.", *rig.flags)
    assert stopped.returncode == 1 and "Overloaded" in stopped.stderr and "a.txt" in stopped.stderr
    run_id = re.search(r"skillyard runs resume (\w+)", stopped.stderr)[1]
    flags = ("-m", "openai-chat:other", "--max-rounds", 5, "--header", "X-Team=7")
    assert rig.json("runs", "resume", run_id, *flags)["output"] == "Done."
    assert (rig.server.requests[-1]["model"], rig.server.headers[-1]["x-team"]) == ("other", "7")


def test_chat_goes_on_with_resume_after_a_change_of_model(rig):
    rig.server.script(write("a.txt"), DOWN, say("Done."))
    done = rig.cli("chat", *rig.flags, stdin="Go.\n/model openai-chat:other\n/resume\n")
    assert (done.returncode, done.stdout) == (0, "Done.\n") and "/resume goes on" in done.stderr
    assert [each["model"] for each in rig.server.requests] == ["test", "test", "other"]
