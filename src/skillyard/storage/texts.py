"""The texts by which a search finds runs and sessions: tasks, answers, titles and messages."""

import unicodedata

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import RunEnded, RunStarted
from skillyard.core.text import well_formed
from skillyard.storage.database import Connection

_KEPT_CHARS = 10_000
_SEARCH_CHARS = 200


def add(db: Connection, session_id: str, run_id: str, text: str) -> None:
    if text:
        row = (session_id, run_id, _folded(text[:_KEPT_CHARS]))
        db.execute("INSERT INTO texts VALUES (?, ?, ?)", row)


def add_fact(db: Connection, session_id: str, run_id: str, fact: object) -> None:
    """Index a run's task or its answer. Any other fact is ignored."""
    match fact:
        case RunStarted(job=job):
            add(db, session_id, run_id, job.title)
        case RunEnded(output=str(text)):
            add(db, session_id, run_id, text)
        case RunEnded(output=value) if value is not None:
            add(db, session_id, run_id, msgspec.json.encode(value).decode())


def having(search: str, whose: str) -> tuple[str, list[str]]:
    """Return a clause for having every word of `search`, and its parameters.

    `whose` is the test that ties a row of `texts` to what is being listed.
    """
    if len(search) > _SEARCH_CHARS:
        message = f"The search is longer than {_SEARCH_CHARS} characters."
        raise bad_input("usage", message, "Give a few words.")
    words = _folded(well_formed(search)).translate({ord(c): f"!{c}" for c in "!%_"}).split()
    test = f" AND EXISTS (SELECT 1 FROM texts WHERE {whose} AND folded LIKE ? ESCAPE '!')"
    return test * len(words), [f"%{word}%" for word in words]


def _folded(text: str) -> str:
    """Fold case here, since the databases do so only for ASCII. Neither searches past a NUL."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")
