import json

from hypothesis import given
from hypothesis import strategies as st

from skillyard.agent.compaction import compact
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


@given(st.lists(st.lists(st.integers(0, 3000), max_size=3), max_size=12), st.integers(0, 20_000))
def test_no_call_is_ever_parted_from_its_result(rounds, chars):
    opening = UserMessage("task")
    messages = [UserMessage("an earlier turn"), AssistantMessage("its answer"), opening]
    for number, lengths in enumerate(rounds):
        made = tuple(ToolCall(f"{number}.{at}", "tool", "{}") for at in range(len(lengths)))
        messages.append(AssistantMessage("text", made))
        messages += [
            ToolResult(c.id, "x" * length) for c, length in zip(made, lengths, strict=True)
        ]
    compacted = compact(messages, opening, {"notes": "Always rhyme."}, chars)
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
