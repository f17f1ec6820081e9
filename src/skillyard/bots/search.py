"""Finds a bot's memories for a query, the best first, in a time that hardly grows with them.

The index gives the newest few candidates for each term. The likeliest of those are read and
ranked; any other matches follow them, and are read only if the caller goes on that far.
"""

import heapq
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import msgspec

from skillyard.core.text import well_formed
from skillyard.skills.terms import query_words
from skillyard.storage import memories
from skillyard.storage.database import Connection
from skillyard.storage.memories import Row, Wanted, at_start, fold

_DEPTH = 200  # candidates for each term
_TOGETHER = 4  # of the rarest terms are also looked up together
_RANKED = 200
_RANKED_CHARS = 300_000
_END_CHARS = 1_500  # a long task says what it wants at its start or its end; the rest is material
_PHRASE_CHARS = 300
_MOST_TERMS = 20
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<!s)s)$|(?<=[a-z]{4})[ey]$")
_UNSPACED_FROM = "\u0e00"  # from Thai on, scripts often put no spaces between words


class Search:
    def __init__(self, db: Connection, scope: str, bot: str, query: str) -> None:
        self._where = (db, scope, bot)
        self._given = well_formed(query).strip()
        self.query = parse(query)
        self.total = memories.rough_count(db, scope, bot)
        forms = {stem: _forms(stem, word) for stem, word in self.query.terms.items()}
        self._found: dict[Wanted, list[int]] = {}
        self._odds: dict[int, float] = defaultdict(float)
        self._weights: dict[str, float] = {}
        for stem, pieces in forms.items():
            numbers = self._find(tuple((piece,) for piece in pieces))
            self._weights[stem] = self._weight(numbers)
            self._favour(numbers, self._weights[stem])
        # An old memory that has all the terms may be among the newest for none of them.
        found = filter(self._weights.get, forms)
        rarest = heapq.nlargest(_TOGETHER, found, self._weights.__getitem__)
        together = tuple(stem if forms[stem][1:] else forms[stem][0] for stem in rarest)
        for numbers in (self._look_up((together,)), self._find(((self.query.phrase,),))):
            self._favour(numbers, sum(self._weights.values()) + 1)

    def __iter__(self) -> Iterator[Row]:
        """Yield every match, the ranked ones first."""
        older = heapq.merge(*map(self._older_than_found, self._found), reverse=True)
        rows = self._read(chain(self._likeliest(), older))
        yield from self._ranked(rows)
        yield from filter(self._score, rows)

    def best(self) -> list[Row]:
        """Return only the ranked matches, which takes a bounded amount of reading."""
        return self._ranked(self._read(self._likeliest()))

    def _ranked(self, rows: Iterator[Row]) -> list[Row]:
        """Take from `rows` as many as can be ranked, and return the matches, best first."""
        scored, room = [], _RANKED_CHARS
        for row in islice(rows, _RANKED):
            scored.append((math.inf if row.key == self._given else self._score(row), row))
            if (room := room - len(row.text)) < 0:
                break
        return [row for score, row in sorted(scored, reverse=True) if score]

    def _find(self, wanted: Wanted) -> list[int]:
        """Look up the newest candidates, and keep them so that older ones can follow."""
        if wanted not in self._found:
            self._found[wanted] = self._look_up(wanted)
        return self._found[wanted]

    def _look_up(self, wanted: Wanted, before: int = memories.END) -> list[int]:
        return memories.candidates(*self._where, wanted, _DEPTH, before)

    def _weight(self, numbers: list[int]) -> float:
        """Weigh a term by its rarity. If its list was cut short, estimate that from the gaps."""
        share = len(numbers) / max(self.total, 1)
        if len(numbers) == _DEPTH:
            share = max(share, _DEPTH / (numbers[0] - numbers[-1] + 1))
        return math.log(1 + 1 / share) if numbers else 0.0

    def _favour(self, numbers: list[int], weight: float) -> None:
        for number in numbers:
            self._odds[number] += weight

    def _likeliest(self) -> list[int]:
        return sorted(self._odds, key=lambda number: (-self._odds[number], -number))

    def _older_than_found(self, wanted: Wanted) -> Iterator[int]:
        numbers = self._found[wanted]
        while len(numbers) == _DEPTH:
            yield from (numbers := self._look_up(wanted, numbers[-1]))

    def _read(self, numbers: Iterable[int]) -> Iterator[Row]:
        """Yield each memory once. One whose key is the query comes first."""
        seen = set()
        if named := memories.by_key(*self._where, self._given):
            seen.add(named.number)
            yield named
        for number in numbers:
            if number not in seen and (row := memories.by_number(*self._where, number)):
                seen.add(number)
                yield row

    def _score(self, row: Row) -> float:
        """Rate a memory. The score is above 0 if it holds the phrase or a term."""
        key, text, total = fold(row.key), fold(row.text), 0.0
        both = f"{key} {text}"
        for stem, weight in self._weights.items():
            if stem in both:
                word = self.query.terms[stem]
                total += weight * max(1.5 * _fit(stem, word, key), _fit(stem, word, text))
        if self.query.phrase and self.query.phrase in both:
            total += 0.5 * sum(self._weights.values()) + 1
        # A long text holds many words by chance.
        return total / math.pow(1 + len(text) / 500, 0.25)


class Query(msgspec.Struct, frozen=True):
    phrase: str
    """The whole query, folded, or "" if it is too long to be meant word for word."""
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


def _forms(stem: str, word: str) -> tuple[str, ...]:
    """Return the pieces by which the index finds a term, but none that `_fit` would rate 0."""
    if len(stem) <= 2:
        return (at_start(stem),)
    return (word,) if stem == word else (word, at_start(stem))


def excerpt(query: Query, text: str, width: int) -> str:
    """Return the `width` characters of `text` that have the most of the query."""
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
    return query_words(folded) + symbols


def _stem(word: str) -> str:
    """Return the start that an English word shares with its other forms."""
    stem = _ENDING.sub("", word)
    doubled = word.endswith(("ing", "ed")) and 3 < len(stem) < len(word) and stem[-1] == stem[-2]
    return stem[:-1] if doubled else stem


def _fit(stem: str, word: str, text: str) -> float:
    """Rate a term's best match: a whole word, then the start of one, then its inside."""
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
