"""The store's format. Once released, a step never changes; a new one is appended."""

MIGRATIONS = [
    """
    CREATE TABLE runs (
        id TEXT NOT NULL UNIQUE,
        parent TEXT,
        root TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        title TEXT NOT NULL,
        cwd TEXT NOT NULL,
        agent TEXT,
        profile TEXT,
        model TEXT,
        owner TEXT NOT NULL,
        -- The working tree that it may write to, and who shares that right.
        claim TEXT,
        holder TEXT,
        state TEXT NOT NULL,
        reason TEXT,
        created REAL NOT NULL,
        started REAL,
        finished REAL,
        -- Totals, which include every descendant's. A null cost is unknown.
        turns INTEGER NOT NULL DEFAULT 0,
        input INTEGER NOT NULL DEFAULT 0,
        output INTEGER NOT NULL DEFAULT 0,
        cache_read INTEGER NOT NULL DEFAULT 0,
        cache_write INTEGER NOT NULL DEFAULT 0,
        cost REAL DEFAULT 0,
        seq INTEGER PRIMARY KEY
    );
    CREATE INDEX runs_by_parent ON runs (parent);
    CREATE INDEX runs_by_root ON runs (root);
    CREATE INDEX runs_by_agent ON runs (agent);
    CREATE INDEX live_runs ON runs (owner) WHERE finished IS NULL;
    CREATE INDEX claims ON runs (finished) WHERE claim IS NOT NULL;
    CREATE TABLE chores (run TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (run, owner));

    -- Large values stand apart, so that counting a turn rewrites only a small row.
    CREATE TABLE specs (run TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE reports (run TEXT PRIMARY KEY, body TEXT NOT NULL);

    CREATE TABLE messages (
        seq INTEGER PRIMARY KEY,
        agent TEXT NOT NULL,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX messages_by_agent ON messages (agent);
    """,
]
