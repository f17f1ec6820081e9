"""Writes Markdown that reads the same on GitHub and in the site."""

import re

_PAGE = re.compile(r"docs/reference/(([a-z]+)\.md(?:#([a-z-]+))?)")


def table(headings, rows):
    """Return a table, or "" if there are no rows. A column with nothing in it is left out."""
    rows = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    columns = [n for n in range(len(headings)) if any(row[n] for row in rows)]
    lines = (" | ".join(row[n] for n in columns) for row in [headings, *rows])
    head, *body = (f"| {line} |" for line in lines)
    return "\n".join([head, f"{'|---' * len(columns)}|", *body]) if rows else ""


def names(each):
    return ", ".join(f"`{name}`" for name in each)


def prose(text):
    """Turn a docstring or a help text into Markdown.

    The path of a reference page becomes a link, and nothing outside backticks is taken for a tag
    or for emphasis.
    """
    text = re.sub(r"(`[^`]*`)|([<*])", lambda found: found[1] or _ENTITIES[found[2]], text)
    return _PAGE.sub(_link, text)


_ENTITIES = {"<": "&lt;", "*": r"\*"}


def _link(found):
    return f"[{(found[3] or found[2]).replace('-', ' ').replace('mcp', 'MCP')}]({found[1]})"


def joined(parts):
    return "\n\n".join(filter(None, parts))
