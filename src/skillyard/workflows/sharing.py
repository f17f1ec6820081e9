"""Avoids copying a map's shared state for each item, which would take quadratic time. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from skillyard.workflows.state import State, Steps, replaced, value_at

_LARGE_CHARS, _LARGE_VALUES = 1024, 20


@dataclass
class Mapped:
    """The list that a map is going through."""

    place: Steps
    items: list[Any]
    is_long: bool
    """Whether it has more than `map_copied_items`."""
    was_hidden: bool = False
    """Whether a model was shown the state without it."""


def for_model(state: State, maps: Sequence[Mapped]) -> State:
    """Return the state with a note in place of each long list that the step is an item of."""
    for each in maps:
        if each.is_long and value_at(state, each.place) is each.items:
            each.was_hidden = True
            state = replaced(state, {each.place: f"({len(each.items):,} items, not shown)"})
    return state


def own_part(after: State, shared: State) -> State:
    """Return an item's state without the large values that came from the `shared` one."""
    return {k: v for k, v in after.items() if not (v is shared.get(k) and _is_large(v))}


def large_parts(state: State, maps: Sequence[Mapped]) -> list[Steps]:
    """List the places of the large values that a map's item may never read.

    An object that holds a map's list is looked into, so that its other keys can be read alone.
    """
    holders = {each.place[:depth] for each in maps for depth in range(1, len(each.place))}

    def within(holder: State, at: Steps) -> Iterator[Steps]:
        for key, value in holder.items():
            if (place := (*at, key)) == ("item",):
                continue
            if place in holders and isinstance(value, dict):
                yield from within(value, place)
            elif _is_large(value):
                yield place

    return list(within(state, ())) if maps else []


def _is_large(value: Any) -> bool:
    """Whether a value has many parts or much text. It stops looking once it knows."""
    parts = list(islice(_parts(value), _LARGE_VALUES + 2))
    texts = (each for each in parts if isinstance(each, str))
    return len(parts) > _LARGE_VALUES + 1 or sum(map(len, texts)) > _LARGE_CHARS


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts(each)
