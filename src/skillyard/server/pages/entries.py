"""Folds a run's events into the lines of its timeline. No I/O."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from skillyard.core import events as e
from skillyard.core.evidence import CommandEnded
from skillyard.core.judgement import Judgement
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, Usage
from skillyard.core.results import Wait
from skillyard.core.text import counted, shorten
from skillyard.core.timeline import describe, describe_call
from skillyard.server.pages.wording import as_text, seconds_between


class Entry(msgspec.Struct, kw_only=True):
    """A model call or a tool call with its outcome, or a note of anything else."""

    seq: int
    at: str
    kind: Literal["model", "command", "tool", "note"]
    label: str
    title: str = ""
    key: str = ""
    step: str = ""
    """The path of the agent step that it belongs to."""
    asked: str = ""
    """Its arguments, where the title does not say all of them."""
    text: str = ""
    """What came of it."""
    settled: bool = True
    failed: bool = False
    calls: int = 0
    usage: Usage | None = None
    seconds: float | None = None
    exit_code: int | None = None


def entries_of(events: Sequence[e.Event]) -> list[Entry]:
    entries: list[Entry] = []
    begun: dict[str, Entry] = {}
    command: CommandEnded | None = None
    for event in events:
        match event.data:
            case e.Prepared(key=key):
                begun[key] = _begun(event)
                entries.append(begun[key])
            case CommandEnded():  # it is committed with the result that follows it
                command = event.data
            case e.Settled(key=key) if key in begun:
                _settle(begun.pop(key), event, command)
                command = None
            case e.RunStarted() | e.RunQueued() | e.RunDequeued() | e.RunResumed():
                pass
            case _ if note := _note(event.data):
                label, title = note
                seq, failed = event.seq or 0, label == "error"
                entries.append(
                    Entry(
                        seq=seq, at=event.at, kind="note", label=label, title=title, failed=failed
                    )
                )
    return entries


def _note(data: object) -> tuple[str, str] | None:
    """In a terminal's words, less the ids that only a command line needs."""
    match data:
        case Wait(reason=reason, tool=tool, stage=stage):
            return "wait", f"{reason.replace('_', ' ')}: {tool or stage}"
        case e.Answered(answer=answer, value=value):
            return "person", answer + (f": {shorten(as_text(value), 160)}" if value else "")
        case e.RunEnded(status=status):
            return "end", status
    return describe(data)


def _begun(event: e.Event) -> Entry:
    entry = Entry(seq=event.seq or 0, at=event.at, kind="model", label="model", settled=False)
    entry.key, entry.step = event.data.key, event.step or ""
    match event.data.action:
        case e.ModelCall(model=model, asked=asked):
            entry.label, entry.title = "judge" if asked else "model", model
        case ToolCall() as call:
            entry.kind, entry.title, entry.asked = _called(call)
            entry.label = entry.kind
    return entry


def _called(call: ToolCall) -> tuple[Literal["command", "tool"], str, str]:
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return "tool", call.name, call.arguments
    if call.name != "bash" or not isinstance(command := arguments.get("command"), str):
        return "tool", describe_call(call), as_text(arguments) if arguments else ""
    title = shorten(command, 160)
    asked = ["" if command.strip() == title else command.strip()]
    asked.append(f"env: {as_text(arguments['env'])}" if arguments.get("env") else "")
    return "command", title, "\n".join(filter(None, asked))


def _settle(entry: Entry, event: e.Event, command: CommandEnded | None) -> None:
    entry.settled, entry.seconds = True, seconds_between(entry.at, event.at)
    match event.data.result:
        case AssistantMessage(text=text, calls=calls, usage=usage):
            entry.text, entry.calls, entry.usage = text, len(calls), usage
        case Judgement(answers=answers, usage=usage):
            said = describe(event.data)
            entry.title, entry.usage = said[1] if said else counted(len(answers), "answer"), usage
        case ToolResult(text=text, is_error=failed):
            entry.text, entry.failed = text, failed
        case e.CommandResult(stdout=stdout, stderr=stderr, notes=notes, exit_code=code):
            entry.text = "\n".join(filter(None, [stdout, stderr, *notes]))
            entry.failed = code != 0
        case e.ValueResult(value=value, error=error):
            entry.text, entry.failed = error or as_text(value), error is not None
    if command:
        entry.exit_code = command.exit_code
        entry.text = entry.text.removesuffix(f"[exit code {command.exit_code}]")
