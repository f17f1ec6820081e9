"""Fills a template. Whatever it is given is escaped, and a name that is missing is an error."""

import asyncio
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
from litestar import Response

from skillyard.core.events import STORED
from skillyard.core.limits import format_size
from skillyard.core.results import ENDED
from skillyard.core.text import counted, shorten, well_formed
from skillyard.runtime.api import Skillyard
from skillyard.server.pages import wording
from skillyard.server.pages.assets import STATIC
from skillyard.server.pages.markdown import markdown, time_limit
from skillyard.storage.ledger import RunInfo

Html: TypeAlias = Response[str]

_MOST_COUNTED = 100

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "static": STATIC,
    "url": wording.url,
    "event_types": " ".join(STORED),
    "ENDED": ENDED,
}
_templates.filters |= {
    "clipped": wording.clipped,
    "counted": counted,
    "duration": wording.duration,
    "exact": wording.exact,
    "json": wording.as_text,
    "markdown": markdown,
    "message": wording.message,
    "moment": wording.moment,
    "relative": wording.relative,
    "shorten": shorten,
    "size": format_size,
}


def html(template: str, /, **values: Any) -> str:
    with time_limit():
        return well_formed(_templates.get_template(f"{template}.html").render(values))


async def render(yard: Skillyard, template: str, /, **values: Any) -> Html:
    """A whole page, with the inbox's count in its navigation."""
    waiting = len(await needing_a_person(yard, _MOST_COUNTED))
    text = await asyncio.to_thread(html, template, waiting=waiting, **values)
    return Response(text, media_type="text/html")


async def needing_a_person(yard: Skillyard, most: int) -> list[RunInfo]:
    """The oldest first, so that a new one moves no button from under the pointer."""
    waiting = await yard.runs.alist(limit=most, status="waiting")
    interrupted = await yard.runs.alist(limit=most, status="interrupted")
    return sorted([*waiting, *interrupted], key=lambda run: run.updated_at)
