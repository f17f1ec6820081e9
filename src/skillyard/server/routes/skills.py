"""/v1/skills: the host's skills. Every scope sees the same ones, and never their paths."""

import asyncio
import os

import msgspec
from litestar import get
from litestar.params import FromPath, FromQuery
from msgspec.structs import replace

from skillyard.admin.review import SkillReview
from skillyard.api.yard import Skillyard
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Yard, page


class SkillItem(msgspec.Struct):
    name: str
    description: str
    warnings: tuple[str, ...]


class ListedSkill(SkillItem):
    own: bool
    """Whether it is from the bot's own workspace."""


class Skill(SkillItem):
    digest: str
    compatibility: str
    allowed_tools: list[str]
    files: list[str]
    instructions: str


class SkillProblem(msgspec.Struct):
    folder: str
    code: str


class SkillPage(msgspec.Struct):
    """`problems` are the folders that did not load. Only the first page, with no `q`, has them."""

    skills: list[ListedSkill]
    next_cursor: str | None
    problems: list[SkillProblem]


class Review(msgspec.Struct):
    skills: list[SkillReview]


@get("/skills")
async def list_skills(
    yard: Yard,
    q: FromQuery[str] = "",
    bot: FromQuery[str | None] = None,
    limit: Limit = 50,
    cursor: Cursor = "0",
) -> SkillPage:
    """List skills by name, or the best matches for `q`. With `bot`, list that bot's."""
    return await asyncio.to_thread(find_skills, yard, q, limit, cursor, bot)


@get("/skills/{name:str}")
async def get_skill(yard: Yard, name: FromPath[str], bot: FromQuery[str | None] = None) -> Skill:
    """Get a skill's instructions, files and digest. With `bot`, look among that bot's."""
    details = await asyncio.to_thread(yard.skills.show, name, bot=bot)
    return msgspec.convert(details, Skill, from_attributes=True)


@get("/skills/{name:str}/review")
async def review_skill(yard: Yard, name: FromPath[str]) -> Review:
    """Get what a skill needs, any risks found in it, and whether it is trusted."""
    return Review([await asyncio.to_thread(review_of, yard, name)])


def review_of(yard: Skillyard, name: str) -> SkillReview:
    """Review a skill, as any scope may see it. It reads the disk."""
    policy.checked_skills(yard, [name])
    [skill] = yard.skills.review(skills=[name]).skills
    # A need with no file is a host that a run was refused, and that may be another scope's run.
    return replace(skill, needs=[need for need in skill.needs if need.file])


def find_skills(
    yard: Skillyard, query: str, limit: int, cursor: str, bot: str | None = None
) -> SkillPage:
    """Return a page of the skills, or of those that match `query`. It reads the disk."""
    listing = yard.skills.list(bot=bot)
    skills, problems = listing.skills, listing.problems if not int(cursor) else []
    if query.strip():
        by_name, best = {each.name: each for each in skills}, int(cursor) + limit + 1
        found = (by_name.get(each.name) for each in yard.skills.search(query, limit=best, bot=bot))
        skills, problems = list(filter(None, found)), []
    shown, next_cursor = page(skills, limit, cursor)
    return SkillPage(
        [ListedSkill(each.name, each.description, each.warnings, each.own) for each in shown],
        next_cursor,
        [SkillProblem(os.path.basename(each.path), each.code) for each in problems],
    )
