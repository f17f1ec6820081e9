import json

import apsw
import pytest

from skillyard import Scope, SkillyardError
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, delivered, load, write_files

RESOURCE = call("skill_read_resource", skill_id="notes", resource_ref="ref.md")


def test_c_goes_on_with_the_history_and_the_workspace(rig):
    rig.server.script(bash("echo one > a"), say("First."), bash("cat a > b"), say("Second."))
    first = rig.json("run", "One.", *rig.flags)
    second = rig.json("run", "Two.", "-c", *rig.flags)
    assert second["session_id"] == first["session_id"]
    assert [artifact["path"] for artifact in second["artifacts"]] == ["b"]
    earlier, later = rig.server.requests[1]["messages"], rig.server.requests[2]["messages"]
    assert later == [
        *earlier,
        {"role": "assistant", "content": "First."},
        {"role": "user", "content": "Two."},
    ]
    [listed] = rig.json("sessions", "list")["sessions"]
    assert (listed["title"], listed["run_count"]) == ("One.", 2)
    shown = rig.json("sessions", "show", first["session_id"])["runs"]
    assert [(run["title"], run["output"]) for run in shown] == [
        ("One.", "First."),
        ("Two.", "Second."),
    ]


def test_a_skill_stays_loaded_until_it_changes(rig):
    folder = rig.skill("notes", files={"ref.md": "old"})
    session = rig.run(load("notes"), bash("true")).session_id
    rig.run(RESOURCE, bash("cat ref.md"), session=session)
    assert rig.texts == ["old", "old\n[exit code 0]"]
    (folder / "ref.md").write_text("new")
    result = rig.run(RESOURCE, load("notes"), bash("cat ref.md"), session=session)
    assert "not loaded" in rig.texts[0]
    assert (rig.texts[2], result.artifacts) == ("new\n[exit code 0]", [])
    assert [fact.name for fact in rig.facts("skill.reset")] == ["notes"]
    assert "These skills have changed" in rig.sent(-1)


@pytest.mark.embedded
def test_with_the_disclosure_events_removed_the_resource_is_refused(rig, home):
    rig.skill("notes", files={"ref.md": "text"})
    session = rig.run(load("notes"), RESOURCE).session_id
    apsw.Connection(str(home / "ledger.db")).execute(
        "DELETE FROM events WHERE type = 'skill.loaded'"
    )
    rig.run(RESOURCE, session=session)
    assert "not loaded" in rig.texts[0]


@pytest.mark.parametrize("protocol", ["openai-chat", "openai", "anthropic"])
def test_after_a_failed_turn_any_model_gets_a_result_for_every_call(rig, protocol):
    two = calls(("list_files", {}), ("bash", {"command": "true"}))
    first = rig.run(two, settings={"limits": {"tool_calls": 1}})
    assert first.status == "failed"
    assert (
        rig.run(session=first.session_id, settings={"model": f"{protocol}:other"}).output == "Done."
    )
    sent = json.dumps(rig.server.requests[-1])
    assert (sent.count('"call_1_0"'), sent.count('"call_1_1"'), sent.count("did not run")) == (
        2,
        2,
        1,
    )


def test_a_new_turn_cancels_an_interrupted_run_and_keeps_its_doubt(rig):
    rig.interrupt_a_command()
    with rig.yard() as yard:
        [first] = yard.runs.list()
        rig.run(session=first.session_id)
        assert [run.status for run in yard.runs.list()] == ["completed", "cancelled"]
        assert any("unknown" in warning for warning in yard.runs.result(first.run_id).warnings)
    assert "outcome is unknown" in rig.server.requests[-1]["messages"][-2]["content"]


def test_another_scope_sees_and_changes_nothing(rig):
    first = rig.run(bash("true"), settings={"ask": ["bash"]})
    with rig.yard(scope=Scope(tenant="other")) as yard:
        assert yard.runs.list() == yard.sessions.list() == []
        runs = (
            yard.runs.result,
            yard.runs.events,
            yard.runs.resume,
            yard.runs.approve,
            yard.runs.cancel,
        )
        sessions = (
            yard.sessions.show,
            yard.sessions.delete,
            lambda name: yard.run("x", session=name),
        )
        for actions, name in ((runs, first.run_id), (sessions, first.session_id)):
            for action in actions:
                with pytest.raises(SkillyardError, match="There is no"):
                    action(name)


@pytest.mark.slow
@pytest.mark.embedded
def test_gc_frees_what_a_deleted_session_held_and_nothing_else(rig, home):
    rig.skill("notes", "x" * 20_000, files={"ref.md": "text"})
    write_files(rig.folder, {"in.txt": "input"})
    kept = rig.run(
        load("notes"), bash("echo kept > a"), files=["in.txt"], settings={"scope": Scope(user="u")}
    )
    blobs = set(home.glob("blobs/*/*"))
    gone = rig.run(bash("echo gone > a; mkdir d; chmod 0 d"))
    write_files(home, {"blobs/partial-1": "12", "sessions/ses_dead/workspace/x": "123"})
    rig.json("sessions", "delete", gone.session_id)
    assert rig.json("gc")["freed_bytes"] == {"blobs": 7, "workspaces": 3, "caches": 0, "events": 0}
    assert set(home.glob("blobs/*/*")) == blobs
    assert [path.name for path in (home / "sessions").iterdir()] == [kept.session_id]
    assert delivered(gone) == {"a": "gone\n"}


def test_gc_spares_new_blobs_while_any_run_is_under_way(rig, home):
    def sweep(_):
        write_files(home, {"blobs/ab/cd": "not yet in an event"})
        return say(str(rig.json("gc")["freed_bytes"]["blobs"]))

    assert rig.run(sweep).output == "0"


def test_c_keeps_to_the_project_that_it_is_run_in(rig, monkeypatch):
    rig.run()
    monkeypatch.chdir(write_files(rig.folder / "other", {"x": ""}))
    assert (
        rig.json("run", "Go.", "-c", *rig.flags, status=2)["error"]["code"] == "session_not_found"
    )
