"""Outlines a JSON or JSON Lines file: prints its fields, and writes their JSON Schema."""

import json
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from charset import encoding_of

USAGE = "Give one file name. Run: python scripts/outline.py FILE.json"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
MOST_FIELDS = 20  # in the summary, which a small model has to read

_SPACE = re.compile(r"[ \t\n]*")
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')
_MISTAKES = {  # what stands at the error: the cause, and the fix
    ("//", "/*", "#"): ("a comment", "Remove it"),
    ("```",): ("a Markdown code fence", "Remove it"),
    ("'", "“", "”"): ("the wrong kind of quote", "Use straight double quotes"),
    ("NaN", "Infinity", "-Infinity"): ("a number that JSON does not have", "Use null"),
    ("True", "False", "None"): ("a Python constant", "Use true, false or null"),
}


@dataclass
class Shape:
    """All the values that were seen at one path in the data, merged."""

    seen: Counter[str] = field(default_factory=Counter)  # values by JSON Schema type
    fields: defaultdict[str, "Shape"] = field(default_factory=lambda: defaultdict(Shape))
    items: "Shape | None" = None

    def add(self, value: object) -> None:
        self.seen[_type_of(value)] += 1
        if isinstance(value, dict):
            for key, member in value.items():
                self.fields[key].add(member)
        elif isinstance(value, list) and value:
            self.items = self.items or Shape()
            for item in value:
                self.items.add(item)

    @property
    def count(self) -> int:
        return self.seen.total()

    @property
    def types(self) -> list[str]:
        """The types seen, sorted with null last. "number" covers integers too."""
        names = set(self.seen) - ({"integer"} if "number" in self.seen else set())
        return sorted(names, key=lambda name: (name == "null", name))

    def requires(self, key: str) -> bool:
        return self.fields[key].count == self.seen["object"]

    def schema(self) -> dict[str, object]:
        types = self.types
        schema: dict[str, object] = {"type": types[0] if len(types) == 1 else types}
        if self.fields:
            schema["properties"] = {key: shape.schema() for key, shape in self.fields.items()}
        if required := [key for key in self.fields if self.requires(key)]:
            schema["required"] = required
        if self.items:
            schema["items"] = self.items.schema()
        return schema


def _type_of(value: object) -> str:
    match value:
        case str():
            return "string"
        case Decimal():  # to JSON Schema, 12.0 is an integer
            return "integer" if value == value.to_integral_value() else "number"
        case bool():
            return "boolean"
        case dict():
            return "object"
        case list():
            return "array"
        case _:
            return "null"


def run(source: Path) -> str:
    notes: list[str] = []
    root = Shape()
    try:
        for value in _read_values(source, notes):
            root.add(value)
        schema = json.dumps({"$schema": DIALECT, **root.schema()}, indent=2, ensure_ascii=False)
    except RecursionError:
        sys.exit(f"{source.name} is nested too deeply. Give a part of it.")
    except ArithmeticError:
        sys.exit(f"{source.name} has a number out of all range. Put it in quotes.")
    target = _free_path("schema.json")
    try:
        # A lone surrogate in a key goes back to the \udXXX escape that it came from.
        target.write_text(schema + "\n", "utf-8", "backslashreplace")
    except OSError as error:
        sys.exit(f"Cannot write {target}: {error.strerror}. Run in a writable folder.")

    one_a_line = root.count > 1
    record = root.items if root.items and not one_a_line else root
    fields = list(_fields(record))
    lines = [f"{source.name} is valid {_headline(root, record)}.", *fields[:MOST_FIELDS]]
    if more := fields[MOST_FIELDS:]:
        lines.append(f"The schema has {_plural(len(more), 'more field')}.")
    lines += (f"Note: {note}" for note in notes)
    lines.append(f"Wrote a JSON Schema{' for one record' if one_a_line else ''} to {target}.")
    return "\n".join(lines)


