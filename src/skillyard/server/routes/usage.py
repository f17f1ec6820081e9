"""/v1/usage."""

from litestar import get
from litestar.params import FromQuery

from skillyard.core.usage import By, UsageReport
from skillyard.server.context import Yard


@get("/usage")
async def get_usage(
    yard: Yard, since: FromQuery[str | None] = None, by: FromQuery[By] = "day"
) -> UsageReport:
    """The model calls of the token's own scope, from the day `since` (YYYY-MM-DD, in UTC) on."""
    return await yard.ausage(since=since, by=by, only_own=True)
