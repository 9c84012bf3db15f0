//! The list of runs: filtered, searched and paged, always by an index.

use pipe_engine::record::{Kind, Record, Report, Status, StoredRun};
use pipe_engine::time::Moment;
use pipe_host::{Error, Result, text};
use rusqlite::params;
use serde::{Deserialize, Serialize};

const PAGE: usize = 50;
/// One more than a page, to tell whether another follows.
const LIMIT: u32 = PAGE as u32 + 1;
const MOST_WORDS: usize = 12;
/// A shorter word is not taken for the start of an id.
const ID_LETTERS: usize = 4;

/// As a form sends it: an empty field asks nothing.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Filter {
    pub q: String,
    pub status: String,
    pub kind: String,
    /// The id of the last run on the page before.
    pub before: String,
}

/// A run, as a list shows it.
#[derive(Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub report: Report,
    /// The report has it as text.
    #[serde(skip)]
    pub started: Moment,
}

#[derive(Debug, Serialize)]
pub struct Listing {
    pub runs: Vec<Row>,
    /// The `before` of the next page, if there is one.
    pub older: Option<String>,
}

impl Row {
    pub fn of(run: &StoredRun) -> Self {
        let output = run.report.output.as_deref().map(|reply| text::headline(reply, 200));
        Self { report: Report { output, ..run.report.clone() }, started: run.started }
    }
}

impl Filter {
    pub(super) fn list(&self, record: &Record) -> Result<Listing> {
        let kind = if self.kind.is_empty() { "real" } else { &self.kind };
        known::<Kind>("kind of run", kind)?;
        let status = (!self.status.is_empty()).then(|| known::<Status>("status", &self.status)).transpose()?;
        // A run is stored as running until it ends, though its process may be gone.
        let stored = match status {
            Some(Status::Interrupted) => ["interrupted", "running"],
            _ => [self.status.as_str(); 2],
        };
        let cursor = record.rows("SELECT seq FROM runs WHERE id = ?", [&self.before], |row| row.get(0))?.pop();
        let window = Window { kind, stored: status.map(|_| stored), before: cursor.unwrap_or(i64::MAX) };
        let mut runs = self.phrases().map_or_else(|| window.latest(record), |words| window.matching(record, &words))?;
        let more = !runs.split_off(runs.len().min(PAGE)).is_empty();
        let older = runs.last().filter(|_| more).map(|run| run.report.id.clone());
        let mut named = if cursor.is_none() { self.named(record)? } else { Vec::new() };
        named.retain(|named| runs.iter().all(|run| run.report.id != named.report.id));
        let shown = named.iter().chain(&runs).filter(|run| status.is_none_or(|status| run.report.status == status));
        Ok(Listing { runs: shown.map(Row::of).collect(), older })
    }

    /// Each word in quotes, so that none is an operator of the full-text query.
    fn phrases(&self) -> Option<String> {
        let words = self.q.split(|letter: char| letter.is_whitespace() || letter.is_control());
        let words = words.filter(|word| word.contains(char::is_alphanumeric)).take(MOST_WORDS);
        let phrases: Vec<String> = words.map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect();
        (!phrases.is_empty()).then(|| phrases.join(" AND "))
    }

    /// The runs whose id starts with the query.
    fn named(&self, record: &Record) -> Result<Vec<StoredRun>> {
        let start = self.q.trim().to_lowercase();
        if start.len() < ID_LETTERS || !start.chars().all(|letter| letter.is_ascii_hexdigit()) {
            return Ok(Vec::new());
        }
        record.select_runs("id >= ?1 AND id < ?1 || 'g' LIMIT 5", [start])
    }
}

/// Where in the record a page is looked for.
struct Window<'a> {
    kind: &'a str,
    /// The statuses that a wanted run may be stored with.
    stored: Option<[&'a str; 2]>,
    before: i64,
}

impl Window<'_> {
    fn latest(&self, record: &Record) -> Result<Vec<StoredRun>> {
        let Self { kind, before, .. } = self;
        let Some([one, other]) = self.stored else {
            return record.select_runs("kind = ? AND seq < ? ORDER BY seq DESC LIMIT ?", params![kind, before, LIMIT]);
        };
        let with = |status: &str| {
            format!(
                "SELECT * FROM (SELECT seq FROM runs WHERE kind = ?1 AND status = {status} AND seq < ?2
                                ORDER BY seq DESC LIMIT ?3)"
            )
        };
        let found = format!("seq IN ({} UNION {}) ORDER BY seq DESC LIMIT ?3", with("?4"), with("?5"));
        record.select_runs(&found, params![kind, before, LIMIT, one, other])
    }

    /// Where they are less than a page, those of any status.
    fn matching(&self, record: &Record, phrases: &str) -> Result<Vec<StoredRun>> {
        record.index_runs()?;
        let hits = "SELECT rowid FROM run_words WHERE run_words MATCH ?1 AND rowid < ?2 ORDER BY rowid DESC LIMIT ?3";
        let mut query = format!("words: ({phrases})");
        // A few hits are quicker to sift than the index's long lists of a kind and a status are to open.
        if record.rows(hits, params![query, self.before, LIMIT], |_| Ok(()))?.len() > PAGE {
            query += &format!(" AND kind: {}", self.kind);
            query.extend(self.stored.map(|stored| format!(" AND status: ({})", stored.join(" OR "))));
        }
        let found = format!("seq IN ({hits}) AND +kind = ?4 ORDER BY seq DESC");
        record.select_runs(&found, params![query, self.before, LIMIT, self.kind])
    }
}

fn known<T: serde::de::DeserializeOwned>(noun: &str, word: &str) -> Result<T> {
    serde_json::from_value(word.into()).map_err(|cause| Error::input(format!("that is no {noun}: {cause}")))
}
