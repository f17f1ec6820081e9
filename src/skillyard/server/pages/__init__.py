"""The pages."""

from litestar import Response, Router

from skillyard.core.errors import Failure
from skillyard.server.context import AnyRequest

router = Router("/", route_handlers=[], include_in_schema=False)


def sign_in_page() -> bytes:
    return b"Sign in."


def error_page(request: AnyRequest, status: int, failure: Failure) -> Response[str]:
    return Response(failure.message, status_code=status, media_type="text/plain")
