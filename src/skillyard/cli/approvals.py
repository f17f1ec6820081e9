"""Shows a person exactly what a run is waiting to do, and takes their answer."""

from collections.abc import Callable

import msgspec

from skillyard.api.yard import Skillyard
from skillyard.cli import questions, terminal
from skillyard.core.events import Event
from skillyard.core.results import RunResult, Wait

_HEADINGS = {
    "approval": "{} needs your approval:",
    "outcome_unknown": "{} was interrupted, and may or may not have taken effect:",
    "escalation": "{} is escalated to you:",
}
_COMMANDS = {
    "approval": ("approve {}", "deny {}"),
    "escalation": ("approve {}", "deny {}"),
    "outcome_unknown": ("resolve {} --retry", "resolve {} --fail", "resolve {} --result JSON"),
}


def ask(yard: Skillyard, result: RunResult, watcher: Callable[[Event], None]) -> RunResult:
    """Ctrl-C at the question leaves the run waiting."""
    request, runs, run_id = result.waiting[0], yard.runs, result.run_id
    _show(request)
    if request.reason == "outcome_unknown":
        again = questions.confirm("Run it again?")
        return runs.resolve(
            run_id, "retry" if again else "fail", request_id=request.request_id, on_event=watcher
        )
    answer = runs.approve if questions.confirm("Allow it?") else runs.deny
    return answer(run_id, request_id=request.request_id, on_event=watcher)


def explain(result: RunResult) -> None:
    for request in result.waiting:
        _show(request)
        which = f" --request {request.request_id}" if len(result.waiting) > 1 else ""
        for command in _COMMANDS[request.reason]:
            terminal.note(f"skillyard runs {command.format(result.run_id)}{which}")


def _show(request: Wait) -> None:
    terminal.note(
        _HEADINGS[request.reason].format(request.tool or request.stage), bold=True, fg="yellow"
    )
    shown = {request.kind: request.summary} if request.kind else request.arguments or {}
    for name, value in shown.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        first, *rest = _visible(text).split("\n")
        terminal.note(
            "\n".join(
                [f"  {_visible(repr(name)[1:-1])}: {first}", *(f"  | {line}" for line in rest)]
            )
        )


def _visible(text: str) -> str:
    """Nothing is cut or left out: what a terminal would not show is spelled as an escape."""
    return "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text
    )
