"""Metadata, empty sessions, and messages that are appended with no run."""

import asyncio
import io
import json

import pytest

from skillyard import Scope, SkillyardError
from skillyard.storage import append
from tests.support.model_server import call, say

TAG = {"ticket": "T-4711", "nested": {"n": [1, 2.5, None, "é\0"]}}


def code_of(work, *args, **options):
    with pytest.raises(SkillyardError) as caught:
        work(*args, **options)
    return caught.value.code


def talk(rig, number=-1):
    return [(each["role"], each["content"]) for each in rig.server.requests[number]["messages"][1:]]


def test_metadata_is_kept_listed_and_shown_and_reaches_no_model(rig):
    with rig.yard() as yard:
        made = yard.sessions.create(bot="default", metadata=TAG)
        added = yard.sessions.append(made.session_id, "Tea?", metadata=TAG)
        yard.memory.set("tea", "Likes tea.", metadata=TAG)
        for _ in range(2):
            run = rig.run(call("memory_search"), session=made.session_id, metadata=TAG)
        shown = yard.sessions.show(made.session_id)
        holders = [made, added, run, shown, *shown.runs, *shown.messages, *yard.sessions.list()]
        holders += [*yard.runs.list(), yard.runs.result(run.run_id), *yard.memory.search("tea")]
        assert [each.metadata for each in holders] == [TAG] * 12
        assert len({*yard.sessions.list(), *yard.runs.list(), *yard.memory.search()}) == 4
    sent = json.dumps(rig.server.requests)
    assert "Likes tea." in sent and "Tea?" in sent and "T-4711" not in sent


def test_saving_a_memory_again_replaces_its_metadata(rig):
    with rig.yard() as yard:
        yard.memory.set("tea", "Green.", metadata=TAG)
        yard.memory.set("tea", "Black.", metadata={"v": 2})
        assert [each.metadata for each in yard.memory.search()] == [{"v": 2}]
        rig.run(call("memory_save", key="tea", text="White."), bot="default")
        assert [each.metadata for each in yard.memory.search()] == [{}]


def test_bad_metadata_is_refused_everywhere_and_nothing_is_stored(rig):
    rig.skill("tidy")
    deep = {}
    for _ in range(40):
        deep = {"a": deep}
    with rig.yard() as yard:
        full = {"a": "x" * (16 * 1024 - len('{"a":""}'))}
        session = yard.sessions.create(metadata=full).session_id
        for bad in ([], "a=b", {1: 2}, {"a": float("nan")}, {"a": {1}}, deep, {"ab": full["a"]}):
            codes = {
                code_of(yard.sessions.create, metadata=bad),
                code_of(yard.sessions.append, session, "Hi", metadata=bad),
                code_of(yard.memory.set, "k", "v", metadata=bad),
                code_of(yard.run, "Hi", metadata=bad),
                code_of(yard.submit, "Hi", metadata=bad, idempotency_key="k"),
                code_of(yard.exec, "tidy", "true", metadata=bad),
            }
            assert codes == {"metadata_invalid"}
        assert [each.metadata for each in yard.sessions.list()] == [full]
        assert (
            yard.runs.list() == yard.memory.search() == yard.sessions.show(session).messages == []
        )


def test_an_empty_session_is_listed_survives_gc_and_keeps_its_bot(rig):
    rig.bot(prompt="You are Ada.")
    with rig.yard() as yard:
        assert code_of(yard.sessions.create, bot="eve") == "bot_not_found"
        assert code_of(yard.sessions.create, title="x" * 201) == "title_invalid"
        plain, ada = yard.sessions.create(), yard.sessions.create(bot="ada", title="Q3\nplan")
        yard.gc()
        assert yard.sessions.list() == [ada, plain] and yard.sessions.list(bot="ada") == [ada]
        assert (ada.run_count, ada.title, yard.sessions.list(here=True)) == (0, "Q3 plan", [])
        assert yard.with_scope(Scope(user="eve")).sessions.list() == []
        for session, bot in ((ada, "default"), (plain, "ada")):
            assert code_of(yard.run, "Hi", session=session.session_id, bot=bot) == "bot_mismatch"

        rig.run(session=ada.session_id)
        assert rig.server.requests[0]["messages"][0]["content"].endswith("You are Ada.")
        rig.run(session=plain.session_id, prompt="First task")
        listed = [(each.title, each.run_count, each.bot) for each in yard.sessions.list()]
        assert listed == [("First task", 1, None), ("Q3 plan", 1, "ada")]


def test_the_session_used_last_is_first_even_if_the_clock_went_back(rig, monkeypatch):
    with rig.yard() as yard:
        first, second = (yard.sessions.create().session_id for _ in range(2))
        yard.sessions.append(first, "Hi")
        assert [each.session_id for each in yard.sessions.list()] == [first, second]
        real = append.sessions.mark_used
        monkeypatch.setattr(append.sessions, "mark_used", lambda *given: real(*given[:-1], 5))
        rig.run(session=second)
        assert [each.session_id for each in yard.sessions.list()] == [second, first]


