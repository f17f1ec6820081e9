"""Splitting a body into events, wherever the network cut it."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from skillyard.models.wire.events import EventSplitter

STREAM = (
    "\ufeff\n: hi\n\nevent: a\ndata: é\u2028\x85🙂\n\ndata:one\ndata:two\n\nid: 1\n\ndata: last"
)


def split(body, cuts):
    splitter, edges = EventSplitter(), sorted({0, len(body), *(c % len(body) for c in cuts)})
    chunks = [body[start:end] for start, end in pairwise(edges)]
    return [data for chunk in chunks for data in splitter.feed(chunk)] + splitter.close()


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 200)))
def test_events_are_the_same_for_any_line_ending_and_any_cuts(newline, cuts):
    body = STREAM.replace("\n", newline).encode()
    assert split(body, cuts) == ["é\u2028\x85🙂", "one\ntwo", "last"]


@given(st.lists(st.integers(0, 200)))
def test_plain_json_is_one_event(cuts):
    assert split(b'\n\n{\n\n"data": 1\n}\n', cuts) == ['{\n\n"data": 1\n}']
