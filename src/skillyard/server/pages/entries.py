"""Folds a run's events into the lines of its timeline."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from skillyard.core import events as e
from skillyard.core.judgement import Judgement
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, Usage
from skillyard.core.results import Retry, Wait
from skillyard.core.text import counted, shorten
from skillyard.core.timeline import describe, describe_call
from skillyard.server.pages.rendering import as_text, seconds_between
from skillyard.server.wording import warning_for_page
from skillyard.tools.screen import last_frame

_UNKNOWN = "outcome unknown"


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
    under: int = 0
    """For a subagent's entry, the `seq` of the call that started the subagent."""
    asked: str = ""
    """Its arguments, if the title does not show all of them."""
    text: str = ""
    """Its output, or the model's reply."""
    whole: e.CommandPrinted | None = None
    """The event that refers to its whole output, if `text` has only a part."""
    outcome: str = ""
    """What became of a call that neither succeeded nor failed, such as "denied"."""
    settled: bool = True
    repeatable: bool = False
    failed: bool = False
    calls: int = 0
    usage: Usage | None = None
    seconds: float | None = None
    exit_code: int | None = None

    @property
    def is_in_chat(self) -> bool:
        """Whether the chat shows it. Notes are left out, and so are a subagent's replies."""
        return self.kind != "note" and not (self.under and self.kind == "model")


def entries_of(events: Sequence[e.Event]) -> list[Entry]:
    """List the entries in order, with a subagent's together under the call that made it."""
    timeline = _Timeline()
    for event in events:
        timeline.take(event)
    return sorted(timeline.entries, key=lambda entry: (entry.under or entry.seq, entry.seq))


class _Timeline:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._begun: dict[str, Entry] = {}
        self._processes: dict[str, Entry] = {}
        self._requests: dict[str, Wait] = {}
        self._refusals: dict[str, str] = {}
        """By key, the outcome to show instead of "failed" if the call's result is an error."""
        self._command: e.CommandEnded | None = None

    def take(self, event: e.Event) -> None:
        entries, begun = self.entries, self._begun
        self._mark(event)
        match event.data:
            case e.Prepared(key=key, action=e.ModelCall(model=model)) if key in begun:
                begun[key].title = model  # the run was resumed with another
            case Retry() if entries and entries[-1].label == "retry":
                entries[-1].at, entries[-1].title = event.at, str(event.data)
            case e.Prepared(key=key, clock=clock):
                begun[key] = self._add(_new_entry(event), event)
                if clock is None and event.v > 1:  # it was written together with its result
                    self._refusals.setdefault(key, "not run")
            case e.CommandEnded():  # it is committed with the result that follows it
                self._command = event.data
            case e.Settled(key=key) if key in begun:
                entry = begun.pop(key)
                _settle(entry, event, self._command)
                self._command = None
                if entry.failed and key in self._refusals:
                    entry.failed, entry.outcome = False, self._refusals[key]
                elif entry.outcome == _UNKNOWN:  # a person gave its result
                    entry.outcome = ""
            case e.RunStarted() | e.RunQueued() | e.RunResumed() | e.CommandStopped():
                pass
            case _ if note := _note(event.data):
                label, title = note
                entry = Entry(seq=event.seq or 0, at=event.at, kind="note", label=label)
                entry.title, entry.failed = title, label == "error"
                self._add(entry, event)

    def _add(self, entry: Entry, event: e.Event) -> Entry:
        if caller := self._begun.get(e.delegated_by(event.step) or ""):
            entry.under = caller.seq
        self.entries.append(entry)
        return entry

    def _mark(self, event: e.Event) -> None:
        """Update the earlier entry that an event is about."""
        begun = self._begun
        match event.data:
            case Wait(request_id=request_id):
                self._requests[request_id] = event.data
            case e.Answered(answer="deny", request_id=name) if request := self._requests.get(name):
                self._refusals[request.key] = "not answered" if request.question else "denied"
            case e.RunResumed() | e.RunQueued() | e.RunWaiting() | e.RunEnded():
                for key, cut_short in begun.items():
                    if not cut_short.repeatable:
                        cut_short.outcome = self._refusals[key] = _UNKNOWN
            case e.CommandStopped(key=key, shown=shown) if key in begun:
                begun[key].text = shown
            case e.CommandPrinted(key=key) if key in begun:
                begun[key].whole = event.data
            case e.ReplyStopped(text=text) if entry := self._latest("model", event.step):
                entry.text = text
            case e.ProcessStarted(process_id=name) if entry := self._latest("command", event.step):
                self._processes[name], entry.outcome = entry, "in the background"
            case e.ProcessEnded(process_id=name) if entry := self._processes.get(name):
                entry.exit_code = event.data.exit_code
                entry.outcome = "ran in the background"
                entry.text = "\n".join(filter(None, [entry.text, event.data.output]))

    def _latest(self, label: str, step: str | None) -> Entry | None:
        """Find the step's call of this kind that is under way."""
        own = (each for each in reversed(self._begun.values()) if each.step == (step or ""))
        return next((each for each in own if each.label == label), None)


def _note(data: object) -> tuple[str, str] | None:
    """Describe an event as the terminal does, without the ids that only commands need."""
    match data:
        case Wait(question=str(question)):
            return "wait", f"question: {shorten(question, 160)}"
        case Wait(reason=reason, tool=tool, stage=stage):
            return "wait", f"{reason.replace('_', ' ')}: {tool or stage}"
        case e.Answered(answer=answer, value=value, by=by):
            said = f"{answer}, by {by}" if by else answer
            return "person", said + (f": {shorten(as_text(value), 160)}" if value else "")
        case e.RunEnded(status=status):
            return "end", status
        case e.Warned(text=text):
            return "warning", warning_for_page(text)
    return describe(data)


def _new_entry(event: e.Event) -> Entry:
    entry = Entry(seq=event.seq or 0, at=event.at, kind="model", label="model", settled=False)
    entry.key, entry.step = event.data.key, event.step or ""
    entry.repeatable = event.data.repeatable
    match event.data.action:
        case e.ModelCall(model=model, asked=asked):
            entry.label, entry.title = "judge" if asked else "model", model
        case ToolCall() as call:
            entry.kind, entry.title, entry.asked = _describe_tool_call(call)
            entry.label = entry.kind
    return entry


def _describe_tool_call(call: ToolCall) -> tuple[Literal["command", "tool"], str, str]:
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


def _settle(entry: Entry, event: e.Event, command: e.CommandEnded | None) -> None:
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
        case e.ValueResult(value={"stdout": str(stdout), "stderr": str(stderr)}) if command:
            entry.text = "\n".join(filter(None, [stdout, stderr]))
        case e.ValueResult(value=value, error=error):
            entry.text, entry.failed = error or as_text(value), error is not None
    if entry.kind != "model":
        entry.text = last_frame(entry.text)
    if command:
        entry.exit_code = command.exit_code
        entry.text = entry.text.removesuffix(f"[exit code {command.exit_code}]")
