"""Shows a run on the terminal: its events, what it waits for, and its result."""

import os
import sys
from collections.abc import Callable
from typing import Protocol

import click
import msgspec

from skillyard.api.yard import Skillyard
from skillyard.cli import process, terminal
from skillyard.cli.changes import list_changes
from skillyard.cli.progress import Bar, Tail
from skillyard.cli.requests import ask, can_run, explain_wait
from skillyard.core.events import (
    CommandOutput,
    Event,
    Prepared,
    ProcessEnded,
    RunStarted,
    Settled,
    StepStarted,
    TextDelta,
    Thinking,
    ToolProgress,
    Warned,
    delegated_by,
)
from skillyard.core.jobs import Exec
from skillyard.core.limits import format_cost, format_size
from skillyard.core.messages import ToolCall, ToolResult, Usage
from skillyard.core.results import ExecResult, Progress, RunResult
from skillyard.core.text import counted, shorten
from skillyard.core.timeline import describe_call, describe_failure

Watcher = Callable[[Event], None]
_EXIT_STATUS = {"completed": 0, "waiting": 3, "interrupted": 130}
_UNDO_HINT = "To see them:  skillyard runs diff {0}\nTo undo them: skillyard runs undo {0}"
_FILES_SHOWN = 20
_STEPS_SHOWN = 200


class TextStream(Protocol):
    """Shows a model's text as it arrives. It can be written to again after `close`."""

    def write(self, text: str) -> None: ...

    def close(self) -> None:
        """Leave the cursor at the start of a line."""


class PlainStream:
    """A `TextStream` that prints the text as it is."""

    _mid_line = False

    def write(self, text: str) -> None:
        terminal.note(text, end="")
        self._mid_line = not text.endswith("\n")

    def close(self) -> None:
        if self._mid_line:
            terminal.note()
            self._mid_line = False


