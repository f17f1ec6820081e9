"""Writes made-up skills, the same each time: many small ones, or one of many files."""

import hashlib
import random
from itertools import accumulate
from pathlib import Path

from benchmarks.peers.programs.task import TASK

BEST = "late-deliveries"
"""The one that suits the task."""


def write_skills(root: Path, count: int) -> None:
    """Word frequencies follow Zipf's law. The task's words are common, so most skills match."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abdefgiklmnoprstu", k=6)) for _ in range(20_000)]
    for rank, word in enumerate(TASK.lower().split()):
        words[rank * 20] = word.strip(",.")
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    descriptions = {f"skill-{number}": text(30) for number in range(count - 1)} | {BEST: TASK}
    for name, description in descriptions.items():
        (root / name).mkdir(parents=True)
        head = f"---\nname: {name}\ndescription: {description}\n---\n"
        (root / name / "SKILL.md").write_text(f"{head}{text(600)}\n")


def write_large_skill(folder: Path, count: int) -> str:
    """Write so many files of 2 kB, 100 to a folder. Return the SHA-256 of them all, in order."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abdefgiklmnoprstu", k=6)) for _ in range(2_000)]
    kinds = ("references/{}.md", "data/{}.json", "assets/{}.svg", "assets/{}.svg")
    files = {"SKILL.md": f"---\nname: {folder.name}\ndescription: {TASK}\n---\nRead the files.\n"}
    for number in range(count - 1):
        path = kinds[number // 100 % len(kinds)].format(f"part-{number // 100}/{number}")
        files[path] = "".join(" ".join(chance.choices(words, k=10)) + "\n" for _ in range(30))
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return hashlib.sha256("".join(files[path] for path in sorted(files)).encode()).hexdigest()
