"""The pages. They only read: the script in them makes every change through /v1."""

from litestar import Response, Router

from skillyard.core.errors import Failure
from skillyard.server.context import AnyRequest
from skillyard.server.pages import bots, chat, inbox, rendering, runs, signin, skills, workflows
from skillyard.server.pages.rendering import Html, html
from skillyard.server.pages.signin import sign_in_page

__all__ = ["error_page", "router", "sign_in_page"]

_PARTS = (rendering, signin, chat, runs, inbox, skills, workflows, bots)

router = Router("/", route_handlers=[each.router for each in _PARTS], include_in_schema=False)


def error_page(request: AnyRequest, status: int, failure: Failure) -> Html:
    return Response(
        html("error", status=status, failure=failure, waiting=0),
        status_code=status,
        media_type="text/html",
    )
