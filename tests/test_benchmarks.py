"""Benchmarks reach below the public names, so they can break unseen. Nothing here is timed."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NAMES = sorted(path.stem for path in (ROOT / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_finds_all_that_it_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")  # as when it is run as a script
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_the_memory_benchmark_fills_a_home_that_can_be_searched(tmp_path, monkeypatch):
    memory = importlib.import_module("benchmarks.memory")
    monkeypatch.setattr(memory, "MEMORIES", 50)
    monkeypatch.setattr(memory, "MESSAGES", 200)
    monkeypatch.setenv("SKILLYARD_HOME", str(tmp_path))  # so that it is put back afterwards
    memory.fill(tmp_path)
    with memory.open_yard(tmp_path, memory.ScriptedModel()) as yard:
        assert yard.memory.search("zurich warehouse", bot=memory.BOT)[0].text == memory.NEEDLE
        assert len(yard.runs.list(limit=100)) == 21


def test_a_corpus_with_no_skills_is_no_agreement(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/skills_ref.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "no SKILL.md" in done.stderr) == (2, True)
