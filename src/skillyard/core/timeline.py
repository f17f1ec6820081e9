"""Describes events in words, for `runs show`, the progress of a run, and the pages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import iso
from skillyard.core.errors import Failure
from skillyard.core.judgement import Judgement
from skillyard.core.limits import format_size
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult
from skillyard.core.results import Artifact, Retry, Wait
from skillyard.core.text import counted, shorten, some_of

_WIDTH = 160


def describe_call(call: ToolCall) -> str:
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return shorten(f"{call.name} {call.arguments}", _WIDTH)
    if call.name == "bash":
        mark = " &" if arguments.get("background") else ""
        return shorten(f"$ {arguments.get('command', '')}", _WIDTH) + mark
    values = (shorten(str(value), 60) for value in arguments.values())
    return shorten(" ".join([call.name, *values]), _WIDTH)


def describe_failure(result: ToolResult) -> str:
    """Return the last two lines, which is where a command says why it failed."""
    return shorten(" ".join(result.text.strip().splitlines()[-2:]), 2 * _WIDTH)


def nested(events: Iterable[e.Event]) -> Iterator[tuple[str, e.Event]]:
    """Yield each event with its indent. A subagent's come together, under the call that made it."""
    by_call: defaultdict[str | None, list[e.Event]] = defaultdict(list)
    for event in events:
        is_answer = isinstance(event.data, e.Settled) and event.data.key in by_call
        by_call[event.data.key if is_answer else e.delegated_by(event.step)].append(event)
    for event in by_call[None]:
        yield "", event
        if isinstance(event.data, e.Prepared):
            yield from (("│ ", each) for each in by_call[event.data.key])


def describe(data: object) -> tuple[str, str] | None:
    """Return a label and a line, or None for an event that only the runtime cares about."""
    match data:
        case e.RunStarted(job=job, inputs=inputs):
            files = f"  (with {some_of([given.path for given in inputs], 5)})" if inputs else ""
            return "task", shorten(job.title, _WIDTH) + files
        case e.MessageAppended(role=role, text=text):
            return "message", shorten(f"{role}: {text}", _WIDTH)
        case e.Settled(result=AssistantMessage(usage=usage) as reply):
            said = shorten(reply.text, _WIDTH) or counted(len(reply.calls), "call")
            tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
            return "model", f"{said}  ({tokens})"
        case e.Prepared(action=ToolCall() as call):
            return "call", describe_call(call)
        case e.Settled(result=ToolResult(is_error=True) as result):
            return "error", describe_failure(result)
        case e.Settled(result=ToolResult(text=text)):
            return "result", shorten(text, _WIDTH)
        case e.SkillLoaded(name=name, digest=digest):
            return "skill", f"{name} {digest[:19]}"
        case e.SkillReset(name=name):
            return "skill", f"{name} has changed, and is no longer loaded"
        case e.SandboxApplied(backend=backend, unsupported=unsupported):
            without = f", without {', '.join(unsupported)}" if unsupported else ""
            return "sandbox", backend + without
        case e.CommandEnded(exit_code=code, seconds=seconds, limit=limit):
            at_limit = f", at {limit}" if limit else ""
            return "command", f"exit code {code} in {seconds:.2f} s{at_limit}"
        case e.CommandStopped(shown=shown):
            return "command", shorten(f"stopped, having printed: {shown}", 2 * _WIDTH)
        case e.ProcessEnded(process_id=name, how=how):
            return "process", shorten(f"{name} ended. {how}", 2 * _WIDTH)
        case Artifact(path=path, size=size, sha256=sha256):
            return "file", f"{path}  ({format_size(size)}, sha256:{sha256[:12]})"
        case e.PackagesReady(versions=versions, cached=cached):
            return "packages", some_of(list(versions), 6) + (" (cached)" if cached else "")
        case e.NetworkDecided(host=host, port=port, allowed=allowed):
            return "network", f"{host}:{port} {'allowed' if allowed else 'refused'}"
        case e.ScriptReported(event=event, attributes=attributes):
            return "script", shorten(f"says {event} {attributes or ''}", _WIDTH)
        case e.ScriptRejected(line=line, reason=reason):
            return "script", f"line {line} of its events was rejected: {reason}"
        case Wait(question=str(question), request_id=request_id):
            return "question", f"{shorten(question, _WIDTH)} ({request_id})"
        case Wait(reason=reason, tool=tool, stage=stage, request_id=request_id):
            return "wait", f"{reason} of {tool or stage} ({request_id})"
        case e.StepStarted(path=path, node=node, label=label):
            return "step", f"{label} ({node}) {path}"
        case (
            e.Settled(result=e.ValueResult(error=str(error)))
            | e.ItemFailed(error=Failure(message=error))
        ):
            return "error", shorten(error, 2 * _WIDTH)
        case e.Settled(result=e.ValueResult(value=value)):
            return "result", shorten(msgspec.json.encode(value).decode()[: 4 * _WIDTH], _WIDTH)
        case e.Settled(result=Judgement(answers=answers)):
            verdicts = []
            for name, answer in answers.items():
                option, chance = max(answer.probabilities.items(), key=lambda pair: pair[1])
                verdicts.append(f"{name}: {option} {chance:.2f}")
            return "judge", shorten(", ".join(verdicts), _WIDTH)
        case e.Answered(answer="answer", value=text, by=by):
            return "answer", shorten(text, _WIDTH) + (f", by {by}" if by else "")
        case e.Answered(answer=given, by=by):
            return "answer", f"{given}, by {by}" if by else given
        case e.RunQueued(background=background):
            return "queued", "for a worker" if background else ""
        case e.RunDequeued():
            return "started", ""
        case e.MemorySaved(key=key, text=text):
            return "memory", shorten(f"{key}: {text}", _WIDTH)
        case e.MemoryForgotten(key=key):
            return "memory", f"forgot {key}"
        case e.ScheduleCreated(schedule_id=name):
            return "schedule", f"{name} made"
        case e.ScheduleCancelled(schedule_id=name):
            return "schedule", f"{name} cancelled"
        case e.ScheduleFired(schedule_id=name, due_at=due):
            return "schedule", f"{name} was due at {iso(due)}"
        case Retry():
            return "retry", str(data)
        case e.RunInterrupted(error=error):
            return "stopped", error.message
        case e.RunChanged(settings=settings):
            return "changed", f"its model or limits; it goes on with {settings.model}"
        case e.RunResumed():
            return "resumed", ""
        case e.ContextCompacted(kept_from=count):
            return "context", f"compacted the first {count:,} messages" if count else "compacted"
        case e.Warned(text=text):
            return "warning", text
        case e.RunEnded(status=status, error=error):
            return "end", status + (f": {error.message} {error.fix}" if error else "")
    return None
