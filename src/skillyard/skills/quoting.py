"""Takes a variable out of the single quotes in which a shell would not expand it. No I/O."""

import re
from collections.abc import Iterator

_FENCE = re.compile(r"\s*(?:```+|~~~+)\s*([^\s`]*)[^`]*")
_SHELLS = frozenset({"", "bash", "sh", "shell", "zsh", "console"})
# Single quotes mean nothing inside double ones, and after a letter one is an apostrophe.
_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|(?<!\w)'([^'\n]*)'""", re.DOTALL)


def let_expand(markdown: str, variable: str) -> str:
    """Code blocks in other languages stay as they are."""
    whole = re.compile(rf"{re.escape(variable)}\b")

    def requote(match: re.Match[str]) -> str:
        inside = match[1] or ""
        if not whole.search(inside):
            return match[0]
        if set(whole.sub("", inside)).isdisjoint('$`"\\'):
            return f'"{inside}"'
        return whole.sub(f"'\"{variable}\"'", match[0])

    return "".join(
        _QUOTED.sub(requote, piece) if is_shell and variable in piece else piece
        for piece, is_shell in _pieces(markdown)
    )


def _pieces(markdown: str) -> Iterator[tuple[str, bool]]:
    """Each code block whole, as its quotes may span lines, and each other line."""
    block: list[str] = []
    language = None
    for line in markdown.splitlines(keepends=True):
        if fence := _FENCE.match(line):
            yield "".join(block), language in _SHELLS
            yield line, fence.end() < len(line)
            if fence.end() == len(line):
                language = fence[1].lower() if language is None else None
            block = []
        elif language is None:
            yield line, True
        else:
            block.append(line)
    yield "".join(block), language in _SHELLS
