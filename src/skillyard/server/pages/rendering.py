"""Fills the pages' templates, and defines their filters. Every value is escaped."""

import asyncio
import hashlib
import re
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from litestar import Response
from markupsafe import Markup, escape

from skillyard.api.yard import Skillyard
from skillyard.bots.notices import Notice
from skillyard.core.events import STORED
from skillyard.core.limits import format_cost, format_size
from skillyard.core.results import ENDED, RunInfo
from skillyard.core.text import counted, shorten, well_formed
from skillyard.evals.reports.page import STYLE as REPORT_STYLE
from skillyard.server.pages.markdown import markdown, time_limit
from skillyard.server.wording import for_page, warning_for_page, without_flags

Html: TypeAlias = Response[str]
_MOST_COUNTED = 100
STATIC_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
STATIC_FILES = {
    path.name: path.read_bytes()
    for path in sorted(Path(__file__).with_name("static").iterdir())
    if path.suffix in STATIC_TYPES
} | {"report.css": REPORT_STYLE.encode()}
STATIC_DIGEST = hashlib.sha256(b"".join(STATIC_FILES.values())).hexdigest()[:12]
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))
# Python calls these printable, and a browser draws nothing for them.
_BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


async def render(yard: Skillyard, template: str, /, **values: Any) -> Html:
    """Render a whole page, with the inbox's count in its navigation."""
    waiting = await inbox_size(yard)
    text = await asyncio.to_thread(html, template, waiting=waiting, scope=yard.scope.key, **values)
    return Response(text, media_type="text/html")


def html(template: str, /, **values: Any) -> str:
    with time_limit():
        return well_formed(_templates.get_template(f"{template}.html").render(values))


async def inbox_size(yard: Skillyard) -> int:
    runs = await needing_a_person(yard, _MOST_COUNTED)
    return len(runs) + len(apart_from(runs, await yard.schedules.anotices()))


async def needing_a_person(yard: Skillyard, most: int) -> list[RunInfo]:
    """List the waiting and interrupted runs, the oldest first so that a new one moves no button."""
    waiting = await yard.runs.alist(limit=most, status="waiting")
    interrupted = await yard.runs.alist(limit=most, status="interrupted")
    return sorted([*waiting, *interrupted], key=lambda run: run.updated_at)


def apart_from(runs: list[RunInfo], notices: list[Notice]) -> list[Notice]:
    """Leave out the notices that the inbox shows with one of these runs."""
    run_ids = {run.run_id for run in runs}
    return [notice for notice in notices if notice.run_id not in run_ids]


def url(path: str, *parts: str, **query: object) -> str:
    """Build an address. Each of `parts` is one segment, and empty query values are left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return "/".join([path, *(quote(part, safe="") for part in parts)]) + (given and f"?{given}")


def clipped(text: str, most: int) -> str:
    """Keep the start and the end of a long text: the end is where a command says why it failed."""
    if len(text) <= most:
        return text
    gap = f"[… {len(text) - most:,} characters are not shown here]"
    return f"{text[: most // 2]}\n{gap}\n{text[-(most // 2) :]}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in _SPANS:
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def exact(text: str) -> Markup:
    """Show all of a text, with each invisible character as a marked escape."""
    mark = Markup('<mark title="Invisible characters">{}</mark>')
    return Markup().join(
        escape("".join(run)) if shows else mark.format(ascii("".join(run))[1:-1])
        for shows, run in groupby(text, _is_visible)
    )


def _is_visible(char: str) -> bool:
    return char == "\n" or (char.isprintable() and not _BLANK.match(char))


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def message(text: str) -> Markup:
    """Format one of Skillyard's own messages, with its backticked parts as code."""
    parts = enumerate(re.split("`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


def moment(time: str) -> str:
    return datetime.fromisoformat(time).strftime("%a %d %b %Y, %H:%M %Z")


def time_of_day(time: str) -> str:
    return datetime.fromisoformat(time).strftime("%H:%M:%S %Z")


def relative(time: str) -> str:
    ahead = seconds_between(datetime.now(UTC).isoformat(), time)
    for unit, size in _SPANS:
        if abs(ahead) >= size:
            span = f"{round(abs(ahead) / size):,} {unit}"
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "within a minute" if ahead > 1 else "just now"


def seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "static": f"/static/{STATIC_DIGEST}",
    "url": url,
    "event_types": " ".join(STORED),
    "ENDED": ENDED,
}
_templates.filters |= {
    "clipped": clipped,
    "cost": format_cost,
    "counted": counted,
    "duration": duration,
    "exact": exact,
    "for_page": for_page,
    "json": as_text,
    "markdown": markdown,
    "message": message,
    "moment": moment,
    "relative": relative,
    "shorten": shorten,
    "size": format_size,
    "time_of_day": time_of_day,
    "warning_for_page": warning_for_page,
    "without_flags": without_flags,
}
