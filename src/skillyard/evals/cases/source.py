"""Parses a case file, and keeps the line of each value for error messages."""

import json
import re
from pathlib import Path
from typing import Any

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import Place, load_json
from skillyard.core.limits import Limits
from skillyard.core.text import decode, unix_lines
from skillyard.core.yaml_text import Lines, load_yaml

SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s\[\]{}",:]+')


class Source:
    """A parsed case file. `data` is what it holds: a list, for JSON Lines."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path = path
        self._lines: Lines = {}
        self._warnings: dict[str, list[Place]] = {}
        if path.stat().st_size > limits.parse_bytes:
            raise limits.exceeded("parse_bytes", str(path))
        text = decode(path.read_bytes())
        if text is None:
            raise self.error((), "it is not text.", "Save it as UTF-8.")
        self.data = self._parse(unix_lines(text), limits) if text.strip() else None

    def error(self, place: Place, problem: str, fix: str) -> SkillyardError:
        return _invalid(self.path, self._line(place), problem, fix)

    def warn(self, place: Place, message: str) -> None:
        self._warnings.setdefault(message, []).append(place)

    @property
    def warnings(self) -> list[str]:
        """Each warning once, at the first line that it is about."""
        return [
            f"{self.path}, line {self._line(first)}{f' and {len(rest)} more' * bool(rest)}: {text}"
            for text, (first, *rest) in self._warnings.items()
        ]

    def _line(self, place: Place) -> int:
        line, lines = 1, self._lines
        for key in (0, *place):
            line, lines = lines.get(key, (line, {}))
        return line

    def _parse(self, text: str, limits: Limits) -> Any:
        suffix = self.path.suffix.lower()
        if suffix in (".yaml", ".yml"):
            try:
                return load_yaml(
                    text, limits, lambda word: _WORDS.get(word.lower(), word), self._lines
                )
            except SkillyardError as error:
                code = "cases_invalid" if error.code == "yaml_invalid" else error.code
                raise bad_input(code, f"{self.path}: {error.message}", error.fix) from None
        if suffix == ".jsonl":
            rows = enumerate(text.split("\n"), 1)
            data = [self._json(row, line, limits) for line, row in rows if row.strip()]
            self._note_lines(f"[{text}]")
        else:
            data = self._json(text, 1, limits)
            self._note_lines(text)
        return data

    def _json(self, text: str, line: int, limits: Limits) -> Any:
        try:
            return load_json(text, limits, str(self.path))
        except SkillyardError as error:
            if error.code == "json_invalid":
                try:
                    json.loads(text)  # slower, but it knows the line
                except json.JSONDecodeError as fault:
                    problem = f"invalid JSON at column {fault.colno}: {fault.msg}."
                    fix = "Check its commas, quotes and brackets. JSON has no comments."
                    raise _invalid(self.path, line + fault.lineno - 1, problem, fix) from None
                except (ValueError, RecursionError):
                    pass
            raise

    def _note_lines(self, text: str) -> None:
        """Record the line of each member of valid JSON, as `load_yaml` does for YAML."""
        line, stack = 1, [(self._lines, "[")]
        after_key: Lines | None = None
        for match in _JSON_TOKEN.finditer(text):
            token, (members, bracket) = match[0], stack[-1]
            if token == "\n":
                line += 1
            elif token in ("]", "}"):
                stack.pop()
            elif bracket == "{" and after_key is None:
                if (key := json.loads(token)) in members:
                    problem = f"the key {token} is there twice."
                    raise _invalid(self.path, line, problem, "Merge the two, or remove one.")
                after_key = {}
                members[key] = (line, after_key)
            else:
                if after_key is None:
                    after_key = members.setdefault(len(members), (line, {}))[1]
                if token in ("[", "{"):
                    stack.append((after_key, token))
                after_key = None


def each(value: Any, place: Place) -> list[tuple[Any, Place]]:
    """List the items of a field with their places. It may hold a list, one item, or nothing."""
    if isinstance(value, list):
        return [(item, (*place, index)) for index, item in enumerate(value)]
    return [] if value in (None, "") else [(value, place)]


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _invalid(path: Path, line: int, problem: str, fix: str) -> SkillyardError:
    return bad_input("cases_invalid", f"{path}, line {line}: {problem}", fix)
