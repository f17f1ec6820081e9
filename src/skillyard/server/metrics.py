"""The server's Prometheus metrics. No label holds a user's text or an id."""

import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest

from skillyard.core import events as e
from skillyard.core.events import CommandEnded
from skillyard.core.messages import AssistantMessage, ToolResult
from skillyard.core.results import UNFINISHED
from skillyard.server.guard import App, Message, Receive, Send

_METHODS = ("GET", "POST", "PUT", "DELETE")


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        ProcessCollector(registry=own)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "skillyard", registry=own)

        self._requests = counter("http_requests", "Answers given", "method", "route", "status")
        self._runs = counter("runs", "Runs that ended in this process", "status")
        self._tokens = counter("model_tokens", "Tokens of its model calls", "direction")
        self._calls = counter("tool_calls", "Its tool calls", "outcome")
        self._latency = Histogram(
            "skillyard_http_seconds", "Time to an answer's first byte", ["route"], registry=own
        )
        self._commands = Histogram("skillyard_command_seconds", "Commands' times", registry=own)
        self._unfinished = Gauge(
            "skillyard_unfinished_runs", "Of all processes", ["status"], registry=own
        )

    def count(self, event: e.Event) -> None:
        match event.data:
            case e.RunEnded(status=status):
                self._runs.labels(status).inc()
            case e.Settled(result=AssistantMessage(usage=usage)):
                self._tokens.labels("input").inc(max(usage.input_tokens, 0))
                self._tokens.labels("output").inc(max(usage.output_tokens, 0))
            case e.Settled(result=ToolResult(is_error=failed)):
                self._calls.labels("error" if failed else "ok").inc()
            case CommandEnded(seconds=seconds):
                self._commands.observe(seconds)

    def measuring(self, app: App) -> App:
        async def measured(scope: Message, receive: Receive, send: Send) -> None:
            start = time.monotonic()

            async def sending(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = scope.get("path_template", "other")
                    method = scope["method"] if scope["method"] in _METHODS else "other"
                    self._requests.labels(method, route, message["status"]).inc()
                    self._latency.labels(route).observe(time.monotonic() - start)
                await send(message)

            await app(scope, receive, sending)

        return measured

    def text(self, unfinished: Mapping[str, int]) -> bytes:
        for status in UNFINISHED:
            self._unfinished.labels(status).set(unfinished.get(status, 0))
        return generate_latest(self._registry)
