"""Turns a chat client's messages into a prompt, a session and files.

Such a client sends the whole conversation each time. If that is a session's own history, the
session continues, with its skills loaded. Otherwise a new session is shown the transcript.
"""

import base64
import mimetypes
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

import msgspec

from skillyard.api.yard import Skillyard
from skillyard.core.errors import bad_input
from skillyard.core.results import RunResult
from skillyard.server import policy

_SESSIONS_TRIED = 20
_MARKUP = re.compile(r"[\\`*\[\]<>&~]|(?<![^\W_])_|_(?![^\W_])")  # `_` within a word is plain


class Part(msgspec.Struct):
    type: str
    text: str = ""
    image_url: dict[str, Any] = {}
    file: dict[str, Any] = {}


class ChatMessage(msgspec.Struct):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


async def turn_of(
    yard: Skillyard, bot: str, messages: Sequence[ChatMessage], is_repeat: bool
) -> tuple[str, str | None]:
    """Return the prompt, and the session to continue, if any.

    `is_repeat` says that the request was sent before, so the session already has it as its last
    turn.
    """
    if not messages or messages[-1].role != "user":
        raise bad_input("request_invalid", "messages: the last is not the user's.", "Add one.")
    *earlier, task = messages
    prompt = task.text or ("See the attached files." if task.content else "")
    if session_id := await _session_with(yard, bot, earlier, is_repeat):
        return prompt, session_id
    return _with_transcript(earlier, prompt), None


def attachments(messages: Sequence[ChatMessage]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and contents of each attached file. No URL is ever fetched."""
    for content in (message.content for message in messages):
        for part in content if isinstance(content, list) else ():
            if part.type != "text":
                url = str(part.image_url.get("url") or part.file.get("file_data"))
                kind, is_inline, encoded = url.removeprefix("data:").partition(";base64,")
                try:
                    data = base64.b64decode(encoded, validate=True) if is_inline else None
                except ValueError:
                    data = None
                if data is None:
                    message = "messages: a part is neither text nor a file in a data: URL."
                    raise bad_input("request_invalid", message, "Send its contents in base64.")
                name = (
                    part.file.get("filename") or f"attached{mimetypes.guess_extension(kind) or ''}"
                )
                yield policy.file_name(str(name)), data


def file_links(result: RunResult) -> str:
    """Return the end of an answer: a Markdown link to each file that its run made."""
    lines = []
    for path in (artifact.path for artifact in result.artifacts):
        label = _MARKUP.sub(r"\\\g<0>", " ".join(path.split()))
        lines.append(f"- [{label}](/v1/runs/{result.run_id}/artifacts/{quote(path)})")
    return "\n\n" + "\n".join(lines) if lines else ""


def _is_answer(text: str, run: RunResult) -> bool:
    """Whether a client's copy of an answer is this run's, with its links or without.

    A streamed answer also holds what the model said between its calls.
    """
    text = text.rstrip().removesuffix(file_links(run).strip()).rstrip()
    return isinstance(run.output, str) and text.endswith(run.output.strip())


def _with_transcript(earlier: Sequence[ChatMessage], prompt: str) -> str:
    lines = [
        f'<message role="{escape(each.role)}">{escape(each.text, False)}</message>\n'
        for each in earlier
        if each.text
    ]
    return (
        f"<conversation>\n{''.join(lines)}</conversation>\n\n{prompt}"
        if lines and prompt
        else prompt
    )


async def _session_with(
    yard: Skillyard, bot: str, earlier: Sequence[ChatMessage], is_repeat: bool
) -> str | None:
    """Find a recent session of the bot whose turns are the `earlier` messages."""
    if len(earlier) < 2:
        return None
    for info in await yard.sessions.alist(limit=_SESSIONS_TRIED, bot=bot):
        turns = info.run_count - 1 if is_repeat else info.run_count
        if not 0 < 2 * turns <= len(earlier):
            continue
        own, before = earlier[-2 * turns :], earlier[: -2 * turns]
        tasks = [_with_transcript(before, own[0].text), *(each.text for each in own[2::2])]
        if not " ".join(tasks[0].split()).startswith(info.title[:-1]):
            continue  # the title rules most out, without reading their events
        session = await yard.sessions.ashow(info.session_id)
        runs = session.runs[:turns]
        is_same = [run.title for run in runs] == tasks and not session.messages
        if is_same and all(map(_is_answer, (each.text for each in own[1::2]), runs)):
            is_barred = await yard.sessions.auses_host_folder(info.session_id)
            return None if is_barred else info.session_id
    return None
