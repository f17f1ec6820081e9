"""Finds a bot's memories for a query, the best first, in a time that hardly grows with them.

The index gives the newest few candidates for each term. The likeliest of those are read and
ranked; any other matches follow them, and are read only if the caller goes on that far.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from skillyard.assistant import matching
from skillyard.core.text import well_formed
from skillyard.storage import memories
from skillyard.storage.database import Connection
from skillyard.storage.memories import Row, Wanted

_DEPTH = 200  # candidates for each term
_TOGETHER = 4  # terms, the rarest
_RANKED = 200
_RANKED_CHARS = 300_000


class Search:
    def __init__(self, db: Connection, scope: str, bot: str, query: str) -> None:
        self._where = (db, scope, bot)
        self._given = well_formed(query).strip()
        self.query = matching.parse(query)
        self.total = memories.rough_count(db, scope, bot)
        forms = {stem: matching.forms(stem, word) for stem, word in self.query.terms.items()}
        self._found: dict[Wanted, list[int]] = {}
        self._odds: dict[int, float] = defaultdict(float)
        self._weights: dict[str, float] = {}
        for stem, pieces in forms.items():
            numbers = self._find(tuple((piece,) for piece in pieces))
            self._weights[stem] = self._weight(numbers)
            self._favour(numbers, self._weights[stem])
        # An old memory that has all the terms may be among the newest for none of them.
        rarest = heapq.nlargest(
            _TOGETHER, filter(self._weights.get, forms), self._weights.__getitem__
        )
        together = tuple(stem if forms[stem][1:] else forms[stem][0] for stem in rarest)
        for numbers in (self._look_up((together,)), self._find(((self.query.phrase,),))):
            self._favour(numbers, sum(self._weights.values()) + 1)

    def __iter__(self) -> Iterator[Row]:
        """Every match."""
        rows = self._read(chain(self._likeliest(), self._older()))
        yield from self._ranked(rows)
        yield from filter(self._score, rows)

    def best(self) -> list[Row]:
        """The ranked matches alone, for which only so much is read."""
        return self._ranked(self._read(self._likeliest()))

    def _ranked(self, rows: Iterator[Row]) -> list[Row]:
        """Takes from `rows` as many as can be ranked."""
        scored, room = [], _RANKED_CHARS
        for row in islice(rows, _RANKED):
            scored.append((math.inf if row.key == self._given else self._score(row), row))
            if (room := room - len(row.text)) < 0:
                break
        return [row for score, row in sorted(scored, reverse=True) if score]

    def _find(self, wanted: Wanted) -> list[int]:
        """Looks it up, and keeps the place for reading on."""
        if wanted not in self._found:
            self._found[wanted] = self._look_up(wanted)
        return self._found[wanted]

    def _look_up(self, wanted: Wanted, before: int = memories.END) -> list[int]:
        return memories.candidates(*self._where, wanted, _DEPTH, before)

    def _weight(self, numbers: list[int]) -> float:
        """The rarer the more. A list that was cut short tells by how thickly its numbers lie."""
        share = len(numbers) / max(self.total, 1)
        if len(numbers) == _DEPTH:
            share = max(share, _DEPTH / (numbers[0] - numbers[-1] + 1))
        return math.log(1 + 1 / share) if numbers else 0.0

    def _favour(self, numbers: list[int], weight: float) -> None:
        for number in numbers:
            self._odds[number] += weight

    def _likeliest(self) -> list[int]:
        return sorted(self._odds, key=lambda number: (-self._odds[number], -number))

    def _older(self) -> Iterator[int]:
        yield from heapq.merge(*map(self._beyond, self._found), reverse=True)

    def _beyond(self, wanted: Wanted) -> Iterator[int]:
        numbers = self._found[wanted]
        while len(numbers) == _DEPTH:
            yield from (numbers := self._look_up(wanted, numbers[-1]))

    def _read(self, numbers: Iterable[int]) -> Iterator[Row]:
        """The one whose key was given comes first."""
        seen = set()
        if named := memories.by_key(*self._where, self._given):
            seen.add(named.number)
            yield named
        for number in numbers:
            if number not in seen and (row := memories.by_number(*self._where, number)):
                seen.add(number)
                yield row

    def _score(self, row: Row) -> float:
        return matching.score(self.query, self._weights, row.key, row.text)
