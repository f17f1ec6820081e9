"""Makes OpenTelemetry spans of a run's events, by the conventions for generative AI."""

import os
from typing import Any

import msgspec
from opentelemetry import trace
from opentelemetry.trace import Span

from skillyard.core import events as e
from skillyard.core.jobs import Job, Turn
from skillyard.core.judgement import Judgement
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, Usage

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}


class Spans:
    """One span for the run, under the caller's, and in it one for each effect."""

    def __init__(self, session_id: str | None) -> None:
        self._tracer = trace.get_tracer("skillyard")
        self._caller = trace.get_current_span()
        self._common = {"gen_ai.conversation.id": session_id} if session_id else {}
        self._capture = os.environ.get(_CAPTURE, "").lower().startswith(("true", "span_"))
        self._run: Span | None = None
        self._parent: Span | None = None
        """Where a new span goes: in the run's, or in that of the call that started a subagent."""
        self._effects: dict[str, Span] = {}
        self._usage = Usage()

    def take(self, event: e.Event) -> None:
        run = self._run = self._run or self._open_run(event)
        self._parent = run
        if call_key := e.delegated_by(event.step):
            if call_key not in self._effects:  # it began before an interruption
                self._effects[call_key] = self._open("execute_tool", "delegate")
            self._parent = self._effects[call_key]
        match event.data:
            case e.Prepared(key=key, action=e.ModelCall(model=name)):
                run.set_attributes(model := _model(name))
                self._effects[key] = self._open("chat", model["gen_ai.request.model"], model)
            case e.Prepared(key=key, action=ToolCall() as call):
                tool = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
                self._effects[key] = span = self._open("execute_tool", call.name, tool)
                self._content(span, "tool.call.arguments", call.arguments)
            case e.Settled(key=key, result=result):
                # An effect that began before an interruption is not announced a second time.
                if key not in self._effects:
                    is_reply = isinstance(result, AssistantMessage)
                    self._effects[key] = self._open("chat" if is_reply else "execute_tool")
                self._settle(self._effects.pop(key), result)
            case e.RunWaiting():
                run.set_attribute("skillyard.run.status", "waiting")
                self.close(None)
            case e.RunInterrupted(error=error):
                run.set_attribute("skillyard.run.status", "interrupted")
                self.close(error.code)
            case e.RunEnded(status=status, output=output, error=error):
                run.set_attribute("skillyard.run.status", status)
                if status == "completed":
                    self._content(run, "output.messages", _said("assistant", output, "stop"))
                self.close(None if status == "completed" else error.code if error else status)

    def close(self, error_type: str | None) -> None:
        while self._effects:
            self._end(self._effects.popitem()[1], error_type)
        if self._run:
            self._run.set_attributes(_tokens(self._usage) if self._usage != Usage() else {})
            self._end(self._run, error_type)
            self._run = self._parent = None

    def _open_run(self, first: e.Event) -> Span:
        self._common["skillyard.run.id"] = first.run_id
        job: Job | None = first.data.job if isinstance(first.data, e.RunStarted) else None
        if job is not None and not isinstance(job, Turn):  # no model has a part in it
            name, parent = job.__struct_config__.tag, trace.set_span_in_context(self._caller)
            return self._tracer.start_span(f"skillyard {name}", parent, attributes=self._common)
        span = self._open("invoke_agent", "skillyard", {"gen_ai.agent.name": "skillyard"})
        if job:
            span.set_attributes(_model(first.data.settings.model))
            self._content(span, "input.messages", _said("user", job.prompt))
        return span

    def _open(self, operation: str, target: str = "", more: dict[str, str] | None = None) -> Span:
        return self._tracer.start_span(
            f"{operation} {target}".strip(),
            trace.set_span_in_context(self._parent or self._caller),
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, **self._common, **(more or {})},
        )

    def _settle(self, span: Span, result: e.Result) -> None:
        match result:
            case AssistantMessage():
                self._usage += result.usage
                asks = result.calls and result.stop == "end"
                reason = "tool_call" if asks else _FINISH_REASONS[result.stop]
                span.set_attributes(_tokens(result.usage))
                span.set_attribute("gen_ai.response.finish_reasons", [reason])
                said = _said("assistant", result.text, reason, result.calls)
                self._content(span, "output.messages", said)
                self._end(span, None)
            case ToolResult():
                self._content(span, "tool.call.result", result.text)
                self._end(span, "tool_error" if result.is_error else None)
            case e.CommandResult():
                self._content(span, "tool.call.result", result.stdout)
                self._end(span, "command_failed" if result.exit_code else None)
            case e.ValueResult():
                self._content(span, "tool.call.result", result.value)
                self._end(span, None if result.error is None else "tool_error")
            case Judgement():
                self._usage += result.usage
                span.set_attributes(_tokens(result.usage))
                self._end(span, None)

    def _content(self, span: Span, name: str, value: object) -> None:
        if self._capture:
            span.set_attribute(f"gen_ai.{name}", _as_text(value))

    def _end(self, span: Span, error_type: str | None) -> None:
        """End a span. An error's message is left out: it can quote the task or a command."""
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(trace.StatusCode.ERROR)
        span.end()


def _model(name: str) -> dict[str, str]:
    prefix, _, model = name.partition(":")
    provider = _PROVIDERS.get(prefix, prefix)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model or name}


def _tokens(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
    }


def _said(role: str, value: Any, reason: str = "", calls: tuple[ToolCall, ...] = ()) -> list[Any]:
    parts = [] if value == "" else [{"type": "text", "content": _as_text(value)}]
    parts += [{"type": "tool_call", **msgspec.structs.asdict(call)} for call in calls]
    return [{"role": role, "parts": parts} | ({"finish_reason": reason} if reason else {})]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
