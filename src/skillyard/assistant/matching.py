"""What a query asks of a memory, and how well one answers. No I/O."""

import math
import re
import unicodedata
from collections.abc import Mapping
from itertools import chain, islice

import msgspec

from skillyard.core.text import well_formed
from skillyard.skills.terms import query_terms
from skillyard.storage.grams import at_start, fold

_END_CHARS = 1_500  # a long task says what it wants at its start or its end; the rest is material
_PHRASE_CHARS = 300
_MOST_TERMS = 20
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<!s)s)$|(?<=[a-z]{4})[ey]$")
_UNSPACED_FROM = "\u0e00"  # from Thai on, the edge of a word says little


class Query(msgspec.Struct, frozen=True):
    phrase: str
    """All of it, folded; "" if it is too long to be meant word for word."""
    terms: dict[str, str]
    """The word that was given for each stem. Of too many, those nearest to an end are kept."""


def parse(query: str) -> Query:
    query = well_formed(query)
    if len(query) <= _PHRASE_CHARS:
        phrase = fold(query)
        first = last = _words(phrase)
    else:
        phrase = ""
        first, last = _words(fold(query[:_END_CHARS])), _words(fold(query[-_END_CHARS:]))
    words = chain(*zip(first, reversed(last), strict=False), first, last)
    terms = {_stem(word): word for word in words}
    return Query(phrase, dict(islice(terms.items(), _MOST_TERMS)))


def forms(stem: str, word: str) -> tuple[str, ...]:
    """The pieces by which the index finds a term. They leave out what `_fit` gives nothing for."""
    if len(stem) <= 2:
        return (at_start(stem),)
    return (word,) if stem == word else (word, at_start(stem))


def score(query: Query, weights: Mapping[str, float], key: str, text: str) -> float:
    """Above 0 if it holds the phrase or a term. `weights` are those of the stems."""
    key, text = fold(key), fold(text)
    both = f"{key} {text}"
    total = 0.0
    for stem, weight in weights.items():
        if stem in both:
            word = query.terms[stem]
            total += weight * max(1.5 * _fit(stem, word, key), _fit(stem, word, text))
    if query.phrase and query.phrase in both:
        total += 0.5 * sum(weights.values()) + 1
    # A long text holds many words by chance.
    return total / math.pow(1 + len(text) / 500, 0.25)


def excerpt(query: Query, text: str, width: int) -> str:
    """The `width` characters of it that have the most of the query."""
    if len(text) <= width:
        return text
    step = width // 2 + 1
    wanted = [query.phrase, *query.terms]

    def hits(at: int) -> int:
        piece = fold(text[at : at + width])
        return sum(each in piece for each in wanted)

    start = max(range(0, len(text) - width + step, step), key=hits)
    return text[start : start + width]


def _words(folded: str) -> list[str]:
    symbols = [char for char in dict.fromkeys(folded) if unicodedata.category(char) == "So"]
    return [term.strip('"*') for term in query_terms(folded)] + symbols


def _stem(word: str) -> str:
    """The start that an English word shares with its other forms."""
    stem = _ENDING.sub("", word)
    doubled = word.endswith(("ing", "ed")) and 3 < len(stem) < len(word) and stem[-1] == stem[-2]
    return stem[:-1] if doubled else stem


def _fit(stem: str, word: str, text: str) -> float:
    """A whole word is worth more than the start of one, and that more than its inside."""
    best, at = 0.0, -1
    for _ in range(20):
        if (at := text.find(stem, at + 1)) < 0:
            break
        if stem[0] >= _UNSPACED_FROM:
            return 1.0
        starts, whole = _is_edge(text, at - 1), text.startswith(word, at)
        if starts and whole and _is_edge(text, at + len(word)):
            return 1.0
        if len(stem) > 2:  # a letter or two are inside anything
            best = max(best, 0.7 if starts else 0.3 if whole else 0.0)
    return best


def _is_edge(text: str, at: int) -> bool:
    return not (0 <= at < len(text) and text[at].isalnum() and text[at] < _UNSPACED_FROM)
