"""Measures what it costs to search a clean repository of 50,000 files, record it and list changes.

    python benchmarks/undo.py

The figure is CPU time, with that of git and of its sandbox, as a ratio to one `git status`. Each is
the median of seven turns. With a `.gitattributes`, git is also asked for each file's size.
The exit status is 1 if the target is missed.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from skillyard.core.settings import Settings
from skillyard.sandbox.select import select_sandbox
from skillyard.workspace.git import index
from skillyard.workspace.guard import guards_for
from skillyard.workspace.undo.store import RecordStore

FILES, REPEATS, MOST_RATIO = 50_000, 7, 3


def git(root: Path, *words: str) -> None:
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", *identity, *words], cwd=root, check=True, stdout=subprocess.DEVNULL)


def make_repository(root: Path) -> None:
    for number in range(FILES):
        path = root / f"package{number // 1000}/module{number // 20 % 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"number = {number}\n")
    (root / ".gitignore").write_text("__pycache__/\n*.log\n/build\n")
    time.sleep(1)  # or git would read the newest files again at each `status`
    git(root, "init", "-q")
    git(root, "-c", "core.bigFileThreshold=1", "add", ".")
    git(root, "commit", "-m", "Begin")
    git(root, "repack", "-ad")


async def record_a_run(root: Path, session: Path) -> None:
    store = RecordStore(session, "run_1", Settings(), lambda: select_sandbox("auto"))
    index._entries.cache_clear()  # as in a new process
    store.glance(guard := guards_for(root, Settings())[0])
    record = await store.open(guard, None)
    (root / "new.py").write_text("print()\n")
    await store.close(record := store.so_far(record), is_held=False)
    assert [change.path for change in record.changes()] == ["new.py"]
    (root / "new.py").unlink()


def cpu_of(work: Callable[[], object]) -> float:
    def used() -> float:
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(each.ru_utime + each.ru_stime for each in both)

    before = used()
    work()
    return used() - before


def main(folder: Path) -> bool:
    os.environ["SKILLYARD_HOME"] = str(folder / "home")
    make_repository(root := folder / "repository")
    asyncio.run(select_sandbox("auto"))  # a run has done this before it writes

    def ours() -> None:
        asyncio.run(record_a_run(root, Path(tempfile.mkdtemp(dir=folder))))

    def ratio(label: str) -> float:
        pairs = [(cpu_of(lambda: git(root, "status")), cpu_of(ours)) for _ in range(REPEATS)]
        status, record = map(statistics.median, zip(*pairs, strict=True))
        print(f"{label:<16}git status {status:.2f} s, ours {record:.2f} s: {record / status:.1f}")
        return record / status

    plain = ratio("plain")
    (root / ".gitattributes").write_text("* text=auto\n")
    return max(plain, ratio("with attributes")) <= MOST_RATIO


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch).resolve()))
