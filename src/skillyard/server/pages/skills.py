"""/skills: the host's skills, in the API's shapes, which hold none of their paths."""

import asyncio

import msgspec
from litestar import Router, get
from litestar.params import FromPath, FromQuery

from skillyard.server.context import Cursor, Yard
from skillyard.server.pages.rendering import Html, render
from skillyard.server.routes.skills import Skill, find_skills

_SKILLS = 48


@get("/skills")
async def skills_page(yard: Yard, q: FromQuery[str] = "", cursor: Cursor = "0") -> Html:
    found = await asyncio.to_thread(find_skills, yard, q, _SKILLS, cursor)
    return await render(yard, "skills", found=found, q=q, cursor=cursor)


@get("/skills/{name:str}")
async def skill_page(yard: Yard, name: FromPath[str]) -> Html:
    details = await asyncio.to_thread(yard.skills.show, name)
    return await render(yard, "skill", skill=msgspec.convert(details, Skill, from_attributes=True))


router = Router("/", route_handlers=[skills_page, skill_page])
