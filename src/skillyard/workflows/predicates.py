"""The conditions of a workflow. No I/O: `Ask` is for a judge, and the others hold or do not."""

from typing import Annotated, Any, TypeAlias

import msgspec

from skillyard.workflows.state import MISSING, lookup

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Scalar: TypeAlias = str | int | float | bool | None


class _Predicate(msgspec.Struct, frozen=True, tag_field="predicate", forbid_unknown_fields=True):
    pass


class FieldEquals(_Predicate, frozen=True, tag="field_equals"):
    path: str
    value: Scalar


class FieldTrue(_Predicate, frozen=True, tag="field_true"):
    path: str


class In(_Predicate, frozen=True, tag="in"):
    path: str
    values: list[Scalar]


class CountGte(_Predicate, frozen=True, tag="count_gte"):
    path: str
    n: int | float


class Gte(_Predicate, frozen=True, tag="gte"):
    path: str
    n: int | float


class Lt(_Predicate, frozen=True, tag="lt"):
    path: str
    n: int | float


class Empty(_Predicate, frozen=True, tag="empty"):
    path: str


class NoNewItems(_Predicate, frozen=True, tag="no_new_items"):
    key: str


class Ask(_Predicate, frozen=True, tag="ask"):
    """A judge's yes or no. `criteria` says what `true` and `false` mean."""

    instructions: str
    state: dict[str, Any] | None = None
    criteria: dict[str, str] = {}
    gte: Probability = 0.6


Mechanical: TypeAlias = FieldEquals | FieldTrue | In | CountGte | Gte | Lt | Empty | NoNewItems
Predicate: TypeAlias = Mechanical | Ask


def holds(predicate: Mechanical, state: Any) -> bool:
    value = lookup(state, predicate.key if isinstance(predicate, NoNewItems) else predicate.path)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    match predicate:
        case FieldEquals():
            return _same(value, predicate.value)
        case FieldTrue():
            return value is True
        case In():
            return any(_same(value, each) for each in predicate.values)
        case CountGte(n=n):
            return (len(value) if isinstance(value, list) else value if is_number else 0) >= n
        case Gte(n=n):
            return is_number and value >= n
        case Lt(n=n):
            return is_number and value < n
        case Empty():
            return value in (MISSING, None, "", [])
        case NoNewItems():
            return value in (MISSING, None, "", [], 0)


def _same(one: Any, other: Any) -> bool:
    """As JSON has it: 1 is 1.0, and is not true."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
