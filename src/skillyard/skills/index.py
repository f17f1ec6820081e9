"""A cache of what each SKILL.md says, with search ranked by BM25. It is safe to delete.

A file is read again only when its stamp changes. Each list of roots has a database of its own, so
one project's skills never affect another's ranking.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import apsw
import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.mcp import DECLARING_FILES
from skillyard.skills.discovery import SkillProblem, read_skill_file
from skillyard.skills.snapshot import sha256_of
from skillyard.skills.terms import indexable, query_terms

T = TypeVar("T")
# Raise it whenever a skill would be read or indexed differently: old caches are then not used.
_FORMAT = 5
_FTS = "text, content='', contentless_delete=1"
_WORDS = "unicode61 remove_diacritics 2 categories 'L* N* M*'"
_SCHEMA = f"""
    CREATE TABLE files (id INTEGER PRIMARY KEY, path UNIQUE, stamp, entry, sha256);
    CREATE TABLE derived (stamp, value);
    CREATE VIRTUAL TABLE heads USING fts5({_FTS}, tokenize="porter {_WORDS}");
    CREATE VIRTUAL TABLE unstemmed_heads USING fts5({_FTS}, tokenize="{_WORDS}");
    CREATE VIRTUAL TABLE bodies USING fts5({_FTS}, tokenize="porter {_WORDS}");
    INSERT INTO bodies (bodies, rank) VALUES ('hashsize', {8 << 20});  -- halves the first indexing
"""
_BATCH = 200  # parsing and indexing each run faster when they do not take turns at every file
# A body says much that is beside the point, so it is ranked apart, and counts for less.
# A word's beginning is looked for in unstemmed text: "configura" does not begin "configur".
_WEIGHTS = {"heads": 1.0, "unstemmed_heads": 0.5, "bodies": 0.3}
_FEW = 8
_COMMON_SHARE = 0.15


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A skill as the catalog knows it, before it is loaded."""

    name: str
    description: str
    file: str
    offered: bool
    warnings: tuple[str, ...]
    has_servers: bool
    """Whether it seemed to describe an MCP server when its SKILL.md was last read."""

    @property
    def path(self) -> str:
        return os.path.dirname(self.file)


class _Parsed(NamedTuple):
    entry: Entry
    stamp: str
    sha256: str
    texts: dict[str, str]


_ENTRY = msgspec.msgpack.Decoder(Entry)


class Index:
    def __init__(self, folder: Path, roots: Sequence[str], limits: Limits) -> None:
        key = repr((_FORMAT, list(roots), limits.skill_md_bytes)).encode(errors="replace")
        self._path = folder / f"{sha256_of(key)[:16]}.db"
        self._limits = limits
        self._files: list[str] = []

    def refresh(self, files: Iterable[str]) -> list[Entry | SkillProblem]:
        """Make the index hold just `files`, and return the entry or problem of each."""
        self._files = list(files)
        return self._with_database(self._update)

    def refresh_and_derive(
        self,
        files: Iterable[str],
        inputs: Iterable[Path],
        derive: Callable[[list[Entry], dict[str, str]], bytes],
    ) -> tuple[list[Entry | SkillProblem], bytes]:
        """Refresh, and also return what `derive` makes of the entries and their files' hashes.

        That is cached until one of the entries, or of the files in `inputs`, changes.
        """
        self._files = list(files)
        stamp = ascii([(str(path), file_stamp(path)) for path in inputs])

        def work(db: apsw.Connection) -> tuple[list[Entry | SkillProblem], bytes]:
            found = self._update(db)
            value = db.execute("SELECT value FROM derived WHERE stamp = ?", (stamp,)).get
            if value is None:
                hashes = dict(db.execute("SELECT path, sha256 FROM files"))
                value = derive([each for each in found if isinstance(each, Entry)], hashes)
                db.execute(
                    "REPLACE INTO derived (rowid, stamp, value) VALUES (1, ?, ?)", (stamp, value)
                )
            return found, value

        return self._with_database(work)

    def search(self, query: str) -> list[tuple[str, float]]:
        """Return the files that match, with their scores, best first."""
        terms = _terms_by_table(query)

        def rank(db: apsw.Connection) -> list[tuple[str, float]]:
            if not db.execute("SELECT 1 FROM files LIMIT 1").get:  # deleted since the refresh
                self._update(db)
            paths = dict(db.execute("SELECT id, path FROM files"))
            return [(paths[row], score) for row, score in _ranked(db, terms, len(paths))]

        return self._with_database(rank)

    def _with_database(self, work: Callable[[apsw.Connection], T]) -> T:
        """Run `work` on the cache, or in memory if the cache is damaged or cannot be written."""
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            return _in_transaction(str(self._path), work)
        except (apsw.CorruptError, apsw.NotADBError):
            with suppress(OSError):
                self._path.unlink()
        except (apsw.Error, OSError):
            pass
        return _in_transaction(":memory:", work)

    def _update(self, db: apsw.Connection) -> list[Entry | SkillProblem]:
        rows = db.execute("SELECT path, id, stamp, entry FROM files")
        stale = {path: rest for path, *rest in rows}
        found: list[Entry | SkillProblem] = []
        fresh: list[_Parsed] = []
        for file in self._files:
            stamp = file_stamp(file)
            if file in stale and stale[file][1] == stamp:
                found.append(_ENTRY.decode(stale.pop(file)[2]))
                continue
            if file in stale:
                _delete(db, stale.pop(file)[0])
            try:
                fresh.append(self._read(file, stamp))
                found.append(fresh[-1].entry)
            except SkillyardError as error:
                found.append(SkillProblem(os.path.dirname(file), error.code, str(error)))
            if len(fresh) == _BATCH:
                _insert(db, fresh)
                fresh = []
        _insert(db, fresh)
        for row, _, _ in stale.values():
            _delete(db, row)
        if db.total_changes():
            db.execute("DELETE FROM derived")
        return found

    def _read(self, file: str, stamp: str) -> _Parsed:
        from skillyard.skills.skill import read_skill  # YAML is not imported until a file changes

        data = read_skill_file(file, self._limits.skill_md_bytes)
        skill = read_skill(data, os.path.basename(os.path.dirname(file)), self._limits)
        warnings = tuple(note.message for note in skill.notes)
        has_servers = describes_servers(os.path.dirname(file))
        entry = Entry(skill.name, skill.description, file, skill.offered, warnings, has_servers)
        return _Parsed(entry, stamp, sha256_of(data), _texts_by_table(entry, skill.instructions))


