"""Shows what a run waits for, and takes a person's answer at the terminal."""

from collections.abc import Sequence
from string import ascii_lowercase
from typing import TYPE_CHECKING

from skillyard.cli import questions, terminal
from skillyard.cli.changes import colour_diff, list_changes
from skillyard.core.errors import SkillyardError
from skillyard.core.events import OnEvent
from skillyard.core.results import RunResult, Wait

if TYPE_CHECKING:
    from skillyard.api.runs import Runs

_HEADINGS = {
    "approval": "{} needs your approval:",
    "outcome_unknown": "{} was interrupted, and may or may not have taken effect:",
    "escalation": "{} is escalated to you:",
    "question": "The model asks:",
}
_COMMANDS = {
    "approval": ("approve {}", "deny {}"),
    "escalation": ("approve {}", "deny {}"),
    "outcome_unknown": ("resolve {} --retry", "resolve {} --fail", "resolve {} --result JSON"),
    "question": ("answer {} TEXT", "deny {}"),
}


def ask(runs: "Runs", result: RunResult, watcher: OnEvent) -> RunResult:
    """Show exactly what a run waits for, and take the answer. Ctrl-C leaves the run waiting."""
    request, run_id = result.waiting[0], result.run_id
    _show_request(request)
    if request.reason == "question":
        return _answer_question(runs, run_id, request, watcher)
    if request.reason == "outcome_unknown":
        again = questions.confirm("Run it again?")
        return runs.resolve(
            run_id, "retry" if again else "fail", request_id=request.request_id, on_event=watcher
        )
    answer = runs.approve if questions.confirm("Allow it?") else runs.deny
    return answer(run_id, request_id=request.request_id, on_event=watcher)


def _answer_question(runs: "Runs", run_id: str, request: Wait, watcher: OnEvent) -> RunResult:
    from skillyard.cli.line_editor import typed_answer

    how = "Pick one, or answer in your own words" if request.options else "Type your answer"
    terminal.note(f"{how}. With no answer, the model chooses.", dim=True)
    while typed := typed_answer():
        text = chosen(request.options, typed)
        try:
            return runs.answer(run_id, text, request_id=request.request_id, on_event=watcher)
        except SkillyardError as error:
            if error.code != "answer_invalid":
                raise
            terminal.fail(error.failure)
    return runs.deny(run_id, request_id=request.request_id, on_event=watcher)


def chosen(options: Sequence[str], typed: str) -> str:
    """Return the option whose label was typed, or else the text itself."""
    return _labelled(options).get(typed.strip().lower().removesuffix("."), typed)


def _labelled(options: Sequence[str]) -> dict[str, str]:
    """Number the options. If one starts with a number they get letters, so that "2" means 2."""
    if any(option[0].isdigit() for option in options):
        return dict(zip(ascii_lowercase, options, strict=False))
    return {str(number): option for number, option in enumerate(options, 1)}


def explain_wait(result: RunResult) -> None:
    """Show what a run waits for, and the commands that answer it."""
    for request in result.waiting:
        _show_request(request)
        which = f" --request {request.request_id}" if len(result.waiting) > 1 else ""
        commands = _COMMANDS[request.reason]
        if not can_run(request):
            terminal.note("Its standard input was not stored. To run it, use skillyard exec again.")
            commands = commands[1:]
        for command in commands:
            terminal.note(f"skillyard runs {command.format(result.run_id)}{which}")


def can_run(request: Wait) -> bool:
    """Whether the waiting call can still be made. An `exec` with piped input has lost that."""
    return not (request.key.startswith("exec") and "stdin" in (request.arguments or {}))


def _show_request(request: Wait) -> None:
    terminal.note(
        _HEADINGS[request.reason].format(request.tool or request.stage), bold=True, fg="yellow"
    )
    if request.question:  # each line has a bar, so that none can pass for an option or a prompt
        terminal.note("  | " + terminal.escaped(request.question).replace("\n", "\n  | "))
    for label, option in _labelled(request.options).items():
        terminal.note(f"  {label}. {terminal.escaped(option, but='')}")
    for name, value in request.details.items():
        text = terminal.escaped(terminal.as_text(value)).replace("\n", "\n  | ")
        terminal.note(f"  {terminal.escaped(repr(name)[1:-1])}: {text}")
    if request.diff:
        colour_diff(request.diff, terminal.note, "  | ")
    if request.changes:
        list_changes("The run's changes so far:", request.changes, request.more_changes)
