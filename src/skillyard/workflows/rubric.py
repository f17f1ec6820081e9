"""A rubric is the host's Markdown. A node names the `## ` sections that it must follow. No I/O."""

import re


def sections_of(rubric: str) -> dict[str, str]:
    """The text of each section, by its heading. A `## ` inside a code fence starts none."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    fenced = False
    for line in rubric.splitlines():
        fenced ^= line.lstrip().startswith("```")
        if not fenced and (heading := re.fullmatch(r"## +(.+?)[ #]*", line)):
            lines = sections.setdefault(heading[1], [])
        else:
            lines.append(line)
    return {name: "\n".join(lines).strip() for name, lines in sections.items()}
