"""What is known of the whole state at one point of a workflow, before the run. No I/O."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillyard.workflows.checking.known import ANYTHING, NOTHING, Known, is_typo, record
from skillyard.workflows.state import steps_of


class End(NamedTuple):
    """Where a path leads. `step` is the one, if any, that is not among the known `names`."""

    known: Known
    step: str = ""
    names: Sequence[str] = ()
    depth: int = 0

    @property
    def is_typo(self) -> bool:
        return is_typo(self.step, self.names)


class KnownState(NamedTuple):
    keys: Mapping[str, Known]
    rest: Known
    """The value that any other key is looked up in."""
    later: frozenset[str] = frozenset()
    """The keys that only a loop's earlier round can have written."""

    def __or__(self, written: Mapping[str, Known]) -> "KnownState":
        return KnownState({**self.keys, **written}, self.rest, self.later.difference(written))

    def at(self, key: str) -> Known:
        return self.keys[key] if key in self.keys else self.rest.at(key)

    def follow(self, path: str) -> End:
        names = [*self.keys, *self.rest.names]
        steps = [path] if path == "state" and self.at(path) else steps_of(path, names)
        known = self.rest
        if self.keys and not steps:
            known = record({key: self.at(key) for key in names}, bool(self.rest.at("")))
        unlisted = End(ANYTHING)
        for depth, step in enumerate(steps):
            beside = known.names if depth else names
            if not (inner := known.at(step) if depth else self.at(step)):
                return End(NOTHING, step, beside, depth)
            if known.names and step not in beside:
                unlisted = End(ANYTHING, step, beside, depth)
            known = inner
        return unlisted._replace(known=known)

    def after_code(self) -> "KnownState":
        """Code without `as` may add any key, and replace any."""
        names = [*self.keys, *self.rest.names]
        return KnownState({key: self.at(key) | ANYTHING for key in names}, ANYTHING)


def either(*states: KnownState) -> KnownState:
    """Return what is known of a state that is one of these."""
    names = dict.fromkeys(key for state in states for key in state.keys)
    keys = {key: Known.any_of(state.at(key) for state in states) for key in names}
    later = frozenset.intersection(*(state.later for state in states))
    return KnownState(keys, Known.any_of(state.rest for state in states), later)
