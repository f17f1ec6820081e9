"""What every request passes first, whatever its route: Host, Origin, token, rate and size."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.runtime.api import Skillyard, host_of, view_of
from skillyard.server import errors
from skillyard.server.addresses import Addresses
from skillyard.server.rates import Rates
from skillyard.storage import tokens

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Any, Any, Any], Awaitable[None]]

_OPEN = ("/health", "/signin")
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self';"
    " frame-ancestors 'none'; object-src 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def cookie_name(host: str) -> str:
    """Browsers share cookies between ports, and two servers must not sign each other out."""
    port = host.rpartition(":")[2]
    return f"skillyard_{port}" if port.isascii() and port.isdigit() else "skillyard"


class Guard:
    """Puts the caller's `yard`, `token` and `token_id` in the request's state."""

    def __init__(self, app: App, yard: Skillyard, addresses: Addresses, sign_in: bytes) -> None:
        self._app, self._yard, self._addresses, self._sign_in = app, yard, addresses, sign_in
        self._limits = yard.settings.limits
        self._rates = Rates(self._limits.requests_a_minute)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        send, more = _with_headers(send), dict[str, str]()
        try:
            self._check_addresses(headers)
            if not _is_open(scope["path"]):
                token = await self._token(scope["method"], headers)
                if wait := self._rates.take(token.token_id, time.monotonic()):
                    more["retry-after"] = str(math.ceil(wait))
                    raise self._limits.exceeded("requests_a_minute", "The rate of requests")
                yard = view_of(self._yard, token.scope)
                scope["state"] = {"yard": yard, "token": token, "token_id": token.token_id}
            receive = await self._bounded(scope["path"], headers, receive)
        except SkillyardError as error:
            return await self._refuse(error, headers, more, send)
        return await self._app(scope, receive, send)

    def _check_addresses(self, headers: Mapping[str, str]) -> None:
        host, fix = headers.get("host", ""), "If it is this server's, give it to `serve` as --url."
        if not self._addresses.has_host(host):
            raise SkillyardError("host_refused", "The server is not known by that Host.", fix)
        if "origin" in headers and not self._addresses.has_origin(headers["origin"], host):
            raise SkillyardError("origin_refused", "The request is from another origin.", fix)

    async def _token(self, method: str, headers: Mapping[str, str]) -> tokens.Token:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            secret = ""
            # A browser names its origin in each request that could change something.
            if method in ("GET", "HEAD") or "origin" in headers:
                pairs = (
                    each.strip().partition("=") for each in headers.get("cookie", "").split(";")
                )
                cookies = {name: value for name, _, value in pairs}
                secret = cookies.get(cookie_name(headers["host"]), "")
        database = host_of(self._yard).ledger.database
        if secret and (token := await tokens.find(database, secret.strip())):
            return token
        message = "That token is unknown or revoked." if secret else "The request has no token."
        fix = "Send `Authorization: Bearer TOKEN`. `skillyard token create` makes one."
        raise SkillyardError("unauthorized", message, fix)

    async def _bounded(self, path: str, headers: Mapping[str, str], receive: Receive) -> Receive:
        """A body of no stated length is read here first, unless it is an upload."""
        name = "upload_bytes" if path.rstrip("/") == "/v1/uploads" else "request_bytes"
        room = getattr(self._limits, name)
        if int(headers.get("content-length", 0)) > room:
            raise self._limits.exceeded(name, "The request")

        async def counted() -> Message:
            nonlocal room
            message = await receive()
            if (room := room - len(message.get("body", b""))) < 0:
                raise self._limits.exceeded(name, "The request")
            return message

        if name == "upload_bytes" or "transfer-encoding" not in headers:
            return counted
        read = [await counted()]
        while read[-1].get("more_body"):
            read.append(await counted())

        async def replayed() -> Message:
            return read.pop(0) if read else await receive()

        return replayed

    async def _refuse(
        self, error: SkillyardError, asked: Mapping[str, str], more: dict[str, str], send: Send
    ) -> None:
        status, failure = errors.explain(error)
        kind, body = "application/json", msgspec.json.encode(errors.Problem(failure))
        if status == 401 and "text/html" in asked.get("accept", ""):
            kind, body = "text/html; charset=utf-8", self._sign_in
        headers = errors.headers_for(status) | more | {"content-type": kind}
        headers["content-length"] = str(len(body))
        await send({"type": "http.response.start", "status": status, "headers": _raw(headers)})
        await send({"type": "http.response.body", "body": body})


def _is_open(path: str) -> bool:
    return path in _OPEN or (path.startswith("/static/") and ".." not in path)


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = list(message.get("headers", ()))
            names = {name.lower() for name, _ in own}
            message["headers"] = own + [pair for pair in _raw(_HEADERS) if pair[0] not in names]
        await send(message)

    return sending


def _raw(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]
