"""Shows long work while it goes on: how far it has come, or the last lines that it printed."""

import os
import sys
from typing import TYPE_CHECKING

from skillyard.cli import terminal
from skillyard.core.events import CommandOutput
from skillyard.core.limits import format_size
from skillyard.core.results import Progress

if TYPE_CHECKING:
    import rich.progress

_TAIL_LINES = 5
_TAIL_CHARACTERS = 8_000
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Bar:
    """Shows progress: as a bar on a terminal, and otherwise as a line at each quarter."""

    def __init__(self) -> None:
        self._label = ""
        self._quarter = -1
        self._live: rich.progress.Progress | None = None

    def show(self, progress: Progress) -> None:
        if progress.label != self._label:
            self.close()
            self._label = progress.label
        if sys.stderr.isatty():
            self._live = self._live or _start(progress)
            self._live.update(self._live.task_ids[0], completed=progress.done)
        elif (quarter := 4 * progress.done // (progress.total or sys.maxsize)) > self._quarter:
            self._quarter = quarter
            of = f": {25 * quarter}% of {_total(progress)}" if progress.total else ""
            terminal.note(progress.label + of)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        self._label, self._quarter, self._live = "", -1, None


class Tail:
    """The last lines of a running command, on a terminal only. `clear` leaves no trace of them."""

    def __init__(self) -> None:
        self._can_draw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._texts: dict[str, str] = {}
        self._rows = 0

    def follow(self, key: str) -> None:
        if self._can_draw:
            self._texts[key] = ""

    def follows(self, key: str) -> bool:
        return key in self._texts

    def forget(self, key: str) -> None:
        self._texts.pop(key, None)

    def show(self, output: CommandOutput) -> None:
        text = self._texts[output.key] = (self._texts[output.key] + output.text)[-_TAIL_CHARACTERS:]
        columns, height = os.get_terminal_size(sys.stderr.fileno())
        most = min(_TAIL_LINES, max(1, (height or 24) - 2))
        rows = []
        for line in text.rstrip().split("\n")[-most:]:
            latest = line.rstrip("\r").rpartition("\r")[2]  # a progress bar redraws its line
            row = f"  {terminal.plain(latest).expandtabs()}"[: (columns or 80) - 1]
            rows.append(terminal.styled(row, sys.stderr, dim=True))
        self._draw(rows)

    def clear(self) -> None:
        if self._rows:
            self._draw([])

    def _draw(self, rows: list[str]) -> None:
        """Replace what is shown. Wide characters must not wrap, or we would lose count of rows."""
        erase = f"\x1b[{self._rows}F\x1b[J" if self._rows else ""
        self._rows = len(rows)
        sys.stderr.write(erase + _NO_WRAP + "".join(f"{row}\n" for row in rows) + _WRAP)
        sys.stderr.flush()


def _total(progress: Progress) -> str:
    total = progress.total or 0
    return format_size(total) if progress.unit == "bytes" else f"{total:,} {progress.unit}"


def _start(progress: Progress) -> "rich.progress.Progress":
    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns: list[bars.ProgressColumn] = [bars.SpinnerColumn(), label]
    stays = bool(progress.total) and progress.unit == "bytes"
    if stays:
        columns = [label, bars.BarColumn(), bars.DownloadColumn(True), bars.TimeRemainingColumn()]
    elif progress.unit == "attempts":
        columns += [bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()]
    elif progress.total:
        columns += [bars.BarColumn(), bars.TaskProgressColumn()]
    live = bars.Progress(
        *columns, console=Console(stderr=True), transient=not stays, redirect_stdout=False
    )
    live.add_task(terminal.plain(progress.label), total=progress.total, completed=progress.done)
    live.start()
    return live
