"""Reads piped input, and passes a sandboxed command's output on to our own streams."""

import codecs
import io
import os
import select
import sys
from typing import IO, Any, cast

from skillyard.cli import terminal
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import decode


def piped_input() -> IO[bytes] | None:
    """Return standard input, unless it is a terminal or is known to be empty."""
    poll = select.poll()
    poll.register(0, select.POLLIN)
    has_ended = poll.poll(0) == [(0, select.POLLHUP)]
    is_null = os.path.samestat(os.fstat(0), os.stat(os.devnull))
    if os.isatty(0) or has_ended or is_null:
        return None
    return cast(IO[bytes], io.FileIO(0, closefd=False))


class Output(io.FileIO):
    """Stdout or stderr, for a command's bytes. On a terminal, control characters are removed.

    It has no buffer, so a write that is stuck holds no lock that our exit would wait for.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.was_used = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if self.isatty() else None

    def write(self, data: Any) -> int:
        self.was_used = True
        rest = terminal.plain(self._decoder.decode(data)).encode() if self._decoder else data
        try:
            while rest:
                if (written := super().write(rest)) is None:  # it was made non-blocking
                    select.select([], [self], [])
                rest = rest[written:]
        except OSError as error:  # a failed write to stderr is ignored, but for a closed pipe
            if self.fileno() != 2 or isinstance(error, BrokenPipeError):
                raise
        return len(data)


def piped_text(most_bytes: int, too_long: SkillyardError, code: str) -> str:
    """Read stdin as text, or raise `too_long`. If it is binary, the error has this `code`."""
    most = 4 * most_bytes + 16  # as UTF-32; the text itself is measured when it is stored
    if len(data := sys.stdin.buffer.read(most + 1)) > most:
        raise too_long
    if (text := decode(data)) is None:
        raise bad_input(code, "The piped input is binary.", "Pipe in text.")
    return text.rstrip("\r\n")
