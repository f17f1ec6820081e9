"""Reads and rewrites the heads of the HTTP/1 messages that pass the proxy. No I/O."""

import re
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec

from skillyard.sandbox.proxy.hosts import authority, canonical

END_OF_HEAD = b"\r\n\r\n"

Headers = tuple[tuple[str, str], ...]

# Strict, so that the next hop cannot read a second request in what we took for one.
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
_STATUS_LINE = re.compile(r"HTTP/1\.[01] (\d{3})( .*)?")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\0\r\n]*)", re.ASCII)
_URL = re.compile(r"(?i:http)://([^/?#]+)([^#]*)(#.*)?")
_FOR_ONE_HOP = ("connection", "keep-alive", "upgrade", "proxy-")


class Request(msgspec.Struct, frozen=True):
    method: str
    host: str
    port: int
    path: str
    version: str
    headers: Headers
    body_bytes: int | None
    """None for a chunked body."""

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    def head(self, *, to_proxy: bool, extra: Headers = ()) -> bytes:
        """Names the host that was judged, whatever the command put in `Host`."""
        where = authority(self.host, self.port)
        if self.is_tunnel:
            return _head(f"CONNECT {where} HTTP/1.1", (("Host", where), *extra))
        where = where.removesuffix(":80")
        target = f"http://{where}{self.path}" if to_proxy else self.path
        kept = ((name, value) for name, value in self.headers if name.lower() != "host")
        headers = _closing((("Host", where), *kept))
        return _head(f"{self.method} {target} {self.version}", (*headers, *extra))


class Response(msgspec.Struct, frozen=True):
    status: int
    line: str
    headers: Headers

    def head(self) -> bytes:
        return _head(self.line, self.headers if self.status < 200 else _closing(self.headers))


def parse_request(head: bytes) -> Request:
    """Raises `ValueError`."""
    line, headers = _split(head)
    method, target, version = _match(_REQUEST_LINE, line).groups()
    if method == "TRACE":  # Its answer would quote the credentials for the host's own proxy.
        raise ValueError("TRACE is not passed on")
    where, path = (target, "") if method == "CONNECT" else _match(_URL, target).group(1, 2)
    parts = urlsplit(f"//{where}")
    port = parts.port or (443 if method == "CONNECT" else 80)
    path = path if path.startswith("/") else f"/{path}"
    host = canonical(parts.hostname or "")
    return Request(method, host, port, path, version, headers, _body_bytes(headers, version))


def parse_response(head: bytes) -> Response:
    line, headers = _split(head)
    return Response(int(_match(_STATUS_LINE, line)[1]), line, headers)


def values(headers: Headers, name: str) -> list[str]:
    return [value for each, value in headers if each.lower() == name]


def own_answer(status: HTTPStatus, text: str) -> bytes:
    """The text is in the status line too, which is all that most clients show of a failure."""
    body = f"{text}\n".encode()
    phrase = re.sub(r"[^ -~]", "?", text)
    headers = (("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body))))
    return _head(f"HTTP/1.1 {status:d} {phrase}", _closing(headers)) + body


def _body_bytes(headers: Headers, version: str) -> int | None:
    match values(headers, "content-length"), values(headers, "transfer-encoding"):
        case [], []:
            return 0
        case [length], [] if length.isdecimal():
            return int(length)
        case [], [coding] if coding.lower() == "chunked" and version == "HTTP/1.1":
            return None
    raise ValueError("the length of its body is unclear")


def _closing(headers: Headers) -> Headers:
    """One request to a connection: the next may be for another host, and must be judged anew."""
    kept = (header for header in headers if not header[0].lower().startswith(_FOR_ONE_HOP))
    return (*kept, ("Connection", "close"))


def _split(head: bytes) -> tuple[str, Headers]:
    first, *lines = head.removesuffix(END_OF_HEAD).decode("latin-1").split("\r\n")
    found = (_match(_HEADER, line) for line in lines)
    return first, tuple((each[1], each[2].strip(" \t")) for each in found)


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if found := pattern.fullmatch(text):
        return found
    raise ValueError("it is not HTTP/1 as a proxy takes it")


def _head(line: str, headers: Headers) -> bytes:
    lines = (line, *(f"{name}: {value}" for name, value in headers))
    return "\r\n".join(lines).encode("latin-1") + END_OF_HEAD
