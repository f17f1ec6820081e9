"""Trust in skills. It holds for every scope, so only a token with that right sees or changes it.

A request grants what the skill asks for and no more: it cannot name a host or a secret.
"""

import asyncio

import msgspec
from litestar import delete, get, put
from litestar.params import FromPath, JSONBody

from skillyard.api.tokens import Token
from skillyard.api.yard import Skillyard
from skillyard.core.errors import bad_input
from skillyard.core.needs import Need
from skillyard.core.trust import Trust
from skillyard.server import policy
from skillyard.server.context import AnyRequest, Cursor, Limit, Yard, page
from skillyard.tools.trust_request import TrustRequest


class TrustOffer(msgspec.Struct):
    """Trusting the skill gives it `needs`. Only `skillyard trust` can give what is `withheld`."""

    name: str
    digest: str
    needs: tuple[Need, ...]
    withheld: tuple[Need, ...]


class Consent(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`digest` is that of the skill's files when the person was shown what it asks for."""

    digest: policy.Name


class TrustedSkill(msgspec.Struct):
    """What a skill's commands are given. `env` has only the names."""

    name: str
    digest: str | None
    editing: bool
    allow_hosts: tuple[str, ...]
    secrets: tuple[str, ...]
    env: list[str]
    packages: tuple[str, ...]
    approved: tuple[str, ...]
    servers: list[str]


class TrustPage(msgspec.Struct):
    skills: list[TrustedSkill]
    next_cursor: str | None


@get("/token")
async def get_token(request: AnyRequest) -> Token:
    """Get the caller's own token: its scope, and whether it may trust skills."""
    token: Token = request.state.token
    return token


@get("/trust")
async def list_trust(
    request: AnyRequest, yard: Yard, limit: Limit = 50, cursor: Cursor = "0"
) -> TrustPage:
    """List the trusted skills, and what each was given. The token needs `can_trust`."""
    _check_right(request)
    trusted, next_cursor = page(await asyncio.to_thread(yard.trust.list), limit, cursor)
    return TrustPage([*map(_shown, trusted)], next_cursor)


@get("/skills/{name:str}/trust")
async def offer_trust(request: AnyRequest, yard: Yard, name: FromPath[str]) -> TrustOffer:
    """Get what trust would give a skill, and its `digest`. The token needs `can_trust`."""
    _check_right(request)
    return msgspec.convert(await _asked_by(yard, name), TrustOffer, from_attributes=True)


@put("/skills/{name:str}/trust")
async def grant_trust(
    request: AnyRequest, yard: Yard, name: FromPath[str], data: JSONBody[Consent]
) -> TrustedSkill:
    """Trust the skill with this `digest`, until its files change. The token needs `can_trust`."""
    _check_right(request)
    if (asked := await _asked_by(yard, name)).digest != data.digest:
        message = f"The files of '{asked.name}' are not those of that digest."
        raise bad_input("skill_changed", message, "Look at what it asks for again.")
    return _shown(await asyncio.to_thread(yard.trust.grant, asked))


@delete("/skills/{name:str}/trust")
async def revoke_trust(request: AnyRequest, yard: Yard, name: FromPath[str]) -> None:
    """Take all trust from the skills with this name. The token needs `can_trust`."""
    _check_right(request)
    await asyncio.to_thread(yard.trust.revoke, name)


def _check_right(request: AnyRequest) -> None:
    if not request.state.token.can_trust:
        fix = "`skillyard token create --can-trust` makes one that may."
        raise policy.forbidden("This token may not see or change the trust in skills.", fix)


async def _asked_by(yard: Skillyard, name: str) -> TrustRequest:
    policy.checked_skills(yard, [name])
    return await asyncio.to_thread(yard.trust.request, name)


def _shown(trust: Trust) -> TrustedSkill:
    names = {"env": [each.partition("=")[0] for each in trust.env], "servers": [*trust.servers]}
    return msgspec.convert(msgspec.structs.asdict(trust) | names, TrustedSkill)
