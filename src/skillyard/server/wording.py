"""Rewords errors and warnings for a page, whose reader cannot use flags, commands or the API."""

import re
from typing import TypeVar

from msgspec.structs import replace

from skillyard.core.errors import Failure
from skillyard.workflows.checking import WorkflowProblem

Said = TypeVar("Said", Failure, WorkflowProblem)

_ASK_THE_HOST = "Whoever runs the server can allow it."
_FIXES = {
    "limit": "Whoever runs the server can raise it.",
    "model_auth": "Whoever runs the server can check its key for the model.",
    "request_rejected": "Whoever runs the server can check the model's name and options.",
    "rubric_missing": "Paste one under Rubric.",
    "schedule_exists": "Choose another name, or edit or remove that one.",
    "skill_changed": "Reload the page, to see what it asks for now.",
    "shell_not_allowed": _ASK_THE_HOST,
    "code_not_allowed": _ASK_THE_HOST,
    "commands_disabled": _ASK_THE_HOST,
}
_IN_WORDS = {
    r"; add --allow-host \S+ to allow it": "",
    r"\bso --max-cost\b": "so the limit on cost",
    r"\bneeds --allow-shell\b": "needs a server that lets workflows run commands",
    r"--api-key-env names\b": "The model's key is read from",
}
_TECHNICAL = re.compile(r"(?<![\w-])--[a-z]|/v1/|(`|: )skillyard |[Ii]n Python|\blimits\.[a-z]")


def for_page(error: Said) -> Said:
    """Return an error with a fix that can be followed on a page."""
    said = _in_words(error.message)
    fix = _FIXES.get(error.code) or without_flags(error.fix)
    if isinstance(error, WorkflowProblem):
        return replace(error, fix=fix)
    if error.code == "limit":
        said = said.replace(f" ({error.reason})", "")
    problems = tuple(
        for_page(each) if isinstance(each, WorkflowProblem) else each for each in error.problems
    )
    if problems and isinstance(problems[0], WorkflowProblem):
        fix = problems[0].fix
    return replace(error, message=said, fix=fix, problems=problems)


def warning_for_page(text: str) -> str:
    """Reword a run's warning. Its first sentence stays, since it may quote a user's command."""
    first, gap, rest = _in_words(text).partition(". ")
    return f"{first}{gap}{without_flags(rest)}".rstrip()


def _in_words(text: str) -> str:
    for pattern, words in _IN_WORDS.items():
        text = re.sub(pattern, words, text)
    return text


def without_flags(text: str) -> str:
    """Leave out each sentence that names a flag, a command, a setting or the API."""
    return " ".join(each for each in re.split(r"(?<=[.?]) ", text) if not _TECHNICAL.search(each))
