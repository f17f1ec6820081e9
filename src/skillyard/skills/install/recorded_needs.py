"""A skill's needs as the lock file records them: by kind, sorted, with no file or line."""

from collections.abc import Iterable

from skillyard.core.needs import Need


def recorded(needs: Iterable[Need]) -> dict[str, tuple[str, ...]]:
    values: dict[str, set[str]] = {}
    for need in needs:
        # Whether an import is a guess depends on the standard library of the Python at hand.
        if not (need.kind in ("python", "npm") and need.basis == "guessed"):
            values.setdefault(need.kind, set()).add(need.value)
    return {kind: tuple(sorted(values[kind])) for kind in sorted(values)}
