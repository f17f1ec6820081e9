"""Adds cases to a skill's `evals/evals.json`, and keeps all that is in it."""

import json
from pathlib import Path
from typing import Any

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.write import write_file
from skillyard.core.limits import Limits
from skillyard.evals.cases.forms import entries_of
from skillyard.evals.cases.source import Source, as_text
from skillyard.skills import lock
from skillyard.skills.discovery import BUNDLED


class AddedCases(msgspec.Struct, frozen=True):
    path: str
    cases: list[dict[str, Any]]
    """The new ones, as they were written."""
    run_id: str
    """The run that drafted them, or that became one."""
    warnings: list[str]


class CaseFile:
    """A JSON case file, which need not exist yet. One that cannot be added to is refused here."""

    def __init__(self, skill: Path, name: str, path: Path | None, limits: Limits) -> None:
        self.name, self._limits = name, limits
        if path is None and (lock.is_installed(skill) or skill.is_relative_to(BUNDLED)):
            message = f"'{name}' is installed, so a new file in it would change its digest."
            raise bad_input("skill_installed", message, "Name another place with --cases PATH.")
        self.path = path or skill / "evals"
        if self.path.is_dir() or not self.path.suffix:
            self.path /= "evals.json"
        if self.path.suffix != ".json":
            raise bad_input("cases_invalid", f"{self.path} is not JSON.", "Name a .json file.")
        if path is None and not self.path.resolve().is_relative_to(skill.resolve()):
            message = f"{self.path} is behind a link that leaves the skill."
            raise bad_input("cases_invalid", message, "Name its target with --cases PATH.")
        self._read()

    def entries(self) -> list[dict[str, Any]]:
        return [entry for entry, _ in entries_of(self._read()[0]) if isinstance(entry, dict)]

    def add(self, cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Number each case that has no id. The file is read again, in case it was just edited."""
        ids = [as_text(entry.get("id")) for entry in self.entries()]
        first = max((int(each) for each in ids if each.isdecimal()), default=0) + 1
        numbered = [{"id": number} | case for number, case in enumerate(cases, first)]
        document, listed = self._read()
        listed += numbered
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = self.path.stat().st_mode & 0o777 if self.path.exists() else 0o666
        write_file(self.path.resolve(), text.encode(), mode)
        return numbered

    def _read(self) -> tuple[Any, list[Any]]:
        """Return the whole document, and the list in it that new cases join."""
        data = Source(self.path, self._limits).data if self.path.exists() else None
        document = data or {"skill_name": self.name}
        match document, entries_of(document):
            case list(), _:
                return document, document
            case _, [(_, ())]:
                return (listed := [document]), listed
            case _, [(_, (key, _)), *_]:
                return document, document[key]
            case dict(), [] if isinstance(document.setdefault("evals", []), list):
                return document, document["evals"]
        message = f"{self.path} has no list of cases to add to."
        raise bad_input("cases_invalid", message, "Put them in a list under `evals`.")
