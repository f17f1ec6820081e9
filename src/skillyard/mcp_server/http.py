"""Serves MCP over streamable HTTP. The server's guard has put `yard` and `token_id` in the state.

A client that makes the handshake gets a session, which only its token can use. All stateless
requests of one token share one session. Clients of one token that name the same workspace share
that workspace instead, and it outlasts their sessions.
"""

import asyncio
import hashlib
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.mcp_server.progress import with_progress
from skillyard.mcp_server.server import Context, create_server

_SESSION_HEADER = "mcp-session-id"
_NAME_CHARS = 1_000


class _Key(NamedTuple):
    token_id: str
    name: object
    """An MCP session's id, or `_Stateless`. A handshake has no id yet, so it gets a unique one."""


class _Stateless(NamedTuple):
    """Stands in for a session id, in a revision of MCP that has no handshake."""

    workspace: str


@dataclass
class _Session:
    toolbox: McpToolbox
    requests: int = 0
    used_at: float = field(default_factory=time.monotonic)


class Endpoint:
    """The ASGI application at /mcp. It keeps a toolbox for each session, and ends idle ones."""

    def __init__(
        self, *, sessions: int = 1_000, sessions_a_token: int = 100, idle_seconds: float = 4 * 3600
    ) -> None:
        self._max_sessions, self._max_a_token, self._idle = sessions, sessions_a_token, idle_seconds
        self._sessions: dict[_Key, _Session] = {}
        self._streams: set[asyncio.Task[None]] = set()
        self._manager = StreamableHTTPSessionManager(
            create_server(_toolbox_of),
            json_response=True,  # progress.py says why
            json_cancel_on_disconnect=True,
            session_idle_timeout=idle_seconds,
            max_sessions=None,  # counted here, for each token
            max_request_body_size=1 << 62,  # the guard's job
        )
        self._answer = with_progress(self._handle)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    def end_streams(self) -> None:
        """End the open streams, which a server that is stopping would wait for."""
        for task in self._streams:
            task.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._end_idle()
        headers, query = (request := Request(scope)).headers, request.query_params
        workspace = query.get("workspace") or headers.get("skillyard-workspace", "")
        key = _Key(scope["state"]["token_id"], _session_named(headers, workspace))
        known = self._sessions.get(key)
        # An open GET keeps a session from expiring, so only a client that takes questions gets one.
        if scope["method"] == "GET" and known and known.toolbox.has_forms:
            return await self._stream(key, scope, receive, send)
        if scope["method"] not in ("POST", "DELETE"):
            refusal = _refusal(405, "Use POST.", allow="POST, DELETE")
            return await refusal(scope, receive, send)
        if not known:
            if refused := self._refusal_of_new(key, workspace):
                return await refused(scope, receive, send)
            self._sessions[key] = _Session(self._toolbox_for(scope, key.token_id, workspace))
        return await self._serve(key, scope, receive, send, is_new=not known)

    def _toolbox_for(self, scope: Scope, token_id: str, workspace: str) -> McpToolbox:
        """Make a session's toolbox, or find the one that already works in this `workspace`.

        A named workspace's session id is a hash of the token and the name, so it is found again
        after a restart.
        """
        digest = hashlib.sha256(f"{token_id} {workspace}".encode()).hexdigest()
        toolbox = McpToolbox(scope["state"]["yard"], {"out": False}, is_local=False)
        if workspace:
            toolbox.session_id = f"ses_{digest[:24]}"
        return self._sharing(toolbox) or toolbox

    def _sharing(self, toolbox: McpToolbox) -> McpToolbox | None:
        """Find a toolbox in use that works in the same workspace."""
        in_use = (session.toolbox for session in self._sessions.values())
        return next((each for each in in_use if each.session_id == toolbox.session_id), None)

    async def _stream(self, key: _Key, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the GET stream that carries questions to a client, as a JSON answer cannot."""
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
        self, key: _Key, scope: Scope, receive: Receive, send: Send, *, is_new: bool = False
    ) -> None:
        """Pass a request to the SDK, and record the session that its answer starts or ends."""
        session, is_accepted = self._sessions[key], False

        async def watching(message: Message) -> None:
            nonlocal is_accepted
            if message["type"] == "http.response.start" and message["status"] < 400:
                is_accepted = True
                if is_new and (given := Headers(raw=message["headers"]).get(_SESSION_HEADER)):
                    self._sessions[_Key(key.token_id, given)] = self._sessions.pop(key)
                if scope["method"] == "DELETE":
                    await self._forget(key)
                elif is_new:  # only now, so that a bad request ends nobody's session
                    await self._make_room(key.token_id)
            await send(message)

        session.requests += 1
        try:
            state = {**scope["state"], "toolbox": session.toolbox}
            await self._answer({**scope, "state": state}, receive, watching)
        finally:
            session.requests, session.used_at = session.requests - 1, time.monotonic()
            if is_new and not (is_accepted or session.requests):
                self._sessions.pop(key, None)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def watching(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await self._manager.handle_request(scope, receive, watching)
        except asyncio.CancelledError:
            # Only a stopping server cancels a request. Uvicorn would log that as an error.
            if not has_answered:
                await _refusal(503, "The server is stopping.")(scope, receive, send)

    def _refusal_of_new(self, key: _Key, workspace: str) -> JSONResponse | None:
        """Return the error for a request that cannot start a session, if it cannot."""
        if isinstance(key.name, str):
            return _refusal(404, "Session not found")
        if len(workspace) > _NAME_CHARS:
            return _refusal(400, f"A workspace's name has at most {_NAME_CHARS:,} characters.")
        if (full := self._over_limit(key.token_id, 1)) and all(
            each.requests for each in full.values()
        ):
            message = f"There is room for {len(full):,} MCP sessions, and all are in use. End one."
            return _refusal(429, message, **{"retry-after": "5"})
        return None

    def _over_limit(self, token_id: str, more: int = 0) -> dict[_Key, _Session]:
        """Return the sessions that `more` would take past a limit: the token's, all, or none."""
        own = {key: each for key, each in self._sessions.items() if key.token_id == token_id}
        if len(own) + more > self._max_a_token:
            return own
        return self._sessions if len(self._sessions) + more > self._max_sessions else {}

    async def _make_room(self, token_id: str) -> None:
        """End idle sessions until the limits hold: unused ones first, then the longest idle."""
        while idle := {
            key: (each.toolbox.is_used, each.used_at)
            for key, each in self._over_limit(token_id).items()
            if not each.requests
        }:
            await self._end(min(idle, key=idle.__getitem__))

    async def _end_idle(self) -> None:
        before = time.monotonic() - self._idle
        for key, session in list(self._sessions.items()):
            if not session.requests and session.used_at < before:
                await self._end(key)

    async def _end(self, key: _Key) -> None:
        """End a session as its client would, since the SDK frees its state only on a DELETE."""
        await self._forget(key)
        if isinstance(key.name, str):
            headers = [(_SESSION_HEADER.encode(), key.name.encode())]
            unheard = asyncio.Queue[Message]()
            scope = {"type": "http", "method": "DELETE", "headers": headers}
            await self._manager.handle_request(scope, _no_body, unheard.put)

    async def _forget(self, key: _Key) -> None:
        if (session := self._sessions.pop(key, None)) and not self._sharing(session.toolbox):
            await session.toolbox.close()


def _session_named(headers: Headers, workspace: str) -> object:
    revision = headers.get("mcp-protocol-version")
    if revision is not None and revision not in HANDSHAKE_PROTOCOL_VERSIONS:
        return _Stateless(workspace)
    return headers.get(_SESSION_HEADER, object())


async def _no_body() -> Message:
    return {"type": "http.request"}


def _toolbox_of(ctx: Context) -> McpToolbox:
    request: Any = ctx.request
    toolbox: McpToolbox = request.scope["state"]["toolbox"]
    return toolbox


def _refusal(status: int, message: str, **headers: str) -> JSONResponse:
    error = {"code": types.INVALID_REQUEST, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)
