"""Splits prose into words and sentences, and counts them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest

from markup import Block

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


def count_prose(blocks: list[Block]) -> Counts:
    """Headings and tables add only words. List items add sentences too, but no paragraphs."""
    words = Counter(
        word.lower().replace("’", "'") for block in blocks for word in _WORD.findall(block.text)
    )
    sentences = [
        (sentence, length)
        for block in blocks
        if block.kind in ("paragraph", "item")
        for sentence in _sentences(block.text)
        if (length := len(_WORD.findall(sentence)))
    ]
    paragraphs = sum(block.kind == "paragraph" for block in blocks if _WORD.search(block.text))
    telling = Counter(
        {w: n for w, n in words.items() if w not in _FUNCTION_WORDS and any(map(str.isalpha, w))}
    )
    longest = nlargest(5, sentences, key=lambda sentence: sentence[1])
    return Counts(words.total(), len(sentences), paragraphs, telling.most_common(20), longest)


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
