"""A `Model` over HTTP: sends a request, reads the stream, and tries again when that can help."""

import pickle
import random
from asyncio import sleep
from collections.abc import Callable, Set
from functools import cache

import httpx2
import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import KIB, Limits
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import OnProgress, Progress, Retry
from skillyard.models import faults
from skillyard.models.forms import Form, body_for, next_form
from skillyard.models.model import (
    Request,
    Warn,
    conversation_memo,
    on_discard,
    on_thinking,
    wasted_usage,
)
from skillyard.models.providers import Endpoint
from skillyard.models.wire.codec import History
from skillyard.models.wire.events import EventSplitter
from skillyard.models.wire.reasoning import AnswerFilter, lone_tag_end
from skillyard.models.wire.reply import Json, Reply, ReplyError, well_formed

FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 60
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL)


class HttpModel:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        endpoint: Endpoint,
        options: Json,
        limits: Limits,
        on_progress: OnProgress,
        warn: Warn | None,
    ) -> None:
        self._client = client
        self._endpoint = endpoint
        self._url = cache(lambda: httpx2.URL(endpoint.url))
        self._options = options
        self._limits = limits
        self._on_progress = on_progress
        self._warn = warn
        self._memo: dict[object, History] = {}
        """For the calls that come with no `conversation_memo`."""
        self._forms = {False: Form(), True: Form()}
        """The form that last worked, by whether the request has a schema."""
        self._holds_text = not endpoint.stream
        """Whether a reply's text is passed on only when it is whole."""

    @property
    def name(self) -> str:
        return self._endpoint.name

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        form = usual = self._forms[has_schema := request.schema is not None]
        retried, first_rejection = 0, None
        while True:
            history, used_ids = self._history(form.plain).encode(request.messages)
            body = body_for(self._endpoint, self._options, request, history, form)
            try:
                message = await self._attempt(body, used_ids, on_text)
            except faults.Fault as fault:
                is_rejection = fault.code == "request_rejected"
                first_rejection = first_rejection or (fault if is_rejection else None)
                if simpler := next_form(form, request, body, fault):
                    form = simpler
                    continue
                if fault.code == "context_too_long":  # Compaction makes room for a long reply.
                    self._forms[has_schema] = replace(usual, max_tokens=None)
                if is_rejection and first_rejection:
                    fault = faults.joined(first_rejection, fault)
                await self._back_off(fault, retried)
                retried += 1
            else:
                if form != usual:
                    self._forms[has_schema] = await self._kept(usual, form, request)
                # Unasked, tokens would be stored with the conversation, at many times its size.
                return message if request.logprobs else replace(message, tokens=())

    def _history(self, plain: bool) -> History:
        """Return the encoder that remembers this conversation as this server was last sent it."""
        key = (self._endpoint.codec, self._endpoint.origin, plain)
        history: History = conversation_memo.get(self._memo).setdefault(key, History(*key))
        return history

    async def _attempt(
        self, body: Json, used_ids: Set[str], on_text: Callable[[str], None]
    ) -> AssistantMessage:
        """Send one request, and pass on the text of its answer."""
        reply, answer, shown = self._endpoint.codec.Reader(), AnswerFilter(_think), False
        holds_text = self._holds_text

        def show(piece: str) -> None:
            nonlocal shown
            if (text := answer.feed(piece)) and not holds_text:
                shown = True
                on_text(text)
            elif text and self._endpoint.stream:  # it is held as it may be reasoning
                _think("")

        try:
            await self._exchange(body, reply, show)
            message = reply.message(self._endpoint.origin, used_ids)
        except BaseException as error:
            if reply.usage.input_tokens:
                wasted_usage.get([]).append(reply.usage)
            if shown and isinstance(error, ReplyError | faults.Fault):
                on_text("\n")  # It cannot be taken back, so the next attempt starts a new line.
                if listener := on_discard.get(None):
                    listener()
            if isinstance(error, ReplyError):
                raise faults.from_reply(self._endpoint, error.error) from None
            raise
        if message.text and not shown:
            on_text(message.text)
        # Nothing marks the start of such a model's reasoning, so its later replies are held.
        self._holds_text |= bool(lone_tag_end(reply.text))
        return replace(message, tokens=tuple(reply.tokens))

    async def _kept(self, before: Form, form: Form, request: Request) -> Form:
        """Return what later requests keep of a form that worked, and warn of it."""
        if form.plain and not before.plain:
            # That step makes two changes. Keep the likelier alone: optional fields bring token
            # counts and caching. If the other was needed too, the next request finds that out.
            usual, plain = (self._history(p).encode(request.messages)[0] for p in (False, True))
            if usual == plain:
                form = replace(form, plain=False)
            else:
                form = replace(form, without=before.without)
        if self._warn and (how := form.describe()) != before.describe():
            await self._warn(f"{self.name} rejected the usual request, so it is sent {how}.")
        return form

    async def _exchange(self, body: Json, reply: Reply, on_text: Callable[[str], None]) -> None:
        endpoint = self._endpoint
        headers = {"content-type": "application/json"} | endpoint.headers
        try:
            async with self._client.stream(
                "POST", self._url(), headers=headers, content=msgspec.json.encode(body)
            ) as response:
                if not response.is_success:
                    text = await _error_text(response)
                    raise faults.from_status(endpoint, response.status_code, response.headers, text)
                await _read_stream(response, reply, self._limits, on_text, self._on_progress)
        except _NOT_CONNECTED as error:
            raise faults.from_network(endpoint, error, connected=False) from None
        except httpx2.RequestError as error:
            if not reply.ended:
                raise faults.from_network(endpoint, error, connected=True) from None

    async def _back_off(self, fault: faults.Fault, retried: int) -> None:
        """Wait before the next attempt, or raise if there is to be none."""
        wait = fault.wait
        if wait is None:
            wait = FIRST_WAIT_SECONDS * 2**retried * random.uniform(0.75, 1)
        if retried >= fault.retries or wait > MAX_WAIT_SECONDS:
            is_far = fault.retries and wait > MAX_WAIT_SECONDS
            fix = f"Try again in {wait:,.0f} s." if is_far else fault.fix
            error = SkillyardError(fault.code, fault.message, fix, **fault.details)
            error.retry_after = fault.wait
            raise error from None
        retry = Retry.after(fault.failure, wait)
        self._on_progress(Progress(str(retry), retry=retry))
        await sleep(wait)


