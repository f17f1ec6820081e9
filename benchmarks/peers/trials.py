"""One metered run of one contender, and the checks that it did the work."""

import asyncio
import json
import os
import re
import shlex
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.contenders import HERE, OURS, our_command, program
from benchmarks.peers.programs.task import TASK, lookup_order
from benchmarks.peers.script import Script, Turns, loading, lookups, shell

_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Cost(NamedTuple):
    """In seconds and bytes."""

    wall: float
    cpu: float
    memory: float
    stored: float
    transcript: float = 0


class WorkNotDone(Exception):
    pass


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        yield Path(folder)


async def turn(name: str, home: Path, *options: str | Path, mentions: str = TASK) -> Cost:
    """From the start of the process to the answer. Ours is the real command."""
    command = [our_command(), "run", TASK, "-m", "openai-chat:mock", *options, "--base-url"]
    script = Script()
    cost = await _converse(name, command if name == OURS else program(name), script, home)
    _check(name, mentions in json.dumps(script.messages()), f"did not send {mentions!r}")
    return cost


async def load(name: str, skill: Path, sha256: str, home: Path | None) -> Cost:
    """A new session loads a skill, and a command hashes its files. With no `home`, in a new one."""
    command = [our_command(name), "run", TASK, "-m", "openai-chat:mock", "--skills-dir", skill]
    hashing = "cd $SKILL_DIR && find . -type f | LC_ALL=C sort | xargs cat | sha256sum"
    script = loading(skill.name, hashing)
    with scratch() as new:
        cost = await _converse(name, [*command, "--base-url"], script, home or new)
    instructions, hashed = script.results()
    _check(name, "Read the files." in instructions, f"did not load the skill: {instructions}")
    _check(name, sha256 in hashed, f"did not give a command the skill's files: {hashed}")
    return cost


async def rounds(name: str, count: int) -> Cost:
    script = lookups(count)
    with scratch() as home:
        cost = await _converse(name, program(name), script, home)
    wanted = [lookup_order(number) for number in range(count - 1)]
    _check(name, script.results() == wanted, "did not send the tool's results")
    return cost


async def scripted_rounds(count: int) -> Cost:
    with scratch() as home:
        cost, printed = await metered(OURS, [*program(OURS, "scripted"), str(count)], home)
    _check(OURS, printed == "Done.", f"gave the wrong answer: {printed}")
    return cost


async def session(count: int) -> list[float]:
    """The CPU seconds of each of so many turns, in one session and one process."""
    script = Turns()
    with scratch() as home:
        async with script.served() as url:
            _, printed = await metered(OURS, [*program(OURS, "session"), str(count), url], home)
    answers, cpu = zip(*json.loads(printed), strict=True)
    _check(OURS, answers == (script.answer,) * count, f"gave wrong answers: {set(answers)}")
    wanted = [lookup_order(number) for number in range(count)]
    _check(OURS, script.results() == wanted, "did not send the results of all earlier turns")
    return list(cpu)


async def commands(name: str, count: int) -> Cost:
    """So many times `true`, and then a command that shows where they ran."""
    with scratch() as home:
        outside = home / "outside"
        probe = f"touch {shlex.quote(str(outside))}; readlink /proc/self/ns/net"
        lines = [*["true"] * count, probe]
        if name == OURS:
            script = shell(lines)
            cost, results = await _converse(name, program(name), script, home), script.results()
        else:
            cost, printed = await metered(name, [*program(name), *lines], home)
            results = json.loads(printed)
        _check(name, not outside.exists(), "let a command write outside its workspace")
    succeeded = sum(result.endswith("[exit code 0]") for result in results)
    _check(name, succeeded == len(lines), f"did not run every command: {set(results)}")
    networks = set(re.findall(r"net:\[\d+\]", results[-1])) - {os.readlink("/proc/self/ns/net")}
    _check(name, bool(networks), "did not give a command a network of its own")
    return cost


async def _converse(name: str, argv: Sequence[str | Path], script: Script, home: Path) -> Cost:
    async with script.served() as url:
        cost, printed = await metered(name, [*argv, url], home)
    _check(name, printed == script.answer, f"gave the wrong answer: {printed}")
    in_order = script.results_by_round == list(range(len(script.calls) + 1))
    _check(name, in_order, "did not ask once a round, with all the results so far")
    return cost._replace(transcript=len(json.dumps(script.messages(), separators=(",", ":"))))


async def metered(name: str, argv: Sequence[str | Path], home: Path) -> tuple[Cost, str]:
    """It gets none of the caller's variables but PATH, so no key, proxy or setting."""
    (work := home / "work").mkdir(parents=True, exist_ok=True)
    variables = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **_NO_TELEMETRY}
    variables |= {"HOME": str(home), "SKILLYARD_HOME": str(home / "skillyard")}
    meter = (sys.executable, "-I", "-S", HERE / "meter.py")
    process = await asyncio.create_subprocess_exec(
        *meter, *argv, cwd=work, env=variables, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    stdout, stderr = await process.communicate()
    _check(name, process.returncode == 0, f"failed:\n{stderr.decode()}")
    printed, _, usage = stdout.decode().rstrip().rpartition("\n")
    wall, cpu, memory = map(float, usage.split())
    return Cost(wall, cpu, memory, _stored(home)), printed.strip()


def _stored(home: Path) -> int:
    """All that holds data, so that a log or a blob counts as the database does."""
    cache, reserve = home / "skillyard/cache", home / "skillyard/reserve"
    files = (path for path in home.rglob("*") if path.is_file() and cache not in path.parents)
    files = (path for path in files if path != reserve)
    return sum(path.stat().st_size for path in files)


def _check(name: str, holds: bool, otherwise: str) -> None:
    if not holds:
        raise WorkNotDone(f"{name} {otherwise}")
