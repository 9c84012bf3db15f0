//! Searching the runs. To add one to the full-text index costs more than to record it, so they are added in batches.

use pipe_host::Result;
use rusqlite::params;
use std::cmp::Reverse;

use super::{Kind, Record, Status, StoredRun, to_json, variant_name};

/// How many runs may wait to be indexed, which is the most that a search has to wait for.
pub(super) const BACKLOG: u32 = 256;
const MOST_WORDS: usize = 12;
/// How many of the latest runs are searched for parts of words.
const READ_RUNS: i64 = 1000;

const CATCH_UP: &str = "
    DELETE FROM run_words WHERE rowid IN (SELECT seq FROM unindexed_runs);
    INSERT INTO run_words (rowid, kind, status, words) SELECT * FROM run_texts WHERE seq IN (SELECT seq FROM unindexed_runs);
    DELETE FROM unindexed_runs";

/// Brings `run_words` up to date, if more than `backlog` runs are waiting.
pub(super) fn update_index(record: &Record, backlog: u32) -> Result<()> {
    let sql = "SELECT 1 FROM unindexed_runs LIMIT 1 OFFSET ?";
    let is_due = record.read(|db| db.prepare_cached(sql)?.exists([backlog]))?;
    if is_due { record.write(|db| db.execute_batch(CATCH_UP)) } else { Ok(()) }
}

/// One page of runs.
pub struct RunSearch<'a> {
    pub kind: Kind,
    /// It only narrows the search: the caller has to check the status of what is found.
    pub status: Option<Status>,
    /// Plain text. A run must have all of its words.
    pub text: &'a str,
    /// The `seq` of the last run on the page before.
    pub before: Option<i64>,
    pub limit: u32,
}

impl RunSearch<'_> {
    /// Newest first.
    pub fn fetch(&self, record: &Record) -> Result<Vec<StoredRun>> {
        let kind = variant_name(self.kind);
        let before = self.before.unwrap_or(i64::MAX);
        // A run is stored as running until it ends, though its process may be gone.
        let stored = |status| [status, if status == Status::Interrupted { Status::Running } else { status }];
        match (self.phrases(), self.status.map(|status| stored(status).map(variant_name))) {
            (None, None) => {
                record.runs().select("kind = ? AND seq < ? ORDER BY seq DESC LIMIT ?", (kind, before, self.limit))
            }
            (None, Some([one, other])) => {
                let with = |status: &str| {
                    format!(
                        "SELECT * FROM (SELECT seq FROM runs WHERE kind = ?1 AND status = {status} AND seq < ?2
                                        ORDER BY seq DESC LIMIT ?3)"
                    )
                };
                let found = format!("seq IN ({} UNION {}) ORDER BY seq DESC LIMIT ?3", with("?4"), with("?5"));
                record.runs().select(&found, (kind, before, self.limit, one, other))
            }
            (Some(phrases), statuses) => {
                update_index(record, 0)?;
                let hits =
                    "SELECT rowid FROM run_words WHERE run_words MATCH ?1 AND rowid < ?2 ORDER BY rowid DESC LIMIT ?3";
                let mut query = format!("words: ({phrases})");
                // A few hits are quicker to sift than the index's long lists of a kind and a status are to open.
                if record.rows(hits, params![query, before, self.limit], |_| Ok(()))?.len() == self.limit as usize {
                    query += &format!(" AND kind: {kind}");
                    query.extend(statuses.map(|statuses| format!(" AND status: ({})", statuses.join(" OR "))));
                }
                let found = format!("seq IN ({hits}) AND +kind = ?4 ORDER BY seq DESC");
                let mut runs = record.runs().select(&found, (query, before, self.limit, &kind))?;
                let mut in_parts = self.with_parts_of_words(record, &kind, before)?;
                in_parts.retain(|run| runs.iter().all(|known| known.report.id != run.report.id));
                runs.extend(in_parts);
                let mut placed = runs
                    .into_iter()
                    .map(|run| Ok((record.runs().seq(&run.report.id)?, run)))
                    .collect::<Result<Vec<_>>>()?;
                placed.sort_by_key(|(seq, _)| Reverse(*seq));
                Ok(placed.into_iter().map(|(_, run)| run).take(self.limit as usize).collect())
            }
        }
    }

    /// The index has whole words, so these are found by reading. A script without spaces has no other way, and so for
    /// that every run is read.
    fn with_parts_of_words(&self, record: &Record, kind: &str, before: i64) -> Result<Vec<StoredRun>> {
        let words = Vec::from_iter(self.words().map(str::to_ascii_lowercase));
        let depth = if self.text.is_ascii() { READ_RUNS } else { i64::MAX };
        let found = "seq IN (SELECT seq FROM run_texts
                         WHERE seq IN (SELECT seq FROM runs WHERE kind = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT ?3)
                         AND (?4 IS NULL OR status = ?4)
                         AND NOT EXISTS (SELECT 1 FROM json_each(?5) WHERE instr(lower(words), value) = 0)
                         ORDER BY seq DESC LIMIT ?6)";
        record
            .runs()
            .select(found, params![kind, before, depth, self.status.map(variant_name), to_json(&words)?, self.limit])
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.text.split(|letter: char| letter.is_whitespace() || letter.is_control());
        words.filter(|word| word.contains(char::is_alphanumeric)).take(MOST_WORDS)
    }

    /// Each word in quotes, so that none is an operator of the full-text query.
    fn phrases(&self) -> Option<String> {
        let phrases: Vec<String> = self.words().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect();
        (!phrases.is_empty()).then(|| phrases.join(" AND "))
    }
}
