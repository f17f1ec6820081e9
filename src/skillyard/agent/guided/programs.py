"""Wraps a small model's Python in a command. It does best with a single expression."""

import re
from typing import NamedTuple

_START, _END = "python - <<'PY'\n", "\nPY"
_PRINT = "\nprint(  # the model's expression\n"


class Loader(NamedTuple):
    """Code that reads `text`, a file's contents, into the variable `name`."""

    name: str
    meaning: str
    code: str


_TABLE = Loader(
    "rows",
    "a list of dicts, one for each row",
    "lines = text.splitlines()\n"
    "rows = csv.DictReader(lines, delimiter=max(',;\\t', key=lines[0].count))\n"
    "cell = lambda v: float(v) if re.fullmatch(r'-?\\d+(\\.\\d+)?', str(v).strip()) else v\n"
    "rows = [{key: cell(value) for key, value in row.items()} for row in rows]",
)
_LINES = Loader("lines", "the list of its lines", "lines = text.splitlines()")
LOADERS = {
    "csv": _TABLE,
    "tsv": _TABLE,
    "json": Loader(
        "data", "parsed JSON. For a list, use: for item in data", "data = json.loads(text)"
    ),
    "jsonl": Loader("data", "a list of dicts", "data = [*map(json.loads, text.splitlines())]"),
    "log": _LINES,
    "txt": _LINES,
    "md": _LINES,
}


def for_code(code: str) -> str:
    return f"{_START}{code}{_END}"


def for_expression(expression: str, path: str, loader: Loader) -> str:
    imports = "import csv, json, re, statistics\nfrom collections import Counter"
    read = f"text = open({path!r}, encoding='utf-8-sig').read()"
    expression = re.sub(r"\Aprint(?=\()", "", expression.strip())
    return for_code(f"{imports}\n{read}\n{loader.code}{_PRINT}{expression}\n)")


def step_of(command: str) -> tuple[str, str] | None:
    """Return the step that a command was made from, if it is one of these."""
    if not command.startswith(_START):
        return None
    code = command.removeprefix(_START).removesuffix(_END)
    _, found, expression = code.partition(_PRINT)
    return ("expression", expression.removesuffix("\n)")) if found else ("python", code)
