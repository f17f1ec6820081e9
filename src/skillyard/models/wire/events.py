"""Splits the body of a response into events."""

import codecs

_FIELDS = (b":", b"data:", b"event:", b"id:", b"retry:")


class EventSplitter:
    """Splits a response body into the data of its server-sent events. Plain JSON is one event.

    httpx2's own reader trusts the content type, and drops a last event that no blank line follows.
    Model servers get both wrong. With `by_line`, each line is an event, as Ollama sends them.
    """

    def __init__(self, by_line: bool = False) -> None:
        self._by_line = by_line
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._is_stream = by_line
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
        if self._by_line:
            return line.decode(errors="replace").strip()
        if line.startswith(b"data:"):
            self._data.append(line.removeprefix(b"data:"))
        if line:
            return ""
        data, self._data = self._data, []
        return b"\n".join(data).decode(errors="replace").strip()
