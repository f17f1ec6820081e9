"""Measures what a second worker adds, and what a run and a round cost each part of a cluster.

    PYTHONPATH=. python benchmarks/cluster.py

It starts the servers that `make test-cluster` installs. The exit status is 1 if two workers finish
less than 1.7 times the runs of one.
"""

import asyncio
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
from mock_model import answer, reading, writing

from skillyard import Skillyard
from tests.support.cluster import Servers
from tests.support.workers import Workers

SLOTS, SLOW_S, WINDOW_S, LEAST = 8, 1, 40, 1.7
SAMPLE, ROUNDS = 64, 21


def cpu_ms(pid: int) -> float:
    """With its children's, dead or alive."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, fields[11:15])) * 1000 / os.sysconf("SC_CLK_TCK")
    try:
        return own + sum(cpu_ms(int(child)) for child in children)
    except (FileNotFoundError, ProcessLookupError):  # one has ended, and now counts as its own
        return cpu_ms(pid)


async def queue(count: int, rounds: int, seconds: float, tool=reading) -> list[str]:
    model = await asyncio.start_server(answer(rounds, seconds, tool), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"
    async with Skillyard("openai-chat:mock", base_url=url) as yard:
        return [(await yard.asubmit("Look around.")).run_id for _ in range(count)]


def ask(query: str) -> int:
    with psycopg.connect(os.environ["SKILLYARD_DATABASE"]) as connection:
        return int(connection.execute(query).fetchone()[0])


async def completed(at_least: int = 0) -> int:
    async with await psycopg.AsyncConnection.connect(os.environ["SKILLYARD_DATABASE"]) as own:
        query = "SELECT count(*) FROM runs WHERE status = 'completed'"
        while (count := (await (await own.execute(query)).fetchone())[0]) < at_least:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    return count


async def throughput(servers: Servers, folder: Path, count: int) -> int:
    """The runs of 3 slow rounds that end in the window, once every slot has finished one."""
    os.environ.update(servers.new_cluster(pooled=False))
    await queue(count * SLOTS * (WINDOW_S // (3 * SLOW_S) + 6), 3, SLOW_S)
    with closing(Workers(Path(tempfile.mkdtemp(dir=folder)))) as workers:
        for _ in range(count):
            workers.start("--slots", SLOTS)
        before = await completed(2 * count * SLOTS)
        await asyncio.sleep(WINDOW_S)
        return await completed() - before


async def costs(servers: Servers, folder: Path) -> None:
    """A round's is the difference between long runs and runs of one round."""
    os.environ.update(servers.new_cluster(pooled=False))
    with closing(Workers(Path(tempfile.mkdtemp(dir=folder)))) as workers:
        worker = workers.start("--slots", SLOTS)
        parts = {"worker": worker, "PostgreSQL": servers.postgres.process}
        parts |= {"Temporal": servers.temporal.process, "S3": servers.seaweed.process}

        def spent() -> Counter[str]:
            own = {f"{name} ms": cpu_ms(process.pid) for name, process in parts.items()}
            size = ask("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
            commits = ask("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")
            return Counter(own | {"commits": commits, "database KB": size / 1000})

        async def each_run(rounds: int, tool=reading) -> dict[str, float]:
            before, done = spent(), await completed()
            await queue(SAMPLE, rounds, 0, tool)
            await completed(done + SAMPLE)
            await asyncio.sleep(1)
            return {name: (value - before[name]) / SAMPLE for name, value in spent().items()}

        await queue(SAMPLE, 2, 0, writing)  # pays for imports and connections
        await completed(SAMPLE)
        short = await each_run(1)
        show("a run of one round", short)
        for what, tool in (("reads", reading), ("writes 1 KB", writing)):
            long = await each_run(ROUNDS, tool)
            show(f"a round that {what}", {k: (long[k] - short[k]) / (ROUNDS - 1) for k in long})


def show(what: str, figures: dict[str, float]) -> None:
    print(f"{what}:", ", ".join(f"{name} {value:.1f}" for name, value in figures.items()))


async def main(folder: Path) -> bool:
    os.environ["SKILLYARD_HOME"] = str(folder)
    with Servers() as servers:
        one, two = [await throughput(servers, folder, count) for count in (1, 2)]
        print(f"in {WINDOW_S} s: {one} runs with one worker, {two} with two: {two / one:.2f} times")
        await costs(servers, folder)
    return two / one >= LEAST


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        sys.exit(not asyncio.run(main(Path(home))))
