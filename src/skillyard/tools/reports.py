"""Parses the events that a script wrote to `$SKILL_EVENT_FILE`, which are only its claims."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from skillyard.core.events import LIVE, STORED, Attribute, ScriptRejected, ScriptReported
from skillyard.core.redaction import Redactor
from skillyard.core.text import shorten

MOST_LINES = 512
MOST_BYTES = 256 * 1024

_ATTRIBUTES = frozenset(
    "message step status reason count total path mime_type size_bytes duration_ms".split()  # noqa: SIM905
)
_HOST_TOPICS = {name.partition(".")[0] for name in (*STORED, *LIVE)} - {"progress", "warning"}


class Invocation(NamedTuple):
    """One run of one command."""

    id: str
    skill: str | None
    digest: str | None


class _Line(msgspec.Struct):
    type: str
    id: str | int | None = None
    invocation_id: str | None = None
    digest: str | None = None
    attributes: dict[str, Any] = {}

    def belongs_to(self, run: Invocation) -> bool:
        return self.invocation_id in (None, run.id) and self.digest in (None, run.digest)


def reports(
    data: bytes, invocation: Invocation, redactor: Redactor
) -> Iterator[ScriptReported | ScriptRejected]:
    """Yield a report or a rejection for each line. `data` goes up to one byte past the limit."""
    lines = data.splitlines()
    within = min(MOST_LINES, len(lines) - (len(data) > MOST_BYTES))
    seen: set[object] = set()
    for number, text in enumerate(lines[:within], 1):
        try:
            line = msgspec.json.decode(text, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            line = None
        if line is None or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,63}", line.type):
            if text.strip():
                yield ScriptRejected(invocation.id, number, "malformed")
        elif line.type.partition(".")[0] in _HOST_TOPICS:
            yield ScriptRejected(invocation.id, number, "host_fact")
        elif not line.belongs_to(invocation):
            yield ScriptRejected(invocation.id, number, "other_invocation")
        elif (identity := text if line.id is None else line.id) not in seen:
            seen.add(identity)
            kept = _allowed(line.attributes, redactor)
            dropped = len(line.attributes) - len(kept)
            yield ScriptReported("sandbox", *invocation, line.type, kept, dropped)
    if within < len(lines):
        yield ScriptRejected(invocation.id, within + 1, "over_budget")


def _allowed(attributes: dict[str, Any], redactor: Redactor) -> dict[str, Attribute]:
    return {
        name: shorten(redactor.text(value), 500) if isinstance(value, str) else value
        for name, value in attributes.items()
        if name in _ATTRIBUTES and not isinstance(value, list | dict)
    }
