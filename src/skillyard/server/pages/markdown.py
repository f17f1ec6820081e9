"""Renders a model's or a skill's Markdown as HTML that runs nothing and loads nothing."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MOST_CHARS = 200_000
_PAGE_CPU_S = 1.0

_deadline = ContextVar("deadline", default=inf)


@contextmanager
def time_limit() -> Iterator[None]:
    """Limit the processor time for one page's Markdown. What is left then is shown as written."""
    token = _deadline.set(time.thread_time() + _PAGE_CPU_S)
    try:
        yield
    finally:
        _deadline.reset(token)


def _check_time(*_: object) -> bool:
    """A parser rule that only checks the time, before every block and inline element."""
    if time.thread_time() > _deadline.get():
        raise TimeoutError
    return False


_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.block.ruler.before("table", "time", _check_time)
# A wide table scrolls, so the keyboard must be able to reach it.
_parser.add_render_rule("table_open", lambda *_: '<table tabindex="0">\n')
_parser.inline.ruler.before("text", "time", _check_time)


def markdown(text: str, files: Mapping[str, str] | None = None) -> Markup:
    """Render `text`. A relative link works only if `files` has its address, and is else text."""
    if (blocks := _parsed(text)) is None:
        return Markup('<pre class="unformatted">{}</pre>').format(text)
    for block in blocks:
        if block.type in ("heading_open", "heading_close"):  # the page has the first two levels
            block.tag = f"h{min(int(block.tag[1]) + 2, 6)}"
        if style := block.attrs.pop("style", None):  # a cell's alignment, which the CSP would drop
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        if block.children:
            block.children = _defused(block.children, files or {})
    return Markup(_parser.renderer.render(blocks, _parser.options, {}))


def _parsed(text: str) -> list[Token] | None:
    """Parse `text`, or return None if that costs too much.

    The size of the links counts too: one long address can be the target of thousands.
    """
    if len(text) > _MOST_CHARS:
        return None
    try:
        blocks = _parser.parse(text)
    except TimeoutError:
        return None
    inline = (token for block in blocks for token in block.children or ())
    size = sum(len(str(value)) for token in inline for value in token.attrs.values())
    return blocks if size <= _MOST_CHARS else None


def _defused(tokens: list[Token], files: Mapping[str, str]) -> list[Token]:
    """Make links safe, and turn each image into a link, or inside a link into its description."""
    kept, link = [], None
    for token in tokens:
        if token.type == "image":
            words = Token("text", "", 0, content=token.content or "image")
            opening = _opening(str(token.attrs["src"]), files)
            kept += [words] if link else [opening, words, _closing(opening)]
        elif token.type == "link_open":
            kept.append(link := _opening(str(token.attrs["href"]), files))
        elif token.type == "link_close" and link:
            kept.append(_closing(link))
            link = None
        else:
            kept.append(token)
    return kept


def _opening(target: str, files: Mapping[str, str]) -> Token:
    token = Token("link_open", "a", 1)
    if _OUTSIDE.match(target):
        token.attrs = {"href": target, "title": target, "target": "_blank", "rel": "noreferrer"}
    elif address := files.get(unquote(target).removeprefix("./")):
        token.attrs = {"href": address, "download": ""}
    else:
        token.tag = "span"
    return token


def _closing(opening: Token) -> Token:
    return Token("link_close", opening.tag, -1)
