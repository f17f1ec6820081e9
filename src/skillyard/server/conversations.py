"""Turns a chat client's messages into a prompt, a session and files.

Such a client sends the whole conversation each time, and no id. So a turn is stored with a hash of
the conversation up to its prompt. A later request that begins the same way, and has the turn's
answer next, continues that session. The messages that a session lacks are shown as a transcript.
"""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

import msgspec

from skillyard.api import chats
from skillyard.api.yard import Skillyard
from skillyard.core.errors import bad_input
from skillyard.core.results import RunResult
from skillyard.server import policy

_SYSTEM_ROLES = ("system", "developer")
_ANSWERS_TRIED = 5
"""How many of the last answers are looked up, since the latest may not be from our session."""
_SEE_FILES = "See the attached files."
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


class Conversation:
    """A request's messages. The `system` text is left out of its key, since clients change it."""

    def __init__(self, messages: Sequence[ChatMessage], owner: object) -> None:
        """Only conversations of the same `owner` can continue each other."""
        self.system = "\n\n".join(each.text for each in messages if each.role in _SYSTEM_ROLES)
        self.said = [each for each in messages if each.role not in _SYSTEM_ROLES]
        if not self.said or self.said[-1].role != "user":
            raise bad_input("request_invalid", "messages: the last is not the user's.", "Add one.")
        self._owner = owner

    def key(self, count: int | None = None) -> str:
        """Hash the text of the first `count` messages, or of all."""
        return digest(self._owner, [(each.role, each.text.strip()) for each in self.said[:count]])

    async def find_session(self, yard: Skillyard) -> tuple[str | None, int]:
        """Return the session to continue, if there is one, and how many messages it has had."""
        answers = [n for n, each in enumerate(self.said) if each.role == "assistant"]
        for n in reversed(answers[-_ANSWERS_TRIED:]):
            async for run in chats.last_turns(yard, self.key(n)):
                if _is_answer(self.said[n].text, run):
                    return run.session_id, n + 1
        return None, 0

    def prompt(self, known: int) -> str:
        """Return the last message, after a transcript of those that follow the `known` ones."""
        *earlier, task = self.said[known:]
        return _with_transcript(earlier, task.text or (_SEE_FILES if task.content else ""))


def digest(*parts: object) -> str:
    """Hash some values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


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


def answer_of(result: RunResult) -> str:
    """Return a run's output as text."""
    if result.status != "completed" or isinstance(result.output, str):
        return result.output or ""
    return msgspec.json.encode(result.output).decode()


def waiting_note(result: RunResult) -> str:
    return f"\n\nThis waits for a person. Answer it in Skillyard's inbox: {result.run_id}"


def _is_answer(text: str, run: RunResult) -> bool:
    """Whether a client's copy of an answer is this run's, with its links or without.

    A streamed answer also holds what the model said between its calls. Of a run that waited for
    a person, the client has only the note that said so.
    """
    text = text.rstrip().removesuffix(file_links(run).strip()).rstrip()
    return text.endswith((answer_of(run).strip(), waiting_note(run).strip()))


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
