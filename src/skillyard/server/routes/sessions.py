"""/v1/sessions."""

import msgspec
from litestar import delete, get
from litestar.params import FromPath, FromQuery

from skillyard.api.sessions import Session
from skillyard.core.results import SessionInfo
from skillyard.server.context import Cursor, Limit, Yard, trimmed


class SessionPage(msgspec.Struct):
    sessions: list[SessionInfo]
    next_cursor: str | None


@get("/sessions")
async def list_sessions(
    yard: Yard, limit: Limit = 50, cursor: Cursor = "0", bot: FromQuery[str | None] = None
) -> SessionPage:
    """The one used last comes first."""
    sessions = await yard.sessions.alist(limit=limit + 1, bot=bot, offset=int(cursor))
    return SessionPage(*trimmed(sessions, limit, cursor))


@get("/sessions/{session_id:str}")
async def get_session(yard: Yard, session_id: FromPath[str]) -> Session:
    """A session's tasks and their results."""
    return await yard.sessions.ashow(session_id)


@delete("/sessions/{session_id:str}")
async def delete_session(yard: Yard, session_id: FromPath[str]) -> None:
    """With its runs and its private workspace."""
    await yard.sessions.adelete(session_id)
