"""The one error type: a stable code, the cause, and the fix. error_codes.toml lists the codes."""

from collections.abc import Iterable
from typing import Any

import msgspec


class Failure(msgspec.Struct, frozen=True):
    """An error as data, in a result or an event."""

    code: str
    """A stable name for the kind of error."""
    message: str
    """What happened."""
    fix: str = ""
    """What to do about it."""
    step: str | None = None
    """In a workflow, the execution path of the step that failed."""
    reason: str | None = None
    """A finer cause, for some codes. For `limit`, the name of the limit."""
    problems: tuple[Any, ...] = ()
    """Everything that is wrong with a document."""


class SkillyardError(Exception):
    """Something went wrong that a person, or a model, can act on.

    `code` is stable snake_case. `message` says what happened and `fix` what to do, in a sentence
    each. `bad_input` says that the request itself is at fault, so trying it again cannot help.
    `details` are the other fields of a `Failure`.
    """

    retry_after: float | None = None
    """How many seconds a server asked us to wait, if it did."""

    def __init__(
        self, code: str, message: str, fix: str = "", *, bad_input: bool = False, **details: Any
    ) -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.message = message
        self.fix = fix
        self.bad_input = bad_input
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()

    @property
    def failure(self) -> Failure:
        return Failure(self.code, self.message, self.fix, **self.details)


class NotStarted(SkillyardError):
    """A command could not be started, so it is certain to have done nothing."""


class RunStopped(SkillyardError):
    """It stops the whole run. No call, subagent or step takes it for its own outcome."""


class Outage(RunStopped):
    """The model's server cannot or will not serve just now, which is no fault of the run."""


def bad_input(code: str, message: str, fix: str) -> SkillyardError:
    return SkillyardError(code, message, fix, bad_input=True)


def extra_missing(what: str, extra: str, instead: str = "") -> SkillyardError:
    """Build the error for an extra that is not installed. `instead` offers an alternative.

    The package is on no index, so the fix installs it from a clone.
    """
    fix = f'Run pip install ".[{extra}]" in your clone{instead and f", or {instead}"}.'
    return SkillyardError("extra_missing", f"{what} needs Skillyard's '{extra}' extra.", fix)


def check_count(name: str, value: object, least: int = 1, most: int = 1 << 32) -> None:
    """Refuse an argument such as `limit` if out of range: SQLite reads -1 as no limit."""
    if not (isinstance(value, int) and least <= value <= most):
        fix = f"Give a whole number from {least} to {most:,}."
        raise bad_input("count_invalid", f"The {name} is {value!r}.", fix)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the closest choice, as a sentence to put before a fix. Empty if none is close."""
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean '{close[0]}'? " if close else ""
