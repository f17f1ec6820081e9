"""The tokens that a server accepts. Only a hash of each is stored."""

import hashlib
import hmac
import secrets

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.scope import Scope
from skillyard.storage.database import Database, change, select
from skillyard.storage.ledger import new_id

_COLUMNS = "id, scope, name, created_at, can_trust"


class Token(msgspec.Struct, frozen=True):
    token_id: str
    scope: Scope
    name: str
    created_at: str
    can_trust: bool
    """Whether it may trust skills and revoke that, which holds for every scope."""


class NewToken(Token, frozen=True):
    token: str
    """The secret, which is shown only this once."""


async def create(database: Database, scope: Scope, name: str, can_trust: bool) -> NewToken:
    token_id, secret, now = new_id("tok"), f"sky_{secrets.token_hex(24)}", now_ms()
    insert = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)"
    await change(database, insert, token_id, scope.key, name, now, _hash(secret), int(can_trust))
    return NewToken(token_id, scope, name, iso(now), can_trust, secret)


async def find(database: Database, secret: str) -> Token | None:
    rows = await select(database, f"SELECT {_COLUMNS} FROM tokens WHERE sha256 = ?", _hash(secret))
    return _token(*rows[0]) if rows else None


def sign(secret: str, text: str) -> str:
    """Sign `text`. `find_signer` accepts the signature until the token is revoked."""
    return _signature(_hash(secret), text)


async def find_signer(database: Database, token_id: str, text: str, signature: str) -> Token | None:
    query = f"SELECT sha256, {_COLUMNS} FROM tokens WHERE id = ?"
    for sha256, *row in await select(database, query, token_id):
        if hmac.compare_digest(_signature(sha256, text).encode(), signature.encode()):
            return _token(*row)
    return None


async def exists(database: Database, token_id: str) -> bool:
    return bool(await select(database, "SELECT 1 FROM tokens WHERE id = ?", token_id))


async def every(database: Database) -> list[Token]:
    rows = await select(database, f"SELECT {_COLUMNS} FROM tokens ORDER BY created_at, id")
    return [_token(*row) for row in rows]


async def revoke(database: Database, token_id: str) -> bool:
    return bool(await change(database, "DELETE FROM tokens WHERE id = ? RETURNING 1", token_id))


def _token(token_id: str, scope: str, name: str, created_at: int, can_trust: int) -> Token:
    return Token(token_id, Scope.from_key(scope), name, iso(created_at), bool(can_trust))


def _signature(sha256: str, text: str) -> str:
    return hmac.new(sha256.encode(), text.encode(errors="replace"), "sha256").hexdigest()[:32]


def _hash(secret: str) -> str:
    """Hash with no salt or stretching: a token is 192 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
