"""Every list takes `limit` and `cursor`, and gives `next_cursor`, which is null at its end."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypeVar

from litestar.params import QueryParameter

T = TypeVar("T")

Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=500)]
Cursor: TypeAlias = Annotated[
    str,
    QueryParameter(pattern=r"^[0-9]{1,9}$", description="The `next_cursor` of the page before."),
]


def page(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Of a whole list."""
    return trimmed(items[int(cursor) :], limit, cursor)


def trimmed(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Of a list that starts at `cursor`, and has more than `limit` items if there are more."""
    return list(items[:limit]), str(int(cursor) + limit) if len(items) > limit else None
