"""The measures: which trials each one compares, and its targets."""

import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from itertools import product
from statistics import mean, median
from typing import NamedTuple

from benchmarks.peers import trials
from benchmarks.peers.contenders import (
    FIRST_RELEASE,
    FLOOR,
    OURS,
    PEERS,
    SANDBOX_FLOOR,
    SANDBOX_PEER,
)
from benchmarks.peers.figures import Figure, Target
from benchmarks.peers.many_skills import BEST, write_large_skill, write_skills
from benchmarks.peers.trials import Cost, scratch

YARDSTICK = "openai-agents"
REPEATS, ENOUGH_CPU_S = 7, 20
ROUNDS, MANY_ROUNDS, SKILLS = 500, 5_000, 10_000
FEW_COMMANDS, MANY_COMMANDS = 5, 105
SKILL_FILES = 4_900
EARLY_TURN, LATE_TURN, TURNS_AROUND, SESSIONS = 100, 1_000, 25, 3

Trial = Callable[[], Awaitable[Cost]]


async def start(names: Sequence[str]) -> list[Figure]:
    with scratch() as homes:
        turns = {name: partial(trials.turn, name, homes / name) for name in names}
        costs = await medians(turns, warm=True)
    cpu = {name: cost.cpu for name, cost in costs.items()}
    memory = {name: cost.memory for name, cost in costs.items()}
    return [
        Figure("One turn: CPU", "s", cpu, _share(cpu, YARDSTICK, 5.5)),
        Figure("One turn: peak memory", "MB", memory, [Target("", 50e6)]),
    ]


async def rounds(names: Sequence[str]) -> list[Figure]:
    short, long = await at_sizes(trials.rounds, names, 1, ROUNDS)
    cpu = {name: (long[name].cpu - short[name].cpu) / (ROUNDS - 1) for name in names}
    stored = {name: long[name].stored for name in names if name == OURS or long[name].stored}
    targets = [*_share(cpu, YARDSTICK, 14), Target(f"(2 × {FLOOR})", 2 * cpu[FLOOR])]
    return [
        Figure(f"CPU a round, over {ROUNDS}", "ms", cpu, targets),
        Figure(f"Database after {ROUNDS} rounds", "MB", stored, [Target("", 1e6)]),
    ]


async def session(_: Sequence[str]) -> list[Figure]:
    """Each figure is a mean over the turns around it, so that garbage collections count."""
    sessions = [await trials.session(LATE_TURN + TURNS_AROUND) for _ in range(SESSIONS)]

    def cost_of(turn: int) -> float:
        return median(mean(cpu[turn - TURNS_AROUND : turn + TURNS_AROUND]) for cpu in sessions)

    early = f"turn {EARLY_TURN}"
    cpu = {OURS: cost_of(LATE_TURN), early: cost_of(EARLY_TURN)}
    target = Target(f"(1.5 × {early})", 1.5 * cpu[early])
    return [Figure(f"Turn {LATE_TURN:,} of a session: CPU", "ms", cpu, [target])]


async def skills(_: Sequence[str]) -> list[Figure]:
    with scratch() as folder:
        write_skills(folder / "skills", SKILLS)
        options = ("--skills-dir", folder / "skills")
        turns = {
            OURS: partial(trials.turn, OURS, folder / "full", *options, mentions=BEST),
            "bare start": partial(trials.turn, OURS, folder / "bare"),
        }
        cpu = {name: cost.cpu for name, cost in (await medians(turns, warm=True)).items()}
    target = Target("(1.5 × bare start)", 1.5 * cpu["bare start"])
    return [Figure(f"One turn with {SKILLS:,} skills: CPU", "s", cpu, [target])]


async def load(names: Sequence[str]) -> list[Figure]:
    """The first load stores and analyses the files. A later one, in a new session, finds that done.

    What the same run costs with a skill of one file is taken off.
    """
    figures = []
    with scratch() as folder:
        skills = {count: folder / str(count) / "atlas" for count in (1, SKILL_FILES)}
        hashes = {count: write_large_skill(skills[count], count) for count in skills}
        for which in ("First", "Later"):
            runs: dict[str, Trial] = {}
            for name, count in product(names, skills):
                home = folder / name.replace(" ", "-") if which == "Later" else None
                run = partial(trials.load, name, skills[count], hashes[count], home)
                runs[f"{name} {count}"] = run
            costs = await medians(runs, warm=which == "Later")
            cpu = {n: costs[f"{n} {SKILL_FILES}"].cpu - costs[f"{n} 1"].cpu for n in names}
            title = f"{which} load of {SKILL_FILES:,} files: CPU"
            figures.append(Figure(title, "s", cpu, _share(cpu, FIRST_RELEASE, 2.5)))
    return figures


