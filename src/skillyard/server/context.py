"""What a route is given besides its request.

Every list takes `limit` and `cursor`, and gives `next_cursor`, which is null at its end.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar

from litestar import Request
from litestar.di import NamedDependency
from litestar.params import QueryParameter, SkipValidation

from skillyard.api.yard import Skillyard
from skillyard.server import credentials
from skillyard.server.addresses import Addresses
from skillyard.server.feed import Feed
from skillyard.server.metrics import Metrics

AnyRequest: TypeAlias = Request[Any, Any, Any]
Yard: TypeAlias = NamedDependency[SkipValidation[Skillyard]]
Sign: TypeAlias = NamedDependency[SkipValidation[Callable[[str], str]]]
T = TypeVar("T")
Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=500)]
Cursor: TypeAlias = Annotated[
    str,
    QueryParameter(pattern=r"^[0-9]{1,9}$", description="The `next_cursor` of the page before."),
]


class Server:
    """What all requests share. `yard` is the host's own: routes use the caller's."""

    def __init__(
        self, yard: Skillyard, addresses: Addresses, workflows: Mapping[str, bytes]
    ) -> None:
        self.yard, self.addresses = yard, addresses
        self.workflows = workflows
        """The documents that the host offers, by name."""
        self.feed, self.metrics = Feed(), Metrics()
        self.wake: Callable[[], None] = lambda: None
        """Tells the worker that a run was queued."""


Shared: TypeAlias = NamedDependency[SkipValidation[Server]]


async def callers_yard(request: AnyRequest) -> Skillyard:
    yard: Skillyard = request.state.yard
    return yard


async def callers_signer(request: AnyRequest) -> Callable[[str], str]:
    """Makes an address into a link that the caller's browser can fetch by itself."""
    return partial(credentials.signed_link, credentials.bearer(request.headers))


def page(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Of a whole list."""
    return trimmed(items[int(cursor) :], limit, cursor)


def trimmed(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Of a list that starts at `cursor`, and has more than `limit` items if there are more."""
    return list(items[:limit]), str(int(cursor) + limit) if len(items) > limit else None
