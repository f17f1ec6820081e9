"""A `Model` over HTTP: sends a request, reads the stream, and tries again when that can help."""

import codecs
import pickle
import random
import re
from asyncio import sleep
from collections.abc import Callable

import httpx2
import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import KIB, Limits
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import OnProgress, Progress
from skillyard.models import faults
from skillyard.models.model import Request
from skillyard.models.providers import Endpoint
from skillyard.models.wire.codec import History
from skillyard.models.wire.reply import Json, Reply, ReplyError, well_formed

FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 60
# Fields that a request can do without, and the words by which a server refuses each.
_OPTIONAL_FIELDS = {
    "tool_choice": r"tool_choice",
    "parallel_tool_calls": r"parallel[ _]tool[ _]calls",
    "stream_options": r"stream_options|include_usage",
    "include": r"encrypted[ _]content.{0,20}not supported|'include'",
    "cache_control": r"cache_control",
    "top_logprobs": r"logprobs",
    "max_tokens": r"use \W*max_completion_tokens",
}
_ONLY_WITH_TOOLS = {"tool_choice", "parallel_tool_calls"}
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL)
_FIELDS = (b":", b"data:", b"event:", b"id:", b"retry:")


class HttpModel:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        endpoint: Endpoint,
        options: Json,
        limits: Limits,
        on_progress: OnProgress,
    ) -> None:
        self._client = client
        self._endpoint = endpoint
        self._options = options
        self._limits = limits
        self._on_progress = on_progress
        self._history = History(endpoint.codec, endpoint.origin)
        self._refused: set[str] = set()

    @property
    def name(self) -> str:
        return self._endpoint.name

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        history, used_ids = self._history.encode(request.messages)
        retried = 0
        while True:
            body, reply = self._body(request, history), self._endpoint.codec.Reader()
            try:
                await self._exchange(body, reply, on_text)
                message = reply.message(self._endpoint.origin, used_ids)
                # Unasked, they would be stored with the conversation, at many times its size.
                tokens = tuple(reply.tokens) if request.logprobs else ()
                return msgspec.structs.replace(message, tokens=tokens)
            except ReplyError as error:
                fault = faults.from_reply(self._endpoint, error.error)
            except faults.Fault as error:
                fault = error
            if not self._drop_refused_fields(body, fault):
                await self._back_off(fault, retried)
                retried += 1
            if reply.text:  # What was shown cannot be taken back, so start on a new line.
                on_text("\n")

    def _body(self, request: Request, history: list[msgspec.Raw]) -> Json:
        """Merge the codec's defaults, the user's options and the request. The later wins."""
        codec = self._endpoint.codec
        logprobs = request.logprobs and "top_logprobs" not in self._refused
        system = well_formed(request.system)
        request = msgspec.structs.replace(request, system=system, logprobs=logprobs)
        body = {"model": self._endpoint.model, "stream": True} | codec.DEFAULTS | self._options
        for name, value in codec.encode_request(request, history).items():
            shared = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if shared else value
        newer_name = "max_tokens" in self._refused or "max_completion_tokens" in body
        if newer_name and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        unsent = self._refused if request.tools else self._refused | _ONLY_WITH_TOOLS
        return {name: body[name] for name in body if body[name] is not None and name not in unsent}

    async def _exchange(self, body: Json, reply: Reply, on_text: Callable[[str], None]) -> None:
        endpoint = self._endpoint
        headers = {"content-type": "application/json"} | endpoint.headers
        try:
            async with self._client.stream(
                "POST", endpoint.url, headers=headers, content=msgspec.json.encode(body)
            ) as response:
                if not response.is_success:
                    text = await _error_text(response)
                    raise faults.from_status(endpoint, response.status_code, response.headers, text)
                await _read_stream(response, reply, self._limits, on_text)
        except _NOT_CONNECTED as error:
            raise faults.from_network(endpoint, error, connected=False) from None
        except httpx2.RequestError as error:
            if not reply.ended:
                raise faults.from_network(endpoint, error, connected=True) from None

    def _drop_refused_fields(self, body: Json, fault: faults.Fault) -> bool:
        refused = [
            name
            for name, words in _OPTIONAL_FIELDS.items()
            if name in body and re.search(words, fault.said)
        ]
        if "top_logprobs" in refused:  # Such a refusal may blame `include`, which has other uses.
            refused = ["top_logprobs"]
        if refused:
            self._refused.update(refused)
            self._on_progress(Progress(f"{self.name} refuses {', '.join(refused)}; trying without"))
        return bool(refused)

    async def _back_off(self, fault: faults.Fault, retried: int) -> None:
        """Wait before the next attempt, or raise if there is to be none."""
        if retried >= fault.retries:
            raise SkillyardError(fault.code, fault.message, fault.fix)
        wait = fault.wait
        if wait is None:
            wait = FIRST_WAIT_SECONDS * 2**retried * random.uniform(0.75, 1)
        if wait > MAX_WAIT_SECONDS:
            raise SkillyardError(fault.code, fault.message, f"Try again in {wait:,.0f} s.")
        self._on_progress(Progress(f"{fault.message} Trying again in {wait:.1f} s"))
        await sleep(wait)


async def _read_stream(
    response: httpx2.Response, reply: Reply, limits: Limits, on_text: Callable[[str], None]
) -> None:
    """Feed a response to `reply`. `reply_bytes` bounds what is kept, not the stream's framing."""

    def take(events: list[str]) -> None:
        for data in events:
            if text := reply.feed(data):
                on_text(text)

    splitter, room = EventSplitter(), limits.reply_bytes
    # Reading on past the end marker is what returns the connection to the pool.
    async for chunk in response.aiter_bytes():
        take(splitter.feed(chunk))
        if (room := room - len(chunk)) < 0:
            # Pickling measures text, calls, reasoning and a half-read event alike.
            if (room := limits.reply_bytes - len(pickle.dumps((reply, splitter)))) < 0:
                raise limits.exceeded("reply_bytes", "The model's reply")
            room = max(room, limits.reply_bytes // 16)  # so that it is measured seldom
    take(splitter.close())


async def _error_text(response: httpx2.Response) -> str:
    body = b""
    async for chunk in response.aiter_bytes():
        if len(body := body + chunk) > 64 * KIB:
            break
    return body.decode(errors="replace")


class EventSplitter:
    """Splits a response body into the data of its server-sent events. Plain JSON is one event.

    httpx2's own reader trusts the content type, and drops a last event that no blank line follows.
    Model servers get both wrong.
    """

    def __init__(self) -> None:
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._is_stream = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        self._pending += chunk
        if not self._is_stream:
            if not self._pending.removeprefix(codecs.BOM_UTF8).lstrip().startswith(_FIELDS):
                return []
            self._is_stream = True
            self._pending = self._pending.removeprefix(codecs.BOM_UTF8).lstrip()
        if b"\n" not in chunk and b"\r" not in chunk:
            return []
        # Splitting bytes, not text, keeps U+2028 and a half-arrived character in their line.
        lines = bytes(self._pending).splitlines()
        self._pending = bytearray(b"" if chunk.endswith((b"\n", b"\r")) else lines.pop())
        return [data for line in lines if (data := self._read(line))]

    def close(self) -> list[str]:
        if self._is_stream:
            return self.feed(b"\r\r")
        whole = self._pending.decode("utf-8-sig", "replace").strip()
        return [whole] if whole else []

    def _read(self, line: bytes) -> str:
        if line.startswith(b"data:"):
            self._data.append(line.removeprefix(b"data:"))
        if line:
            return ""
        data, self._data = self._data, []
        return b"\n".join(data).decode(errors="replace").strip()
