"""What routes share: their injected dependencies, and paging.

Every list takes `limit` and `cursor`, and gives `next_cursor`, which is null at its end.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from litestar import Request
from litestar.di import NamedDependency
from litestar.params import QueryParameter, SkipValidation

from skillyard.api.feed import Feed
from skillyard.api.yard import Skillyard
from skillyard.server import credentials
from skillyard.server.fair_slots import FairSlots
from skillyard.server.health import Health
from skillyard.server.metrics import Metrics

AnyRequest: TypeAlias = Request[Any, Any, Any]
Yard: TypeAlias = NamedDependency[SkipValidation[Skillyard]]
Sign: TypeAlias = NamedDependency[SkipValidation[Callable[[str], str]]]
Caller: TypeAlias = NamedDependency[SkipValidation[str]]
T = TypeVar("T")
Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=500)]
Search: TypeAlias = Annotated[
    str, QueryParameter(max_length=200, description="Words that must all occur, in any case.")
]
Cursor: TypeAlias = Annotated[
    str,
    QueryParameter(pattern=r"^[0-9]{1,9}$", description="The `next_cursor` of the page before."),
]


class Server:
    """The state that all requests share. Its `yard` is the host's: routes use the caller's."""

    def __init__(self, yard: Skillyard, workflows: Mapping[str, bytes]) -> None:
        self.yard = yard
        self.workflows = workflows
        """The documents that the host offers, by name."""
        self.feed, self.metrics = Feed(), Metrics()
        self.health = Health(yard)
        self.wake: Callable[[], None] = lambda: None
        """Tells the worker that a run was queued."""
        self.dry_runs = FairSlots(yard.settings.limits.concurrency)
        """Limits how many dry runs of workflows run at once, since they join no queue."""
        self.ephemeral_slots: FairSlots | None = None
        """Limits how many ephemeral runs go at once. None if this process does no runs."""
        self.chat_locks = WeakValueDictionary[object, asyncio.Lock]()
        """Held while a chat's turn is queued, so that a retry waits and then finds that turn."""


Shared: TypeAlias = NamedDependency[SkipValidation[Server]]


async def callers_yard(request: AnyRequest) -> Skillyard:
    yard: Skillyard = request.state.yard
    return yard


async def callers_name(request: AnyRequest) -> str:
    return str(request.state.caller)


async def callers_signer(request: AnyRequest) -> Callable[[str], str]:
    """Return a function that signs an address, for the caller's browser to fetch by itself."""
    secret = credentials.bearer(request.headers)
    return partial(credentials.signed_link, request.state.yard.tokens, secret)


def page(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Cut a page from a whole list, and return it with the next cursor."""
    return trimmed(items[int(cursor) :], limit, cursor)


def trimmed(items: Sequence[T], limit: int, cursor: str) -> tuple[list[T], str | None]:
    """Like `page`, for items that were fetched from `cursor` with a limit of `limit + 1`."""
    return list(items[:limit]), str(int(cursor) + limit) if len(items) > limit else None
