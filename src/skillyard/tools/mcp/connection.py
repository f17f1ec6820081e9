"""One connection to a server, through the SDK. Whatever goes wrong is a `SkillyardError`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError
from mcp.client import Transport
from mcp.client.oauth import OAuthError
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import CallToolResult, Implementation, Tool, ToolListChangedNotification
from pydantic import ValidationError

from skillyard.core.errors import NotStarted, SkillyardError
from skillyard.core.mcp import Server
from skillyard.core.text import shorten
from skillyard.sandbox.proxy.hosts import Refused
from skillyard.tools.mcp.link import Link, failed
from skillyard.tools.mcp.oauth import explain

T = TypeVar("T")
_GRACE_S = 2
"""How long a server gets to show that it still answers, or to close."""
_UNREACHED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_STAND_INS = ("Server returned an error response", "Not Found")  # the SDK's text for no body
_FOR_STATUS = dict.fromkeys((401, 403), "Check its credentials.") | {404: "Check its URL."}

for _name in ("mcp", "client"):  # or Python prints the SDK's tracebacks, with a server's text
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Rejected(SkillyardError):
    """The server answered with an error, so the outcome is known."""


class Connection:
    """An open connection. One task holds it: the SDK must be opened and closed in one task."""

    def __init__(self, server: Server, transport: Transport, link: Link) -> None:
        self._server = server
        self.link, self._is_ready = link, asyncio.Event()
        self._tools: dict[str, Tool] = {}
        self._client = Client(
            transport,
            client_info=Implementation(name="skillyard", version=version("skillyard")),
            message_handler=self._on_message,
            cache=None,
            validate_tool_results=False,  # the call has acted, and a schema can take any time
        )
        self._task = asyncio.create_task(self._hold())

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    async def tools(self, wanted: str | None = None) -> dict[str, Tool]:
        """List the server's tools. The cached list is used if it has the `wanted` one."""
        if wanted not in self._tools:
            limits = self.link.limits
            try:
                return await self._request(self._list, limits.mcp_start_seconds)
            except TimeoutError:
                late = limits.exceeded("mcp_start_seconds", "The wait for its answer")
                raise self.link.end(late) from None
        return self._tools

    async def call(
        self, tool: str, arguments: dict[str, Any], seconds: float, on_progress: ProgressFnT
    ) -> CallToolResult:
        """Call a tool, and cancel it after `seconds`. Raises `NotStarted` if it never arrived."""
        try:
            return await self._request(
                lambda: self._client.call_tool(tool, arguments, progress_callback=on_progress),
                seconds,
            )
        except TimeoutError:
            await self._end_if_hung()
            raise

    async def aclose(self) -> None:
        self.link.end(failed("Its connection was closed."))
        if self._is_ready.is_set():
            await asyncio.wait([self._task], timeout=2 * _GRACE_S)
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        try:
            async with self._client:
                self._is_ready.set()
                await self.link.is_over.wait()
        except Exception as error:
            self.link.end(self._explained(error))

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._tools = {}

    async def _list(self) -> dict[str, Tool]:
        await self._is_ready.wait()
        tools, cursor = dict[str, Tool](), None
        for _ in range(self.link.limits.mcp_pages):
            if self._client.server_capabilities.tools is None:
                return tools
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                self._tools = tools
                return tools
        raise self.link.limits.exceeded("mcp_pages", "Its list of tools")

    async def _end_if_hung(self) -> None:
        try:
            await self._request(self._client.list_tools, _GRACE_S)
        except (TimeoutError, SkillyardError):
            self.link.end(failed("It has stopped answering."))

    async def _request(self, send: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Wait for the answer, or for the end of the connection."""
        self.link.received = 0
        answer = asyncio.ensure_future(send())
        over = asyncio.ensure_future(self.link.is_over.wait())
        try:
            await asyncio.wait([answer, over], timeout=seconds, return_when="FIRST_COMPLETED")
            if not answer.done():
                raise self.link.fault or TimeoutError
            if error := answer.exception():
                fault = self.link.fault or self._explained(error)
                if not isinstance(fault, Rejected):
                    self.link.end(fault)
                if isinstance(fault, SkillyardError) and _never_arrived(error):
                    raise NotStarted(fault.code, fault.message, fault.fix)
                raise fault
            return answer.result()
        finally:
            over.cancel()
            answer.cancel()  # the SDK tells the server
            await asyncio.gather(answer, return_exceptions=True)

    def _explained(self, error: BaseException) -> SkillyardError:
        """Turn an error into one of ours. It leaves out httpx2's text, which may quote a header."""
        cause = error.__cause__
        match error:
            case SkillyardError():  # never `NotStarted`: other calls, which did start, get it too
                return SkillyardError(error.code, error.message, error.fix)
            case BaseExceptionGroup(exceptions=[first, *_]):
                return self._explained(first)
            case ConnectionClosedError() if cause:
                return self._explained(cause)
            case OAuthError():
                refusal = explain(self._server, error)
                return Rejected(refusal.code, refusal.message, refusal.fix)
            case Refused():
                return failed(str(error))
            case SessionNotFoundError():
                return failed("It has ended its session.")
            case _ if isinstance(error, _UNREACHED):
                reason = str(error).rstrip(".") or "no answer in time"
                return failed(f"It cannot be reached: {reason}.")
            case ConnectionClosedError() | httpx2.RequestError():
                return failed(f"The connection was lost ({type(error).__name__}).")
            case _ if status := self.link.status:
                has_words = isinstance(error, MCPError) and str(error) not in _STAND_INS
                said = f" {shorten(str(error), 500)}" if has_words else ""
                message = f"It answered with HTTP {status}.{said}".rstrip(".") + "."
                kind = Rejected if status < 500 else SkillyardError
                return kind("mcp_failed", message, _FOR_STATUS.get(status, ""))
            case MCPError():
                return Rejected("mcp_failed", f"It answered: {shorten(error.message, 2_000)}")
            case ValidationError():
                return failed("Its answer is not valid MCP.")
        return failed(f"{type(error).__name__}: {shorten(str(error), 500)}")


def _never_arrived(error: BaseException) -> bool:
    """Whether a request surely did not arrive. A GET only fetches the answer to one that did."""
    cause = error.__cause__
    is_unsent = isinstance(cause, _UNREACHED) and cause.request.method == "POST"
    return is_unsent or isinstance(error, SessionNotFoundError)
