"""What every request passes first, whatever its route: Host, Origin, token, rate and size."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.runtime.api import Skillyard, host_of
from skillyard.server import errors
from skillyard.server.addresses import Addresses
from skillyard.server.rates import Rates
from skillyard.server.revocation import Revocations
from skillyard.storage import tokens
from skillyard.storage.database import Database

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
        self._revocations = Revocations(self._database)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        send, secret, more = _with_headers(send), "", dict[str, str]()
        try:
            self._check_addresses(headers)
            if not _is_open(scope["path"]):
                secret = _secret(scope["method"], headers)
                if not (token := secret and await tokens.find(self._database(), secret)):
                    raise _unauthorized(secret)
                if wait := self._rates.take(token.token_id, time.monotonic()):
                    more["retry-after"] = str(math.ceil(wait))
                    raise self._limits.exceeded("requests_a_minute", "The rate of requests")
                yard = self._yard.with_scope(token.scope)
                scope["state"] = {"yard": yard, "token": token, "token_id": token.token_id}
            receive = await self._bounded(scope["path"], headers, receive)
        except SkillyardError as error:
            return await self._refuse(error, headers, more, send)
        if secret:
            return await self._until_revoked(secret, scope, receive, send)
        return await self._app(scope, receive, send)

    def _database(self) -> Database:
        return host_of(self._yard).ledger.database

    async def _until_revoked(
        self, secret: str, scope: Message, receive: Receive, send: Send
    ) -> None:
        """An answer that has no way to say why it ends is left unfinished, and so is cut off."""
        sent: list[Message] = []

        async def sending(message: Message) -> None:
            if not deadline.expired():
                sent[1:] = [message]  # the first and the last
                await send(message)

        async with self._revocations.watching(secret) as deadline:
            await self._app(scope, receive, sending)
        if not deadline.expired():
            return
        error = _unauthorized(secret)
        if not sent:
            await self._refuse(error, {}, {}, send)
        elif sent[-1].get("more_body") and _is_event_stream(sent[0]):
            await send({"type": "http.response.body", "body": errors.as_event(error.failure)})

    def _check_addresses(self, headers: Mapping[str, str]) -> None:
        host, fix = headers.get("host", ""), "If it is this server's, give it to `serve` as --url."
        if not self._addresses.has_host(host):
            raise SkillyardError("host_refused", "The server is not known by that Host.", fix)
        if "origin" in headers and not self._addresses.has_origin(headers["origin"], host):
            raise SkillyardError("origin_refused", "The request is from another origin.", fix)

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


def _secret(method: str, headers: Mapping[str, str]) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    # A browser names its origin in each request that could change something.
    if method not in ("GET", "HEAD") and "origin" not in headers:
        return ""
    pairs = (each.strip().partition("=") for each in headers.get("cookie", "").split(";"))
    return {name: value for name, _, value in pairs}.get(cookie_name(headers["host"]), "").strip()


def _unauthorized(secret: str) -> SkillyardError:
    message = "That token is unknown or revoked." if secret else "The request has no token."
    fix = "Send `Authorization: Bearer TOKEN`. `skillyard token create` makes one."
    return SkillyardError("unauthorized", message, fix)


def _is_event_stream(start: Message) -> bool:
    return bool(dict(start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"))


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
