"""A new skill is valid, runs, and never replaces anything."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.evals.cases.find import read_cases
from skillyard.skills.authoring.check import check
from skillyard.skills.authoring.starter import start
from tests.support.rig import write_files


@pytest.mark.parametrize("name", ["my-skill", "123", "no", "技能"])
def test_a_new_skill_has_no_findings(tmp_path, name):
    assert check([start(name, tmp_path).path], Limits(), strict=True).findings == []


def test_its_script_runs(tmp_path):
    script = f"{start('demo', tmp_path).path}/scripts/main.py"
    write_files(tmp_path, {"a.txt": "one two\nthree\n"})
    printed = subprocess.check_output([sys.executable, script, "a.txt"], cwd=tmp_path, text=True)
    assert printed == "a.txt: lines 2, words 3\n"


@pytest.mark.parametrize(("name", "better"), [("My Skill", "my-skill"), ("../a_b", "a-b")])
def test_a_bad_name_is_refused_with_a_good_one(tmp_path, name, better):
    with pytest.raises(SkillyardError, match=f"Try '{better}'"):
        start(name, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(tmp_path):
    write_files(tmp_path, {"demo/SKILL.md": "Mine."})
    with pytest.raises(SkillyardError, match="already exists"):
        start("demo", tmp_path)
    assert (tmp_path / "demo/SKILL.md").read_text() == "Mine."


def test_its_case_is_read_and_true(tmp_path):
    [case] = read_cases(Path(start("demo", tmp_path).path), "demo", Limits()).cases
    words = len(Path(case.files["notes.txt"]).read_text().split())
    assert re.search(case.checks[0].pattern, f"It has {words} words.")