def _read_values(path: Path, notes: list[str]) -> Iterator[object]:
    """Yield the value of a JSON file, or each of a JSON Lines file. Numbers are Decimals."""
    text = _read_text(path, notes)
    repeated: dict[str, None] = {}
    position = _skip_space(text, 0)

    def to_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(fields := dict(pairs)) < len(pairs):
            repeated[Counter(key for key, _ in pairs).most_common(1)[0][0]] = None
        return fields

    def refuse_constant(name: str) -> None:
        at = next(m.start() for m in _STRING_OR_CONSTANT.finditer(text, position) if m[1])
        raise json.JSONDecodeError(name, text, at)

    decoder = json.JSONDecoder(
        object_pairs_hook=to_object,
        parse_int=Decimal,
        parse_float=Decimal,
        parse_constant=refuse_constant,
    )
    if position == len(text):
        sys.exit(f"{path.name} is empty. Give a file that holds JSON.")
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            position = _skip_space(text, end)
            if position < len(text) and "\n" not in text[end:position]:
                raise json.JSONDecodeError("More text after the value", text, position)
            yield value
    except json.JSONDecodeError as error:
        sys.exit(f"{path.name} is not valid JSON: {_explain(error)}")
    for key in list(repeated)[:1]:
        notes.append(f"An object repeats the key {json.dumps(key[:30])}; its last value counts.")


def _read_text(path: Path, notes: list[str]) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
        sys.exit(f"{cause} Give the path of a JSON file.")
    if not (encoding := encoding_of(data, notes)):
        sys.exit(f"{path.name} is binary, not JSON. Unpack it or export it as JSON first.")
    # Files joined with `cat` keep a byte-order mark at the start of each.
    return re.sub(r"(?:\r\n?|\n)\ufeff?", "\n", data.decode(encoding, "replace"))


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _explain(error: json.JSONDecodeError) -> str:
    """Say where invalid JSON goes wrong, why, and how to fix it."""
    rest = error.doc[error.pos :].rstrip()
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    cause, fix = cause[0].lower() + cause[1:], "Correct it there"
    after_comma = rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
    if not rest:
        cause, fix = "the file ends too soon", "Export it again"
    elif rest[0].isdigit() and error.doc.endswith("0", 0, error.pos):
        cause, fix = "a number with a leading zero", "Put it in quotes"
    elif "trailing comma" in cause or after_comma:  # Python names it only from 3.13
        cause, fix = "a comma before the closing bracket", "Remove the comma"
    for starts, mistake in _MISTAKES.items():
        if rest.startswith(starts):
            cause, fix = mistake
    return f"line {error.lineno}, column {error.colno}: {cause}. {fix}."


def _free_path(name: str) -> Path:
    """Add a number to `name` if it is taken, so that no file is overwritten."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = Path(name.replace(".", f"-{number}."))
    return path


def _headline(root: Shape, record: Shape) -> str:
    fields = f" with {_plural(len(record.fields), 'field')}" if record.fields else ""
    if record is root and root.count == 1:
        return f"JSON: one {_describe(root)}{fields}"
    container = "JSON Lines:" if record is root else "JSON: an array of"
    if record.types == ["object"]:
        return f"{container} {_plural(record.count, 'record')}{fields}"
    return f"{container} {_plural(record.count, 'value')} of type {_describe(record)}"


def _fields(record: Shape) -> Iterator[str]:
    """Describe each field, the outer ones first, so that a cut loses only detail."""
    queue = deque([("", record)])
    while queue:
        path, shape = queue.popleft()
        if shape.items:
            queue.appendleft((f"{path}[]", shape.items))
        for key, member in shape.fields.items():
            name = key if re.fullmatch(r"[\w$@-]+", key) else json.dumps(key, ensure_ascii=False)
            name = f"{path}.{name}" if path else name
            line = f"{name if len(name) <= 50 else '…' + name[-49:]}: {_describe(member)}"
            if member.items and member.count == 1:
                line += f" ({_plural(member.items.count, 'item')})"
            if not shape.requires(key):
                line += f", optional (in {member.count} of {shape.seen['object']})"
            yield line
            queue.append((name, member))


def _describe(shape: Shape) -> str:
    array = f"array of {'/'.join(shape.items.types)}" if shape.items else "empty array"
    return " or ".join(array if name == "array" else name for name in shape.types)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(USAGE)
    summary = run(Path(sys.argv[1]))
    sys.stdout.buffer.write(f"{summary}\n".encode(errors="replace"))  # UTF-8 in any locale
