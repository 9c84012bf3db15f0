"""Commands with 1,000 recorded runs, and with 100,000.

Both records begin and end with 500 runs that pipe really makes, with `history` and `wiki` on. Between those, the large
one gets 198 copies of the first 500 under new names: batches, runs, steps, contents, failures and retired pages.
"""

from __future__ import annotations

import os
import random
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from measure import Project, Ratio, medians, seconds

REAL, BATCH, COPIES, ROUNDS = 500, 25, 198, 21
VOCABULARY = 20_000
TABLES = ("runs", "steps", "memory")
# A `hard` task passes at its second attempt, and a `hopeless` one never.
GATE = """case "$(cat "$PIPE_SIGNAL_FILE") $PIPE_ATTEMPT" in
    *hopeless*|*hard*1) echo "AssertionError: $(cut -d ' ' -f 4-7 "$PIPE_SIGNAL_FILE")"; exit 1
esac"""
HARNESS = {
    "agent": {"kind": "command", "run": 'cat > /dev/null; echo "$PIPE_RUN" > out.txt; echo Done.'},
    "workspace": {"from": "none", "sandbox": "required"},
    "stages": {"answer": {"attempts": 2}},
    "blocks": {"gates": {"g2": [{"run": GATE}]}, "history": True, "wiki": {"distil": False}},
}

# Each reads the rows that pipe wrote, which `real` holds, and gives them new names for the copy `:copy`.
COPY = """
INSERT INTO blobs (hash, bytes) SELECT randomblob(32), bytes FROM real.blobs;
INSERT INTO jobs (id, kind, owner, state, started_ms, ended_ms, plan, result)
    SELECT renamed(id, :copy), kind, owner, state, started_ms, ended_ms, plan, result FROM real.jobs;
INSERT INTO runs (id, kind, parent, name, owner, status, started_ms, ended_ms, terms, artifact, report)
    SELECT renamed(id, :copy), kind, renamed(parent, :copy), name, owner, status, started_ms, ended_ms, terms, artifact,
           json_set(report, '$.id', renamed(id, :copy)) FROM real.runs;
INSERT INTO steps (run, key, kind, ended_ms, work_s, wait_s, attempt, body)
    SELECT renamed(run, :copy), key, kind, ended_ms, work_s, wait_s, attempt, body FROM real.steps;
INSERT INTO entries (topic, key, at_ms, body) SELECT topic, key, at_ms, body FROM real.entries;
INSERT INTO memory (seq, block, key, number, kind, at_ms, text, data, terms, provenance, lineage)
    SELECT seq + :after, block, key || '-' || :copy, number, kind, at_ms, text, data, terms, provenance, lineage
    FROM real.memory;
INSERT INTO memory_terms (rowid, terms) SELECT doc + :after, terms FROM indexed_terms;
INSERT INTO memory (block, key, number, kind, at_ms, data, terms, provenance, lineage)
    SELECT block, key || '-' || :copy, number + 1, kind, at_ms, 'null', '', provenance, lineage FROM real.memory
    WHERE seq IN (SELECT seq FROM real.memory_heads);
INSERT INTO memory_heads (block, key, kind, retired, seq)
    SELECT block, key, kind, 1, seq FROM memory WHERE seq > :after AND text IS NULL
"""


def signal(rng: random.Random, level: str) -> str:
    """Three words that every signal has, and nine whose frequencies follow Zipf's law."""
    return f"the test fails {' '.join(f'w{int(VOCABULARY ** rng.random())}' for _ in range(9))} {level} case"


def really_run(project: Project, seed: int) -> None:
    rng = random.Random(seed)
    for _ in range(REAL // BATCH):
        levels = rng.choices(["easy", "hard", "hopeless"], weights=[6, 2, 2], k=BATCH)
        runs = project.batch((signal(rng, level) for level in levels), codes=(0, 1))
        if [run["status"] for run in runs] != ["rejected" if level == "hopeless" else "verified" for level in levels]:
            raise RuntimeError(f"the runs did not go as planned: {runs}")


def renamed(name: str, copy: int) -> str:
    return f"{(int(name, 16) + copy * 0x9E3779B97F4B) % 16**12:012x}"


def add_copies(real: Path, database: Path) -> None:
    with closing(sqlite3.connect(database)) as db:
        db.create_function("renamed", 2, renamed, deterministic=True)
        db.execute("ATTACH ? AS real", [str(real)])
        db.executescript("""
            PRAGMA main.journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000;
            CREATE VIRTUAL TABLE temp.words USING fts5vocab (real, memory_terms, instance);
            CREATE TEMP TABLE indexed_terms AS SELECT doc, group_concat(term, ' ') AS terms FROM words GROUP BY doc""")
        for copy in range(1, COPIES + 1):
            [after] = db.execute("SELECT max(seq) FROM memory").fetchone()
            with db:
                for statement in COPY.split(";"):
                    db.execute(statement, {"copy": copy, "after": after})


def check_size(project: Project, runs: int) -> None:
    with closing(sqlite3.connect(project.dir / ".pipe/record.db")) as db:
        counts = {table: db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES}
    if counts["runs"] != runs or min(counts["steps"], counts["memory"]) < runs:
        raise RuntimeError(f"a record that should have {runs} runs has {counts}")


def run(project: Project, rng: random.Random) -> None:
    project.pipe("run", signal(rng, "hard"))


def recall(project: Project, rng: random.Random) -> None:
    [shown] = project.pipe("run", "--dry-run", signal(rng, "easy"))
    if "AssertionError" not in shown["prompt"] or "verified work" not in shown["prompt"]:
        raise RuntimeError(f"history and wiki did not both recall something: {shown}")


def ratios(scratch: Path) -> Iterator[Ratio]:
    small = Project(scratch / "small", HARNESS)
    really_run(small, seed=1)
    shutil.copytree(small.dir, scratch / "large/project")
    large = Project(scratch / "large", HARNESS)
    add_copies(small.dir / ".pipe/record.db", large.dir / ".pipe/record.db")
    old = small.pipe("runs", "--limit", "1")[0]["id"]
    for project, runs in [(small, 2 * REAL), (large, (2 + COPIES) * REAL)]:
        really_run(project, seed=2)
        check_size(project, runs)
    os.sync()
    commands: dict[str, Callable[[Project, random.Random], object]] = {
        "run, with history and wiki": run,
        "recall (run --dry-run)": recall,
        "runs": lambda project, _: project.pipe("runs"),
        "show": lambda project, _: project.pipe("show", old),
        "status": lambda project, _: project.pipe("status"),
    }
    for name, command in commands.items():
        timers = [partial(seconds, partial(command, project, random.Random(name))) for project in (small, large)]
        few, many = medians(ROUNDS, *timers)
        yield Ratio(name, few, many, most=2)
