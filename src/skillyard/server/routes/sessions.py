"""/v1/sessions: conversations, and the messages that are appended to them."""

import msgspec
from litestar import delete, get, post
from litestar.params import FromPath, FromQuery, JSONBody

from skillyard.api.sessions import Session
from skillyard.core.results import SessionInfo, SessionMessage, Status
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Search, Yard, trimmed


class NewSession(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    bot: policy.Name | None = None
    title: str = ""
    metadata: policy.GivenMetadata = None


class NewMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`role` is user, assistant, system or tool."""

    text: str
    role: str = "user"
    metadata: policy.GivenMetadata = None


class SessionPage(msgspec.Struct):
    sessions: list[SessionInfo]
    next_cursor: str | None


@post("/sessions")
async def create_session(yard: Yard, data: JSONBody[NewSession | None] = None) -> SessionInfo:
    """Make an empty session."""
    data = data or NewSession()
    return await yard.sessions.acreate(bot=data.bot, title=data.title, metadata=data.metadata)


@get("/sessions")
async def list_sessions(
    yard: Yard,
    limit: Limit = 50,
    cursor: Cursor = "0",
    bot: FromQuery[str | None] = None,
    status: FromQuery[Status | None] = None,
    q: Search = "",
) -> SessionPage:
    """List sessions, the most recently used first. `q` searches their titles and texts."""
    sessions = await yard.sessions.alist(
        limit=limit + 1, bot=bot, offset=int(cursor), status=status, search=q
    )
    return SessionPage(*trimmed(sessions, limit, cursor))


@get("/sessions/{session_id:str}")
async def get_session(yard: Yard, session_id: FromPath[str]) -> Session:
    """Get a session, with its runs' results and its appended messages."""
    return await yard.sessions.ashow(session_id)


@post("/sessions/{session_id:str}/messages")
async def append_message(
    yard: Yard, session_id: FromPath[str], data: JSONBody[NewMessage]
) -> SessionMessage:
    """Add a message for the session's next turn to see. No model is called."""
    await policy.check_session(yard, session_id)
    return await yard.sessions.aappend(
        session_id, data.text, role=data.role, metadata=data.metadata
    )


@delete("/sessions/{session_id:str}")
async def delete_session(yard: Yard, session_id: FromPath[str]) -> None:
    """Delete a session, with its runs and its private workspace."""
    await yard.sessions.adelete(session_id)
