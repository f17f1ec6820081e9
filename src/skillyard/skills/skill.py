"""Reads a SKILL.md leniently, and notes each fault that it had to work around. No I/O."""

import re
from typing import Any

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import decode, shorten, unix_lines
from skillyard.skills import front_matter
from skillyard.skills.front_matter import Document, Field, Note, as_list
from skillyard.skills.names import usable_name

MAX_DESCRIPTION = 1024

_TOOL = re.compile(r"""[^\s,()\[\]"']+(?:\((?:[^()]|\([^()]*\))*\))?""")
_NOT_PROSE = re.compile(r"^```.*?(?:^```|\Z)|<!--.*?(?:-->|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^#+(?: +|$)(.*)$|^[-=*_]{3,} *$", re.MULTILINE)


class Skill(msgspec.Struct, frozen=True):
    """What a SKILL.md says. `notes` are the faults that reading it worked around."""

    name: str
    description: str
    instructions: str
    compatibility: str
    allowed_tools: list[str]
    """What the skill wants. It never widens what the host allows."""
    offered: bool
    """False if only a person may choose it."""
    forks: bool
    """Whether it asks to be run by a subagent, with `context: fork`."""
    document: Document
    notes: list[Note]


def read_skill(data: bytes, folder_name: str, limits: Limits) -> Skill:
    """Parse a SKILL.md. Raise a `SkillyardError` only if there is no skill in it at all."""
    if len(data) > limits.skill_md_bytes:
        raise limits.exceeded("skill_md_bytes", "SKILL.md")
    text = decode(data)
    if text is None:
        raise bad_input("skill_invalid", "SKILL.md is not text.", "Save it as UTF-8.")
    document = front_matter.parse(unix_lines(text), limits)
    fields = {key.lower().replace("_", "-"): field for key, field in document.fields.items()}
    notes = list(document.notes)
    return Skill(
        name=_name(fields.get("name"), folder_name, notes),
        description=_description(fields.get("description"), document.body, notes),
        instructions=document.body.strip("\n"),
        compatibility=_text(fields.get("compatibility")),
        allowed_tools=_tools(fields["allowed-tools"].value) if "allowed-tools" in fields else [],
        offered=_text(fields.get("disable-model-invocation")).lower() not in ("true", "yes", "on"),
        forks=_text(fields.get("context")).lower() == "fork",
        document=document,
        notes=notes,
    )


def _text(field: Field | None) -> str:
    """Read a field as text, even one like `[draft]`, which YAML takes for a list."""
    if field is None:
        return ""
    return field.value.strip() if isinstance(field.value, str) else field.typed


def _name(field: Field | None, folder_name: str, notes: list[Note]) -> str:
    given = _text(field)
    name = usable_name(given) or usable_name(folder_name) or "skill"
    line, fix = field.line if field else 1, f"Write `name: {name}`."
    if not given:
        notes.append(Note("name_missing", f"No name; it loads as '{name}'.", fix, line))
    elif given != name:
        message = f"The name {shorten(given, 80)!r} is not usable; it loads as '{name}'."
        notes.append(Note("name_invalid", message, fix, line))
    if given and name != usable_name(folder_name):
        message = f"The name '{name}' is unlike its folder's, {folder_name!r}."
        notes.append(Note("name_mismatch", message, "Make them the same.", line))
    return name


def _description(field: Field | None, body: str, notes: list[Note]) -> str:
    if field and (description := _text(field)) not in ("", "~", "null"):
        if len(description) > MAX_DESCRIPTION:
            message = f"The description has {len(description):,} characters."
            fix = f"Cut it to {MAX_DESCRIPTION:,}."
            notes.append(Note("description_long", message, fix, field.line))
        if field.typed.startswith(f"{description} #"):
            message = "YAML takes ` #` as the start of a comment, so the description ends there."
            notes.append(Note("description_cut", message, "Put it in quotes.", field.line))
        return description
    if not body.strip():
        raise bad_input(
            "skill_empty", "SKILL.md has no description and no instructions.", "Write them."
        )
    fix = "Add `description:`, saying what the skill does and when to use it."
    notes.append(Note("description_missing", "No description; the first paragraph stands in.", fix))
    return shorten(_first_paragraph(body), MAX_DESCRIPTION)


def _first_paragraph(body: str) -> str:
    prose = _HEADING.sub("\n", _NOT_PROSE.sub("\n", body)).strip()
    return re.split(r"\n[^\S\n]*\n", prose or body.strip().lstrip("# ") or body, maxsplit=1)[0]


def _tools(value: Any) -> list[str]:
    return [
        tool for item in as_list(value) if isinstance(item, str) for tool in _TOOL.findall(item)
    ]
