"""What a measure finds, and the table of it."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.peers.contenders import OURS

_SCALES = {"s": 1, "ms": 1e-3, "MB": 1e6, "×": 1}


class Target(NamedTuple):
    words: str
    most: float


class Figure(NamedTuple):
    """Less is better. Values are in seconds or bytes, whatever unit they are shown in."""

    title: str
    unit: str
    values: dict[str, float]
    targets: list[Target]

    def meets(self, target: Target) -> bool:
        return self.values[OURS] <= target.most

    def show(self, value: float) -> str:
        scaled = value / _SCALES[self.unit]
        return f"{scaled:.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f} {self.unit}"


def table(figures: Iterable[Figure]) -> str:
    lines = [f"| Measure | {OURS} | Beside it | Target | Result |", "|---|---|---|---|---|"]
    for figure in figures:
        shown = {name: figure.show(value) for name, value in figure.values.items()}
        ours = shown.pop(OURS)
        others = ", ".join(f"{name} {value}" for name, value in shown.items())
        targets = "; ".join(
            f"≤ {figure.show(most)} {words}".strip() for words, most in figure.targets
        )
        results = "; ".join("met" if figure.meets(t) else "**not met**" for t in figure.targets)
        lines.append(f"| {figure.title} | {ours} | {others} | {targets} | {results} |")
    return "\n".join(lines)
