-- Adaptive state, append-only: each row is one version of what a block keeps under a key. A null `text` retires it.
-- `restores` is the number of the version that a rollback brought back. `terms` are the words that recall it.
CREATE TABLE memory (
    seq INTEGER PRIMARY KEY,
    block TEXT NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    restores INTEGER,
    text TEXT,
    data TEXT NOT NULL,
    terms TEXT NOT NULL,
    provenance TEXT NOT NULL,
    lineage TEXT NOT NULL
);
CREATE INDEX memory_by_key ON memory (block, key, seq);
CREATE INDEX memory_by_kind ON memory (block, kind, seq);

-- The latest version under each key that is not bookkeeping.
CREATE TABLE memory_heads (
    block TEXT NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    retired INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (block, key)
) WITHOUT ROWID;
CREATE INDEX memory_in_use ON memory_heads (block, kind, seq) WHERE NOT retired;

-- Its rowid is a `seq`. Recall reads a term's rows from the last, which decodes a whole page: so pages are small.
CREATE VIRTUAL TABLE memory_terms USING fts5 (terms, content = '', detail = none, columnsize = 0, tokenize = 'ascii');
INSERT INTO memory_terms (memory_terms, rank) VALUES ('pgsz', 256);
