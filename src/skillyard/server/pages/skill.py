"""/skills/NAME: a skill's instructions, what it needs, and whether it is trusted."""

import asyncio

import msgspec
from litestar import get
from litestar.params import FromPath, FromQuery

from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError
from skillyard.server.context import AnyRequest, Yard
from skillyard.server.pages.evals import has_cases
from skillyard.server.pages.rendering import Html, render
from skillyard.server.routes.skills import Skill, review_of
from skillyard.tools.trust_request import TrustRequest


@get("/skills/{name:str}")
async def skill_page(
    request: AnyRequest, yard: Yard, name: FromPath[str], bot: FromQuery[str] = ""
) -> Html:
    """Show the server's skill of this name, or if it has none, the one that `bot` wrote."""
    try:
        skill = await asyncio.to_thread(yard.skills.show, name)
    except SkillyardError as error:
        if not (bot and error.code == "skill_not_found"):
            raise
        own = await asyncio.to_thread(yard.skills.show, name, bot=bot)
        return await render(yard, "skill", skill=own, bot=bot, has_cases=False)
    review = await asyncio.to_thread(review_of, yard, name)
    can_trust = request.state.token.can_trust
    offer = await asyncio.to_thread(_offer, yard, name) if can_trust else None
    return await render(
        yard,
        "skill",
        skill=msgspec.convert(skill, Skill, from_attributes=True),
        bot=None,
        has_cases=has_cases(skill.path),
        review=review,
        can_trust=can_trust,
        # The files were read three times. Only what the whole page shows may be trusted.
        offer=offer if offer and offer.digest == review.digest == skill.digest else None,
    )


def _offer(yard: Skillyard, name: str) -> TrustRequest | None:
    """Return what trust would give a skill. None if it was changed since it was installed."""
    try:
        return yard.trust.request(name)
    except SkillyardError as error:
        if error.code != "skill_modified":
            raise
        return None
