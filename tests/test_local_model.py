"""The starter model does real tasks with the bundled skills. `-rP` shows its answers and times."""

import csv
import json
import re
import time
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest

from skillyard import Skillyard
from skillyard.core.events import CommandEnded, Settled
from skillyard.core.messages import ToolResult

pytestmark = pytest.mark.real_model

SALES = Path(__file__).parents[1] / "examples" / "sales.csv"
DEMO = "Give me a report on this table"
REPORT = {"report.md", "report.json", "chart.svg"}
FILES = {
    "sales.csv": SALES.read_text(),
    "trips.csv": "driver,km\nAna,120\nBo,45\nAna,310\nCy,88\n",
    "essay.md": "The tide came in slowly over the flats.\n\n" * 17 + "```\nsome code\n```\n",
    "users.json": json.dumps([{"id": 1, "email": "a@example.com"}, {"id": 2}, {"id": 3}]),
    "app log.jsonl": '{"level": "info", "millis": 12}\n' * 7,
}


class Task(NamedTuple):
    prompt: str
    file: str
    skill: str
    artifacts: set
    facts: list
    """What the answer must hold: words, and numbers by value."""


def demo(table):
    rows = list(csv.DictReader(table.splitlines()))
    revenue = sum(Decimal(row["revenue"]) for row in rows)
    return Task(DEMO, "sales.csv", "csv-report", REPORT, [len(rows), revenue])


TASKS = [
    demo(FILES["sales.csv"]),
    Task("How many km were driven in total?", "trips.csv", "csv-report", REPORT, [563]),
    Task("How long is my essay?", "essay.md", "text-stats", {"stats.md"}, [136, "code blocks"]),
    Task(
        "What fields are in here?", "users.json", "json-outline", {"schema.json"}, ["id", "email"]
    ),
    Task(
        "Make a schema for this", "app log.jsonl", "json-outline", {"schema.json"}, ["schema.json"]
    ),
]


def numbers(text):
    return {Decimal(n) for n in re.findall(r"\d+(?:\.\d+)?", re.sub(r",(?=\d{3})", "", text))}


def faults(task, content, folder):
    """Run the task, and say where it fell short."""
    folder.mkdir()
    (folder / task.file).write_text(content)
    started = time.monotonic()
    with Skillyard("local") as yard:
        result = yard.run(task.prompt, files=[folder / task.file], out=folder / "out")
        events = [event.data for event in yard.runs.events(result.run_id)]
    print(f"{task.prompt} ({time.monotonic() - started:.0f} s) {result.warnings}")
    print(f"{result.output or result.error}\n")
    if result.status != "completed":
        return [result.error]
    settled = [event.result for event in events if isinstance(event, Settled)]
    printed = "".join([each.text for each in settled if isinstance(each, ToolResult)][-1:])
    exits = [event.exit_code for event in events if isinstance(event, CommandEnded)]
    said = numbers(result.output)
    checks = {
        "skill": [skill.name for skill in result.skills] == [task.skill],
        "command": exits[-1:] == [0],
        "files": {path.name for path in folder.glob("out/*")} == task.artifacts,
        "facts": all(f in (result.output if isinstance(f, str) else said) for f in task.facts),
        "nothing invented": said <= numbers(printed),
    }
    return [name for name, held in checks.items() if not held]


@pytest.fixture(autouse=True)
def away_from_project_skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_four_of_five_requests_are_completed_and_the_demo_is_one(tmp_path):
    found = {
        task.prompt: faults(task, FILES[task.file], tmp_path / str(number))
        for number, task in enumerate(TASKS)
    }
    failed = {prompt: why for prompt, why in found.items() if why}
    print(f"{len(TASKS) - len(failed)} of {len(TASKS)} completed. {failed or ''}")
    assert len(failed) <= 1, failed
    assert DEMO not in failed


def test_the_demos_figures_follow_its_table(tmp_path):
    changed = FILES["sales.csv"] + "2025-06-30,West,Kettle,31,1083.45\n"
    assert faults(demo(changed), changed, tmp_path / "changed") == []
