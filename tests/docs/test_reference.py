"""The reference pages say what the code says, and the code's tables leave nothing out."""

import fnmatch
import re

import pytest

from manual import library
from manual.pages import REFERENCE, RENEW, renewed
from manual.source import PACKAGE, field_docs, names_in, read_table
from skillyard.core.events import LIVE, STORED
from skillyard.core.limits import Limits
from skillyard.core.settings import Grants, Settings
from tests.docs.codes import codes_in_source


def test_the_generated_parts_are_current_at_any_width_of_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    stale = [page.name for page in REFERENCE.glob("*.md") if page.read_text() != renewed(page)]
    assert not stale, f"Renew them with `make docs`, or only them with `{RENEW}`."


def test_each_setting_limit_event_and_method_is_described():
    described = field_docs(Grants) | field_docs(Settings) | field_docs(Limits)
    described |= {name: kind.__doc__ for name, kind in (STORED | LIVE).items()}
    for kind in library.groups().values():
        described |= {m.__qualname__: m.__doc__ for m in library.public_methods(kind).values()}
    assert not [name for name, text in described.items() if not text]


@pytest.mark.parametrize(("part", "table"), [("codes", "error_codes"), ("variables", "variables")])
def test_each_section_of_a_table_is_on_a_page(part, table):
    text = "".join(page.read_text() for page in REFERENCE.glob("*.md"))
    assert sorted(re.findall(rf"generated: {part} (\S+)", text)) == sorted(read_table(table))


@pytest.mark.slow
def test_the_table_of_error_codes_has_exactly_those_of_the_source():
    listed, found = set(names_in("error_codes")), codes_in_source()
    assert not [code for code in found if not fnmatch.filter(listed, code)], "Add these to it."
    # These are built from parts, and stand nowhere in full.
    families = ["unknown_*", "*_not_allowed", "compatibility_long"]
    built = {code for pattern in families for code in fnmatch.filter(listed, pattern)}
    assert not listed - found.keys() - built, "Nothing gives these."
    rows = (row for rows in read_table("error_codes").values() for row in rows.items())
    exits = {code: row[0] for key, row in rows if row[0] in (1, 2) for code in key.split()}
    wrong = [code for code, n in exits.items() if found[code] and (n == 2) not in found[code]]
    assert not wrong, "Bad input exits with 2, and any other error with 1."


def test_the_table_of_variables_has_those_of_the_source():
    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    words, listed = set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", source)), names_in("variables")
    assert not [name for name in listed if name not in words]
    settings = {f"SKILLYARD_{name.upper()}" for name in Settings.__struct_fields__}
    between_our_own_processes = {"SKILLYARD_CONDA_FORGE", "SKILLYARD_PYTHON", "SKILLYARD_SERVER"}
    ours = set(re.findall(r'"(SKILLYARD_\w*[A-Z0-9])"', source))
    assert not ours - settings - between_our_own_processes - set(listed)
