"""Turns what a server's tool returns into what the model is shown."""

import base64
import io
import mimetypes
import secrets
from contextlib import suppress
from typing import Any

import mcp_types as types
import msgspec

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits, format_size
from skillyard.core.messages import Image, as_image
from skillyard.core.redaction import Redactor
from skillyard.core.text import shorten
from skillyard.tools.tool import Output

_MOST_IMAGES = 10
_MOST_FILES = 100


class Results:
    """Formats one result. What is binary or too long to show is saved in `$TMPDIR`."""

    def __init__(self, tmp: SafeDir, redactor: Redactor, limits: Limits) -> None:
        self._tmp, self._redactor, self._limits = tmp, redactor, limits
        self._images: list[Image] = []
        self._files = 0

    def output(self, result: types.CallToolResult) -> Output:
        parts, value = list(map(self._part, result.content)), result.structured_content
        if value is not None and not _repeats(value, parts):
            parts.append(msgspec.json.encode(value).decode())
        text = self._redactor.text("\n".join(parts)) or "[No content.]"
        is_json = value is not None and _parsed(text) == value
        output = Output(text, result.is_error, tuple(self._images), is_json=is_json)
        if len(text.encode()) <= self._limits.shown_bytes:
            return output
        return msgspec.structs.replace(output, rest=self._save(text.encode(), "text/plain"))

    def _part(self, block: types.ContentBlock) -> str:
        match block:
            case types.TextContent():
                return block.text
            case types.ImageContent() | types.AudioContent():
                return self._binary(block.data, block.mime_type)
            case types.ResourceLink():
                return f"[A link to {block.name}: {block.uri}]"
        resource = block.resource
        if isinstance(resource, types.TextResourceContents):
            return f"[{resource.uri}]\n{resource.text}"
        return f"[{resource.uri}]\n{self._binary(resource.blob, resource.mime_type or '')}"

    def _binary(self, encoded: str, media_type: str) -> str:
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            return "[Data that is not valid base64.]"
        what = f"{shorten(media_type, 100) or 'Data'} of {format_size(len(data))}."
        if name := self._redactor.found_in([data]):
            return f"[{what} It holds the secret {name}, and is left out.]"
        image = as_image(io.BytesIO(data), self._limits.image_bytes)
        if image and len(self._images) < _MOST_IMAGES:
            self._images.append(image)
        return f"[{what} {self._save(data, media_type)}]"

    def _save(self, data: bytes, media_type: str) -> str:
        self._files += 1
        if self._files > _MOST_FILES:
            return f"It is not saved: a result may have {_MOST_FILES} files."
        name = f"mcp-{secrets.token_hex(4)}{mimetypes.guess_extension(media_type) or ''}"
        try:
            self._tmp.write(name, [data])
        except OSError as error:  # the call has acted, and its result must not be lost
            return f"It could not be saved: {error.strerror}."
        return f"All of it is in $TMPDIR/{name}"


def _repeats(value: Any, parts: list[str]) -> bool:
    """Whether a structured result says only what the text does. SDKs wrap a plain value in one."""
    texts: list[Any] = [parts, list(map(_parsed, parts))]
    texts += [each[0] for each in texts if len(each) == 1]
    return value in texts or (isinstance(value, dict) and [*value.values()] in [[t] for t in texts])


def _parsed(text: str) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return text
