"""Downloads, with a bound on their size and time, and a token that goes to one origin only."""

import os
import threading
import time
import zlib
from concurrent.futures import Future, wait
from urllib.parse import urljoin

import httpx2

from skillyard.core.errors import SkillyardError
from skillyard.core.http import is_loopback, sync_client
from skillyard.core.limits import Limits
from skillyard.skills.install.sources import without_secrets

TOKEN = "SKILLYARD_TOKEN"
TOKEN_ORIGIN = "SKILLYARD_TOKEN_ORIGIN"
MAX_REDIRECTS = 10


class Deadline:
    """The time that one command's downloads have in all."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._end = limits, time.monotonic() + limits.run_seconds

    def left(self) -> float:
        """Return the seconds that remain. Raise once there are none."""
        if (seconds := self._end - time.monotonic()) > 0:
            return seconds
        message = f"The download went past the limit of {self._limits.describe('run_seconds')}"
        fix = "Try again, or raise it with the setting limits.run_seconds."
        raise SkillyardError("limit", f"{message} (run_seconds).", fix, reason="run_seconds")


class Web:
    """Downloads for one command. `limit` names the limit on the size of each."""

    def __init__(self, limits: Limits, deadline: Deadline) -> None:
        self._limits, self._deadline = limits, deadline

    def get(self, address: str, limit: str = "archive_bytes", base: str = "") -> tuple[bytes, str]:
        """Download a URL. Return the body, and the URL that redirects led to."""
        outcome: Future[tuple[bytes, str]] = Future()

        def download() -> None:
            try:
                outcome.set_result(self._follow(client, address, limit))
            except Exception as error:
                outcome.set_exception(error)

        self._deadline.left()
        try:
            address = urljoin(base, address)
            # A read's time-out starts again with each byte, so only waiting from outside bounds
            # it. Closing the client then ends the thread.
            with sync_client(address, read_seconds=30) as client:
                threading.Thread(target=download, daemon=True).start()
                while not outcome.done():
                    wait([outcome], self._deadline.left())
            return outcome.result()
        except httpx2.LocalProtocolError:  # Its text would quote the header.
            raise _failed(address, "the request is malformed", f"Check {TOKEN}.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, zlib.error) as error:
            raise _failed(address, str(error).rstrip(".") or type(error).__name__) from None

    def _follow(self, client: httpx2.Client, address: str, limit: str) -> tuple[bytes, str]:
        url = httpx2.URL(address)
        for _ in range(MAX_REDIRECTS):
            headers = {"Accept-Encoding": "identity"} | _authorization(url)
            with client.stream("GET", url, headers=headers) as response:
                if not response.has_redirect_location:
                    return self._body(response, address, limit), str(url)
                was, url = url, url.join(response.headers["Location"])
            if was.scheme == "https" and url.scheme != "https":
                raise _failed(address, "it redirects to a URL that is not https")
        raise _failed(address, "it redirects too many times")

    def _body(self, response: httpx2.Response, address: str, limit: str) -> bytes:
        status = response.status_code
        if status in (401, 403):
            fix = f"If it is private, set {TOKEN}, and {TOKEN_ORIGIN}={_origin(response.url)}."
            raise _failed(address, f"HTTP {status}", fix, code="fetch_denied")
        if status != 200:
            code = "source_not_found" if status == 404 else "fetch_failed"
            raise _failed(address, f"HTTP {status}", code=code)
        most = getattr(self._limits, limit)
        body = bytearray()
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > most:
                raise self._limits.exceeded(limit, "The download")
        # Some servers compress unasked, and some call a .tar.gz an encoding of a .tar.
        is_packed = response.url.path.endswith((".gz", ".tgz"))
        if response.headers.get("Content-Encoding") == "gzip" and not is_packed:
            body[:] = zlib.decompressobj(wbits=31).decompress(body, most + 1)
            if len(body) > most:
                raise self._limits.exceeded(limit, "The download")
        return bytes(body)


def _authorization(url: httpx2.URL) -> dict[str, str]:
    token = os.environ.get(TOKEN, "").strip()
    if not (token and (url.scheme == "https" or is_loopback(url.host))):
        return {}
    return {"Authorization": f"Bearer {token}"} if is_token_origin(str(url)) else {}


def is_token_origin(address: str) -> bool:
    """Whether a URL is at the one origin that the user has named for credentials."""
    named = os.environ.get(TOKEN_ORIGIN, "").strip()
    try:
        return bool(named) and _origin(httpx2.URL(address)) == _origin(httpx2.URL(named))
    except httpx2.InvalidURL:
        return False


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _failed(
    address: str, reason: str, fix: str = "Check the URL.", *, code: str = "fetch_failed"
) -> SkillyardError:
    return SkillyardError(code, f"Cannot download {without_secrets(address)}: {reason}.", fix)
