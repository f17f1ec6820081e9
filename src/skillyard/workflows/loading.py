"""Reads what a workflow run is given: its document and input (JSON or YAML), and its rubric."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import INEXACT_FIX, Place, copy_json, fits_float, load_json
from skillyard.core.limits import Limits
from skillyard.core.text import decode, unix_lines
from skillyard.core.yaml_text import Lines, load_yaml

_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"(-?)((?:(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)", re.ASCII)
_FOR_A_SPACE = re.compile(r"^\xa0|\xa0$|^(?:-|[\w$-]+:)\xa0")
_IN_A_FENCE = re.compile(r"(\s*+)```\w*+[^\S\n]*+(\n.*\n)```\s*+", re.DOTALL)
_NO_BREAK_FIX = "Type a plain space there, or put the text in quotes."
# What a line that does not parse may hold, and what to do about it.
_CAUSES = {
    r"^```": "Remove the code fence, and any text outside it.",
    r"\xa0": f"It has a no-break space. {_NO_BREAK_FIX}",
    r"^[ -]*\t": "It is indented with a tab. Use spaces.",
    r"^\s*(//|/\*)": "JSON has no comments, and those of YAML start with #.",
    r":\s*-?(NaN|Infinity)\b": "JSON has no NaN or Infinity. Write null, or put it in quotes.",
    r"[“”]": 'It has curly quotes. Use ".',
    r"""^[^"']*\{[\w$.?-]+\}""": "Put text that has a {placeholder} in quotes.",
}
_JSON_TOKEN = re.compile(r'\n|[\[\]{}]|"(?:[^"\\]++|\\.)*+"|[^\s\[\]{},:]+')
_FENCE_OR_HEADING = re.compile(r"^(?:[^\S\n]*+```|## ++(.+))", re.MULTILINE)


class Source(msgspec.Struct, frozen=True):
    """Parsed data, with the file and lines that it came from, if any."""

    data: Any
    file: str | None = None
    lines: Lines = {}
    yaml: str = ""
    """The text, if it was YAML."""

    def line_of(self, place: Place) -> int | None:
        """Return the line of a place, or else that of the nearest place around it."""
        line, within = None, self.lines
        for step in (0, *place):
            if step not in within:
                break
            line, within = within[step]
        return line


def load(
    source: str | os.PathLike[str] | bytes | Mapping[str, Any],
    limits: Limits,
    what: str = "workflow",
) -> Source:
    """Read a path, bytes or data. Raises `<what>_invalid`, `file_not_found` or `limit`."""
    if isinstance(source, Mapping):
        try:
            return Source(copy_json(dict(source), limits, f"The {what}"))
        except ValueError as error:
            message = f"The {what} is not JSON data: {error}."
            fix = "Use only text, finite numbers, booleans, None, lists and dicts."
            raise bad_input(f"{what}_invalid", message, fix) from None
    if isinstance(source, bytes):
        return from_bytes(source, limits, what, None)
    file = os.fspath(source)
    try:
        with open(file, "rb") as stream:
            content = stream.read(limits.parse_bytes + 1)
    except (OSError, ValueError) as error:
        message = f"Cannot read {file}: {getattr(error, 'strerror', error)}."
        fix = f"Give the path of the {what}'s JSON or YAML file."
        raise bad_input("file_not_found", message, fix) from None
    return from_bytes(content, limits, what, file)


def from_bytes(content: bytes, limits: Limits, what: str, file: str | None) -> Source:
    if len(content) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", file or f"The {what}")
    if (text := decode(content)) is None:
        raise bad_input(f"{what}_invalid", f"{file or what}: It is not text.", "Save it as UTF-8.")
    return parse(text, limits, what, file)


def parse(text: str, limits: Limits, what: str = "workflow", file: str | None = None) -> Source:
    """Parse JSON or YAML. An error names the file."""
    text = unix_lines(text.removeprefix("\ufeff"))
    if not text.strip() and what != "input":
        raise bad_input(f"{what}_invalid", f"{file or what}: It is empty.", f"Write the {what}.")
    if fenced := _IN_A_FENCE.fullmatch(text):
        text = fenced[1] + fenced[2]  # each line keeps its number
    try:
        return _read(text, limits, file)
    except SkillyardError as error:
        code = "limit" if error.code == "limit" else f"{what}_invalid"
        message = f"{file}: {error.message}" if file else error.message
        raise bad_input(code, message, _cause(error, text) or error.fix) from None


