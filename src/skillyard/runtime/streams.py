"""Connects the command of an `exec` to the host's own input and output.

The command gets only pipes of ours. The host's files may block for ever, so they are read and
written on daemon threads, which neither Ctrl-C nor the end of the run waits for.
"""

import asyncio
import io
import os
import select
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO

import msgspec

from skillyard.core.aio import call_host
from skillyard.core.errors import NotStarted, SkillyardError
from skillyard.core.redaction import RedactedStream, Redactor
from skillyard.sandbox.policy import Live, StreamName

_CHUNK_BYTES = 1 << 16


class Streams(msgspec.Struct, frozen=True):
    """The host's binary files. None of them is closed for it."""

    stdin: IO[bytes] | None = None
    stdout: IO[bytes] | None = None
    stderr: IO[bytes] | None = None

    def __post_init__(self) -> None:
        for name, file in msgspec.structs.asdict(self).items():
            method = "read" if name == "stdin" else "write"
            if file is not None and (isinstance(file, io.TextIOBase) or not hasattr(file, method)):
                raise TypeError(f"{name} must be a binary file, such as sys.{name}.buffer")


class Relay:
    """Copies one command's streams. If one fails, it stops the command and sets `failure`."""

    def __init__(self, streams: Streams, redactor: Redactor) -> None:
        self.failure: SkillyardError | None = None
        self._source, self._stop = streams.stdin, asyncio.Event()
        files: dict[StreamName, IO[bytes] | None] = {
            "stdout": streams.stdout,
            "stderr": streams.stderr,
        }
        self._outputs = {name: file for name, file in files.items() if file}
        # Each is made at its first output, since the command's secrets are known only by then.
        self._redacted = defaultdict[StreamName, RedactedStream](redactor.stream)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Live]:
        """Yield what to run the command with. Afterwards, write what was held back."""
        stdin = None
        if self._source:
            stdin, ours = os.pipe()
            arguments = (self._source, ours, asyncio.get_running_loop())
            threading.Thread(target=self._feed, args=arguments, daemon=True).start()
        try:
            yield Live(stdin, self._write if self._outputs else None, self._stop)
        except NotStarted:
            if self.failure:  # it was our stop that came first
                raise NotStarted(self.failure.code, self.failure.message) from None
            raise
        finally:
            if stdin is not None:
                os.close(stdin)
        for name in list(self._outputs):
            await self._write(name, b"", final=True)

    def _feed(self, source: IO[bytes], pipe: int, loop: asyncio.AbstractEventLoop) -> None:
        """Copy the input until it ends, or the command does."""
        with suppress(BrokenPipeError), open(pipe, "wb", buffering=0) as sink:
            while True:
                try:
                    chunk = _next_chunk(source, pipe)
                except Exception as error:
                    message = f"Cannot read the command's input: {_reason(error)}."
                    with suppress(RuntimeError):  # the loop has closed
                        loop.call_soon_threadsafe(self._fail, "input_failed", message)
                    _wait_for(pipe)  # or the command would take half its input for the whole
                    return
                if chunk == b"":
                    return
                _write_all(sink, chunk)

    async def _write(self, name: StreamName, chunk: bytes, final: bool = False) -> None:
        if name not in self._outputs:
            return
        file, redacted = self._outputs[name], self._redacted[name]
        try:
            if data := redacted.feed(chunk, final):
                await call_host(_write_all, file, data)
        except Exception as error:
            del self._outputs[name]
            code = "output_closed" if isinstance(error, BrokenPipeError) else "output_failed"
            self._fail(code, f"Cannot write the command's {name}: {_reason(error)}.")

    def _fail(self, code: str, message: str) -> None:
        fix = "The command was stopped, so its work may be partly done."
        self.failure = self.failure or SkillyardError(code, message, fix)
        self._stop.set()


def _next_chunk(source: IO[bytes], pipe: int) -> bytes:
    """Read what has arrived. Once nobody reads `pipe`, take no more from the source."""
    with suppress(AttributeError, io.UnsupportedOperation):  # it has no descriptor to wait on
        if pipe in _wait_for(pipe, source.fileno()):
            return b""
    chunk: bytes = getattr(source, "read1", source.read)(_CHUNK_BYTES)
    return chunk


def _wait_for(pipe: int, source: int | None = None) -> dict[int, int]:
    """Wait until `pipe` has no reader, or `source` can be read. Return those that are ready."""
    poll = select.poll()
    poll.register(pipe, select.POLLHUP)
    if source is not None:
        poll.register(source, select.POLLIN)
    return dict(poll.poll())


def _write_all(file: IO[bytes], data: bytes) -> None:
    while data:
        written = file.write(data)
        data = data[written:] if isinstance(file, io.RawIOBase) else b""  # it may take only a part
    file.flush()


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).rstrip(".")
