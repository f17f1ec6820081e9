"""Shows a run as it goes, and its result when it stops."""

import os
import sys
from collections.abc import Callable

import msgspec

from skillyard.cli import terminal
from skillyard.cli.bars import Bar
from skillyard.cli.timeline import describe_call, describe_failure
from skillyard.core.events import Event, Prepared, Settled, TextDelta, Warned
from skillyard.core.limits import format_size
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.progress import Progress
from skillyard.core.results import RunResult
from skillyard.core.text import counted
from skillyard.runtime.api import Skillyard

_EXIT_STATUS = {"completed": 0, "waiting": 3, "interrupted": 130}
_FILES_SHOWN = 20


class Presenter:
    def __init__(self, yard: Skillyard, as_json: bool, jsonl: bool) -> None:
        self._yard, self._as_json, self._jsonl = yard, as_json, jsonl
        self._bar = Bar()
        self._run_id: str | None = None
        self._streamed = ""
        self._mid_line = False

    def follow(self, run: Callable[[Callable[[Event], None]], RunResult]) -> int:
        """Do `run`, giving it somewhere to send its events. Returns the exit status."""
        try:
            result = run(self._show)
        except KeyboardInterrupt:
            if self._run_id is None:
                raise
            result = self._yard.runs.result(self._run_id)
        finally:
            self._bar.close()
            self._end_line()
        if self._jsonl:
            terminal.out_json({"type": "result", **msgspec.structs.asdict(result)})
        elif self._as_json:
            terminal.out_json(result)
        else:
            self._conclude(result)
        return _EXIT_STATUS.get(result.status, 1)

    def _show(self, event: Event) -> None:
        self._run_id = event.run_id
        if self._jsonl:
            terminal.out_json(event)
            return
        if not isinstance(event.data, Progress):
            self._bar.close()
        match event.data:
            case Progress():
                self._end_line()
                self._bar.show(event.data)
            case TextDelta(text=text) if text:
                terminal.note(text, end="")
                self._streamed += text
                self._mid_line = not text.endswith("\n")
            case Prepared(action=action):
                self._end_line()
                self._streamed = ""
                if isinstance(action, ToolCall):
                    terminal.note(f"• {describe_call(action)}", fg="cyan")
            case Settled(result=ToolResult(is_error=True) as result):
                terminal.note(f"  {describe_failure(result)}", fg="red")
            case Warned(text=text) if text not in self._yard.warnings:
                self._end_line()
                terminal.warn(text)

    def _conclude(self, result: RunResult) -> None:
        if isinstance(result.output, str):
            if not (self._streamed.endswith(result.output) and _one_screen()):
                terminal.out(result.output.rstrip("\n"))
        elif result.output is not None:
            terminal.out_json(result.output)
        show_artifacts(result)
        if result.error:
            terminal.fail(result.error)
        elif result.status == "interrupted":
            terminal.note(f"Interrupted. See what was done: skillyard runs show {result.run_id}")

    def _end_line(self) -> None:
        if self._mid_line:
            terminal.note()
            self._mid_line = False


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
    """Whether the answer, having been streamed to stderr, is already where stdout goes."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False
