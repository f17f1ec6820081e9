"""What a route is given besides its request."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from litestar import Request
from litestar.di import NamedDependency
from litestar.params import SkipValidation

from skillyard.runtime.api import Skillyard
from skillyard.server import credentials
from skillyard.server.addresses import Addresses
from skillyard.server.feed import Feed
from skillyard.server.metrics import Metrics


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


AnyRequest: TypeAlias = Request[Any, Any, Any]
Yard: TypeAlias = NamedDependency[SkipValidation[Skillyard]]
Shared: TypeAlias = NamedDependency[SkipValidation[Server]]
Sign: TypeAlias = NamedDependency[SkipValidation[Callable[[str], str]]]


async def callers_yard(request: AnyRequest) -> Skillyard:
    yard: Skillyard = request.state.yard
    return yard


async def callers_signer(request: AnyRequest) -> Callable[[str], str]:
    """Makes an address into a link that the caller's browser can fetch by itself."""
    return partial(credentials.signed_link, credentials.bearer(request.headers))
