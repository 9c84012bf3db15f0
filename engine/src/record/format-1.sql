-- Contents by hash. Where `bytes` is null, the content is the file objects/<hash>.
CREATE TABLE blobs (
    hash BLOB NOT NULL UNIQUE,
    bytes BLOB
);

-- `parent` is the job or run that started this one, and `name` tells it from that parent's other runs.
-- `owner` names the lock file of the process that has it. Only owner, status, ended_ms, report and artifact change.
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    parent TEXT,
    name TEXT,
    owner TEXT NOT NULL,
    status TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    ended_ms INTEGER,
    terms TEXT NOT NULL,
    artifact TEXT NOT NULL DEFAULT '{}',
    report TEXT NOT NULL,
    UNIQUE (parent, name)
);
CREATE INDEX runs_by_kind ON runs (kind, seq);
CREATE INDEX runs_by_status ON runs (kind, status, seq);
CREATE INDEX runs_unfinished ON runs (seq) WHERE status IN ('running', 'interrupted', 'waiting');

-- Append-only. A run that is resumed finds each finished step by its key. `attempt` is set for answers alone.
CREATE TABLE steps (
    seq INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    ended_ms INTEGER NOT NULL,
    work_s REAL NOT NULL,
    wait_s REAL NOT NULL,
    attempt INTEGER,
    cost_usd REAL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    body TEXT NOT NULL,
    UNIQUE (run, key)
);

-- Work made of many runs: a batch, a study, a phoenix test.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    state TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    ended_ms INTEGER,
    plan TEXT NOT NULL,
    result TEXT
);
CREATE INDEX jobs_by_kind ON jobs (kind, seq);
CREATE INDEX jobs_unfinished ON jobs (seq) WHERE state IN ('running', 'interrupted');

-- Append-only facts of any other sort, by topic.
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX entries_by_key ON entries (topic, key, seq);
CREATE INDEX entries_by_topic ON entries (topic, seq);

-- Runs and jobs that `pipe stop` has asked their owners to end.
CREATE TABLE stops (id TEXT PRIMARY KEY);

-- The words by which a run is found: its task, signal, reason, blocks, changed paths, reply and failed checks.
CREATE VIEW run_texts AS
SELECT seq, kind, status, concat_ws(' ',
    report ->> 'task', report ->> 'reason', report -> 'blocks', report -> 'changed',
    substr(report ->> 'output', 1, 4000),
    coalesce((SELECT substr(CAST(bytes AS TEXT) ->> '$.value.signal', 1, 4000) FROM blobs WHERE hash = unhex(terms ->> 'task')),
             report ->> 'title'),
    (SELECT group_concat(concat_ws(' ', value ->> 'name', value ->> 'output'), ' ') FROM steps, json_each(body, '$.checks')
     WHERE run = runs.id AND steps.kind = 'gate' AND NOT value ->> 'passed')
) AS words FROM runs;
CREATE VIRTUAL TABLE run_words USING fts5 (kind, status, words, content = '', contentless_delete = 1, tokenize = 'porter unicode61');

-- The runs that `run_words` does not have as they now are.
CREATE TABLE unindexed_runs (seq INTEGER PRIMARY KEY);
CREATE TRIGGER run_started AFTER INSERT ON runs BEGIN
    INSERT OR IGNORE INTO unindexed_runs VALUES (new.seq);
END;
CREATE TRIGGER run_changed AFTER UPDATE OF status, report ON runs BEGIN
    INSERT OR IGNORE INTO unindexed_runs VALUES (new.seq);
END;
CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN
    INSERT OR IGNORE INTO unindexed_runs VALUES (old.seq);
END;
