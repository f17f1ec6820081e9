"""Ranks the rows of the skill index for a query, by BM25."""

from collections import defaultdict

import apsw

# A body says much that is beside the point, so it is ranked apart, and counts for less.
WEIGHTS = {"heads": 1.0, "bodies": 0.3}
_FEW = 8
_COMMON_SHARE = 0.15


def ranked(db: apsw.Connection, terms: list[str], skills: int) -> list[tuple[int, float]]:
    """The rows that match, with their scores, best first. `skills` is how many there are in all."""
    scores: dict[int, float] = defaultdict(float)
    for table, weight in WEIGHTS.items():
        if match := " OR ".join(_telling(db, table, terms, skills)):
            sql = f"SELECT rowid, rank FROM {table} WHERE {table} MATCH ?"
            for row, score in db.execute(sql, (match,)):
                scores[row] -= weight * score
    return sorted(scores.items(), key=lambda pair: -pair[1])


def _telling(db: apsw.Connection, table: str, terms: list[str], skills: int) -> list[str]:
    """The rarest few terms, and any others that are not common in this catalog.

    In a long task, words that many skills share drown the few that matter, and cost the most time.
    """
    common = max(_FEW, int(skills * _COMMON_SHARE))
    sql = f"SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT {common + 1})"
    counts = {term: db.execute(sql, (term,)).get for term in terms}
    found = sorted(filter(counts.get, terms), key=counts.__getitem__)
    return [term for rank, term in enumerate(found) if rank < _FEW or counts[term] <= common]
