"""Reads what importing does not give: the docstrings of fields, and the tables in `core`."""

import ast
import inspect
import re
import tomllib
from functools import cache
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/skillyard"


@cache
def _tree(file):
    return ast.parse(Path(file).read_text())


def read_table(name):
    """Read one of the tables in `core`, as its sections."""
    return tomllib.loads((PACKAGE / "core" / f"{name}.toml").read_text())


def names_in(table):
    """List the names in all of a table's keys. One key may have several, with spaces between."""
    return [name for rows in read_table(table).values() for key in rows for name in key.split()]


def _class(kind):
    [found] = [
        x for x in _tree(inspect.getfile(kind)).body if getattr(x, "name", "") == kind.__name__
    ]
    return found


def field_docs(kind):
    """Map each field that a class itself declares to the docstring below it, or else to ""."""
    return {
        field.target.id: below.value.value if isinstance(below, ast.Expr) else ""
        for field, below in pairwise([*_class(kind).body, None])
        if isinstance(field, ast.AnnAssign)
    }


def field_groups(kind):
    """Map each comment in a class's body to the names of the fields below it."""
    _, *parts = re.split(r"^    # (.*)\n", inspect.getsource(kind), flags=re.M)
    names = (re.findall(r"^    (\w+): ", part, re.M) for part in parts[1::2])
    return dict(zip(parts[::2], names, strict=True))
