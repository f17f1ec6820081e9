"""Keeping the head and tail of a stream."""

from hypothesis import given
from hypothesis import strategies as st

from skillyard.sandbox.capture import Capture
from skillyard.sandbox.policy import Stream


@given(st.lists(st.binary(max_size=20), max_size=10), st.integers(1, 40))
def test_how_the_bytes_arrive_makes_no_difference(chunks, keep):
    capture = Capture(keep)
    for chunk in chunks:
        capture.add(chunk)
    whole = b"".join(chunks)
    cut = Stream(whole[: keep - keep // 2], whole[len(whole) - keep // 2 :], len(whole) - keep)
    assert capture.stream() == (Stream(whole) if len(whole) <= keep else cut)
