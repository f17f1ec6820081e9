"""docs/explanation/security.md claims only what a test checks, and leaves no protection out."""

import re
from pathlib import Path

from skillyard.sandbox.policy import PROTECTIONS, SUPERVISED

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs/explanation/security.md").read_text()


def test_every_test_that_it_cites_exists():
    source = "".join(path.read_text() for path in HERE.rglob("test_*.py"))
    assert set(re.findall(r"`(test_\w+)`", PAGE)) <= set(re.findall(r"def (test_\w+)", source))


def test_every_name_that_a_run_can_report_has_a_row():
    assert {*PROTECTIONS, *SUPERVISED} <= set(re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE))
