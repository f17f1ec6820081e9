"""The pages that list what the product has are as the product is."""

import re

import pytest

from skillyard.core.events import LIVE, STORED
from tests.docs.reference import PAGE, RENEW, reference


@pytest.mark.parametrize("columns", ["40", "200"])
def test_the_command_reference_is_the_real_help_at_any_width(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    is_current = PAGE.read_text() == reference()
    assert is_current, f"docs/reference/commands.md is stale. Renew it: {RENEW}"


def test_each_type_of_event_is_described_once():
    tables = [
        (PAGE.parent / page).read_text().partition(heading)[2].partition("\n## ")[0]
        for page, heading in [("events.md", "## Types"), ("../evidence.md", "# Evidence")]
    ]
    first_cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.M)
    assert sorted(re.findall(r"`(.*?)`", "".join(first_cells))) == sorted(STORED | LIVE)
