"""The manual's pages, as their blocks, code spans, links and anchors."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def name_of(page):
    """Return a page's path under docs/, such as `guides/deploy.md`, or `README.md`."""
    return re.sub(r".*/docs/", "", str(page)) if "/docs/" in str(page) else page.name


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page):
    """Each has its language as `info`, its `content`, and its lines as `map`."""
    return [token for token in _tokens(page) if token.type in ("fence", "code_block")]


def notes(page):
    """Return the comments that stand right before each block, by the block's first line.

    `<!-- file: a.txt -->` gives `{"file": "a.txt"}`.
    """
    found, waiting = {}, {}
    for token in _tokens(page):
        if token.type == "html_block":
            waiting |= re.findall(
                r"<!-- (not run|file|before|check):\s(.*?)\s*-->", token.content, re.S
            )
        elif waiting:
            assert token.type == "fence", f"{name_of(page)}: no block follows {waiting}"
            found[token.map[0]], waiting = waiting, {}
    return found


def spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    found = (token.attrGet("href") or token.attrGet("src") for token in _inline(page))
    return list(filter(None, found))


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
