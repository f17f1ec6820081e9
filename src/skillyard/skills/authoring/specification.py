"""Checks a SKILL.md against the specification at agentskills.io. No I/O.

A violation is what `skills-ref`, the specification's own validator, refuses. What the
specification asks for and that validator lets pass is advice, so that the two give one verdict.
"""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

import yaml

from skillyard.core.errors import did_you_mean
from skillyard.core.text import decode, shorten, unix_lines
from skillyard.skills.front_matter import Field, Note
from skillyard.skills.names import MAX_NAME, usable_name
from skillyard.skills.skill import MAX_DESCRIPTION, Skill

FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
NAME_RULE = f"up to {MAX_NAME} lowercase letters and digits, with single hyphens between them"

_MAX_LENGTHS = {"description": MAX_DESCRIPTION, "compatibility": 500}
_LONG_LINES = 500
_MOST_SYNTAX_NOTES = 50  # scanning gets slower with each bracket that is open
_READER_VIOLATIONS = ("front_matter_", "yaml_invalid", "name_missing", "description_missing")
# The reader asks less of these than the specification does, so they are checked again here.
_CHECKED_HERE = ("name_invalid", "name_mismatch", "description_long")
_YAML_EXTRAS = {
    yaml.FlowSequenceStartToken: ("a [list]", "Quote it, or write one `- item` to a line."),
    yaml.FlowMappingStartToken: ("a {mapping}", "Quote it, or write one `key: value` to a line."),
    yaml.AnchorToken: ("an &anchor", "Quote it, or write the value out in each place."),
    yaml.TagToken: ("a !tag", "Quote it, or remove the tag."),
}


def is_valid_name(name: str) -> bool:
    words = name.split("-")
    return len(name) <= MAX_NAME and name == name.lower() and all(map(str.isalnum, words))


def nearest_valid_name(text: str) -> str:
    words = re.findall(r"[^\W_]+", usable_name(text))
    return "-".join(words) or "my-skill"


def violations(skill: Skill, data: bytes, file_name: str, folder_name: str) -> Iterator[Note]:
    """Note all that `skills-ref` would refuse."""
    fields = skill.document.fields
    yield from (note for note in skill.notes if note.code.startswith(_READER_VIOLATIONS))
    if file_name not in ("SKILL.md", "skill.md"):
        yield _misnamed(file_name)
    yield from _encoding(data)
    if fields:
        lines = unix_lines(decode(data) or "").split("\n")
        yield from islice(_syntax(lines[: skill.document.body_line - 1]), _MOST_SYNTAX_NOTES)
    for key, field in fields.items():
        if key not in FIELDS:
            fix = did_you_mean(key.lower(), FIELDS) + "Move it under `metadata:`, or remove it."
            message = f"The specification has no field {shorten(key, 80)!r}."
            yield Note("field_unknown", message, fix, field.line)
        elif key in ("name", *_MAX_LENGTHS) and not isinstance(field.value, str):
            yield _not_text(key, field)
        elif key in _MAX_LENGTHS and len(field.value) > _MAX_LENGTHS[key]:
            message = f"The {key} has {len(field.value):,} characters."
            yield Note(f"{key}_long", message, f"Cut it to {_MAX_LENGTHS[key]:,}.", field.line)
        elif key == "name" and field.value.strip():
            yield from _name(field, folder_name)


def advice(skill: Skill, file_name: str) -> Iterator[Note]:
    """Note what the author should fix, although `skills-ref` accepts it."""
    document = skill.document
    yield from (n for n in skill.notes if not n.code.startswith(_READER_VIOLATIONS + _CHECKED_HERE))
    if file_name == "skill.md":
        yield _misnamed(file_name)
    for key, field in document.fields.items():
        if key in ("license", "allowed-tools") and not isinstance(field.value, str):
            yield _not_text(key, field)
        elif key == "compatibility" and field.value == "":
            yield Note("field_empty", "'compatibility' is empty.", "Remove it.", field.line)
        elif key == "metadata" and not _is_text_by_key(field.value):
            fix = "Give it one indented `key: text` to a line."
            yield Note("field_type", "'metadata' does not map keys to text.", fix, field.line)
    if (lines := document.body_line - 1 + len(document.body.splitlines())) > _LONG_LINES:
        message = f"SKILL.md has {lines:,} lines, and a model reads them all when it loads."
        fix = f"Keep it to {_LONG_LINES}: move detail into files that it links to."
        yield Note("instructions_long", message, fix, _LONG_LINES + 1)


def _name(field: Field, folder_name: str) -> Iterator[Note]:
    name = unicodedata.normalize("NFKC", field.value.strip())
    shown, valid = shorten(name, 80), is_valid_name(name)
    folder = unicodedata.normalize("NFKC", folder_name)
    if not valid:
        fix = f"Write `name: {folder if is_valid_name(folder) else nearest_valid_name(name)}`."
        yield Note("name_invalid", f"The name {shown!r} is not {NAME_RULE}.", fix, field.line)
    elif name != folder:
        message = f"The name {shown!r} is unlike its folder's, {folder_name!r}."
        yield Note("name_mismatch", message, "Make them the same.", field.line)


def _encoding(data: bytes) -> Iterator[Note]:
    fix = "Save it as UTF-8, without a byte-order mark."
    if data.startswith(codecs.BOM_UTF8):
        yield Note("encoding", "The file starts with a byte-order mark.", fix)
    try:
        data.replace(b"\0", b"\xff").decode()  # UTF-16 without a mark can pass for UTF-8
    except UnicodeDecodeError as error:
        yield Note("encoding", "The file is not UTF-8.", fix, data.count(b"\n", 0, error.start) + 1)


def _syntax(lines: list[str]) -> Iterator[Note]:
    """Note front matter that our reader accepts and stricter ones refuse."""
    for number, line in enumerate(lines, 1):
        if line.rstrip() == "..." or (number == 1 and line.startswith("----")):
            yield Note("front_matter_fence", "This fence is not `---`.", "Write `---`.", number)
    try:
        for token in yaml.scan("\n".join(lines), yaml.BaseLoader):
            if extra := _YAML_EXTRAS.get(type(token)):
                message = f"YAML reads this as {extra[0]}, which strict readers refuse."
                yield Note("yaml_not_plain", message, extra[1], token.start_mark.line + 1)
    except yaml.MarkedYAMLError as error:
        # The reader has noted any other fault. Only some YAML parsers mind a tab.
        if error.problem_mark and "'\\t'" in str(error.problem):
            message = "Strict readers refuse a tab here."
            yield Note("yaml_not_plain", message, "Use spaces.", error.problem_mark.line + 1)
    except (yaml.YAMLError, ValueError, OverflowError):  # the last two from an escape past Unicode
        return


def _misnamed(file_name: str) -> Note:
    return Note("file_name", f"The file is called {file_name}.", "Rename it SKILL.md.")


def _not_text(key: str, field: Field) -> Note:
    fix = "Write it as one string, in quotes."
    return Note("field_type", f"'{key}' is a list or a mapping, not text.", fix, field.line)


def _is_text_by_key(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
