"""Finds the token behind a request, and ends the request if that token is revoked.

Browsers send a cookie to every port of its host, so the pages keep the token out of cookies: their
script sends it as any client does. What a browser fetches by itself (an image, a download, an event
stream) has a link that is signed for that one path. The link works only beside a cookie with the
token's id, so neither is of use alone.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qs, unquote

from skillyard.api.tokens import Token, Tokens
from skillyard.core.errors import SkillyardError

_POLL_S = 2


def bearer(headers: Mapping[str, str]) -> str:
    """Return the token in the Authorization header, or ""."""
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


async def identify(
    tokens: Tokens, method: str, path: str, query: bytes, headers: Mapping[str, str]
) -> Token:
    """Return the token that the request carries, or that signed its link. Else raise."""
    token = None
    if secret := bearer(headers):
        token = await tokens.afind(secret)
    elif method == "GET" and (signed := parse_qs(query.decode("latin-1")).get("signature")):
        pairs = (each.strip().partition("=") for each in headers.get("cookie", "").split(";"))
        token_id = {name: value for name, _, value in pairs}.get(cookie_name(headers["host"]), "")
        token = await tokens.afind_signer(token_id, path, signed[0])
    if not token:
        raise unauthorized(has_token=bool(secret))
    return token


def signed_link(tokens: Tokens, secret: str, address: str) -> str:
    return f"{address}?signature={tokens.sign(secret, unquote(address))}"


def cookie_name(host: str) -> str:
    """Name the cookie for the port, so that two servers on one host keep theirs apart."""
    port = host.rpartition(":")[2]
    return f"skillyard_{port}" if port.isascii() and port.isdigit() else "skillyard"


def cookie(host: str, token_id: str, is_https: bool) -> str:
    """The value of a Set-Cookie header."""
    secure = "; Secure" if is_https else ""
    return f"{cookie_name(host)}={token_id}; Path=/; HttpOnly; SameSite=Lax{secure}"


def unauthorized(*, has_token: bool) -> SkillyardError:
    message = "That token is unknown or revoked." if has_token else "The request has no token."
    fix = "Send `Authorization: Bearer TOKEN`. `skillyard token create` makes one."
    return SkillyardError("unauthorized", message, fix)


class Revocations:
    """Cancels the open requests of a token that is revoked.

    Any process may revoke one, so the database is polled for each token that has open requests.
    """

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._open: dict[str, tuple[set[asyncio.Timeout], asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def watching(self, token_id: str) -> AsyncIterator[asyncio.Timeout]:
        """Cancel the block if the token is revoked. The yielded timeout has then `expired`."""
        if token_id not in self._open:
            self._open[token_id] = set(), asyncio.create_task(self._watch(token_id))
        deadlines, watcher = self._open[token_id]
        try:
            async with asyncio.timeout(None) as deadline:
                deadlines.add(deadline)
                yield deadline
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            deadlines.remove(deadline)
            if not deadlines:
                del self._open[token_id]
                watcher.cancel()

    async def _watch(self, token_id: str) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            with suppress(SkillyardError):  # a database that does not answer revokes nothing
                if not await self._tokens.aexists(token_id):
                    for deadline in self._open[token_id][0]:
                        if not deadline.expired():
                            deadline.reschedule(0)
