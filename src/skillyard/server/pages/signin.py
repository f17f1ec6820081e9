"""Signing in and out. The cookie holds the token itself, so revoking that ends the visit."""

import re
from urllib.parse import urlsplit

from litestar import Response, Router, get, post
from litestar.params import FromQuery

from skillyard.runtime.api import host_of
from skillyard.server import guard
from skillyard.server.context import AnyRequest, Server, Shared
from skillyard.server.pages.rendering import Html, html
from skillyard.storage import tokens

_KEPT_S = 90 * 24 * 3600
_PAGE = re.compile(r"(?!/sign)(/[\w-]+)+", re.ASCII)


def sign_in_page() -> bytes:
    return html("signin", refused=False).encode()


@get("/signin")
async def follow_link(request: AnyRequest, server: Shared, token: FromQuery[str] = "") -> Html:
    if not token:
        return Response(sign_in_page().decode(), media_type="text/html")
    return await _sign_in(request, server, token, "/chat")


@post("/signin")
async def paste_token(request: AnyRequest, server: Shared) -> Html:
    """The form stands in for the page that was asked for, so that is where it leads."""
    asked = urlsplit(request.headers.get("referer", "")).path
    token = str((await request.form()).get("token", ""))
    return await _sign_in(request, server, token, asked if _PAGE.fullmatch(asked) else "/chat")


@post("/signout")
async def sign_out(request: AnyRequest, server: Shared) -> Html:
    return _with_cookie(request, server, "", "/signin")


async def _sign_in(request: AnyRequest, server: Server, token: str, then: str) -> Html:
    if await tokens.find(host_of(server.yard).ledger.database, token.strip()):
        return _with_cookie(request, server, token.strip(), then)
    return Response(html("signin", refused=True), status_code=401, media_type="text/html")


def _with_cookie(request: AnyRequest, server: Server, token: str, then: str) -> Html:
    host = request.headers["host"]
    answer = Response("", status_code=303, headers={"location": then}, media_type="text/html")
    answer.set_cookie(
        guard.cookie_name(host),
        token,
        max_age=_KEPT_S if token else 0,
        secure=server.addresses.is_https(host),
        httponly=True,
        samesite="lax",
    )
    return answer


router = Router("/", route_handlers=[follow_link, paste_token, sign_out])
