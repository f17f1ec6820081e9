"""`check --strict` enforces the specification, and plain `check` warns of the same things."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillyard.core.limits import Limits
from skillyard.skills.authoring.check import check
from tests.skills.authoring.edge_cases import CASES, Case, text


def findings(case, tmp_path, strict=True):
    return check([str(case.write(tmp_path))], Limits(), strict=strict).findings


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_strict_errors_are_the_breaches_of_the_specification(case, tmp_path):
    found = findings(case, tmp_path)
    assert sorted(f.code for f in found if f.severity == "error") == case.errors.split()
    assert all(f.message and f.fix and f.line >= 1 for f in found)


def test_without_strict_a_breach_is_a_warning_on_its_line(tmp_path):
    case = Case(text("licence: MIT\nmetadata:\n  tags: [a]\n", name="My Demo"))
    found = findings(case, tmp_path, strict=False)
    assert [(f.line, f.severity, f.code) for f in found] == [
        (2, "warning", "name_invalid"),
        (4, "warning", "field_unknown"),
        (5, "warning", "field_type"),
        (6, "warning", "yaml_not_plain"),
    ]
    assert found[0].fix == "Write `name: demo`."
    assert found[1].fix.startswith("Did you mean 'license'?")


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (CASES["skill.md"], "file_name"),
        (CASES["compatibility empty"], "field_empty"),
        (CASES["tools in a block list"], "field_type"),
        (Case(text(description="Fixes bug #1.")), "description_cut"),
        (Case(text() + "More.\n" * 496), "instructions_long"),
    ],
)
def test_advice_stays_a_warning_under_strict(case, code, tmp_path):
    assert [(f.severity, f.code) for f in findings(case, tmp_path)] == [("warning", code)]


PIECES = [*"\n\t :[]{}&*!|>\"'`\\#%\u200d\x85", "---", "name: ", "metadata:", "](", "scripts/a.py"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_a_report(tmp_path_factory, noise):
    found = findings(Case(text(f"{noise}\n") + noise), tmp_path_factory.mktemp("noise"))
    assert all(f.line >= 1 and f.fix for f in found)