def _cause(error: SkillyardError, text: str) -> str | None:
    """Name what is likely behind a syntax error, where the parser does not."""
    number = re.search(r" on line (\d+): (?!the )", error.message)
    if number is None or error.fix != "Correct it.":
        return None
    # A parser may notice a fault one line late.
    lines = text.split("\n")[max(0, int(number[1]) - 2) : int(number[1])]
    suspects = [*re.findall("^```", text, re.MULTILINE)[:1], *reversed(lines)]
    return next(
        (fix for x in suspects for sign, fix in _CAUSES.items() if re.search(sign, x)), None
    )


def _read(text: str, limits: Limits, file: str | None) -> Source:
    """Try JSON first, since YAML's parser refuses some JSON, such as an escaped emoji."""
    try:
        data = load_json(text, limits, "The text")
    except SkillyardError as error:
        if error.code == "limit" or error.fix == INEXACT_FIX:
            raise
        if (file or "").lower().endswith(".json"):
            offset = re.search(r"\(byte (\d+)\)", error.message)
            read = text.encode()[: int(offset[1])] if offset else text.rstrip().encode()
            problem = re.sub(r"^.*: | \(byte \d+\)|\.$", "", error.message)
            raise _invalid_json(read.count(b"\n") + 1, problem) from None
        lines: Lines = {}
        return Source(load_yaml(text, limits, _typed, lines), file, lines, text)
    return Source(data, file, _json_lines(_json_tokens(text), is_object=False))


def _typed(text: str) -> Any:
    """Convert a bare scalar as YAML 1.2 does, but keep 010, +49 and 0x1F, which may be names."""
    if _FOR_A_SPACE.search(text):
        raise bad_input("yaml_invalid", "a no-break space stands for a space", _NO_BREAK_FIX)
    if not (number := _NUMBER.fullmatch(text)):
        return _WORDS.get(text, text)
    sign, digits = number.groups()
    try:
        value = msgspec.json.decode(f"{sign}0{digits}" if digits[0] == "." else text)
    except msgspec.DecodeError:  # 12e4567 is more likely a hash than infinity
        return text
    if isinstance(value, float) and not fits_float(text):
        raise bad_input("yaml_invalid", "the number would not stay exact", INEXACT_FIX)
    return value


def _json_tokens(text: str) -> Iterator[tuple[str, int]]:
    """Yield each bracket, key and scalar of valid JSON, with its line."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield match[0], line


def _json_lines(tokens: Iterator[tuple[str, int]], is_object: bool) -> Lines:
    """Read the lines of one collection. Refuses a repeated key, which the JSON parser allows."""
    lines: Lines = {}
    for token, line in tokens:
        if token in ("]", "}"):
            break
        key = msgspec.json.decode(token) if is_object else len(lines)
        if key in lines:
            raise _invalid_json(line, f"the key '{key}' is there twice")
        value = next(tokens)[0] if is_object else token
        lines[key] = (line, _json_lines(tokens, value == "{") if value in ("[", "{") else {})
    return lines


def _invalid_json(line: int, problem: str) -> SkillyardError:
    return bad_input("json_invalid", f"Invalid JSON on line {line}: {problem}.", "Correct it.")


def sections_of(rubric: str) -> dict[str, str]:
    """Split a rubric's Markdown at each `## ` heading that is not inside a code fence."""
    rubric = unix_lines(rubric)
    sections: dict[str, list[str]] = {}
    parts: list[str] = []
    start, fenced = 0, False
    for mark in _FENCE_OR_HEADING.finditer(rubric):
        if mark[1] is None:
            fenced = not fenced
        elif not fenced:
            parts.append(rubric[start : mark.start()])
            parts, start = sections.setdefault(mark[1].rstrip(" #"), []), mark.end() + 1
    parts.append(rubric[start:])
    return {name: "".join(parts).strip() for name, parts in sections.items()}