async def _read_stream(
    response: httpx2.Response,
    reply: Reply,
    limits: Limits,
    on_text: Callable[[str], None],
    on_progress: OnProgress,
) -> None:
    """Feed a response to `reply`. `reply_bytes` bounds what is kept, not the stream's framing."""

    def take(events: list[str]) -> None:
        for data in events:
            text = reply.feed(data)
            while reply.thoughts:
                _think(well_formed(reply.thoughts.pop(0)))
            if text:
                on_text(text)
            while reply.progress:
                on_progress(reply.progress.pop(0))

    by_line = "ndjson" in response.headers.get("content-type", "")
    splitter, room = EventSplitter(by_line), limits.reply_bytes
    # Reading on past the end marker is what returns the connection to the pool.
    async for chunk in response.aiter_bytes():
        take(splitter.feed(chunk))
        if (room := room - len(chunk)) < 0:
            # Pickling measures text, calls, reasoning and a half-read event alike.
            if (room := limits.reply_bytes - len(pickle.dumps((reply, splitter)))) < 0:
                raise limits.exceeded("reply_bytes", "The model's reply")
            room = max(room, limits.reply_bytes // 16)  # so that it is measured seldom
    take(splitter.close())


def _think(piece: str) -> None:
    if listener := on_thinking.get(None):
        listener(piece)


async def _error_text(response: httpx2.Response) -> str:
    body = b""
    async for chunk in response.aiter_bytes():
        if len(body := body + chunk) > 64 * KIB:
            break
    return body.decode(errors="replace")
