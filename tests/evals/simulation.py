"""Simulated evals whose true lift is known. As a program, it prints the manual's figures.

Each world draws a case's two chances of passing, so the attempts on one case are correlated.
"""

import random

from skillyard.evals.results import Attempt, CaseResult, CheckResult
from skillyard.evals.summary import lift_of, verdict_of


def kinds(*rows):
    """Rows of (share of cases, chance with the skill, chance without)."""
    shares, lift = [row[0] for row in rows], sum(share * (new - old) for share, new, old in rows)
    return lambda rng: rng.choices(rows, shares)[0][1:], round(lift, 9)


def closing(a, b, gap):
    """A case's chance is Beta(a, b), and the skill closes `gap` of the way to 1."""

    def draw(rng):
        old = rng.betavariate(a, b)
        return old + gap * (1 - old), old

    return draw, gap * b / (a + b)


WORLDS = {
    "easy": closing(8, 1, 0.5),
    "hard": closing(1, 8, 0.1),
    "all or nothing": closing(0.3, 0.3, 0.5),
    "nearly always helps": kinds((0.85, 1, 0), (0.15, 0, 0)),
    "rarely helps": kinds((0.05, 1, 0), (0.95, 1, 1)),
    "sometimes helps": kinds((0.27, 1, 0), (0.73, 0, 0)),
    "helps, but breaks some": kinds((0.85, 1, 0), (0.15, 0, 1)),
    "useless": closing(1, 1, 0),
    "useless and easy": closing(8, 1, 0),
    "useless: as many break as mend": kinds((0.5, 1, 0), (0.5, 0, 1)),
    "useless: small gains, rare breaks": kinds((0.8, 1, 0.75), (0.2, 0, 1)),
    "useless: fair gains, some breaks": kinds((0.625, 1, 0.4), (0.375, 0, 1)),
}
ARMS = ("with_skill", "without_skill")
ATTEMPTS = {
    (arm, passed): Attempt(arm=arm, run_id="", checks=[CheckResult("", passed)])
    for arm in ARMS
    for passed in (True, False)
}


def simulate(world, cases, attempts, trials):
    """Return how often the interval held the true lift, and how often the verdict was `helps`."""
    (draw, truth), rng = WORLDS[world], random.Random(f"{world} {cases} {attempts}")

    def case():
        chances = zip(ARMS * attempts, draw(rng) * attempts, strict=True)
        made = [ATTEMPTS[arm, rng.random() < chance] for arm, chance in chances]
        return CaseResult(id="", prompt="", attempts=made)

    lifts = [lift_of([case() for _ in range(cases)], ARMS[1]) for _ in range(trials)]
    covered = sum(lift.interval[0] <= truth <= lift.interval[1] for lift in lifts)
    return covered / trials, sum(verdict_of(lift)[0] == "helps" for lift in lifts) / trials


if __name__ == "__main__":
    for cases in (5, 10, 20, 50):
        found = {(w, n): simulate(w, cases, n, 4000) for w in WORLDS for n in (1, 3)}
        covered = min(rates[0] for rates in found.values())
        wrong = max(rates[1] for (world, _), rates in found.items() if not WORLDS[world][1])
        print(f"{cases} cases: covers at least {covered:.1%}; useless helps at most {wrong:.1%}")