class Presenter:
    """Shows one run as text, as JSON or as JSON lines."""

    def __init__(
        self,
        yard: Skillyard,
        as_json: bool,
        jsonl: bool,
        text: TextStream | None = None,
        undo_hint: str = _UNDO_HINT,
    ) -> None:
        self._undo_hint = undo_hint
        self._yard, self._as_json, self._jsonl = yard, as_json, jsonl
        self._bar, self._tail, self._text = Bar(), Tail(), text or PlainStream()
        self._run_id: str | None = None
        self._streamed = ""
        self._quiet = False
        self._steps = 0
        self._subagents: dict[str, int] = {}

    @property
    def saw_events(self) -> bool:
        return self._run_id is not None

    def follow(self, run: Callable[[Watcher], RunResult]) -> int:
        """Call `run`, show its events and then its result, and return the exit status."""
        return self.finish(self.watch(run))

    def finish(self, result: RunResult) -> int:
        """Show the result, and return the exit status."""
        status = _exit_status(result)
        if result.status == "interrupted" and self._yard.is_ephemeral:
            result = self._yard.runs.cancel(result.run_id)  # which delivers what it has made
        if self._jsonl:
            terminal.out_json({"type": "result", **msgspec.structs.asdict(result)})
        elif self._as_json:
            terminal.out_json(result)
        else:
            self._show_result(result)
        return status

    def watch(self, run: Callable[[Watcher], RunResult]) -> RunResult:
        """Call `run` and show its events. On a terminal, ask for any answer that it waits for."""
        try:
            result = run(self._show)
            while result.waiting and terminal.is_interactive() and can_run(result.waiting[0]):
                self._run_id = result.run_id
                self._text.close()
                result = ask(self._yard.runs, result, self._show)
        except (KeyboardInterrupt, click.Abort):
            if self._run_id is None:
                raise
            process.drop_if_stalled(sys.stdout if self._jsonl else sys.stderr)
            result = self._yard.runs.result(self._run_id)
        finally:
            self._tail.clear()
            self._bar.close()
            self._text.close()
        return result

    def _show(self, event: Event) -> None:
        self._run_id = event.run_id
        if self._jsonl:
            terminal.out_json(event)
            return
        if isinstance(event.data, CommandOutput | ToolProgress):
            if self._tail.follows(event.data.key):
                self._bar.close()
                self._tail.show(_as_output(event.data))
            return
        self._tail.clear()
        if not isinstance(event.data, Progress | Thinking):
            self._bar.close()
        if isinstance(event.data, Settled):
            self._tail.forget(event.data.key)
        match event.data:
            case Progress():
                self._text.close()
                self._bar.show(event.data)
            case Thinking() if not self._quiet:
                self._text.close()
                self._bar.show(Progress("The model is thinking"))
            case StepStarted(path=path, node=node, label=label):
                self._steps += 1
                if self._steps <= _STEPS_SHOWN:
                    terminal.note(f"▸ {label} ({node}) {path.removeprefix('/root')}", bold=True)
                elif self._steps % _STEPS_SHOWN == 0:
                    terminal.note(f"▸ {self._steps:,} steps so far; now {label}", bold=True)
                self._quiet = self._steps > _STEPS_SHOWN
            case TextDelta(text=text) if text and not event.step:  # steps would interleave
                self._text.write(text)
                self._streamed += text
            case RunStarted(job=Exec()):
                self._quiet = True  # its stderr is the command's
            case Prepared(key=key, action=action) if not self._quiet:
                if isinstance(action, ToolCall) and action.name == "delegate":
                    self._subagents[key] = len(self._subagents) + 1
                self._text.close()
                self._streamed = ""
                self._tail.follow(key)
                if isinstance(action, ToolCall) and action.id != "code":
                    terminal.note(f"{self._indent(event)}• {describe_call(action)}", fg="cyan")
            case Settled(result=ToolResult(is_error=True) as result):
                terminal.note(f"{self._indent(event)}  {describe_failure(result)}", fg="red")
            case ProcessEnded(process_id=name, how=how):
                self._text.close()
                terminal.note(f"  Process {name} ended. {how}", dim=True)
            case Warned(text=text) if text not in self._yard.warnings:
                self._text.close()
                terminal.warn(text)

    def _indent(self, event: Event) -> str:
        """Return the prefix of a subagent's lines, numbered since several may run at once."""
        if not (call := delegated_by(event.step)):
            return ""
        return f"  {self._subagents.setdefault(call, len(self._subagents) + 1)} │ "

    def _show_result(self, result: RunResult) -> None:
        if isinstance(result, ExecResult) and result.exit_code is not None:
            terminal.pass_on(result.stdout)
            terminal.note(result.stderr, end="")
        elif isinstance(result.output, str):
            if not (self._streamed.endswith(result.output) and _one_screen()):
                terminal.out(result.output.rstrip("\n"))
        elif result.status == "completed":
            terminal.out_json(result.output)
        self._show_files(result)
        if result.error:
            terminal.fail(result.error)
        elif result.status == "waiting":
            explain_wait(result)
        elif result.status == "interrupted":
            terminal.note(f"Interrupted. To go on: skillyard runs resume {result.run_id}")
        elif result.status == "cancelled":
            terminal.note("The run was cancelled.")
        if result.usage.cost_usd or (result.usage.input_tokens and sys.stderr.isatty()):
            terminal.note(describe_usage(result.usage), dim=True)

    def _show_files(self, result: RunResult) -> None:
        if not result.changes or any(request.changes for request in result.waiting):
            show_artifacts(result)
            return
        started = self._yard.runs.started(result.run_id)
        if result.out_dir != started.workspace:
            show_artifacts(result)
        folder = terminal.nearby(started.workspace or "")
        list_changes(f"\n{counted(len(result.changes), 'change')} in {folder}", result.changes)
        # An ephemeral run can be undone only from its chat, which has a hint of its own.
        if started.settings.undo and not (started.ephemeral and self._undo_hint == _UNDO_HINT):
            terminal.note(self._undo_hint.format(result.run_id), dim=True)


def _as_output(data: CommandOutput | ToolProgress) -> CommandOutput:
    """Turn a tool's progress into a line of output that overwrites the one before."""
    if isinstance(data, CommandOutput):
        return data
    done = f"{data.done:,g}" + (f" of {data.total:,g}" if data.total else "")
    return CommandOutput(data.key, "stderr", f"\r{shorten(data.message, 200)} ({done})")


def _exit_status(result: RunResult) -> int:
    if result.status == "interrupted" and result.error:  # by an outage, and not by Ctrl-C
        return 1
    if not isinstance(result, ExecResult) or result.status != "failed":
        return _EXIT_STATUS.get(result.status, 1)
    return 124 if result.timed_out else result.exit_code or 125


def describe_usage(usage: Usage) -> str:
    cache = {"cached": usage.cached_tokens, "written to the cache": usage.cache_write_tokens}
    parts = ", ".join(f"{count:,} {what}" for what, count in cache.items() if count)
    cost = "cost unknown" if usage.cost_usd is None else format_cost(usage.cost_usd)
    sent = f"{usage.input_tokens:,} tokens in{parts and f' ({parts})'}"
    return f"{sent}, {usage.output_tokens:,} out, {cost}"


def show_artifacts(result: RunResult) -> None:
    if not result.out_dir:
        return
    total = len(result.artifacts)
    terminal.note(f"\n{counted(total, 'file')} in {terminal.nearby(result.out_dir)}", bold=True)
    for artifact in result.artifacts[:_FILES_SHOWN]:
        terminal.note(f"  {artifact.path}  {format_size(artifact.size)}")
    if total > _FILES_SHOWN:
        terminal.note(f"  and {total - _FILES_SHOWN:,} more")


def _one_screen() -> bool:
    """Whether stdout and stderr are the same file, so that a streamed answer is already shown."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False
