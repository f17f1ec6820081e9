"""/v1/usage: model calls and their cost."""

from litestar import get
from litestar.params import FromQuery

from skillyard.core.usage import By, UsageReport
from skillyard.server.context import Yard


@get("/usage")
async def get_usage(
    yard: Yard, since: FromQuery[str | None] = None, by: FromQuery[By] = "day"
) -> UsageReport:
    """Add up the scope's model calls and their cost, from the day `since` (in UTC) on."""
    return await yard.ausage(since=since, by=by, only_own=True)
