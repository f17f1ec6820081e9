"""The tables. A released migration is never edited: a change is a new one at the end."""

from skillyard.storage.database import Dialect

_MIGRATIONS = (
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        fence BIGINT NOT NULL,  -- rises with each new owner; every append checks it
        created_at BIGINT NOT NULL
    );

    -- Up to updated_at, it is derived from the run's events, in the transaction that appends them.
    CREATE TABLE runs (
        number {serial} PRIMARY KEY,  -- the order of creation, which clocks cannot give
        id TEXT NOT NULL UNIQUE,
        scope TEXT NOT NULL,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        bot TEXT NOT NULL,  -- or ''
        kind TEXT NOT NULL,
        title TEXT NOT NULL,
        project TEXT NOT NULL,
        status TEXT NOT NULL,
        background INTEGER NOT NULL,  -- whether it is the workers' to advance
        last_seq BIGINT NOT NULL,
        created_at BIGINT NOT NULL,
        updated_at BIGINT NOT NULL,
        dispatch_at BIGINT,  -- when to tell Temporal of it again; NULL if Temporal does not have it
        set_aside INTEGER NOT NULL DEFAULT 0  -- whether its bot's later runs may pass it
    );
    CREATE INDEX runs_by_scope ON runs (scope, number);
    CREATE INDEX runs_by_session ON runs (session_id, scope, number);
    CREATE INDEX runs_by_bot ON runs (scope, bot, number);
    CREATE INDEX runs_unfinished ON runs (scope, number)
        WHERE status IN ('queued', 'running', 'waiting');
    CREATE INDEX runs_undispatched ON runs (number)
        WHERE dispatch_at IS NULL AND background = 1 AND status IN ('queued', 'running');
    CREATE INDEX runs_dispatched ON runs (dispatch_at)
        WHERE dispatch_at IS NOT NULL AND status != 'waiting';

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
    CREATE INDEX artifacts ON events {any_length} (data) WHERE type = 'artifact.stored';

    -- Written without the lease, for the run's owner to notice.
    CREATE TABLE cancellations (
        run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
        scope TEXT NOT NULL
    );

    -- A bot's other rows do not refer to this one: they outlive it.
    CREATE TABLE bots (
        scope TEXT NOT NULL,
        name TEXT NOT NULL,
        sha256 TEXT NOT NULL,  -- of its manifest, which is a blob
        PRIMARY KEY (scope, name)
    );

    -- In a cluster: the blob that lists the files of each, as they were last saved.
    CREATE TABLE session_folders (
        session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        manifest TEXT NOT NULL
    );
    CREATE TABLE bot_folders (
        scope TEXT NOT NULL,
        bot TEXT NOT NULL,
        manifest TEXT NOT NULL,
        PRIMARY KEY (scope, bot)
    );

    CREATE TABLE memories (
        number {serial} PRIMARY KEY,  -- the order of saving; a changed memory gets a new one
        scope TEXT NOT NULL,
        bot TEXT NOT NULL,
        key TEXT NOT NULL,
        saved_at BIGINT NOT NULL,
        text TEXT NOT NULL,
        UNIQUE (scope, bot, key)
    );
    CREATE INDEX memories_by_age ON memories (scope, bot, number);
    {gram_table}

    CREATE TABLE schedules (
        scope TEXT NOT NULL,
        bot TEXT NOT NULL,
        id TEXT NOT NULL,
        plan TEXT NOT NULL,  -- JSON
        next_at BIGINT,  -- NULL once it has no time left
        paused TEXT NOT NULL,  -- why, or ''
        last_run TEXT,
        skipped BIGINT NOT NULL,
        PRIMARY KEY (scope, bot, id)
    );
    CREATE INDEX schedules_due ON schedules (next_at);

    -- Made with a scheduled run, and worked on once that has ended.
    CREATE TABLE deliveries (
        run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
        scope TEXT NOT NULL,
        attempts INTEGER NOT NULL,
        next_at BIGINT,  -- NULL once it is delivered or given up
        outcome TEXT NOT NULL
    );
    CREATE INDEX deliveries_due ON deliveries (next_at);

    CREATE TABLE tokens (
        id TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        name TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        sha256 TEXT NOT NULL UNIQUE
    );

    CREATE TABLE uploads (
        scope TEXT NOT NULL,
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        size BIGINT NOT NULL,
        sha256 TEXT NOT NULL,
        created_at BIGINT NOT NULL
    );
    """,
    """
    ALTER TABLE runs ADD COLUMN parent TEXT;  -- the eval that it is a part of
    CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
    ALTER TABLE runs ADD COLUMN chat_key TEXT;  -- what a chat client's later requests find it by
    CREATE INDEX runs_by_chat_key ON runs (scope, chat_key) WHERE chat_key IS NOT NULL;

    CREATE TABLE evals (
        number {serial} PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        scope TEXT NOT NULL,
        skill TEXT NOT NULL,
        model TEXT NOT NULL,
        planned BIGINT NOT NULL,  -- how many attempts
        created_at BIGINT NOT NULL,
        plan TEXT NOT NULL,  -- the blob that holds it
        blobs TEXT NOT NULL,  -- all that it needs, with spaces between them
        state TEXT NOT NULL,  -- JSON: what a resume may change
        queued INTEGER NOT NULL DEFAULT 0  -- whether it is the workers' to advance
    );
    CREATE INDEX evals_queued ON evals (scope, number) WHERE queued = 1;

    CREATE TABLE eval_grades (
        eval_id TEXT NOT NULL REFERENCES evals (id) ON DELETE CASCADE,
        scope TEXT NOT NULL,
        key TEXT NOT NULL,  -- the case, the arm and the attempt
        data TEXT NOT NULL,  -- JSON
        PRIMARY KEY (eval_id, key)
    );

    ALTER TABLE runs ADD COLUMN metadata TEXT NOT NULL DEFAULT '{{}}';  -- JSON, here and below
    ALTER TABLE memories ADD COLUMN metadata TEXT NOT NULL DEFAULT '{{}}';
    ALTER TABLE sessions ADD COLUMN metadata TEXT NOT NULL DEFAULT '{{}}';
    ALTER TABLE sessions ADD COLUMN title TEXT NOT NULL DEFAULT '';  -- '' for its first run's
    ALTER TABLE sessions ADD COLUMN bot TEXT NOT NULL DEFAULT '';
    -- Orders them by their last use. It is 0 while a lease has made the row and no run has begun.
    ALTER TABLE sessions ADD COLUMN used BIGINT NOT NULL DEFAULT 0;
    UPDATE sessions SET (used, bot) = (
        SELECT COALESCE(max(number), 0), COALESCE(max(runs.bot), '')
        FROM runs WHERE session_id = sessions.id
    );
    -- When a request last named it, which keeps `gc` from it until that request has its run.
    ALTER TABLE sessions ADD COLUMN asked_at BIGINT NOT NULL DEFAULT 0;
    CREATE INDEX sessions_by_use ON sessions (scope, used);
    CREATE INDEX sessions_by_bot ON sessions (scope, bot, used);

    -- The messages that were appended to a session without starting a run.
    CREATE TABLE messages (
        number {serial} PRIMARY KEY,
        scope TEXT NOT NULL,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        id TEXT NOT NULL,
        role TEXT NOT NULL,
        text TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        metadata TEXT NOT NULL
    );
    CREATE INDEX messages_by_session ON messages (session_id, number);

    ALTER TABLE schedules ADD COLUMN health TEXT NOT NULL DEFAULT '{{}}';  -- JSON
    -- The keys of the notices that its owner has had, sorted, with spaces between them.
    ALTER TABLE schedules ADD COLUMN told TEXT NOT NULL DEFAULT '';
    ALTER TABLE deliveries ADD COLUMN notice TEXT;  -- JSON, to be posted with the result

    ALTER TABLE tokens ADD COLUMN can_trust INTEGER NOT NULL DEFAULT 0;

    -- In a cluster, one row with what one machine keeps in trust.json.
    CREATE TABLE trust (id INTEGER PRIMARY KEY, data TEXT NOT NULL);

    -- What a search looks in: the start of each task, answer, title and message, in lower case.
    CREATE TABLE texts (
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        run_id TEXT NOT NULL,  -- or '', for the session's own
        folded TEXT NOT NULL
    );
    CREATE INDEX texts_by_run ON texts (session_id, run_id);
    INSERT INTO texts SELECT session_id, id, lower(title) FROM runs;

    -- The notices that are owed to a webhook by themselves.
    CREATE TABLE notice_deliveries (
        id TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        bot TEXT NOT NULL,
        schedule_id TEXT NOT NULL,
        notice TEXT NOT NULL,  -- JSON
        created_at BIGINT NOT NULL,
        attempts INTEGER NOT NULL,
        next_at BIGINT NOT NULL,
        FOREIGN KEY (scope, bot, schedule_id) REFERENCES schedules ON DELETE CASCADE
    );

    -- Sums of model calls. They refer to no run, and are never deleted.
    CREATE TABLE spending (
        scope TEXT NOT NULL,
        day TEXT NOT NULL,  -- YYYY-MM-DD, in UTC
        sha256 TEXT NOT NULL,  -- of the next two, which may be too long for an index
        model TEXT NOT NULL,
        skills TEXT NOT NULL,  -- JSON
        calls BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cached_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        cost_usd DOUBLE PRECISION NOT NULL,  -- of all but the unpriced calls
        unpriced_calls BIGINT NOT NULL,
        PRIMARY KEY (scope, day, sha256)
    );
    -- The sessions whose calls of format 1 are not yet in those sums.
    CREATE TABLE unbilled (session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE);
    INSERT INTO unbilled SELECT id FROM sessions;

    ALTER TABLE runs ADD COLUMN due_at BIGINT;  -- of a run that is put off
    CREATE INDEX runs_unfinished_by_session ON runs (session_id, scope, number)
        WHERE status IN ('queued', 'running', 'waiting');
    """,
)


def migrations(dialect: Dialect) -> list[str]:
    """Return the scripts for one kind of database. The one at index N makes format N + 1."""
    spelled = (script.replace(" TEXT", " {text}") for script in _MIGRATIONS)
    return [script.format_map(dialect._asdict()) for script in spelled]
