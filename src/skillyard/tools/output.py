"""Buffers what a running command prints, and announces it to those who follow the run."""

import asyncio
import codecs

from skillyard.core.events import CommandOutput
from skillyard.core.limits import KIB, format_size
from skillyard.core.redaction import Redactor
from skillyard.sandbox.capture import Capture
from skillyard.sandbox.policy import Stream
from skillyard.sandbox.policy import StreamName as Name
from skillyard.storage.journal import Journal

_EVERY_S = 0.1
_EVENT_BYTES = 8 * KIB


class Unread:
    """The output of one stream since it was last taken. Past `keep_bytes`, its middle is lost."""

    def __init__(self, keep_bytes: int, reason: str) -> None:
        self._keep_bytes, self._reason = keep_bytes, reason
        self._capture = Capture(keep_bytes)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def __bool__(self) -> bool:
        return self._capture.total > 0

    def add(self, chunk: bytes) -> None:
        self._capture.add(chunk)

    def take(self, redactor: Redactor, *, is_last: bool) -> str:
        """Return the new output, redacted. Half a character or secret waits for the rest."""
        stream, self._capture = self._capture.stream(), Capture(self._keep_bytes)
        text = self._held + self._decoder.decode(joined(stream, self._reason), is_last)
        ready, self._held = (text, "") if is_last else redactor.split(text)
        return redactor.text(ready)


class Announcer:
    """Announces one command's output, at most every `_EVERY_S`, so a flood costs little."""

    def __init__(self, journal: Journal, key: str) -> None:
        self._journal, self._key = journal, key
        names: tuple[Name, ...] = ("stdout", "stderr")
        self._unread = {name: Unread(_EVENT_BYTES, "not shown") for name in names}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, name: Name, chunk: bytes) -> None:
        self._unread[name].add(chunk)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_EVERY_S, self._announce)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._announce(is_last=True)

    def _announce(self, *, is_last: bool = False) -> None:
        self._timer = None
        for name, unread in self._unread.items():
            if text := unread.take(self._journal.redactor, is_last=is_last):
                self._journal.announce(CommandOutput(self._key, name, text))


def joined(stream: Stream, reason: str) -> bytes:
    """Join a stream's head and tail, with a note of how much lay between them."""
    gap = f"\n[… {format_size(stream.dropped)} {reason}]\n" if stream.dropped else ""
    return stream.head + gap.encode() + stream.tail
