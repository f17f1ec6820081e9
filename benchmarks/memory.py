"""Measures a save, a search and a new turn with 100,000 memories and 1,000,000 messages stored.

    python benchmarks/memory.py [FOLDER]

All of it belongs to the one bot that is measured. The memories are drawn from the words of
Python's own source, as often as they occur there, with ticket numbers and some Chinese and Thai.
The messages are copies of a real turn. A FOLDER keeps the full home for the next time.
Figures are CPU time, of all threads. The exit status is 1 if a median misses the target.
"""

import os
import random
import re
import statistics
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import apsw

from skillyard import Skillyard
from skillyard.core.scope import Scope
from skillyard.storage import memories
from skillyard.storage.sqlite_file import connect
from skillyard.testing import Request, ScriptedModel, call

MEMORIES, MESSAGES, REPEATS, MOST_MS = 100_000, 1_000_000, 21, 100
BOT, ROUNDS, TURNS_A_SESSION = "keeper", 4, 10
NEEDLE = "The spare key to the Zürich warehouse is with Oksana, 在东京办公室."

chance = random.Random(1)
SOURCE = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
WORDS = re.findall("[A-Za-z]{2,}", " ".join(path.read_text("utf-8") for path in SOURCE))
HAN, THAI = [chr(0x4E00 + at) for at in range(3000)], [chr(0xE01 + at) for at in range(46)]
HAN_WEIGHTS = [1 / rank for rank in range(1, len(HAN) + 1)]


def prose(words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words))


def chinese(chars: int) -> str:
    return "".join(chance.choices(HAN, HAN_WEIGHTS, k=chars))


def note(number: int) -> str:
    words = min(int(chance.lognormvariate(3, 0.7)) + 3, 2_000)
    if number % 20 == 0:
        return chinese(2 * words)
    if number % 20 == 1:
        return "".join(chance.choices(THAI, k=4 * words))
    return f"{prose(words)}, ticket {chance.randrange(10**6)}."


def fill_memories(db: apsw.Connection) -> None:
    for number in range(MEMORIES):
        key, text = f"{chance.choice(WORDS)}-{number}", NEEDLE if number == 7 else note(number)
        with db:
            memories.save(db, Scope().key, BOT, key, text, number, {})


def fill_messages(db: apsw.Connection) -> None:
    """The only run so far is the pattern."""
    names = [row[1] for row in db.execute("PRAGMA table_info(runs)")]
    new = {
        "number": "n + 1",
        "id": "'run_' || n",
        "session_id": f"'ses_' || (n / {TURNS_A_SESSION})",
    }
    db.execute(f"""
        BEGIN;
        CREATE TEMP TABLE copies AS WITH RECURSIVE each (n) AS (
            SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < {MESSAGES // (2 * ROUNDS + 2)}
        ) SELECT n FROM each;
        INSERT INTO sessions (id, scope, fence, created_at, used)
            SELECT DISTINCT {new["session_id"]}, scope, fence, created_at, used
            FROM sessions, copies;
        INSERT INTO runs SELECT {", ".join(new.get(name, name) for name in names)}
            FROM runs, copies;
        INSERT INTO events SELECT n + 1, seq, scope, at, v, type, step, data, blob
            FROM copies CROSS JOIN events WHERE run = 1;
        COMMIT;
    """)


def open_yard(home: Path, model: ScriptedModel) -> Skillyard:
    os.environ["SKILLYARD_HOME"] = str(home)
    home.mkdir(parents=True, exist_ok=True)
    (home / "bot.yaml").write_text(f"version: 1\nname: {BOT}\n")
    yard = Skillyard(model, skill_dirs=[])
    yard.bots.add(home / "bot.yaml")
    return yard


def fill(home: Path) -> None:
    with open_yard(home, ScriptedModel(*[call("list_files")] * ROUNDS, prose(60))) as yard:
        assert yard.run(prose(30), bot=BOT).status == "completed"
    db = connect(next(home.rglob("ledger.db")))
    db.pragma("synchronous", "normal")
    for what, how in (("messages", fill_messages), ("memories", fill_memories)):
        print(f"Storing the {what}...", file=sys.stderr)
        how(db)
    db.close()


def measure(home: Path) -> dict[str, list[float]]:
    def answer(request: Request) -> str:
        return request.messages[-1].text

    with open_yard(home, ScriptedModel(*[answer] * 10 * REPEATS)) as yard:
        yard.memory.set("spare", "A memory that every turn can be reminded of.", bot=BOT)

        def save(text: str) -> None:
            yard.memory.set("latest", text, bot=BOT)

        def search(query: str) -> list[str]:
            return [each.text for each in yard.memory.search(query, bot=BOT)]

        def turn(prompt: str) -> None:
            assert "<memories>" in yard.run(prompt, bot=BOT).output

        session = yard.run("Imports are paid for once.", bot=BOT).session_id

        def next_turn(prompt: str) -> None:
            assert yard.run(prompt, bot=BOT, session=session).status == "completed"

        cases: dict[str, tuple[Callable[[str], object], Callable[[], str]]] = {
            "save 64 KiB of Chinese": (save, lambda: chinese(21_000)),
            "save 64 KiB of English": (save, lambda: prose(12_000)[: 1 << 16]),
            "save a sentence": (save, lambda: prose(25)),
            "search: nothing (the newest)": (search, str),
            "search: three common words": (search, lambda: prose(3)),
            "search: rare words": (search, lambda: "zurich warehouse keys"),
            "search: inside a word": (search, lambda: max(prose(5).split(), key=len)[1:-1]),
            "search: words that are inside many": (search, lambda: "er ti ioned"),
            "search: two Chinese characters": (search, lambda: chinese(2)),
            "search: a prompt of 2,000 words": (search, lambda: prose(2_000)),
            "new turn: a prompt of 15 words": (turn, lambda: prose(15)),
            "new turn: a prompt of 2,000 words": (turn, lambda: prose(2_000)),
            "new turn: the next of a session": (next_turn, lambda: prose(15)),
        }
        chance.seed(2)
        times = {
            name: [cpu_ms(act, make()) for _ in range(REPEATS)]
            for name, (act, make) in cases.items()
        }
        if len(search("")) > 2:
            for query in ("zurich warehouse keys", "ksan", "东京办", "Who has the warehouse key?"):
                assert search(query)[0] == NEEDLE, query
    return times


def cpu_ms(act: Callable[[str], object], text: str) -> float:
    start = time.process_time()
    act(text)
    return 1000 * (time.process_time() - start)


def main(scratch: Path, full: Path) -> bool:
    os.chdir(scratch)
    if not full.exists():
        fill(full)
    empty, stored = measure(scratch / "empty"), measure(full)
    print(f"{'CPU ms':<36}{'empty':>8}{'full':>8}{'ratio':>8}{'slowest':>9}")
    for name, times in stored.items():
        before, after = statistics.median(empty[name]), statistics.median(times)
        print(f"{name:<36}{before:8.1f}{after:8.1f}{after / before:8.1f}{max(times):9.1f}")
    return all(statistics.median(times) < MOST_MS for times in stored.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(folder, "full")
        sys.exit(not main(Path(folder), kept))
