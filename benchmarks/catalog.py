"""Measures search quality on a corpus, and the cost of a catalog of 10,000 skills made from it.

    python benchmarks/catalog.py CORPUS

CORPUS holds `skills.jsonl` (`repo`, `path`, `text`) and `queries.jsonl` (`query`,
`relevant_folders`). Times are CPU time, each beside a plain baseline from the same run.
"""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skillyard import Skillyard
from skillyard.core.limits import Limits
from skillyard.skills.catalog import scan

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.model_server import ModelServer, say

LARGE = 10_000


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(folder: Path, text: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(text.encode())


def cpu(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def quality(root: Path, skills: list[dict[str, Any]], queries: list[dict[str, Any]]) -> None:
    for skill in skills:
        write(
            root / skill["repo"].replace("/", "+") / Path(skill["path"]).parent.name, skill["text"]
        )
    catalog = scan([str(root)], Limits())
    shadowed = sum(problem.code == "shadowed" for problem in catalog.problems)
    failed = len(catalog.problems) - shadowed
    print(
        f"{len(skills)} skills: {len(catalog.skills)} listed, {shadowed} shadowed, {failed} failed"
    )
    ranks, recalls = [], []
    for query in queries:
        top = [Path(entry.path).name for entry, _ in catalog.search(query["query"])[:10]]
        wanted = set(query["relevant_folders"])
        ranks.append(next((1 / rank for rank, name in enumerate(top, 1) if name in wanted), 0))
        recalls.append(len(wanted.intersection(top)) / len(wanted))
    mrr, recall = statistics.mean(ranks), statistics.mean(recalls)
    print(f"{len(queries)} queries: MRR@10 {mrr:.3f}, recall@10 {recall:.3f}")


def scale(root: Path, skills: list[dict[str, Any]], queries: list[str]) -> None:
    for number in range(LARGE):
        text = re.sub(
            r"(?m)^name:.*", f"name: skill-{number}", skills[number % len(skills)]["text"]
        )
        write(root / f"skill-{number}", text)
    size = sum(path.stat().st_size for path in root.glob("*/SKILL.md"))
    reading = cpu(lambda: [path.read_text() for path in root.glob("*/SKILL.md")])
    print(f"{LARGE:,} skills, {size / 1e6:.0f} MB; reading them all takes {reading:.2f} s")

    def report(label: str, seconds: float) -> None:
        print(f"  {label}: {seconds:.3f} s, {seconds / reading:.2f} times that")

    report("first index", cpu(scan, [str(root)], Limits()))
    report("unchanged", statistics.median(cpu(scan, [str(root)], Limits()) for _ in range(5)))
    catalog = scan([str(root)], Limits())
    searches = [cpu(catalog.search, query) for query in queries]
    report("search, median", statistics.median(searches))
    report("search, slowest", max(searches))
    with (
        ModelServer(*[say("Done.")] * len(queries)) as server,
        Skillyard("openai-chat:x", base_url=server.url, skill_dirs=[root]) as yard,
    ):
        yard.run(max(queries, key=len))
    print(f"  first request for the longest task: {server.headers[0]['content-length']} bytes")


def main(corpus: Path) -> None:
    skills, queries = read_lines(corpus / "skills.jsonl"), read_lines(corpus / "queries.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLYARD_HOME"] = f"{folder}/home"
        quality(Path(folder, "corpus"), skills, queries)
        scale(Path(folder, "large"), skills, [query["query"] for query in queries])


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
