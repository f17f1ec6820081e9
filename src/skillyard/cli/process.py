"""Sets up the command's own process: its resource limits, tracing and standard streams.

A failed write does not stop the work: a run still ends, and delivers its files. What could not be
written to stderr is dropped. What could not be written to stdout fails the command at its end.
"""

import errno
import gc
import io
import os
import resource
import select
import sys
from contextlib import suppress
from typing import Any, TextIO

import click

BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE ended
_COLLECTORS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def tune() -> None:
    """Prepare for hundreds of runs at once. A program that embeds Skillyard decides this itself."""
    with suppress(ValueError, OSError):  # each run holds a few locks and sockets
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # By default a fifth of a busy server's time goes to collections that find next to nothing.
    gc.set_threshold(50_000, 20, 20)
    gc.disable()  # until `imports_done`: importing leaves next to no garbage


def imports_done() -> None:
    """Start the garbage collector that `tune` stopped, and have it skip all that exists by now."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def export_traces() -> None:
    """Send spans to a collector, if the standard OTEL variables name one."""
    if (
        not any(map(os.environ.get, _COLLECTORS))
        or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
    ):
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        return  # the variable may be meant for other programs
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "skillyard"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    click.get_current_context().call_on_close(provider.shutdown)


class OwnFailure(Exception):
    """Wraps Skillyard's own error in `exec`, so that it exits with 125 and not with 1."""


class OutputLost(OSError):
    """A write to stdout failed."""


class _Sink(io.FileIO):
    """A file that remembers its first failed write, and discards everything after it."""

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


def protect_streams() -> None:
    """Replace stdout and stderr with streams whose writes never raise."""
    # A file that we open must not get the number of a closed stream. Writes to these still fail.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = _protected(1, sys.stdout), _protected(2, sys.stderr)


def drop_if_stalled(stream: TextIO) -> None:
    """Discard a stream's output if nobody reads it, so that Ctrl-C need not wait to write."""
    sink = getattr(stream.buffer, "raw", None)
    if isinstance(sink, _Sink) and not select.select([], [sink], [], 0.5)[1]:
        sink.error = OSError(errno.EPIPE, os.strerror(errno.EPIPE))


def stdout_error() -> OSError | None:
    """Return why some of stdout was lost, if any was."""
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
