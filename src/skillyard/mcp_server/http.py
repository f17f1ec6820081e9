"""MCP over streamable HTTP, behind a guard that has put `yard` and `token_id` in the state.

A client that makes the handshake gets a session, which only its token can use. All stateless
requests of one token share one session.
"""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.mcp_server.server import Context, create_server

_SESSION_HEADER = "mcp-session-id"
_STATELESS = object()


@dataclass
class _Session:
    toolbox: McpToolbox
    requests: int = 0
    used_at: float = field(default_factory=time.monotonic)


class Endpoint:
    def __init__(
        self, *, sessions: int = 1_000, sessions_a_token: int = 100, idle_seconds: float = 4 * 3600
    ) -> None:
        self._max_sessions, self._max_a_token, self._idle = sessions, sessions_a_token, idle_seconds
        self._sessions: dict[tuple[str, object], _Session] = {}
        self._streams: set[asyncio.Task[None]] = set()
        self._manager = StreamableHTTPSessionManager(
            create_server(_toolbox_of),
            json_response=True,  # the official client refuses a streamed answer past 1 MiB
            json_cancel_on_disconnect=True,
            session_idle_timeout=idle_seconds,
            max_sessions=None,  # ours to count, by token
            max_request_body_size=1 << 62,  # the guard's job
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    def end_streams(self) -> None:
        """End the open streams, which a server that is stopping would wait for."""
        for task in self._streams:
            task.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._forget_idle()
        token_id, name = key = scope["state"]["token_id"], _session_named(Headers(scope=scope))
        known = self._sessions.get(key)
        # An open GET keeps its session from being idle, so it is only for a client that we may ask.
        if scope["method"] == "GET" and known and known.toolbox.has_forms:
            return await self._stream(key, scope, receive, send)
        if scope["method"] not in ("POST", "DELETE"):
            refusal = _refusal(405, "Use POST.", allow="POST, DELETE")
            return await refusal(scope, receive, send)
        if key not in self._sessions:
            if isinstance(name, str):
                return await _refusal(404, "Session not found")(scope, receive, send)
            if full := self._refusal_if_full(token_id):
                return await full(scope, receive, send)
            self._sessions[key] = _Session(
                McpToolbox(scope["state"]["yard"], {"out": False}, is_local=False)
            )
        return await self._serve(key, scope, receive, send)

    async def _stream(
        self, key: tuple[str, object], scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Serve the stream on which a client gets questions: a JSON answer cannot carry one."""
        toolbox = self._sessions[key].toolbox
        self._streams.add(task := asyncio.create_task(self._serve(key, scope, receive, send)))
        toolbox.channels += 1
        try:
            await task
        finally:
            toolbox.channels -= 1
            self._streams.discard(task)
        if task.cancelling():
            await send({"type": "http.response.body"})

    async def _serve(
        self, key: tuple[str, object], scope: Scope, receive: Receive, send: Send
    ) -> None:
        (token_id, name), session = key, self._sessions[key]
        is_opening = name is not _STATELESS and not isinstance(name, str)
        has_answered = False

        async def watching(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"] == "http.response.start" and message["status"] < 400:
                if is_opening and (given := Headers(raw=message["headers"]).get(_SESSION_HEADER)):
                    self._sessions[token_id, given] = self._sessions.pop(key)
                elif scope["method"] == "DELETE":
                    self._sessions.pop(key, None)
                    await asyncio.to_thread(session.toolbox.yard.close)
            await send(message)

        session.requests += 1
        try:
            state = {**scope["state"], "toolbox": session.toolbox}
            await self._manager.handle_request({**scope, "state": state}, receive, watching)
        except asyncio.CancelledError:
            # Only a server that is stopping cancels a request. It would log this as a fault.
            if not has_answered:
                await _refusal(503, "The server is stopping.")(scope, receive, send)
        finally:
            session.requests, session.used_at = session.requests - 1, time.monotonic()
            if is_opening:
                self._sessions.pop(key, None)

    def _forget_idle(self) -> None:
        before = time.monotonic() - self._idle
        for key, session in list(self._sessions.items()):
            if not session.requests and session.used_at < before:
                del self._sessions[key]

    def _refusal_if_full(self, token_id: str) -> JSONResponse | None:
        if len(self._sessions) >= self._max_sessions:
            whose = f"The server has {self._max_sessions:,}"
        elif sum(owner == token_id for owner, _ in self._sessions) >= self._max_a_token:
            whose = f"This token has {self._max_a_token:,}"
        else:
            return None
        message = f"{whose} MCP sessions, the most that it may. End one, or wait for one to expire."
        return _refusal(429, message, **{"retry-after": "60"})


def _session_named(headers: Headers) -> object:
    """Return the request's session key. A handshake has no id yet, so it gets a unique one."""
    revision = headers.get("mcp-protocol-version")
    if revision is not None and revision not in HANDSHAKE_PROTOCOL_VERSIONS:
        return _STATELESS
    return headers.get(_SESSION_HEADER, object())


def _toolbox_of(ctx: Context) -> McpToolbox:
    request: Any = ctx.request
    toolbox: McpToolbox = request.scope["state"]["toolbox"]
    return toolbox


def _refusal(status: int, message: str, **headers: str) -> JSONResponse:
    error = {"code": types.INVALID_REQUEST, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)
