"""Passes a run's events to the host, and to OpenTelemetry if the program has set that up."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from skillyard.core import events as e
from skillyard.core.aio import notify_host
from skillyard.core.events import OnEvent


def for_host(on_event: OnEvent) -> OnEvent:
    """Wrap the host's `on_event`, so that it runs on the host's loop and cannot fail the run."""
    if on_event is None:
        return None
    return lambda event: notify_host(partial(_log_errors, on_event, event))


@contextmanager
def traced(on_event: OnEvent, session_id: str | None = None) -> Iterator[OnEvent]:
    """Yield the watcher for one start or resume of a run: `on_event` itself if tracing is off."""
    if not _has_provider():
        yield on_event
        return
    from skillyard.runtime.spans import Spans

    spans = Spans(session_id)

    def watch(event: e.Event) -> None:
        if event.seq is not None:
            _log_errors(spans.take, event)
        if on_event:
            on_event(event)

    try:
        yield watch
    except Exception as error:
        spans.close(getattr(error, "code", None) or type(error).__name__)
        raise
    finally:
        spans.close("interrupted")


def _log_errors(watcher: Callable[[e.Event], None], event: e.Event) -> None:
    try:
        watcher(event)
    except Exception:
        logging.getLogger("skillyard").exception("on_event failed, and the run goes on")


def _has_provider() -> bool:
    """Whether a tracer provider is set. A program that set one has imported the API already."""
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return False
    unset = (api.ProxyTracerProvider, api.NoOpTracerProvider)
    return not isinstance(api.get_tracer_provider(), unset)
