"""Signing in and out. static/session.js keeps the token, and does most of both."""

from litestar import Response, Router, get, post

from skillyard.server import credentials
from skillyard.server.context import AnyRequest
from skillyard.server.pages.rendering import Html, html


def sign_in_page() -> bytes:
    return html("signin").encode()


@get("/signin")
async def sign_in() -> Html:
    return Response(html("signin"), media_type="text/html")


@post("/signout")
async def sign_out(request: AnyRequest) -> Html:
    answer = Response("", status_code=303, headers={"location": "/signin"}, media_type="text/html")
    answer.delete_cookie(credentials.cookie_name(request.headers["host"]))
    return answer


router = Router("/", route_handlers=[sign_in, sign_out])
