"""Values as a page spells them: times, addresses, and text that is long or hides something."""

import re
from datetime import UTC, datetime
from itertools import groupby
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup, escape

_SPANS = (("d", 86400), ("h", 3600), ("min", 60))
# Python calls these printable, and a browser draws nothing for them.
_BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def url(path: str, *parts: str, **query: object) -> str:
    """Each of `parts` is one segment, whatever it holds. An empty value is left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return "/".join([path, *(quote(part, safe="") for part in parts)]) + (given and f"?{given}")


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def message(text: str) -> Markup:
    """One of Skillyard's own, which has commands between backticks."""
    parts = enumerate(re.split("`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


def exact(text: str) -> Markup:
    """Nothing is cut or left out: what a browser would not show is spelled as an escape."""
    mark = Markup('<mark title="Invisible characters">{}</mark>')
    return Markup().join(
        escape("".join(run)) if shows else mark.format(ascii("".join(run))[1:-1])
        for shows, run in groupby(text, _shows)
    )


def _shows(char: str) -> bool:
    return char == "\n" or (char.isprintable() and not _BLANK.match(char))


def clipped(text: str, most: int) -> str:
    """Its start and its end, which is where a command says why it failed."""
    if len(text) <= most:
        return text
    gap = f"[… {len(text) - most:,} characters are not shown here]"
    return f"{text[: most // 2]}\n{gap}\n{text[-(most // 2) :]}"


def seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in _SPANS:
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def relative(time: str) -> str:
    ahead = seconds_between(datetime.now(UTC).isoformat(), time)
    for unit, size in _SPANS:
        if abs(ahead) >= size:
            span = f"{round(abs(ahead) / size):,} {unit}"
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "within a minute" if ahead > 1 else "just now"


def moment(time: str) -> str:
    return datetime.fromisoformat(time).strftime("%a %d %b %Y, %H:%M %Z")
