"""The starter model does real tasks. `-rP` shows its steps, answers and times."""

import csv
from decimal import Decimal
from pathlib import Path

import pytest

from benchmarks.local_model.request import Request
from benchmarks.local_model.trial import attempt
from skillyard import Skillyard
from skillyard.skills.discovery import BUNDLED

pytestmark = pytest.mark.real_model

ROOT = Path(__file__).parents[1]
# With a row added, so that the figures can come only from this table.
SALES = (ROOT / "examples/sales.csv").read_text() + "2025-06-30,West,Kettle,31,1083.45\n"
REVENUE = sum(Decimal(row["revenue"]) for row in csv.DictReader(SALES.splitlines()))
REQUESTS = {
    "demo": Request(
        "Give me a report on this table",
        {"sales.csv": SALES},
        [f"{REVENUE:,}".replace(",", ",?")],
        {"report.md": ["revenue"], "chart.svg": ["<svg"]},
    ),
    "reference": Request("How often does the company replace my laptop?", says=[r"\b42\b"]),
    "follow-up and file": Request(
        "Who books the venue?",
        {"notes.txt": "Priya owns the budget.\nTom books the venue.\n"},
        ["Tom"],
        then=Request("Save who does what to todo.md", writes={"todo.md": ["Priya", "Tom"]}),
    ),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_is_done_and_nothing_is_invented(name, tmp_path):
    with Skillyard("local", skill_dirs=[BUNDLED, ROOT / "benchmarks/local_model/skills"]) as yard:
        assert attempt(yard, REQUESTS[name], tmp_path / "request") == ([], [])


def test_a_new_chat_with_a_bot_uses_a_saved_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Skillyard("local") as yard:
        bot = yard.bots.show().name
        yard.memory.set("locker", "The user's locker number is 7351.", bot=bot)
        result = yard.run("What is my locker number?", bot=bot)
    print(result.output)
    assert result.status == "completed"
    assert "7351" in result.output
