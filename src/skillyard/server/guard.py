"""Checks every request before its route sees it: Host, Origin, token, rate and size."""

import asyncio
import ipaddress
import math
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import msgspec

from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import load_json
from skillyard.server import credentials, errors
from skillyard.server.credentials import Revocations
from skillyard.server.wording import for_page

_PORTS = {"http": 80, "https": 443}
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Any, Any, Any], Awaitable[None]]
_PUBLIC = ("/health", "/signin", "/signout")
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self';"
    " frame-ancestors 'none'; object-src 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Addresses:
    """Says which Host and Origin a request may have. `urls` are the server's public addresses.

    A page elsewhere can reach a server on loopback in two ways: by making its own name resolve to
    it, which shows in Host, or by sending a request across origins, which shows in Origin.
    """

    def __init__(self, urls: Sequence[str] = ()) -> None:
        self._origins = set()
        for url in urls:
            if not (origin := _origin(url.removesuffix("/"))):
                fix = "Give one such as https://skills.example.com, with no path."
                raise bad_input("url_invalid", f"The server cannot be at {url!r}.", fix)
            self._origins.add(origin)
        self._names = {"localhost", *(name for _, name, _ in self._origins)}

    def has_host(self, host: str) -> bool:
        """Whether this is our Host. An IP address always is, since DNS cannot rebind one."""
        if not (origin := _origin(f"http://{host}")):
            return False
        with suppress(ValueError):
            return bool(ipaddress.ip_address(origin[1]))
        return origin[1] in self._names

    def has_origin(self, origin: str, host: str) -> bool:
        parsed = _origin(origin)
        return parsed is not None and parsed in {*self._origins, _origin(f"http://{host}")}

    def is_https(self, host: str) -> bool:
        return _origin(f"https://{host}") in self._origins


class Rates:
    """Limits each token's rate of requests, with a bucket that holds a minute's allowance."""

    def __init__(self, a_minute: int) -> None:
        self._size, self._a_second = a_minute, a_minute / 60
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, token_id: str, now: float) -> float:
        """Count a request. Return 0 if it may go ahead, or else the seconds to wait."""
        level, then = self._buckets.get(token_id, (self._size, now))
        level = min(self._size, level + (now - then) * self._a_second)
        self._buckets[token_id] = (level - 1 if level >= 1 else level, now)
        return max(0, 1 - level) / self._a_second


class Guard:
    """ASGI middleware that checks a request, and adds the caller's `yard` and token to it."""

    def __init__(self, app: App, yard: Skillyard, addresses: Addresses, sign_in: bytes) -> None:
        self._app, self._yard, self._addresses, self._sign_in = app, yard, addresses, sign_in
        self._limits = yard.settings.limits
        self._rates = Rates(self._limits.requests_a_minute)
        self._revocations = Revocations(yard.tokens)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        path, more = scope["path"], dict[str, str]()
        send = _with_headers(send, more)
        try:
            self._check_addresses(headers)
            token_id = None if _is_public(path) else await self._admit(scope, headers, more)
            if token_id:  # no public route reads a body
                receive = await self._read_body(path, headers, receive)
        except SkillyardError as error:
            return await self._refuse(error, headers, send)
        if token_id:
            return await self._until_revoked(token_id, scope, receive, send)
        return await self._app(scope, receive, send)

    async def _admit(self, scope: Message, headers: Mapping[str, str], more: dict[str, str]) -> str:
        """Return the caller's token id, and count the request. Adds response headers to `more`."""
        token = await credentials.identify(
            self._yard.tokens, scope["method"], scope["path"], scope["query_string"], headers
        )
        token_id = token.token_id
        if wait := self._rates.take(token_id, time.monotonic()):
            more["retry-after"] = str(math.ceil(wait))
            raise self._limits.exceeded("requests_a_minute", "The rate of requests")
        if _wants_a_page(headers):
            is_https = self._addresses.is_https(headers["host"])
            more["set-cookie"] = credentials.cookie(headers["host"], token_id, is_https)
        scope["state"] = {
            "yard": self._yard.with_scope(token.scope),
            "token_id": token_id,
            "token": token,
            "caller": f"token {token.name or token_id}",
        }
        return token_id

    async def _until_revoked(
        self, token_id: str, scope: Message, receive: Receive, send: Send
    ) -> None:
        """Serve the request until its token is revoked.

        Then it gets a 401, or in an event stream an error event. Any other response that has begun
        is cut off.
        """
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

    async def _read_body(self, path: str, headers: Mapping[str, str], receive: Receive) -> Receive:
        """Limit the body's size. Any body but an upload is JSON, and is read and checked now."""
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
        said = for_page(failure) if _wants_a_page(asked) else failure
        kind, body = "application/json", msgspec.json.encode(errors.Problem(said))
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


def _is_public(path: str) -> bool:
    return path in _PUBLIC or (path.startswith("/static/") and ".." not in path)


def _with_headers(send: Send, more: Mapping[str, str]) -> Send:
    """Add headers to a response: `_HEADERS` as defaults, and `more` as overrides."""

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = {name.lower(): value for name, value in message.get("headers", ())}
            message["headers"] = [*(dict(_raw(_HEADERS)) | own | dict(_raw(more))).items()]
        await send(message)

    return sending


def _raw(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def _origin(url: str) -> tuple[str, str, int] | None:
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        if (
            parts.hostname
            and "@" not in url
            and url.lower() == f"{parts.scheme}://{parts.netloc}".lower()
        ):
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    return None
