"""Takes the prose out of Markdown: what a reader reads, block by block."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["paragraph", "heading", "item", "table row"]

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n[\w-]+ *[:=].*?\n\1 *$", re.DOTALL | re.MULTILINE)
_CODE_BLOCK = re.compile(
    r"^[ \t>]*(`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t>]*\1[`~]* *$|\Z)", re.DOTALL | re.MULTILINE
)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_UNREAD = {"front matter": _FRONT_MATTER, "code blocks": _CODE_BLOCK, "comments": _COMMENT}

_UNDERLINE = re.compile(r"=+|-{2,}")
_NO_PROSE = re.compile(r"[-*_=|: ]*|\[[^\]^]+\]: .*")  # a blank, a rule, or a link's address
_STARTS: dict[Kind, re.Pattern[str]] = {
    "heading": re.compile(r"#{1,6} "),
    "item": re.compile(r"(?:[-*+•]|\d{1,3}[.)]) (?:\[[ xX]\] )?"),
    "table row": re.compile(r"\|"),
}
_INLINE = (
    (re.compile(r"!\[[^\[\]]*\]\([^()]*\)|\[\^\w+\]:?"), ""),  # images and footnote marks
    (re.compile(r"\[([^\[\]]*)\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])"), r"\1"),  # links
    (re.compile(r"<br ?/?>"), " "),
    (re.compile(r"</?[a-zA-Z][\w-]*(?: [^<>]*)?/?>"), ""),
    (re.compile(r"(?<![\d*])\*+|\*+(?![\d*])|`+|~~|\b_+|_+\b|\\(?=\W)"), ""),  # not 2*3
)


@dataclass(frozen=True)
class Block:
    kind: Kind
    text: str


def prose_blocks(text: str, notes: list[str]) -> list[Block]:
    """Plain text goes the same way: it is Markdown with nothing but paragraphs and lists."""
    skipped = []
    for name, pattern in _UNREAD.items():
        text, count = pattern.subn("", text)
        if count:
            skipped.append(name)
    if skipped:
        notes.append(f"Not counted: {', '.join(skipped)}.")
    return [Block(kind, _plain(" ".join(lines))) for kind, lines in _blocks(text) if lines]


def _blocks(text: str) -> Iterator[tuple[Kind, list[str]]]:
    kind: Kind = "paragraph"
    lines: list[str] = []
    for raw in text.split("\n"):
        line = " ".join(raw.split()).lstrip("> ")
        if _NO_PROSE.fullmatch(line):
            underlined = kind == "paragraph" and len(lines) == 1 and _UNDERLINE.fullmatch(line)
            yield "heading" if underlined else kind, lines
            kind, lines = "paragraph", []
            continue
        for new_kind, start in _STARTS.items():
            if marker := start.match(line):
                yield kind, lines
                kind, lines, line = new_kind, [], line[marker.end() :]
                break
        lines.append(line)
        if kind in ("heading", "table row"):
            yield kind, lines
            kind, lines = "paragraph", []
    yield kind, lines


def _plain(text: str) -> str:
    for pattern, replacement in _INLINE:
        text = pattern.sub(replacement, text)
    return html.unescape(text).strip()
