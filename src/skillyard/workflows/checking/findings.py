"""Collects the problems that the checks find."""

from collections.abc import Collection, Iterable

import msgspec

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.workflows.graph import pointer
from skillyard.workflows.loading import Source


class WorkflowProblem(msgspec.Struct, frozen=True):
    file: str | None
    line: int | None
    path: str
    code: str
    message: str
    fix: str


class CheckResult(list[WorkflowProblem]):
    """A workflow's problems, by line. `warnings` do not keep it from running."""

    def __init__(self, problems: Iterable[WorkflowProblem] = (), warnings: Iterable[str] = ()):
        super().__init__(sorted(problems, key=lambda problem: problem.line or 0))
        self.warnings = list(warnings)

    def joined(self, other: "CheckResult") -> "CheckResult":
        """Add another check's findings, except at a place that already has a problem."""
        known = {problem.path for problem in self}
        added = [problem for problem in other if problem.path not in known]
        return CheckResult([*self, *added], dict.fromkeys([*self.warnings, *other.warnings]))


class Findings:
    """The problems so far. An unreadable place gets no more, so a mistake is reported once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._problems: dict[WorkflowProblem, None] = {}
        self._warnings: dict[str, None] = {}
        self._unreadable: set[Place] = set()
        self._holding_unreadable: set[Place] = set()

    @property
    def result(self) -> CheckResult:
        return CheckResult(self._problems, self._warnings)

    def add(self, place: Place, code: str, message: str, fix: str) -> None:
        if self.is_readable(place):
            file, line = self._source.file, self._source.line_of(place)
            problem = WorkflowProblem(file, line, pointer(place) or "/", code, message, fix)
            self._problems[problem] = None

    def warn(self, place: Place, text: str) -> None:
        line = self._source.line_of(place)
        self._warnings[f"{f'Line {line}' if line else pointer(place)}: {text}"] = None

    def unknown(self, place: Place, kind: str, name: str, choices: Collection[str]) -> None:
        """Add the problem `unknown_<kind>`, unless `name` is one of `choices`."""
        if name not in choices:
            fix = did_you_mean(name, choices) or one_of(choices, f"Add the {kind}, or remove this.")
            self.add(place, f"unknown_{kind}", f"There is no {kind} '{name}'.", fix.strip())

    def give_up_on(self, place: Place) -> None:
        self._unreadable.add(place)
        self._holding_unreadable.update(place[:length] for length in range(len(place)))

    def is_readable(self, place: Place) -> bool:
        return not any(place[:length] in self._unreadable for length in range(len(place) + 1))

    def is_whole(self, place: Place) -> bool:
        """Whether the place and everything inside it are readable."""
        return self.is_readable(place) and place not in self._holding_unreadable

    def is_written(self, place: Place) -> bool:
        """Whether the document gives a value here, and does not leave it to the default."""
        value = self._source.data
        try:
            for step in place:
                value = value[step]
        except (LookupError, TypeError):
            return False
        return value is not None


def one_of(choices: Collection[str], otherwise: str = "") -> str:
    shown = ", ".join(sorted(choices)[:20]) + (", …" if len(choices) > 20 else "")
    return f"Use one of: {shown}." if choices else otherwise