def _texts_by_table(entry: Entry, body: str = "") -> dict[str, str]:
    head = indexable(f"{entry.name} {entry.description}")
    return {"heads": head, "unstemmed_heads": head, "bodies": indexable(body)}


def _terms_by_table(query: str) -> dict[str, list[str]]:
    whole, beginnings = query_terms(query)
    return {"heads": whole, "unstemmed_heads": beginnings, "bodies": whole}


def _insert(db: apsw.Connection, skills: list[_Parsed]) -> None:
    for entry, stamp, sha256, texts in skills:
        values = (entry.file, stamp, msgspec.msgpack.encode(entry), sha256)
        # Not RETURNING: its savepoint would make FTS5 write out its buffer for every skill.
        db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", values)
        _insert_texts(db, db.last_insert_rowid(), texts)


def _insert_texts(db: apsw.Connection, row: int, texts: dict[str, str]) -> None:
    for table, text in texts.items():
        db.execute(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", (row, text))


def _in_transaction(database: str, work: Callable[[apsw.Connection], T]) -> T:
    with closing(apsw.Connection(database)) as db:
        db.set_busy_timeout(60_000)
        db.execute("BEGIN IMMEDIATE")
        if not db.table_exists("main", "files"):
            db.execute(_SCHEMA)
        outcome = work(db)
        db.execute("COMMIT")
        return outcome


def words_shared(entries: Sequence[Entry], query: str) -> dict[Entry, float]:
    """Weigh the query's words in the name and description of each entry. Nothing is cached."""

    def count(db: apsw.Connection) -> dict[Entry, float]:
        for row, entry in enumerate(entries):
            _insert_texts(db, row, _texts_by_table(entry))
        shared: dict[Entry, float] = defaultdict(float)
        for table, terms in _terms_by_table(query).items():
            for term in terms:
                for (row,) in db.execute(f"SELECT rowid FROM {table}(?)", (term,)):
                    shared[entries[row]] += _WEIGHTS[table]
        return shared

    return _in_transaction(":memory:", count) if entries else {}


def describes_servers(folder: str) -> bool:
    """Whether a skill has a file that may describe an MCP server, without parsing it."""
    for path in filter(os.path.isfile, (f"{folder}/{name}" for name in DECLARING_FILES)):
        with suppress(OSError), open(path, "rb") as file:
            if path.endswith(".json") or b"mcp" in file.read(1 << 16):
                return True
    return False


def file_stamp(file: str | Path) -> str:
    """Return text that changes when a file does, even if its modification time is set back."""
    try:
        stat = os.stat(file)
    except OSError:
        return ""
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _delete(db: apsw.Connection, row: int) -> None:
    for table in ("files", *_WEIGHTS):
        db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))


def _ranked(
    db: apsw.Connection, terms: dict[str, list[str]], skills: int
) -> list[tuple[int, float]]:
    """Score the rows that match, best first. `skills` is how many there are in all."""
    scores: dict[int, float] = defaultdict(float)
    for table, weight in _WEIGHTS.items():
        if match := " OR ".join(_distinctive(db, table, terms[table], skills)):
            sql = f"SELECT rowid, rank FROM {table} WHERE {table} MATCH ?"
            for row, score in db.execute(sql, (match,)):
                scores[row] -= weight * score
    return sorted(scores.items(), key=lambda pair: -pair[1])


def _distinctive(db: apsw.Connection, table: str, terms: list[str], skills: int) -> list[str]:
    """Pick the rarest few terms, and any others that are not common in this catalog.

    In a long task, words that many skills share drown the few that matter, and cost the most time.
    """
    common = max(_FEW, int(skills * _COMMON_SHARE))
    sql = f"SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT {common + 1})"
    counts = {term: db.execute(sql, (term,)).get for term in terms}
    found = sorted(filter(counts.get, terms), key=counts.__getitem__)
    return [term for rank, term in enumerate(found) if rank < _FEW or counts[term] <= common]
