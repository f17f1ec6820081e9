"""A cache of what each SKILL.md says, with full-text search. It is safe to delete.

A file is read again only when its size or times change. Each list of roots has a database of its
own, so one project's skills never sway another's ranking.

Ranks the rows of the skill index for a query, by BM25.
"""

import hashlib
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
from skillyard.skills.discovery import SkillProblem, read_skill_file
from skillyard.skills.terms import indexable, query_terms

T = TypeVar("T")
# Raise it whenever a skill would be read or indexed differently: old caches are then not used.
_FORMAT = 3
_FTS = """content='', contentless_delete=1,
    tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'" """
_SCHEMA = f"""
    CREATE TABLE files (id INTEGER PRIMARY KEY, path UNIQUE, stamp, entry, sha256);
    CREATE TABLE derived (stamp, value);
    CREATE VIRTUAL TABLE heads USING fts5(text, {_FTS});
    CREATE VIRTUAL TABLE bodies USING fts5(text, {_FTS});
    INSERT INTO bodies (bodies, rank) VALUES ('hashsize', {8 << 20});  -- halves the first indexing
"""
_BATCH = 200  # parsing and indexing each run faster when they do not take turns at every file
# A body says much that is beside the point, so it is ranked apart, and counts for less.
WEIGHTS = {"heads": 1.0, "bodies": 0.3}
_FEW = 8
_COMMON_SHARE = 0.15


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A skill as the catalog knows it, before it is loaded."""

    name: str
    description: str
    file: str
    offered: bool
    warnings: tuple[str, ...]

    @property
    def path(self) -> str:
        return os.path.dirname(self.file)


class _Read(NamedTuple):
    entry: Entry
    stamp: str
    sha256: str
    texts: dict[str, str]


_ENTRY = msgspec.msgpack.Decoder(Entry)


class Index:
    def __init__(self, folder: Path, roots: Sequence[str], limits: Limits) -> None:
        key = repr((_FORMAT, list(roots), limits.skill_md_bytes)).encode(errors="replace")
        self._path = folder / f"{hashlib.sha256(key).hexdigest()[:16]}.db"
        self._limits = limits
        self._files: list[str] = []

    def refresh(self, files: Iterable[str]) -> list[Entry | SkillProblem]:
        """Make the index hold just `files`, and say what each of them is, in order."""
        self._files = list(files)
        return self._using(self._update)

    def refresh_and_derive(
        self,
        files: Iterable[str],
        inputs: Iterable[Path],
        derive: Callable[[list[Entry], dict[str, str]], bytes],
    ) -> tuple[list[Entry | SkillProblem], bytes]:
        """Also what `derive` makes of the entries and their files' hashes.

        That is remembered until one of the entries, or of the files in `inputs`, changes.
        """
        self._files = list(files)
        stamp = ascii([(str(path), _stamp(str(path))) for path in inputs])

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

        return self._using(work)

    def search(self, query: str) -> list[tuple[str, float]]:
        """The files that match, with their scores, best first."""
        terms = query_terms(query)

        def rank(db: apsw.Connection) -> list[tuple[str, float]]:
            if not db.execute("SELECT 1 FROM files LIMIT 1").get:  # deleted since the refresh
                self._update(db)
            paths = dict(db.execute("SELECT id, path FROM files"))
            return [(paths[row], score) for row, score in ranked(db, terms, len(paths))]

        return self._using(rank)

    def _using(self, work: Callable[[apsw.Connection], T]) -> T:
        """A cache must never stop a run: a damaged or unwritable one is done without."""
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            return _within(str(self._path), work)
        except (apsw.CorruptError, apsw.NotADBError):
            with suppress(OSError):
                self._path.unlink()
        except (apsw.Error, OSError):
            pass
        return _within(":memory:", work)

    def _update(self, db: apsw.Connection) -> list[Entry | SkillProblem]:
        rows = db.execute("SELECT path, id, stamp, entry FROM files")
        stale = {path: rest for path, *rest in rows}
        found: list[Entry | SkillProblem] = []
        fresh: list[_Read] = []
        for file in self._files:
            stamp = _stamp(file)
            if file in stale and stale[file][1] == stamp:
                found.append(_ENTRY.decode(stale.pop(file)[2]))
                continue
            if file in stale:
                _forget(db, stale.pop(file)[0])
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
            _forget(db, row)
        if db.total_changes():
            db.execute("DELETE FROM derived")
        return found

    def _read(self, file: str, stamp: str) -> _Read:
        from skillyard.skills.skill import read_skill  # YAML is not imported until a file changes

        data = read_skill_file(file, self._limits.skill_md_bytes)
        skill = read_skill(data, os.path.basename(os.path.dirname(file)), self._limits)
        warnings = tuple(note.message for note in skill.notes)
        entry = Entry(skill.name, skill.description, file, skill.offered, warnings)
        head, body = indexable(f"{skill.name} {skill.description}"), indexable(skill.instructions)
        return _Read(
            entry, stamp, hashlib.sha256(data).hexdigest(), {"heads": head, "bodies": body}
        )


def _insert(db: apsw.Connection, skills: list[_Read]) -> None:
    for entry, stamp, sha256, texts in skills:
        values = (entry.file, stamp, msgspec.msgpack.encode(entry), sha256)
        # Not RETURNING: its savepoint would make FTS5 write out its buffer for every skill.
        db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", values)
        row = db.last_insert_rowid()
        for table, text in texts.items():
            db.execute(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", (row, text))


def _within(database: str, work: Callable[[apsw.Connection], T]) -> T:
    with closing(apsw.Connection(database)) as db:
        db.set_busy_timeout(60_000)
        db.execute("BEGIN IMMEDIATE")
        if not db.table_exists("main", "files"):
            db.execute(_SCHEMA)
        outcome = work(db)
        db.execute("COMMIT")
        return outcome


def _stamp(file: str) -> str:
    """The change time too, since an archive or a copy can set the modification time back."""
    try:
        stat = os.stat(file)
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _forget(db: apsw.Connection, row: int) -> None:
    for table in ("files", *WEIGHTS):
        db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))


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
