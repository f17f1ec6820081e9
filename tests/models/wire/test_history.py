from hypothesis import given
from hypothesis import strategies as st

from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from skillyard.models.wire import chat
from skillyard.models.wire.codec import History

WORDS = st.sampled_from(["", "a", "b"])
CALLS = st.lists(
    st.builds(ToolCall, st.sampled_from("xy"), st.just("f"), st.just("{}")), max_size=1
)
MESSAGES = st.one_of(
    st.builds(UserMessage, WORDS),
    st.builds(ToolResult, st.sampled_from("xy"), WORDS),
    st.builds(AssistantMessage, WORDS, CALLS.map(tuple)),
)


@given(st.lists(st.tuples(st.sampled_from([0, 0, 1, 2]), st.lists(MESSAGES, max_size=3))))
def test_however_a_conversation_changes_it_is_sent_as_if_for_the_first_time(changes):
    history, messages = History(chat, "origin"), []
    for dropped, added in changes:
        messages = messages[: len(messages) - dropped] + added
        assert history.encode(messages) == History(chat, "origin").encode(messages)
