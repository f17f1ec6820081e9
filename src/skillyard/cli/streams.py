"""Standard streams that may be closed, full or broken.

A write that fails does not stop the work: a run still ends, and delivers its files. What could not
be written to stderr is dropped. What could not be written to stdout fails the command at its end.
"""

import io
import os
import select
import sys
from typing import Any, TextIO


class OutputLost(OSError):
    """A write to stdout failed."""


class _Sink(io.FileIO):
    """Remembers its first failure, and writes nothing after it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while not self.error:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # another program has made it non-blocking
        except OSError as error:
            self.error = error
        return len(data)


def protect() -> None:
    """Replace stdout and stderr with streams whose writes never raise."""
    # A file that we open must not get the number of a closed stream. Writes to these still fail.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = _protected(1, sys.stdout), _protected(2, sys.stderr)


def stdout_error() -> OSError | None:
    """Why some of stdout was lost, if any was."""
    sys.stdout.flush()
    error: OSError | None = getattr(getattr(sys.stdout.buffer, "raw", None), "error", None)
    return error


def check_stdout() -> None:
    """Raise `OutputLost` if some of stdout was lost."""
    if error := stdout_error():
        raise OutputLost(error.errno, error.strerror)


def _protected(descriptor: int, stream: TextIO | None) -> TextIO:
    buffer = io.BufferedWriter(_Sink(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
