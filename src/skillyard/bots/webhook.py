"""Posts a result to a webhook, with a Standard Webhooks signature, and says when to retry."""

import asyncio
import base64
import hmac
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.http import async_client, retry_after

TIMEOUT_SECONDS = 20.0
_HOUR = 3600.0
_DELAYS = (5.0, 30.0, 120.0, 600.0, 1800.0, _HOUR, 3 * _HOUR, 8 * _HOUR, 12 * _HOUR)
_LONGEST_URL = 2048
WEBHOOK_SECRET = "SKILLYARD_WEBHOOK_SECRET"


class Attempt(msgspec.Struct, frozen=True):
    """How one post went. `detail` is safe to show: it has neither the secret nor the URL's path."""

    ok: bool
    retry: bool
    detail: str
    retry_after: float | None = None


def check_webhook(url: str, secret_name: str) -> None:
    # Neither value is quoted: a path is often a token, and a name may be a secret given by mistake.
    _address(url)
    if not re.fullmatch(r"(?!whsec_)[A-Za-z_][A-Za-z0-9_]*", secret_name):
        message = "webhook secret: this is not the name of an environment variable."
        fix = "Put the secret in a variable, and give the name of that."
        raise bad_input("webhook_invalid", message, fix)
    if not os.environ.get(secret_name):
        message = f"webhook secret: the variable {secret_name} is not set."
        fix = "Make one with `openssl rand -base64 32`, and set it here and for the worker."
        raise bad_input("webhook_invalid", message, fix)
    _key(os.environ[secret_name])


async def post(url: str, secret: str, message_id: str, body: bytes, now: int) -> Attempt:
    """Post once. Each attempt at a message has the same id, so the receiver can drop repeats."""
    import httpx2

    try:
        address = _address(url)
    except SkillyardError as error:
        return Attempt(False, False, error.message)
    try:
        headers = _headers(_key(secret), message_id, body, now)
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            async_client(url, TIMEOUT_SECONDS) as client,
            # The reply's body is never read, so it cannot be too long or too slow.
            client.stream("POST", url, headers=headers, content=body) as response,
        ):
            return _answered(address, response.status_code, response.headers, now)
    except SkillyardError as error:  # a fault in the worker's environment, which may yet be fixed
        return Attempt(False, True, str(error))
    except (TimeoutError, httpx2.TimeoutException):
        return Attempt(False, True, f"{address} did not answer in time.")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        return Attempt(False, True, f"Cannot post to {address}: {_cause(error)}.")


def retry_delay(attempts: int, asked: float | None) -> float | None:
    """Return the seconds to wait after this many failed attempts, or None to give up."""
    if attempts > len(_DELAYS):
        return None
    return max(_DELAYS[max(attempts, 1) - 1], min(asked or 0, _DELAYS[-1]))


def _address(url: str) -> str:
    """Return a URL's host and port, or raise if it cannot be posted to."""
    import httpx2

    problem = "is not an http or https URL"
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(url)
        if "@" in parts.netloc:
            problem = "holds a user name or password"
        elif len(url) > _LONGEST_URL:
            problem = f"is over {_LONGEST_URL:,} characters long"
        elif (
            re.fullmatch(r"(?i)https?://[^\s\\]+", url) and parts.port != 0 and httpx2.URL(url).host
        ):
            return parts.netloc
    fix = "Give one such as https://example.com/hook. The signature shows who sent a request."
    raise bad_input("webhook_invalid", f"webhook: the address {problem}.", fix)


def _key(secret: str) -> bytes:
    """Decode a secret as a receiver's library does: base64, with or without its prefix."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    fix = "Use the receiver's whole secret, or give both the output of `openssl rand -base64 32`."
    raise bad_input("webhook_invalid", "webhook secret: it is empty, or is not base64.", fix)


def _headers(key: bytes, message_id: str, body: bytes, now: int) -> dict[str, str]:
    timestamp = str(now // 1000)
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def _answered(address: str, status: int, headers: Mapping[str, str], now: int) -> Attempt:
    detail = f"{address} answered HTTP {status}"
    if 200 <= status < 300:
        return Attempt(True, False, f"{detail}.")
    if 300 <= status < 400:
        detail += ", a redirect, which is not followed"
    # A 401 or a 404 is often a receiver halfway through a deployment. Only 410 says to stop.
    wait = retry_after(headers.get("retry-after", ""), now / 1000)
    return Attempt(False, status != 410, f"{detail}.", wait)


def _cause(error: BaseException) -> str:
    """Name an error in the system's words. The client's may quote the reply, and so the URL."""
    words = type(error).__name__
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionError) and cause.errno:
            words = os.strerror(cause.errno)
        elif isinstance(cause, OSError) and cause.strerror:
            words = cause.strerror
        cause = cause.__cause__ or cause.__context__
    return words