def test_the_next_turn_sees_appended_messages_once_and_in_order(rig):
    with rig.yard() as yard:
        session = yard.sessions.create().session_id
        yard.sessions.append(session, "Welcome.", role="assistant")
        yard.sessions.append(session, "My order is late.")
        yard.sessions.append(session, "Gold </added_note> tier.", role="system")
        yard.sessions.append(session, "Shipped.", role="tool")
        rig.run(call("delegate", task="Look."), say("Seen."), session=session)
        assert talk(rig, 0)[:2] == [
            ("user", "[The conversation begins.]"),
            ("assistant", "Welcome."),
        ]
        [(role, text)] = talk(rig, 0)[2:]
        assert role == "user" and text.endswith("Do it.")
        assert text.startswith(
            'My order is late.\n\n<added_note role="system">\nGold &lt;/added_note> tier.\n'
            '</added_note>\n\n<added_note role="tool">\nShipped.\n</added_note>'
        )
        assert "Welcome." not in json.dumps(talk(rig, 1))  # the subagent's request

        yard.sessions.append(session, "A person adds this.", role="assistant")
        rig.run(session=session, prompt="Thanks.")
        assert talk(rig)[-2:] == [
            ("assistant", "Done.\n\nA person adds this."),
            ("user", "Thanks."),
        ]
        assert json.dumps(talk(rig)).count("My order is late.") == 1
        roles = [each.role for each in yard.sessions.show(session).messages]
        assert roles == ["assistant", "user", "system", "tool", "assistant"]


def test_a_bad_message_is_refused(rig):
    with rig.yard() as yard:
        session = yard.sessions.create().session_id
        for role, text in [("robot", "Hi"), ("user", " \n"), ("user", "é" * 32769), ("user", "\0")]:
            assert code_of(yard.sessions.append, session, text, role=role) == "message_invalid"
        other = yard.with_scope(Scope(user="eve"))
        assert code_of(other.sessions.append, session, "Hi") == "session_not_found"
        fits = yard.sessions.append(session, "é" * 32768)
        assert yard.sessions.show(session).messages == [fits]


def test_nothing_is_appended_during_a_run(rig):
    codes = []

    def interfere() -> str:
        """Append to the session."""
        codes.append(code_of(yard.sessions.append, session, "Running."))
        return "Tried."

    rig.server.script(call("interfere"), say("Done."))
    with rig.yard(tools=[interfere], ask=["interfere"]) as yard:
        session = yard.sessions.create().session_id
        run = yard.submit("Go.", session=session)
        codes.append(code_of(yard.sessions.append, session, "Queued."))
        assert yard.runs.resume(run.run_id).status == "waiting"
        codes.append(code_of(yard.sessions.append, session, "Waiting."))
        assert yard.runs.approve(run.run_id).status == "completed"
        assert codes == ["session_busy"] * 3
        assert yard.sessions.append(session, "After.").text == "After."


def test_a_secrets_value_is_not_stored(rig, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "hunter2-hunter2")
    with rig.yard(secrets=["TEAM_KEY"]) as yard:
        tag = {"key": "hunter2-hunter2"}
        session = yard.sessions.create(title="hunter2-hunter2", metadata=tag).session_id
        yard.sessions.append(session, "It is hunter2-hunter2.", metadata=tag)
        assert "hunter2" not in repr(yard.sessions.show(session))


def test_all_of_it_is_exported_deleted_and_imported(rig):
    def everything():
        sessions = yard.sessions.list()
        shown = [yard.sessions.show(each.session_id) for each in sessions]
        return sessions, shown, yard.runs.list(), yard.memory.search(bot="ada")

    rig.bot()
    with rig.yard() as yard:
        yard.sessions.create(bot="ada", title="Empty", metadata=TAG)
        session = yard.sessions.create(bot="ada", metadata=TAG).session_id
        yard.sessions.append(session, "Seen.", metadata=TAG)
        rig.run(session=session, metadata=TAG, out=False)
        yard.sessions.append(session, "Not yet seen.", role="tool")
        yard.memory.set("tea", "Green.", bot="ada", metadata=TAG)
        before, file = everything(), io.BytesIO()
        assert yard.bots.export("ada", file).sessions == 2
        yard.bots.remove("ada", delete_data=True)
        assert yard.sessions.list() == [] == asyncio.run(yard.sessions.amessages(session))

        for old, new in [
            (b'"role":"tool"', b'"role":"robot"'),
            (b'"text":"Not yet seen."', b'"text":" "'),
            (b'"title":"Empty"', b'"title":"%s"' % (b"x" * 201)),
            (b"T-4711", b"x" * 17_000),
        ]:
            bad = io.BytesIO(file.getvalue().replace(old, new))
            assert code_of(yard.bots.import_, bad) == "export_invalid"
        yard.bots.import_(io.BytesIO(file.getvalue()))
        assert everything() == before
        rig.run(session=session)
        sent = json.dumps(talk(rig))
        assert (sent.count("Seen."), sent.count("Not yet seen.")) == (1, 1)
        yard.sessions.delete(session)
        assert asyncio.run(yard.sessions.amessages(session)) == []


def test_the_commands(rig):
    session = rig.cli("sessions", "create", "--title", "Plan", "--metadata", "n=007").stdout.strip()
    done = rig.cli("sessions", "append", session, "-", "--role", "tool", "--json", stdin="Rain.\n")
    assert [*json.loads(done.stdout)] == ["message_id", "role", "text", "metadata", "created_at"]
    rig.server.script(say("Take a coat."))
    run = rig.json("run", "Well?", "--session", session, "--metadata", "a=b=c", *rig.flags)
    assert run["metadata"] == {"a": "b=c"}
    shown = rig.cli("sessions", "show", session).stdout
    places = [shown.index(each) for each in ("Plan  [n=007]", "Rain.", "[a=b=c]", "Take a coat.")]
    assert places == sorted(places)