async def sandbox(names: Sequence[str]) -> list[Figure]:
    few, many = await at_sizes(trials.commands, names, FEW_COMMANDS, MANY_COMMANDS)
    more = MANY_COMMANDS - FEW_COMMANDS
    wall = {name: (many[name].wall - few[name].wall) / more for name in names}
    cpu = {name: (many[name].cpu - few[name].cpu) / more for name in names}
    return [
        Figure("One sandboxed `true`: time", "ms", wall, _share(wall, SANDBOX_PEER, 5)),
        Figure("One sandboxed `true`: CPU", "ms", cpu, _share(cpu, SANDBOX_PEER, 5)),
    ]


async def growth(_: Sequence[str]) -> list[Figure]:
    """What one round needs is taken off: it would hide a faster growth.

    The factors of two straight lines are then equal, so the target leaves a tenth for noise.
    """
    sizes = await at_sizes(trials.rounds, [OURS], 1, ROUNDS, MANY_ROUNDS)

    def factor(field: str) -> float:
        one, some, many = (float(getattr(costs[OURS], field)) for costs in sizes)
        print(f"  {field}: {one:,.0f}, {some:,.0f} and {many:,.0f} bytes", file=sys.stderr)
        return (many - one) / (some - one)

    transcript = factor("transcript")
    return [
        Figure(
            f"{ROUNDS} to {MANY_ROUNDS:,} rounds: {what} grows",
            "×",
            {OURS: factor(field), "transcript": transcript},
            [Target("(1.1 × transcript)", 1.1 * transcript)],
        )
        for what, field in (("memory", "memory"), ("database", "stored"))
    ]


class Measure(NamedTuple):
    take: Callable[[Sequence[str]], Coroutine[None, None, list[Figure]]]
    peers: Sequence[str] = ()
    floors: Sequence[str] = ()

    def names(self, with_peers: bool) -> list[str]:
        return [OURS, *(self.peers if with_peers else ()), *self.floors]


MEASURES = {
    "start": Measure(start, PEERS, [FLOOR]),
    "rounds": Measure(rounds, PEERS, [FLOOR]),
    "session": Measure(session),
    "skills": Measure(skills),
    "load": Measure(load, [FIRST_RELEASE]),
    "sandbox": Measure(sandbox, [SANDBOX_PEER], [SANDBOX_FLOOR]),
    "growth": Measure(growth),
}


def _share(values: Mapping[str, float], peer: str, parts: float) -> list[Target]:
    """A share of the peer's value, if that was measured."""
    return [Target(f"({peer} ÷ {parts})", values[peer] / parts)] if peer in values else []


async def at_sizes(
    trial: Callable[[str, int], Awaitable[Cost]], names: Sequence[str], *sizes: int
) -> list[dict[str, Cost]]:
    costs = await medians({f"{n} {s}": partial(trial, n, s) for n in names for s in sizes})
    return [{name: costs[f"{name} {size}"] for name in names} for size in sizes]


async def medians(runs: Mapping[str, Trial], warm: bool = False) -> dict[str, Cost]:
    """They take turns, so that a busy moment falls on all. A long one is repeated less."""
    if warm:
        for run in runs.values():
            await run()
    samples: dict[str, list[Cost]] = {label: [] for label in runs}
    for _ in range(REPEATS):
        for label, costs in samples.items():
            if sum(cost.cpu for cost in costs) < ENOUGH_CPU_S:
                costs.append(await runs[label]())
    for label, costs in samples.items():
        print(f"  {label}: CPU {' '.join(f'{c.cpu:.2f}' for c in costs)} s", file=sys.stderr)
    return {label: Cost(*map(median, zip(*costs, strict=True))) for label, costs in samples.items()}
