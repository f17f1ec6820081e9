"""Reads the values of a JSON or JSON Lines file, and says where an invalid one goes wrong."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from charset import encoding_of

_SPACE = re.compile(r"[ \t\n]*")
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')
_MISTAKES = {  # what stands at the error: the cause, and the fix
    ("//", "/*", "#"): ("a comment", "Remove it"),
    ("```",): ("a Markdown code fence", "Remove it"),
    ("'", "“", "”"): ("the wrong kind of quote", "Use straight double quotes"),
    ("NaN", "Infinity", "-Infinity"): ("a number that JSON does not have", "Use null"),
    ("True", "False", "None"): ("a Python constant", "Use true, false or null"),
}


class BadInput(Exception):
    """The message is one line: the cause, then the fix."""


def read_values(path: Path, notes: list[str]) -> Iterator[object]:
    """The one value of a JSON file, or each value of a JSON Lines file. Numbers are Decimals."""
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
        raise BadInput(f"{path.name} is empty. Give a file that holds JSON.")
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            position = _skip_space(text, end)
            if position < len(text) and "\n" not in text[end:position]:
                raise json.JSONDecodeError("More text after the value", text, position)
            yield value
    except json.JSONDecodeError as error:
        raise BadInput(f"{path.name} is not valid JSON: {_explain(error)}") from None
    for key in list(repeated)[:1]:
        notes.append(f"An object repeats the key {json.dumps(key[:30])}; its last value counts.")


def _read_text(path: Path, notes: list[str]) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
        raise BadInput(f"{cause} Give the path of a JSON file.") from None
    if not (encoding := encoding_of(data, notes)):
        raise BadInput(f"{path.name} is binary, not JSON. Unpack it or export it as JSON first.")
    # Files joined with `cat` keep a byte-order mark at the start of each.
    return re.sub(r"(?:\r\n?|\n)\ufeff?", "\n", data.decode(encoding, "replace"))


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _explain(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].rstrip()
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    cause, fix = cause[0].lower() + cause[1:], "Correct it there"
    if not rest:
        cause, fix = "the file ends too soon", "Export it again"
    elif rest[0].isdigit() and error.doc.endswith("0", 0, error.pos):
        cause, fix = "a number with a leading zero", "Put it in quotes"
    elif (
        "trailing comma" in cause
        or (  # as Python says it from 3.13, and as it points before
            rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
        )
    ):
        cause, fix = "a comma before the closing bracket", "Remove the comma"
    for starts, mistake in _MISTAKES.items():
        if rest.startswith(starts):
            cause, fix = mistake
    return f"line {error.lineno}, column {error.colno}: {cause}. {fix}."
