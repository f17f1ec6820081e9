"""Reading a workflow, or its input, from JSON, YAML or data, and finding a place's line in it."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import msgspec
import yaml

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import INEXACT_FIX, Place, copy_json, fits_float, load_json
from skillyard.core.limits import Limits
from skillyard.core.text import decode
from skillyard.core.yaml_text import load_yaml, yaml_events

_Token: TypeAlias = tuple[str, str, int]
"""A bracket or nothing, a scalar's text, and the line."""

_Lines: TypeAlias = dict[str | int, tuple[int, "_Lines"]]

_TYPED = re.compile(r"true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_JSON_TOKEN = re.compile(r'\n|[\[\]{}]|"(?:[^"\\]++|\\.)*+"|[^\s\[\]{},:]+')


class Source(msgspec.Struct, frozen=True):
    data: Any
    file: str | None = None
    lines: _Lines = {}

    def line_of(self, place: Place) -> int | None:
        """Or that of the nearest place around it. Data that was never text has no lines."""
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
    """From a path, bytes or data. Raises `<what>_invalid`, `file_not_found` or `limit`."""
    if isinstance(source, Mapping):
        return Source(_copy(source, limits, what))
    if isinstance(source, bytes):
        return _from_bytes(source, limits, what, None)
    file = os.fspath(source)
    try:
        with open(file, "rb") as stream:
            content = stream.read(limits.parse_bytes + 1)
    except (OSError, ValueError) as error:
        message = f"Cannot read {file}: {getattr(error, 'strerror', error)}."
        fix = f"Give the path of the {what}'s JSON or YAML file."
        raise bad_input("file_not_found", message, fix) from None
    return _from_bytes(content, limits, what, file)


def _from_bytes(content: bytes, limits: Limits, what: str, file: str | None) -> Source:
    if len(content) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", file or f"The {what}")
    if (text := decode(content)) is None:
        raise bad_input(f"{what}_invalid", f"{file or what}: It is not text.", "Save it as UTF-8.")
    return parse(text, limits, what, file)


def parse(text: str, limits: Limits, what: str = "workflow", file: str | None = None) -> Source:
    """In YAML only `true`, `false`, `null`, an empty value and JSON's numbers are not text."""
    text = text.removeprefix("\ufeff")
    try:
        data, tokens = _read(text, limits, must_be_json=(file or "").lower().endswith(".json"))
        return Source(data, file, _lines(tokens, is_mapping=False))
    except SkillyardError as error:
        code = "limit" if error.code == "limit" else f"{what}_invalid"
        message = f"{file}: {error.message}" if file else error.message
        raise bad_input(code, message, error.fix) from None


def _copy(data: Mapping[str, Any], limits: Limits, what: str) -> Any:
    try:
        return copy_json(dict(data), limits, f"The {what}")
    except ValueError as error:
        fix = "Use only text, finite numbers, booleans, None, lists and dicts."
        raise bad_input(f"{what}_invalid", f"The {what} is not JSON data: {error}.", fix) from None


def _read(text: str, limits: Limits, must_be_json: bool) -> tuple[Any, Iterator[_Token]]:
    """JSON comes first, since YAML's parser refuses some of it, such as an escaped emoji."""
    try:
        return load_json(text, limits, "The text"), _json_tokens(text)
    except SkillyardError as error:
        if error.code == "limit" or error.fix == INEXACT_FIX:
            raise
        if must_be_json:
            offset = re.search(r"\(byte (\d+)\)", error.message)
            read = text.encode()[: int(offset[1])] if offset else text.rstrip().encode()
            problem = re.sub(r"^.*: | \(byte \d+\)|\.$", "", error.message)
            raise _invalid_json(read.count(b"\n") + 1, problem) from None
    return load_yaml(text, limits, unquoted=_typed), _yaml_tokens(text)


def _typed(text: str) -> Any:
    try:
        value = msgspec.json.decode(text) if _TYPED.fullmatch(text) else text or None
    except msgspec.DecodeError:  # 12e4567 is more likely a hash than infinity
        return text
    if isinstance(value, float) and not fits_float(text):
        raise bad_input("yaml_invalid", "the number would not stay exact", INEXACT_FIX)
    return value


def _invalid_json(line: int, problem: str) -> SkillyardError:
    return bad_input("json_invalid", f"Invalid JSON on line {line}: {problem}.", "Correct it.")


def _lines(tokens: Iterator[_Token], is_mapping: bool) -> _Lines:
    """Those of one collection's members. It also finds what JSON's parser lets by: a key twice."""
    lines: _Lines = {}
    for bracket, text, line in tokens:
        if bracket in ("]", "}"):
            break
        key = text if is_mapping else len(lines)
        if key in lines:
            raise _invalid_json(line, f"the key '{key}' is there twice")
        if is_mapping:
            bracket = next(tokens)[0]
        lines[key] = (line, _lines(tokens, is_mapping=bracket == "{") if bracket else {})
    return lines


def _json_tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        if (token := match[0]) == "\n":
            line += 1
        elif token in "[]{}":
            yield token, "", line
        else:
            yield "", msgspec.json.decode(token) if token[0] == '"' else token, line


def _yaml_tokens(text: str) -> Iterator[_Token]:
    for event in yaml_events(text):
        line = event.start_mark.line + 1
        match event:
            case yaml.ScalarEvent():
                yield "", event.value, line
            case yaml.AliasEvent():
                yield "", f"*{event.anchor}", line
            case yaml.MappingStartEvent():
                yield "{", "", line
            case yaml.SequenceStartEvent():
                yield "[", "", line
            case yaml.CollectionEndEvent():
                yield "]", "", line
