"""Keeps the output of a command in bounded memory."""

from skillyard.sandbox.policy import Stream


class Capture:
    """Keeps the start and the end of a stream of any length, in bounded memory."""

    def __init__(self, keep_bytes: int) -> None:
        self._tail_bytes = keep_bytes // 2
        self._head_bytes = keep_bytes - self._tail_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    @property
    def total(self) -> int:
        return len(self._head) + self._dropped + len(self._tail)

    def add(self, chunk: bytes) -> None:
        room = self._head_bytes - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_bytes)
        del self._tail[:excess]
        self._dropped += excess

    def stream(self) -> Stream:
        """Return what was kept. If nothing was dropped it is all in `head`, uncut."""
        if self._dropped:
            return Stream(bytes(self._head), bytes(self._tail), self._dropped)
        return Stream(bytes(self._head + self._tail))
