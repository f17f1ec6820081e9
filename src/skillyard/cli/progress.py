"""Shows long work: as a bar on a terminal, and elsewhere as a line now and then."""

import sys
from typing import TYPE_CHECKING

from skillyard.cli import terminal
from skillyard.core.limits import format_size
from skillyard.core.results import Progress

if TYPE_CHECKING:
    import rich.progress


class Bar:
    """Shows one piece of work at a time. A new label ends the one before."""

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
            of = f": {25 * quarter}% of {format_size(progress.total)}" if progress.total else ""
            terminal.note(progress.label + of)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        self._label, self._quarter, self._live = "", -1, None


def _start(progress: Progress) -> "rich.progress.Progress":
    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns: list[bars.ProgressColumn] = [bars.SpinnerColumn(), label]
    if progress.total:
        columns = [label, bars.BarColumn(), bars.DownloadColumn(True), bars.TimeRemainingColumn()]
    live = bars.Progress(
        *columns, console=Console(stderr=True), transient=not progress.total, redirect_stdout=False
    )
    live.add_task(terminal.plain(progress.label), total=progress.total, completed=progress.done)
    live.start()
    return live
