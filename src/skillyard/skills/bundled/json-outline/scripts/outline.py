"""Outlines a JSON or JSON Lines file: prints its fields, and writes their JSON Schema."""

import json
import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from json_values import BadInput, read_values
from shape import Shape

USAGE = "Give one file name. Run: python scripts/outline.py FILE.json"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
MOST_FIELDS = 20  # in the summary, which a small model has to read


def run(source: Path) -> str:
    notes: list[str] = []
    root = Shape()
    try:
        for value in read_values(source, notes):
            root.add(value)
        schema = json.dumps({"$schema": DIALECT, **root.schema()}, indent=2, ensure_ascii=False)
    except RecursionError:
        raise BadInput(f"{source.name} is nested too deeply. Give a part of it.") from None
    except ArithmeticError:
        raise BadInput(f"{source.name} has a number out of all range. Put it in quotes.") from None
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


def _free_path(name: str) -> Path:
    """`name`, with a number added if it is taken, so that no file is overwritten."""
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
    """A line for each field, the outer ones first, so that a cut loses only detail."""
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
    try:
        summary = run(Path(sys.argv[1]))
    except BadInput as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(f"{summary}\n".encode(errors="replace"))  # UTF-8 in any locale
