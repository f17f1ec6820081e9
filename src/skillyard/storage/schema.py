"""The tables. A released migration is never edited: a change is a new one at the end."""

MIGRATIONS = (
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        fence BIGINT NOT NULL,  -- rises with each new owner; every append checks it
        created_at BIGINT NOT NULL
    );

    -- Every column is derived from the run's events, in the transaction that appends them.
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,  -- the order of creation, which clocks cannot give
        id TEXT NOT NULL UNIQUE,
        scope TEXT NOT NULL,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        kind TEXT NOT NULL,
        title TEXT NOT NULL,
        project TEXT NOT NULL,
        status TEXT NOT NULL,
        last_seq BIGINT NOT NULL,
        created_at BIGINT NOT NULL,
        updated_at BIGINT NOT NULL
    );
    CREATE INDEX runs_by_scope ON runs (scope, number);
    CREATE INDEX runs_by_session ON runs (session_id, number);

    CREATE TABLE events (
        run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
        seq BIGINT NOT NULL,
        scope TEXT NOT NULL,
        at BIGINT NOT NULL,
        v INTEGER NOT NULL,
        type TEXT NOT NULL,
        step TEXT,
        data TEXT,  -- JSON; or, when that is large, NULL, and it is in this blob:
        blob TEXT,
        PRIMARY KEY (run, seq)
    );
    CREATE INDEX artifacts ON events (scope, data) WHERE type = 'artifact.stored';

    -- Written without the lease, for the run's owner to notice.
    CREATE TABLE cancellations (
        run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
        scope TEXT NOT NULL
    );
    """,
)
