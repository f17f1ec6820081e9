import pytest

from skillyard import Scope, SkillyardError, tool
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, delivered

COUNT = bash("echo x >> count")


def told(rig):
    return rig.server.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_a_run_waits_with_no_process_and_another_approves_it(rig):
    rig.server.script(COUNT, say("Done."))
    waiting = rig.json("run", "Go.", *rig.flags, "--ask", "bash", status=3)
    [request] = waiting["waiting"]
    assert (request["reason"], request["arguments"]) == ("approval", {"command": "echo x >> count"})
    assert rig.json("runs", "list")["runs"][0]["status"] == "waiting"
    assert rig.json("runs", "resume", waiting["run_id"], status=3) == waiting
    done = rig.json("runs", "approve", waiting["run_id"], "--request", request["request_id"])
    assert (done["status"], done["waiting"], done["artifacts"][0]["size"]) == ("completed", [], 2)
    assert (
        rig.json("runs", "approve", waiting["run_id"], status=2)["error"]["code"] == "not_waiting"
    )


def test_without_a_terminal_the_whole_call_and_the_ways_on_are_shown(rig):
    rig.server.script(bash("echo " + "x" * 500 + "\x1b[8m; rm y"))
    done = rig.cli("run", "Go.", *rig.flags, "--ask", "bash")
    assert done.returncode == 3
    assert "x" * 500 + "\\x1b[8m; rm y" in done.stderr
    assert "skillyard runs approve run_" in done.stderr


def test_an_approval_covers_one_call_and_a_denial_is_an_error_result(rig):
    first = rig.run(COUNT, COUNT, settings={"ask": ["bash"]})
    with rig.yard() as yard:
        second = yard.runs.approve(first.run_id)
        assert second.waiting[0].request_id != first.waiting[0].request_id
        done = yard.runs.deny(first.run_id, "Once is enough.")
    assert delivered(done) == {"count": "x\n"}
    assert told(rig) == "The user denied this call, so it did not run. Once is enough."


def test_authorize_sees_every_call_and_its_denial_holds(rig):
    seen = []

    async def authorize(call):
        seen.append((call.name, call.arguments, call.scope.user))
        return "deny" if call.name == "bash" else "allow"

    result = rig.run(
        call("list_files"), COUNT, settings={"authorize": authorize, "scope": Scope(user="u")}
    )
    assert seen == [("list_files", {}, "u"), ("bash", {"command": "echo x >> count"}, "u")]
    assert (result.artifacts, rig.results[1].is_error) == ([], True)


def test_an_authorize_that_gives_no_verdict_allows_nothing(rig):
    with pytest.raises(TypeError, match="'allow', 'deny' or 'ask'"):
        rig.run(COUNT, settings={"authorize": lambda call: None})
    assert rig.facts("command.ended") == []


def test_resumed_without_the_hosts_authorize_a_person_is_asked_instead(rig):
    def authorize(call):
        return "ask" if call.name == "bash" else "deny"

    first = rig.run(COUNT, call("write_file", path="x", text=""), settings={"authorize": authorize})
    with rig.yard() as yard:
        assert [request.tool for request in yard.runs.approve(first.run_id).waiting] == [
            "write_file"
        ]


def test_calls_that_wait_together_are_answered_one_by_one(rig):
    reads = calls(("list_files", {}), ("skill_catalog", {}), ("list_files", {"path": "a"}))
    first = rig.run(reads, settings={"ask": ["list_files"]})
    assert rig.texts == ["No skills."]
    with rig.yard() as yard:
        with pytest.raises(SkillyardError) as caught:
            yard.runs.approve(first.run_id)
        assert caught.value.code == "request_ambiguous"
        denied = yard.runs.deny(first.run_id, request_id=first.waiting[1].request_id)
        assert len(denied.waiting) == 1
        assert yard.runs.approve(first.run_id).status == "completed"


def test_installing_needs_approval_unless_it_was_allowed(rig):
    [request] = rig.run(call("install_packages", names=["anything"])).waiting
    assert (request.tool, request.arguments) == ("install_packages", {"names": ["anything"]})


def test_nobody_is_asked_about_a_call_that_could_only_fail(rig):
    calls = call("install_packages", names=["./x"]), call("bash", line="true")
    assert rig.run(*calls, settings={"ask": ["bash"]}).status == "completed"
    assert [result.is_error for result in rig.results] == [True, True]
    assert ("./x" in rig.texts[0], "Bad arguments" in rig.texts[1]) == (True, True)


def test_a_refusal_is_cut_like_any_other_result(rig):
    rig.run(call("bash", **{"x" * 100_000: 1}))
    assert "Bad arguments" in rig.texts[0] and len(rig.texts[0]) < 50_000


def test_a_run_whose_python_tool_is_gone_says_so_and_still_waits(rig):
    @tool
    def send(text: str) -> str:
        """Send it."""
        return "sent"

    first = rig.run(call("send", text="hi"), settings={"tools": [send], "ask": ["send"]})
    assert (
        rig.json("runs", "approve", first.run_id, status=1)["error"]["code"] == "tool_unavailable"
    )
    with rig.yard(tools=[send]) as yard:
        assert (yard.runs.approve(first.run_id).status, told(rig)) == ("completed", "sent")


def test_a_waiting_run_keeps_its_session_until_it_is_cancelled(rig):
    first = rig.run(call("write_file", path="made", text="x"), COUNT, settings={"ask": ["bash"]})
    with rig.yard() as yard:
        with pytest.raises(SkillyardError) as caught:
            yard.run("Next.", session=first.session_id)
        assert caught.value.code == "session_busy"
        cancelled = yard.runs.cancel(first.run_id)
        assert (cancelled.status, delivered(cancelled)) == ("cancelled", {"made": "x"})
        assert yard.run("Next.", session=first.session_id).status == "completed"
