"""A rubric is the host's Markdown. A node names the `## ` sections that it must follow. No I/O."""

import re

from skillyard.core.text import unix_lines

_FENCE_OR_HEADING = re.compile(r"^(?:[^\S\n]*+```|## ++(.+))", re.MULTILINE)


def sections_of(rubric: str) -> dict[str, str]:
    """The text of each section, by its heading. A `## ` inside a code fence starts none."""
    rubric = unix_lines(rubric)
    sections: dict[str, list[str]] = {}
    parts: list[str] = []
    start, fenced = 0, False
    for mark in _FENCE_OR_HEADING.finditer(rubric):
        if mark[1] is None:
            fenced = not fenced
        elif not fenced:
            parts.append(rubric[start : mark.start()])
            parts, start = sections.setdefault(mark[1].rstrip(" #"), []), mark.end() + 1
    parts.append(rubric[start:])
    return {name: "".join(parts).strip() for name, parts in sections.items()}
