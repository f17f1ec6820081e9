"""Decides the order in which scopes get a worker's slots. No I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping

from skillyard.storage.queue import QueuedRun


def in_turn(runs: Iterable[QueuedRun], freed_at: Mapping[str, int]) -> list[QueuedRun]:
    """Sort `runs`, which include those under way, so that scopes take turns.

    Next is the scope with the fewest runs under way. Among equals it is the one that has waited
    longest: since its run was queued, or since it last freed a slot. In a scope, a run that was
    put off counts as new from the time that it is due.
    """
    ahead, places = Counter[str](), dict[QueuedRun, tuple[int, int]]()
    for run in sorted(runs, key=lambda run: (not run.is_handed_out, run.due_at or run.created_at)):
        places[run] = ahead[run.scope], max(run.updated_at, freed_at.get(run.scope, 0))
        ahead[run.scope] += 1
    return sorted(places, key=places.__getitem__)
