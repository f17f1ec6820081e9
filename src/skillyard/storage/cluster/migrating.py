"""Makes or migrates the tables on PostgreSQL. Newcomers take turns, under a lock."""

from skillyard.storage.cluster.transactions import Raw
from skillyard.storage.dialect import POSTGRES
from skillyard.storage.faults import too_new
from skillyard.storage.schema import migrations

_LOCK = int.from_bytes(b"skillyrd")
# What SQLite keeps in its file's header, and in the kernel's locks.
_OWN_TABLES = b"""
    CREATE TABLE cluster (id TEXT NOT NULL, format INTEGER NOT NULL, has_bucket BOOLEAN NOT NULL);
    INSERT INTO cluster VALUES (right(gen_random_uuid()::text, 12), 0, false);
    CREATE TABLE holders (id TEXT PRIMARY KEY, expires_at TIMESTAMPTZ NOT NULL);
    CREATE TABLE holds (
        name TEXT COLLATE "C" PRIMARY KEY,
        holder TEXT NOT NULL REFERENCES holders ON DELETE CASCADE,
        ticket TEXT NOT NULL
    );
    CREATE INDEX holds_by_holder ON holds (holder);
"""


def migrate(raw: Raw) -> str:
    """Gives the cluster's id, which sets its blobs and its queue apart from any other's."""
    scripts = migrations(POSTGRES)
    with raw.transaction():
        raw.execute(b"SET LOCAL idle_in_transaction_session_timeout = '10s'")
        raw.execute(b"SELECT pg_advisory_xact_lock($1)", [_LOCK])
        if raw.execute(b"SELECT to_regclass('cluster')").fetchall() == [(None,)]:
            raw.execute(_OWN_TABLES)
        [(cluster_id, version)] = raw.execute(b"SELECT id, format FROM cluster")
        if version > len(scripts):
            raise too_new("The database", version, "name another one")
        for number, script in enumerate(scripts[version:], version + 1):
            raw.execute(f"{script} UPDATE cluster SET format = {number}".encode())
    return str(cluster_id)
