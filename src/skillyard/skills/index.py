"""A cache of what each SKILL.md says, with search ranked by BM25. It is safe to delete.

A stamp is a digest of a file's or a folder's `stat`. A SKILL.md is read again only when its stamp
changes, and if no stamp at all has changed, the last scan's result is used whole. Each list of
roots has a database of its own, so one project's skills never affect another's ranking.
"""

import os
import time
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
from skillyard.skills.discovery import SkillProblem, Walk, discover, read_skill_file
from skillyard.skills.snapshot import sha256_of
from skillyard.skills.terms import indexable, query_terms

T = TypeVar("T")
# Raise it whenever a skill would be read or indexed differently: old caches are then not used.
_FORMAT = 6
SETTLED_NS = 2 * 10**9
"""How old every change must be for a scan to be saved.

A second change within one tick of the file system's clock leaves the same stamp. FAT's is 2 s.
"""
_MAY_PASS = ("unreadable", "link_outside")  # problems that can end with no change to a stamp
_FTS = "text, content='', contentless_delete=1"
_WORDS = "unicode61 remove_diacritics 2 categories 'L* N* M*'"
_SCHEMA = f"""
    CREATE TABLE files (id INTEGER PRIMARY KEY, path UNIQUE, stamp, entry, sha256);
    CREATE TABLE last_scan (inputs, walk, stamps, result);
    CREATE VIRTUAL TABLE heads USING fts5({_FTS}, tokenize="porter {_WORDS}");
    CREATE VIRTUAL TABLE unstemmed_heads USING fts5({_FTS}, tokenize="{_WORDS}");
    CREATE VIRTUAL TABLE bodies USING fts5({_FTS}, tokenize="porter {_WORDS}");
    INSERT INTO bodies (bodies, rank) VALUES ('hashsize', {8 << 20});  -- halves the first indexing
"""
_BATCH = 200  # parsing and indexing each run faster when they do not take turns at every file
# A "head" is a name and a description. A body is less to the point, so it counts for less.
# A prefix is looked for in unstemmed text: "configura" does not begin "configur".
_WEIGHTS = {"heads": 1.0, "unstemmed_heads": 0.5, "bodies": 0.3}
_FEWEST_TERMS = 8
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
    stamp: int
    sha256: str
    texts: dict[str, str]


_ENTRY = msgspec.msgpack.Decoder(Entry)
_encode = msgspec.msgpack.encode


class Index:
    """The cache of one list of roots. All methods block."""

    def __init__(self, folder: Path, roots: Sequence[str], limits: Limits) -> None:
        key = repr((_FORMAT, list(roots), limits.skill_md_bytes)).encode(errors="replace")
        self._path = folder / f"{sha256_of(key)[:16]}.db"
        self._roots, self._limits = roots, limits
        self._files: list[str] = []

    def refresh(self, files: Iterable[str]) -> list[Entry | SkillProblem]:
        """Make the index hold just `files`, and return the entry or problem of each."""
        self._files = list(files)
        return self._with_database(self._update)

    def scan(
        self,
        inputs: Sequence[str],
        kind: type[T],
        summarise: Callable[[list[Entry | SkillProblem], dict[str, str]], T],
    ) -> T:
        """Index the skills under the roots, and return what `summarise` makes of them.

        It gets each entry or problem, and the SHA-256 of each SKILL.md. Its result is reused until
        something under the roots changes, or one of the other files that it reads, its `inputs`.
        """

        def reuse(db: apsw.Connection) -> T | None:
            sql = "SELECT walk, stamps, result FROM last_scan WHERE inputs = ?"
            for encoded, stamps, result in db.execute(sql, (ascii(inputs),)):
                walk = msgspec.msgpack.decode(encoded, type=Walk)
                if _stamps(walk, inputs) == stamps and walk.has_same_targets():
                    self._files = walk.files
                    return msgspec.msgpack.decode(result, type=kind)
            return None

        def scan_again(db: apsw.Connection) -> T:
            settled, walk = time.time_ns() - SETTLED_NS, discover(self._roots)
            self._files = walk.files
            found = [*walk.problems, *self._update(db)]
            result = summarise(found, dict(db.execute("SELECT path, sha256 FROM files")))
            stamps = _stamps(walk, inputs)
            may_pass = any(isinstance(p, SkillProblem) and p.code in _MAY_PASS for p in found)
            if not may_pass and _last_change(walk, inputs) < settled:
                with suppress(UnicodeError):  # a folder's name is not UTF-8
                    row = ascii(inputs), _encode(walk), stamps, _encode(result)
                    db.execute("DELETE FROM last_scan")
                    db.execute("INSERT INTO last_scan VALUES (?, ?, ?, ?)", row)
            return result

        return self._with_database(lambda db: reuse(db) or scan_again(db))

    def search(self, query: str) -> dict[str, float]:
        """Return the score of each file that matches. Higher is better."""
        terms = _terms_by_table(query)

        def score(db: apsw.Connection) -> dict[str, float]:
            if not db.execute("SELECT 1 FROM files LIMIT 1").get:  # deleted since the refresh
                self._update(db)
            paths = dict(db.execute("SELECT id, path FROM files"))
            scores: dict[str, float] = defaultdict(float)
            for table, weight in _WEIGHTS.items():
                if match := " OR ".join(_distinctive(db, table, terms[table], len(paths))):
                    for row, rank in db.execute(f"SELECT rowid, rank FROM {table}(?)", (match,)):
                        scores[paths[row]] -= weight * rank
            return scores

        return self._with_database(score)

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
            db.execute("DELETE FROM last_scan")
        return found

    def _read(self, file: str, stamp: int) -> _Parsed:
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
    whole, prefixes = query_terms(query)
    return {"heads": whole, "unstemmed_heads": prefixes, "bodies": whole}


def _insert(db: apsw.Connection, skills: list[_Parsed]) -> None:
    for entry, stamp, sha256, texts in skills:
        values = (entry.file, stamp, _encode(entry), sha256)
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
    """Score entries that are not in any index, by the query's words in their heads."""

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


def file_stamp(file: str | Path) -> int:
    """Return a number that changes when a file does, even if its modification time is set back."""
    try:
        stat = os.stat(file)
    except OSError:
        return 0
    return hash((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _stamps(walk: Walk, inputs: Sequence[str]) -> bytes:
    """Stamp all that a scan depends on. A folder's stamp changes when it gains or loses a name."""
    return _encode([*map(file_stamp, (*walk.folders, *walk.files, *inputs))])


def _last_change(walk: Walk, inputs: Sequence[str]) -> int:
    latest = 0
    for path in (*walk.folders, *walk.files, *inputs):
        with suppress(OSError):
            latest = max(latest, os.stat(path).st_ctime_ns)
    return latest


def _delete(db: apsw.Connection, row: int) -> None:
    for table in ("files", *_WEIGHTS):
        db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))


def _distinctive(db: apsw.Connection, table: str, terms: list[str], skills: int) -> list[str]:
    """Pick the rarest few terms, and any others that are not common in this catalog.

    In a long task, words that many skills share drown the few that matter, and cost the most time.
    """
    common = max(_FEWEST_TERMS, int(skills * _COMMON_SHARE))
    sql = f"SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT {common + 1})"
    counts = {term: db.execute(sql, (term,)).get for term in terms}
    found = sorted(filter(counts.get, terms), key=counts.__getitem__)
    return found[:_FEWEST_TERMS] + [t for t in found[_FEWEST_TERMS:] if counts[t] <= common]
