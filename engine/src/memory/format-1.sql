-- Adaptive state, append-only: each row is one version of what a block keeps under a key.
CREATE TABLE memory (
    seq INTEGER PRIMARY KEY,
    block TEXT NOT NULL,
    key TEXT NOT NULL,
    body TEXT
);
