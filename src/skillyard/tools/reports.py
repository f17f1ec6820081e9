"""Parses the events that a script wrote to `$SKILL_EVENT_FILE`. They are untrusted claims."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec

from skillyard.core.events import LIVE, STORED, Attribute, ScriptRejected, ScriptReported
from skillyard.core.redaction import Redactor
from skillyard.core.text import shorten

MOST_LINES = 512
MOST_BYTES = 256 * 1024

_ATTRIBUTES = frozenset(
    "message step status reason count total path mime_type size_bytes duration_ms".split()  # noqa: SIM905
)
_SHARED_TOPICS = {"progress", "thinking", "warning"}
_HOST_TOPICS = {name.partition(".")[0] for name in (*STORED, *LIVE)} - _SHARED_TOPICS
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_Seconds = Annotated[float, msgspec.Meta(ge=0)]


class Invocation(NamedTuple):
    """One run of one command."""

    id: str
    skill: str | None
    digest: str | None

    def variables(self, event_file: Path) -> dict[str, str]:
        """Return the variables that tell a command where to report, also under ksadk's names."""
        own = {"SKILL_EVENT_FILE": str(event_file), "SKILL_INVOCATION_ID": self.id}
        if self.skill:
            own |= {f"KSADK_{name}": value for name, value in own.items()}
            reference = dict.fromkeys(("skill_id", "name"), self.skill)
            reference |= dict.fromkeys(("version_id", "content_hash"), self.digest or "")
            own["KSADK_SKILL_REF_JSON"] = msgspec.json.encode(reference).decode()
        return own | {"SKILL_DIGEST": self.digest or ""}


class _Line(msgspec.Struct):
    """One line of the event file, in Skillyard's own format."""

    ALLOWED: ClassVar = _ATTRIBUTES

    type: str
    id: str | int | None = None
    invocation_id: str | None = None
    digest: str | None = None
    attributes: dict[str, Any] = {}

    def is_host_fact(self) -> bool:
        return self.type.partition(".")[0] in _HOST_TOPICS

    def belongs_to(self, run: Invocation) -> bool:
        return self.invocation_id in (None, run.id) and self.digest in (None, run.digest)

    def own_fields(self) -> dict[str, Attribute]:
        return {}


class _KsadkRef(msgspec.Struct):
    skill_id: str = ""
    version_id: str = ""


class _KsadkLine(msgspec.Struct, kw_only=True, rename={"type": "event_type", "id": "event_id"}):
    """A line as skills written for ksadk write it."""

    ALLOWED: ClassVar = _ATTRIBUTES | {"artifact_name", "artifact_ref", "cache_hit"}

    schema_version: Literal[1]
    type: str
    id: str | int | None = None
    skill_invocation_id: str | None = None
    skill_ref: _KsadkRef | None = None
    status: str
    started_at: _Seconds
    ended_at: _Seconds | None = None
    error_code: str | None = None
    error_category: str | None = None
    attributes: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.ended_at is not None and self.ended_at < self.started_at:
            raise ValueError("It ends before it starts.")

    def is_host_fact(self) -> bool:
        return not re.match(r"skill\.(load|execution|package|manifest|artifact)\.", self.type)

    def belongs_to(self, run: Invocation) -> bool:
        skill = self.skill_ref or _KsadkRef()
        return (self.skill_invocation_id, skill.skill_id, skill.version_id) == run

    def own_fields(self) -> dict[str, Attribute]:
        """Return the fields that are kept as attributes. ksadk writes "" for one that is unset."""
        names = ("status", "started_at", "ended_at", "error_code", "error_category")
        return {name: value for name in names if (value := getattr(self, name)) not in (None, "")}


def reports(
    data: bytes, invocation: Invocation, redactor: Redactor
) -> Iterator[ScriptReported | ScriptRejected]:
    """Yield a report or a rejection for each line. `data` goes up to one byte past the limit."""
    lines = data.splitlines()
    within = min(MOST_LINES, len(lines) - (len(data) > MOST_BYTES))
    seen: set[object] = set()
    for number, text in enumerate(lines[:within], 1):
        line = _parsed(text)
        if line is None or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,63}", line.type):
            if text.strip():
                yield ScriptRejected(invocation.id, number, "malformed")
        elif line.is_host_fact():
            yield ScriptRejected(invocation.id, number, "host_fact")
        elif not line.belongs_to(invocation):
            yield ScriptRejected(invocation.id, number, "other_invocation")
        elif (identity := text if line.id is None else line.id) not in seen:
            seen.add(identity)
            allowed = _allowed(line)
            dropped = len(line.attributes) - len(allowed)
            kept = _redacted(allowed | line.own_fields(), redactor)
            yield ScriptReported("sandbox", *invocation, line.type, kept, dropped)
    if within < len(lines):
        yield ScriptRejected(invocation.id, within + 1, "over_budget")


def _parsed(text: bytes) -> _Line | _KsadkLine | None:
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(text, type=_Line)
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(text, type=_KsadkLine)
    return None


def _allowed(line: _Line | _KsadkLine) -> dict[str, Attribute]:
    return {
        name: value
        for name, value in line.attributes.items()
        if name in line.ALLOWED and not isinstance(value, list | dict)
    }


def _redacted(attributes: dict[str, Attribute], redactor: Redactor) -> dict[str, Attribute]:
    return {
        name: shorten(redactor.text(value), 500) if isinstance(value, str) else value
        for name, value in attributes.items()
    }
