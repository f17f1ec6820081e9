"""/evals: the evals of the token's scope, a form to start one, and each one's report."""

import asyncio
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import tostring

from litestar import get
from litestar.params import FromPath, FromQuery
from markupsafe import Markup
from msgspec.structs import replace

from skillyard.api.evals import ATTEMPTS
from skillyard.api.yard import Skillyard
from skillyard.evals.create import MOST_ATTEMPTS
from skillyard.evals.reports.page import headline, report
from skillyard.evals.results import EvalResult
from skillyard.server.context import Cursor, Yard, trimmed
from skillyard.server.pages.rendering import Html, render, url
from skillyard.server.routes.evals import eval_so_far
from skillyard.server.wording import for_page, warning_for_page
from skillyard.skills.case_files import CASE_FOLDERS

_ROWS = 30


@get("/evals")
async def evals_page(yard: Yard, skill: FromQuery[str] = "", cursor: Cursor = "0") -> Html:
    """List the evals. `skill` is preselected in the form."""
    found = await yard.evals.alist(limit=_ROWS + 1, offset=int(cursor))
    evals, more = trimmed(found, _ROWS, cursor)
    return await render(
        yard,
        "evals",
        evals=evals,
        cursor=cursor,
        more=more,
        skill=skill,
        skills=await asyncio.to_thread(_skills_with_cases, yard),
        attempts=ATTEMPTS,
        most_attempts=MOST_ATTEMPTS,
    )


@get("/evals/{eval_id:str}")
async def eval_page(yard: Yard, eval_id: FromPath[str]) -> Html:
    result = await eval_so_far(yard, eval_id)
    markup = await asyncio.to_thread(_report, result)
    return await render(yard, "eval", eval=result, headline=headline(result), report=markup)


def has_cases(folder: str) -> bool:
    """Whether the skill in `folder` has a folder for cases."""
    return any(Path(folder, name).is_dir() for name in CASE_FOLDERS)


def _skills_with_cases(yard: Skillyard) -> list[str]:
    return [skill.name for skill in yard.skills.list().skills if has_cases(skill.path)]


def _report(result: EvalResult) -> Markup:
    """Write the report in a page's words. It is built as a tree, which escapes its text."""
    warnings = [*map(warning_for_page, result.warnings)]
    result = replace(result, error=result.error and for_page(result.error), warnings=warnings)
    return Markup(tostring(report(result, partial(url, "/runs")), "unicode", method="html"))
