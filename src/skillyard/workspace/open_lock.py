"""The lock by which a chat, a toolbox or an MCP session tells that it has a session open.

It locks no run out. It keeps `gc` from the session, and the session's inputs in its workspace.
"""

from contextlib import AsyncExitStack, suppress

from skillyard.core.fs.faults import StorageFault
from skillyard.storage.database import Database, Held
from skillyard.workspace import artifacts, input_copies
from skillyard.workspace.folders import open_lock_name
from skillyard.workspace.workspace import Workspace


class OpenLock:
    """Holds the lock of the session that its owner used last."""

    def __init__(self, database: Database) -> None:
        self._database, self._stack = database, AsyncExitStack()
        self._session_id = ""

    async def take(self, session_id: str, workspace: Workspace) -> None:
        """Lock the session, unless another process has it open already."""
        if session_id == self._session_id:
            return
        await self.aclose()
        if not await self._database.is_held(name := open_lock_name(session_id)):
            with suppress(Held):
                await self._stack.enter_async_context(self._database.hold(name))
                self._stack.push_async_callback(self._drop_inputs, session_id, workspace)
                self._session_id = session_id

    async def aclose(self) -> None:
        self._session_id = ""
        with suppress(Held, StorageFault):  # another run has begun, or the process is ending
            await self._stack.aclose()

    async def _drop_inputs(self, session_id: str, workspace: Workspace) -> None:
        async with self._database.hold(session_id):
            if not artifacts.marked_at(workspace):  # a baseline means that work is unfinished
                input_copies.drop(workspace)  # on no thread, since none can start at exit
