"""`Skillyard.tokens`: who may use the server. They span every scope."""

import builtins
from collections.abc import Callable

from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input
from skillyard.core.scope import Scope
from skillyard.core.text import shorten, well_formed
from skillyard.runtime.services import Services
from skillyard.storage import tokens
from skillyard.storage.tokens import NewToken, Token

__all__ = ["Token", "Tokens"]


class Tokens:
    """Manages the tokens that the server accepts, for every scope."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def acreate(
        self, name: str = "", *, scope: Scope | None = None, can_trust: bool = False
    ) -> NewToken:
        """Make a token for `scope`, by default this Skillyard's. Its secret is returned only now.

        With `can_trust`, its holder may trust skills, which affects every scope.
        """
        ledger, name = self._services().ledger, shorten(well_formed(name), 200)
        return await tokens.create(ledger.database, scope or ledger.scope, name, can_trust)

    async def alist(self) -> builtins.list[Token]:
        """List the tokens, without their secrets."""
        return await tokens.every(self._services().ledger.database)

    async def arevoke(self, token_id: str) -> None:
        """Delete a token. The next request with it is refused."""
        if not await tokens.revoke(self._services().ledger.database, token_id):
            fix = "`skillyard token list` shows the ids."  # what was given may be a secret
            raise bad_input("token_not_found", "No token has that id.", fix)

    async def afind(self, secret: str) -> Token | None:
        """Internal: return the token that has this secret, if any."""
        return await tokens.find(self._services().ledger.database, secret)

    async def aexists(self, token_id: str) -> bool:
        """Internal: whether a token has not been revoked."""
        return await tokens.exists(self._services().ledger.database, token_id)

    def sign(self, secret: str, text: str) -> str:
        """Internal: sign `text` with a token. The signature is valid until that is revoked."""
        return tokens.sign(secret, text)

    async def afind_signer(self, token_id: str, text: str, signature: str) -> Token | None:
        """Internal: return the token with this id, if it made that signature of `text`."""
        return await tokens.find_signer(self._services().ledger.database, token_id, text, signature)

    create = blocking(acreate)
    list = blocking(alist)
    revoke = blocking(arevoke)
