import json

from hypothesis import given
from hypothesis import strategies as st

from skillyard.agent.compaction import Past, choose, show, size
from skillyard.core.events import ContextCompacted
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from tests.support.model_server import call, error, say
from tests.support.rig import load, write_files

TOO_LONG = error(
    400, "This model's maximum context length is 9 tokens", code="context_length_exceeded"
)
READ = call("read_file", path="big.txt")


def sizes(rig):
    return [len(json.dumps(request["messages"])) for request in rig.server.requests]


def test_a_refused_context_is_compacted_and_loaded_skills_survive(rig):
    rig.skill("notes", "Always rhyme.", {"ref.md": "text"})
    write_files(rig.folder, {"big.txt": "word " * 2000})
    resource = call("skill_read_resource", skill_id="notes", resource_ref="ref.md")
    result = rig.run(
        load("notes"), *[READ] * 6, TOO_LONG, resource, files=["big.txt"], prompt="My task."
    )
    assert (result.status, rig.texts[-1]) == ("completed", "text")
    assert sizes(rig)[8] < 0.6 * sizes(rig)[7]
    retried = json.dumps(rig.server.requests[8])
    assert (
        '<loaded_skill name="notes">\nAlways rhyme.'
        in rig.server.requests[8]["messages"][1]["content"]
    )
    assert retried.count("My task.") == 1
    assert "you called read_file" in retried

    rig.run(session=result.session_id)
    before, after = (request["messages"] for request in rig.server.requests[-2:])
    assert after[: len(before)] == before


def test_a_known_window_is_compacted_before_it_is_full(rig):
    write_files(rig.folder, {"big.txt": "word " * 2000})
    rig.run(READ, READ, files=["big.txt"], settings={"context_tokens": 16})
    assert max(sizes(rig)) < 10_000


def test_a_context_that_cannot_shrink_is_a_clear_failure(rig):
    result = rig.run(TOO_LONG, say("never"))
    assert (result.error.code, len(rig.server.requests)) == ("context_too_long", 1)


def test_the_users_words_outlast_every_compaction(rig):
    write_files(rig.folder, {"big.txt": "word " * 2000})
    words = ["Never touch <b>\n\nthe ledger.", "Background. " * 100 + "Prices in euros."]
    session = None
    for prompt in words:
        session = rig.run(prompt=prompt, session=session).session_id
    rig.run(*[READ, READ, READ, TOO_LONG] * 3, files=["big.txt"], session=session)
    shown = "".join(message["content"] or "" for message in rig.server.requests[-1]["messages"])
    assert len(rig.facts("context.compacted")) == 3
    assert [shown.count(each) for each in words] == [1, 1]


def test_when_nothing_else_is_left_the_longest_words_are_cut_with_a_warning(rig):
    session = rig.run(prompt="Be brief.").session_id
    rig.run(prompt="Start. " + "Background. " * 2000 + "End.", session=session)
    result = rig.run(TOO_LONG, prompt="Go on.", session=session)
    shown = rig.server.requests[-1]["messages"][1]["content"]
    assert all(each in shown for each in ("Be brief.", "Start.", "left out", "End.", "Go on."))
    assert "Your earlier messages had to be cut" in result.warnings[-1]


def test_a_stored_history_does_not_depend_on_how_compactions_are_chosen(rig, monkeypatch):
    write_files(rig.folder, {"big.txt": "word " * 2000})
    session = rig.run(READ, READ, READ, TOO_LONG, files=["big.txt"]).session_id
    monkeypatch.delattr("skillyard.agent.compaction._choices")
    rig.run(session=session)
    before, after = (request["messages"] for request in rig.server.requests[-2:])
    assert after[: len(before)] == before


@given(
    st.lists(st.integers(1, 3000), max_size=5),
    st.lists(st.lists(st.integers(0, 3000), max_size=3), max_size=12),
)
def test_compactions_end_and_cut_the_users_words_last(turns, rounds):
    messages, words = [], {}
    for text in [*("w" * length for length in turns), "task"]:
        words[len(messages)] = text
        messages += [UserMessage(f"catalog {text}"), AssistantMessage("its answer")]
    messages.pop()
    for number, lengths in enumerate(rounds):
        made = tuple(ToolCall(f"{number}.{at}", "tool", "{}") for at in range(len(lengths)))
        messages.append(AssistantMessage("text", made))
        messages += [
            ToolResult(c.id, "x" * length) for c, length in zip(made, lengths, strict=True)
        ]
    past, kept = Past(messages, words, max(words), {"notes": "Always rhyme."}), ContextCompacted()
    while kept := choose(past, kept, size(show(past, kept))):
        compacted = show(past, kept)
        assert_well_formed(compacted, messages[past.opening])
        if kept.words_bytes or kept.words_from:
            assert sum(isinstance(each, AssistantMessage) for each in compacted) <= 1
            assert all(len(each.text) <= 400 for each in compacted if isinstance(each, ToolResult))
        else:
            assert all(any(text in each.text for each in compacted) for text in words.values())


def assert_well_formed(compacted, opening):
    """The task and the skill stay, and no call is parted from its result."""
    assert isinstance(compacted[0], UserMessage)
    assert compacted.count(opening) == sum("Always rhyme." in m.text for m in compacted) == 1
    owed = []
    for message in compacted:
        if isinstance(message, ToolResult):
            assert message.call_id == owed.pop(0)
        else:
            assert owed == []
            owed = [each.id for each in getattr(message, "calls", ())]
    assert owed == []
