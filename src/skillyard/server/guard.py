"""What every request passes first, whatever its route: Host, Origin, token, rate and size.

How many requests a token may make. No I/O.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, TypeAlias

import msgspec

from skillyard.api.yard import Skillyard, services_of
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import load_json
from skillyard.server import credentials, errors
from skillyard.server.addresses import Addresses
from skillyard.server.credentials import Revocations
from skillyard.storage.database import Database
from skillyard.storage.tokens import Token

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Any, Any, Any], Awaitable[None]]
_OPEN = ("/health", "/signin", "/signout")
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self';"
    " frame-ancestors 'none'; object-src 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """Puts the caller's `yard`, `token` and `token_id` in the request's state."""

    def __init__(self, app: App, yard: Skillyard, addresses: Addresses, sign_in: bytes) -> None:
        self._app, self._yard, self._addresses, self._sign_in = app, yard, addresses, sign_in
        self._limits = yard.settings.limits
        self._rates = Rates(self._limits.requests_a_minute)
        self._revocations = Revocations(self._database)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        path, more = scope["path"], dict[str, str]()
        send = _with_headers(send, more)
        try:
            self._check_addresses(headers)
            token = None if _is_open(path) else await self._admit(scope, headers, more)
            if token:  # no open route reads a body
                receive = await self._bounded(path, headers, receive)
        except SkillyardError as error:
            return await self._refuse(error, headers, send)
        if token:
            return await self._until_revoked(token.token_id, scope, receive, send)
        return await self._app(scope, receive, send)

    async def _admit(
        self, scope: Message, headers: Mapping[str, str], more: dict[str, str]
    ) -> Token:
        """Find the caller's token, and count the request. Adds the answer's headers to `more`."""
        token = await credentials.token_of(
            self._database(), scope["method"], scope["path"], scope["query_string"], headers
        )
        if wait := self._rates.take(token.token_id, time.monotonic()):
            more["retry-after"] = str(math.ceil(wait))
            raise self._limits.exceeded("requests_a_minute", "The rate of requests")
        if _wants_a_page(headers):
            is_https = self._addresses.is_https(headers["host"])
            more["set-cookie"] = credentials.cookie(headers["host"], token.token_id, is_https)
        yard = self._yard.with_scope(token.scope)
        scope["state"] = {"yard": yard, "token": token, "token_id": token.token_id}
        return token

    def _database(self) -> Database:
        return services_of(self._yard).ledger.database

    async def _until_revoked(
        self, token_id: str, scope: Message, receive: Receive, send: Send
    ) -> None:
        """An answer that has no way to say why it ends is left unfinished, and so is cut off."""
        sent: list[Message] = []

        async def sending(message: Message) -> None:
            if not deadline.expired():
                sent[1:] = [message]  # the first and the last
                await send(message)

        async with self._revocations.watching(token_id) as deadline:
            await self._app(scope, receive, sending)
        if not deadline.expired():
            return
        error = credentials.unauthorized(has_token=True)
        if not sent:
            await self._refuse(error, {}, send)
        elif sent[-1].get("more_body") and _is_event_stream(sent[0]):
            await send({"type": "http.response.body", "body": errors.as_event(error.failure)})

    def _check_addresses(self, headers: Mapping[str, str]) -> None:
        host, fix = headers.get("host", ""), "If it is this server's, give it to `serve` as --url."
        if not self._addresses.has_host(host):
            raise SkillyardError("host_refused", "The server is not known by that Host.", fix)
        if "origin" in headers and not self._addresses.has_origin(headers["origin"], host):
            raise SkillyardError("origin_refused", "The request is from another origin.", fix)

    async def _bounded(self, path: str, headers: Mapping[str, str], receive: Receive) -> Receive:
        """Any body but an upload is JSON. It is read and checked here, before a route sees it."""
        name = "upload_bytes" if path.rstrip("/") == "/v1/uploads" else "request_bytes"
        room = getattr(self._limits, name)
        if int(headers.get("content-length", 0)) > room:
            raise self._limits.exceeded(name, "The request")

        async def counted() -> Message:
            nonlocal room
            message = await receive()
            if message["type"] == "http.disconnect":
                raise bad_input("request_invalid", "The request was cut short.", "Send it again.")
            if (room := room - len(message.get("body", b""))) < 0:
                raise self._limits.exceeded(name, "The request")
            return message

        if name == "upload_bytes":
            return counted
        body = bytearray()
        message: Message = {"more_body": True}
        while message.get("more_body"):
            message = await counted()
            body += message.get("body", b"")
        if body:
            await asyncio.to_thread(self._check_json, path, body)
        unread = [{**message, "body": bytes(body)}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        return replayed

    def _check_json(self, path: str, body: bytearray) -> None:
        try:
            load_json(body.decode(errors="replace"), self._limits, "The request")
        except SkillyardError as error:
            if error.code == "limit":
                raise
            if path.rstrip("/") != "/mcp":  # which has its own form for the error
                raise bad_input("request_invalid", error.message, error.fix) from None

    async def _refuse(self, error: SkillyardError, asked: Mapping[str, str], send: Send) -> None:
        status, failure = errors.explain(error)
        kind, body = "application/json", msgspec.json.encode(errors.Problem(failure))
        if status == 401 and _wants_a_page(asked):
            kind, body = "text/html; charset=utf-8", self._sign_in
        headers = errors.headers_for(status) | {"content-type": kind}
        headers["content-length"] = str(len(body))
        await send({"type": "http.response.start", "status": status, "headers": _raw(headers)})
        await send({"type": "http.response.body", "body": body})


def _wants_a_page(headers: Mapping[str, str]) -> bool:
    return "text/html" in headers.get("accept", "")


def _is_event_stream(start: Message) -> bool:
    return bool(dict(start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"))


def _is_open(path: str) -> bool:
    return path in _OPEN or (path.startswith("/static/") and ".." not in path)


def _with_headers(send: Send, more: Mapping[str, str]) -> Send:
    """An answer's own headers win over `_HEADERS`, and those in `more` over its own."""

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = {name.lower(): value for name, value in message.get("headers", ())}
            message["headers"] = [*(dict(_raw(_HEADERS)) | own | dict(_raw(more))).items()]
        await send(message)

    return sending


def _raw(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]


class Rates:
    """A bucket for each token, which holds a minute's worth."""

    def __init__(self, a_minute: int) -> None:
        self._size, self._a_second = a_minute, a_minute / 60
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, token_id: str, now: float) -> float:
        """0 if the request may go ahead, or else the seconds until one may."""
        level, then = self._buckets.get(token_id, (self._size, now))
        level = min(self._size, level + (now - then) * self._a_second)
        self._buckets[token_id] = (level - 1 if level >= 1 else level, now)
        return max(0, 1 - level) / self._a_second
