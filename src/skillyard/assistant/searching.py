"""Finds a bot's memories for a query, the best first, in a time that hardly grows with them.

The index gives the newest few candidates for each term. The likeliest of those are read and
ranked; any other matches follow them, and are read only if the caller goes on that far.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from skillyard.assistant import matching
from skillyard.core.text import well_formed
from skillyard.storage import memories
from skillyard.storage.database import Connection
from skillyard.storage.memories import Row

_LOOKED_UP = 32  # terms
_DEPTH = 200  # candidates for each
_RANKED = 300
_RANKED_CHARS = 300_000


class Search:
    def __init__(self, db: Connection, scope: str, bot: str, query: str) -> None:
        self._where = (db, scope, bot)
        self._given = well_formed(query).strip()
        self.query = matching.parse(query)
        self.total = memories.count(db, scope, bot)
        stems = list(self.query.terms)
        self._found = {stem: self._look_up(stem) for stem in stems[:_LOOKED_UP]}
        # An old memory that has all the terms may be among the newest for none of them.
        together = " ".join(stem for stem, numbers in self._found.items() if numbers)
        for words in (together, self.query.phrase):
            if words not in self._found:
                self._found[words] = self._look_up(words)
        self._weights = {stem: self._weight(self._found.get(stem)) for stem in stems}

    def __iter__(self) -> Iterator[Row]:
        named = memories.by_key(*self._where, self._given)
        if named:
            yield named
        rows = self._read(chain(self._likeliest(), self._older()), named)
        best, room = [], _RANKED_CHARS
        for row in islice(rows, _RANKED):
            best.append((self._score(row), row))
            if (room := room - len(row.text)) < 0:
                break
        yield from (row for score, row in sorted(best, reverse=True) if score)
        yield from filter(self._score, rows)

    def _look_up(self, words: str, before: int = memories.END) -> list[int]:
        return memories.candidates(*self._where, words, _DEPTH, before)

    def _weight(self, numbers: list[int] | None) -> float:
        """The rarer the more. A list that was cut short tells by how thickly its numbers lie."""
        if numbers is None:
            return 1.0
        share = len(numbers) / max(self.total, 1)
        if len(numbers) == _DEPTH:
            share = max(share, _DEPTH / (numbers[0] - numbers[-1] + 1))
        return math.log(1 + 1 / share) if numbers else 0.0

    def _likeliest(self) -> list[int]:
        odds: dict[int, float] = defaultdict(float)
        everything = sum(self._weights.values()) + 1
        for words, numbers in self._found.items():
            for number in numbers:
                odds[number] += self._weights.get(words, everything)
        return sorted(odds, key=lambda number: (-odds[number], -number))

    def _older(self) -> Iterator[int]:
        yield from heapq.merge(*map(self._beyond, self._found), reverse=True)

    def _beyond(self, words: str) -> Iterator[int]:
        numbers = self._found[words]
        while len(numbers) == _DEPTH:
            yield from (numbers := self._look_up(words, numbers[-1]))

    def _read(self, numbers: Iterator[int], but: Row | None) -> Iterator[Row]:
        seen = {but.number} if but else set()
        for number in numbers:
            if number not in seen and (row := memories.by_number(*self._where, number)):
                seen.add(number)
                yield row

    def _score(self, row: Row) -> float:
        return matching.score(self.query, self._weights, row.key, row.text)
