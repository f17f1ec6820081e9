"""Takes the prose out of Markdown, and counts its words, sentences and paragraphs."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import Literal

Kind = Literal["paragraph", "heading", "item", "table row"]

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n[\w-]+ *[:=].*?\n\1 *$", re.DOTALL | re.MULTILINE)
_CODE_BLOCK = re.compile(
    r"^[ \t>]*(`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t>]*\1[`~]* *$|\Z)", re.DOTALL | re.MULTILINE
)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_NOT_COUNTED = {"front matter": _FRONT_MATTER, "code blocks": _CODE_BLOCK, "comments": _COMMENT}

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


WORDS_A_MINUTE = 238
UNSPACED = re.compile(r"[\u3041-\u30fa\u30fc\u3400-\u9fff]")  # Chinese and Japanese

# `\w` leaves out combining marks, which would cut Hindi and Arabic words to pieces.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
_LETTERS = rf"(?:(?!{UNSPACED.pattern})[\w{_MARKS}])+"
_WORD = re.compile(
    rf"https?://\S*\w|{UNSPACED.pattern}"
    rf"|{_LETTERS}(?:(?:[-'’.@]|(?<=\d)[,:](?=\d)|(?<=\d[eE])\+){_LETTERS})*"
)
_STOP = re.compile(r"""(?<![.!?…])[.!?…।؟]+["'”’»)\]]*\s+|[。！？]+[」』”]*""")
_ABBREVIATION = re.compile(
    r"\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Fig|vs|cf|e\.g|i\.e|approx|[A-HJ-Z])\.\s+$"
    r"|\b(?:No|pp?|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec)\.\s+\d$"
)
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about after all also an and any are as at be because been before but by can could did
        do does don't each for from had has have he her here him his how i i'm if in into is it
        it's its just me more most my no not of on one only or other our out over she should so
        some such than that the their them then there these they this those to too up us very was
        we were what when where which while who why will with would you your""",
    )
)


@dataclass(frozen=True)
class Counts:
    words: int
    sentences: int
    paragraphs: int
    frequent: list[tuple[str, int]]  # without English function words
    longest: list[tuple[str, int]]  # sentences, each with its number of words


def count_prose(document: str, notes: list[str]) -> Counts:
    """Count a document. Headings and tables add only words, and list items no paragraphs."""
    blocks = _prose(document, notes)
    words = Counter(
        word.lower().replace("’", "'") for _, text in blocks for word in _WORD.findall(text)
    )
    sentences = [
        (sentence, length)
        for kind, text in blocks
        if kind in ("paragraph", "item")
        for sentence in _sentences(text)
        if (length := len(_WORD.findall(sentence)))
    ]
    paragraphs = sum(kind == "paragraph" for kind, text in blocks if _WORD.search(text))
    content = Counter(
        {w: n for w, n in words.items() if w not in _FUNCTION_WORDS and any(map(str.isalpha, w))}
    )
    longest = nlargest(5, sentences, key=lambda sentence: sentence[1])
    return Counts(words.total(), len(sentences), paragraphs, content.most_common(20), longest)


def _prose(text: str, notes: list[str]) -> list[tuple[Kind, str]]:
    """Split Markdown, or plain text, into blocks without markup, code or comments."""
    skipped = []
    for name, pattern in _NOT_COUNTED.items():
        text, count = pattern.subn("", text)
        if count:
            skipped.append(name)
    if skipped:
        notes.append(f"Not counted: {', '.join(skipped)}.")
    return [(kind, _plain(" ".join(lines))) for kind, lines in _blocks(text) if lines]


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


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for stop in _STOP.finditer(text):
        end = stop.end()
        following = text[end : end + 1]
        before = text[max(start, end - 12) : end]
        abbreviated = _ABBREVIATION.search(before) or _ABBREVIATION.search(before + following)
        if not (following.islower() or abbreviated):
            yield text[start:end].strip()
            start = end
    yield text[start:]
