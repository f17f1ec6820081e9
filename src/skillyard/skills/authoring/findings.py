"""What `check` reports."""

from typing import Literal

import msgspec

from skillyard.core.text import well_formed
from skillyard.skills.front_matter import Note

Severity = Literal["error", "warning"]


class Finding(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    severity: Severity
    code: str
    message: str
    fix: str


class CheckReport(msgspec.Struct, frozen=True):
    skills: list[str]
    """The folders that were checked."""
    errors: int
    warnings: int
    findings: list[Finding]


def finding(file: str, note: Note, severity: Severity = "warning") -> Finding:
    message, fix = well_formed(note.message), well_formed(note.fix)
    return Finding(well_formed(file), note.line, severity, note.code, message, fix)
