"""What a transport reports of one connection: how much has arrived, and why it is over."""

import asyncio

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits


class Link:
    """A connection's state. It keeps the cause of its end, which the SDK would drop or reword."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.received = 0
        """The bytes since the last request."""
        self.status: int | None = None
        """The HTTP status of the last message, if that was refused."""
        self.token = ""
        """The login's token that was sent last. A server may echo it."""
        self.fault: BaseException | None = None
        self.is_over = asyncio.Event()

    def count(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > self.limits.mcp_bytes:
            raise self.end(self.limits.exceeded("mcp_bytes", "What it sent"))

    def end(self, fault: BaseException) -> BaseException:
        """Mark the connection as over. Only the first cause is kept."""
        self.fault = self.fault or fault
        self.is_over.set()
        return fault


def failed(message: str, fix: str = "") -> SkillyardError:
    return SkillyardError("mcp_failed", message, fix)
