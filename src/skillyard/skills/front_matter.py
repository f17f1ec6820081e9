"""Splits a SKILL.md into its fields and its body, as its author meant them. No I/O.

Valid YAML is read as YAML. Otherwise each field is read alone, and one that is still not valid is
taken as the text that was typed, so one broken field does not lose the others.
"""

import re
import textwrap
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.yaml_text import load_yaml

# A file that was pasted from a chat may still be in its code fence.
_OPENING = re.compile(r"[\s\ufeff]*(?:```+\w*\n\s*)?-{3,}[^\S\n]*\n")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$\n?", re.MULTILINE)
_KEY = re.compile(r"""["']?([^\W\d][\w.-]*)["']?[^\S\n]*[:：](?!//)[^\S\n]*""")
_QUOTES = ('""', "''", "“”", "‘’")


class Note(msgspec.Struct, frozen=True):
    """Something that a skill's author should fix. `line` counts from 1."""

    code: str
    message: str
    fix: str
    line: int = 1


class Field(msgspec.Struct, frozen=True):
    """One key of the front matter."""

    value: Any
    typed: str
    """The text after the colon as it was typed, joined into one line."""
    line: int


class Document(msgspec.Struct, frozen=True):
    """A parsed SKILL.md. `body_line` is the line on which its body starts."""

    fields: dict[str, Field]
    body: str
    body_line: int
    notes: list[Note]


def parse(text: str, limits: Limits) -> Document:
    """Parse text that has Unix line ends. Faults become notes: it never raises."""
    opening = _OPENING.match(text)
    if not opening:
        fix = "Start the file with `---`, `name:`, `description:` and `---` lines."
        return Document({}, text, 1, [Note("front_matter_missing", "No front matter.", fix)])
    start, notes = opening.end(), []
    if not text.startswith("---"):
        fix = "Make `---` the very first line."
        notes.append(Note("front_matter_late", "Something stands before the front matter.", fix))
    if closing := _CLOSING.search(text, start):
        end, body = closing.span()
    else:
        end = body = (text + "\n\n").index("\n\n", start - 1) + 1
        fix = "Add a `---` line after the last field."
        notes.append(Note("front_matter_open", "The front matter is never closed.", fix))
    fields = _fields(text[start:end], text.count("\n", 0, start) + 1, limits, notes)
    _keep_ampersands(fields, text[start:end], notes)
    return Document(fields, text[body:], text.count("\n", 0, body) + 1, notes)


def as_list(value: object) -> list[Any]:
    """Read a field that may hold a list, or one item."""
    return value if isinstance(value, list) else [value]


def _fields(source: str, first_line: int, limits: Limits, notes: list[Note]) -> dict[str, Field]:
    """Read the front matter as YAML, or else field by field. `notes` gains each fault."""
    entries = _entries(textwrap.dedent(source), first_line)
    try:
        whole = load_yaml(source, limits)
    except SkillyardError:
        whole = ""
    if isinstance(whole, dict):
        located = {key: Field(None, _typed(rest), line) for key, rest, line in entries}
        return {
            key: msgspec.structs.replace(located.get(key, Field(None, "", first_line)), value=value)
            for key, value in whole.items()
        }
    fields: dict[str, Field] = {}
    noted = len(notes)
    for key, rest, line in entries:
        if key in fields:
            message = f"'{key}' is given twice; the last one counts."
            notes.append(Note("yaml_invalid", message, "Remove one.", line))
        text = f"value: {rest}"
        # Limit each field by its own size, or its aliases could expand to the whole limit.
        field_limits = msgspec.structs.replace(
            limits, parse_bytes=2 * len(text.encode()), parse_values=2 * len(text)
        )
        try:
            value = load_yaml(text, field_limits)["value"]
        except SkillyardError:
            value = _typed(rest)
            message = f"'{key}' is not valid YAML; it is read as plain text."
            notes.append(Note("yaml_invalid", message, "Put its value in quotes.", line))
        fields[key] = Field(value, _typed(rest), line)
    if whole is not None and len(notes) == noted:
        message = "The front matter is not valid YAML; it is read field by field."
        notes.append(Note("yaml_invalid", message, "Write each as `key: value`.", first_line))
    return fields


def _keep_ampersands(fields: dict[str, Field], source: str, notes: list[Note]) -> None:
    """Restore a leading `&word` that YAML took for an anchor, if no alias refers to it."""
    aliases = set(re.findall(r"\*([\w-]+)", source))
    for key, field in fields.items():
        anchor = re.match(r"&([\w-]+)", field.typed)
        is_text = isinstance(field.value, str)
        if anchor and is_text and anchor[1] not in aliases and not field.value.startswith("&"):
            fields[key] = msgspec.structs.replace(field, value=field.typed)
            message = f"'{key}' starts with `&`, which YAML drops; it is read as plain text."
            notes.append(Note("yaml_not_plain", message, "Put its value in quotes.", field.line))


def _entries(source: str, first_line: int) -> list[tuple[str, str, int]]:
    """Split into top-level keys, each with the text up to the next key, and its line number."""
    entries: list[tuple[str, list[str], int]] = []
    for number, line in enumerate(source.split("\n"), first_line):
        if key := _KEY.match(line):
            entries.append((key[1], [line[key.end() :]], number))
        elif entries and not line.startswith("#"):
            entries[-1][1].append(line)
    return [(key, "\n".join(lines), number) for key, lines, number in entries]


def _typed(rest: str) -> str:
    text = " ".join(re.sub(r"\A[|>][+-]?[^\S\n]*\n", "", rest).split())
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] in _QUOTES else text
