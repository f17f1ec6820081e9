"""A turn works only on what is new in its session, and still sees all that the ledger has."""

from collections import Counter

import pytest

from skillyard.agent import asking, memories
from skillyard.api.yard import services_of
from skillyard.core.aio import block_on
from skillyard.models.wire import codec
from skillyard.runtime import history
from skillyard.storage import event_rows
from tests.support.model_server import call, raw, say

NO_SANDBOX = {"disable_tools": ["bash"]}


@pytest.fixture
def work(monkeypatch):
    """Counts the events that are read from the ledger, and the messages that are gone through."""
    counts = Counter()

    def count(module, name, amount=lambda *_: 1):
        real = getattr(module, name)

        def counted(*arguments):
            counts[name] += amount(*arguments)
            return real(*arguments)

        monkeypatch.setattr(module, name, counted)

    count(event_rows, "decode")
    count(codec, "to_json")
    count(memories, "_mentions", lambda messages, start: len(messages) - start)
    count(asking, "_count_words", lambda messages, start: len(messages) - start)
    monkeypatch.setattr(asking, "_SMALLEST_WINDOW", 0)
    return counts


def turn(rig, yard, session=None, prompt="Next.", **options):
    rig.server.script(call("list_files"), say("Done."))
    result = yard.run(prompt, session=session, **options)
    assert result.status == "completed"
    return result.session_id


def words(rig):
    """What the user has said, by the last request."""
    said = (each for each in rig.server.requests[-1]["messages"] if each["role"] == "user")
    return [each["content"].split()[-1] for each in said]


@pytest.mark.parametrize("bot", [None, "ada"])
def test_a_later_turn_does_no_more_work_than_an_early_one(rig, work, bot):
    rig.bot("ada")
    with rig.yard(**NO_SANDBOX) as yard:
        session, amounts = turn(rig, yard, bot=bot), []
        for _ in range(5):
            work.clear()
            turn(rig, yard, session)
            amounts.append(dict(work))
    assert amounts[1] == amounts[4] and len(amounts[4]) == (4 if bot else 3)
    assert amounts[4]["to_json"] == 4  # the last answer, the task, a call and its result
    assert len(words(rig)) == 6


def test_a_turn_sees_what_another_process_did_in_between(rig):
    with rig.yard(**NO_SANDBOX) as ours, rig.yard(**NO_SANDBOX) as theirs:
        session = turn(rig, ours, prompt="one")
        for yard, word in ((ours, "two"), (theirs, "three"), (ours, "four")):
            turn(rig, yard, session, word)
    assert words(rig) == ["one", "two", "three", "four"]


def test_a_turn_sees_the_rest_of_a_run_that_went_on_after_it_was_cached(rig):
    with rig.yard(**NO_SANDBOX, ask=["write_file"]) as yard:
        rig.server.script(call("write_file", path="a.txt", text="a"), say("Written."))
        waiting = yard.run("one")
        services = services_of(yard)
        block_on(services.history.read(services.ledger, waiting.session_id, whole=True))
        yard.runs.approve(waiting.run_id)
        turn(rig, yard, waiting.session_id, "two")
    assert "Written." in [each["content"] for each in rig.server.requests[-1]["messages"]]


def test_a_session_that_was_deleted_and_restored_is_not_taken_for_the_old_one(rig):
    """SQLite gives the new runs the numbers of the deleted ones."""
    rig.bot("ada")
    with rig.yard(**NO_SANDBOX) as ours, rig.yard(**NO_SANDBOX) as theirs:
        session = turn(rig, ours, prompt="one", bot="ada")
        ours.bots.export("ada", "backup")
        for word in ("deleted", "three"):
            turn(rig, ours, session, word)
        theirs.bots.remove("ada", delete_data=True)
        theirs.bots.import_("backup")
        turn(rig, theirs, session, "two")
        turn(rig, ours, session, "three")
    assert words(rig) == ["one", "two", "three"]


def test_a_full_cache_drops_the_session_that_was_used_longest_ago(rig, work, monkeypatch):
    monkeypatch.setattr(history, "CACHED_BYTES", 1)
    with rig.yard(**NO_SANDBOX) as yard:
        first, second, reads = turn(rig, yard, prompt="one"), turn(rig, yard), []
        for session in (first, second, first):
            work.clear()
            turn(rig, yard, session, "more")
            reads.append(work["decode"])
    assert reads[2] > reads[0] and words(rig) == ["one", "more", "more"]


def test_reasoning_that_held_a_secret_goes_back_whole_in_each_later_turn(rig, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", secret := "s3cret-3f9c27d1")
    message = {"content": "Done.", "reasoning_content": f"It is {secret}."}
    rig.server.script(raw({"choices": [{"message": message, "finish_reason": "stop"}]}))
    with rig.yard(**NO_SANDBOX, secrets=["CRM_TOKEN"]) as yard:
        first = yard.run("one", on_event=rig.events.append)
        for _ in range(2):
            turn(rig, yard, first.session_id)
    sent = [each["messages"][2]["reasoning_content"] for each in rig.server.requests[1:]]
    assert sent == [f"It is {secret}."] * 4 and secret not in repr(rig.events)
