//! The list of runs: filtered, searched and paged.

use pipe_engine::record::{Kind, Record, Report, RunSearch, Status, StoredRun};
use pipe_engine::time::Moment;
use pipe_host::{Error, Result, text};
use serde::{Deserialize, Serialize};

const PAGE: usize = 50;
/// One more than a page, to tell whether another follows.
const LIMIT: u32 = PAGE as u32 + 1;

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
        let kind = known::<Kind>("kind of run", kind)?;
        let status = (!self.status.is_empty()).then(|| known::<Status>("status", &self.status)).transpose()?;
        let cursor = record.runs().seq(&self.before)?;
        let mut runs = RunSearch { kind, status, text: &self.q, before: cursor, limit: LIMIT }.fetch(record)?;
        let more = !runs.split_off(runs.len().min(PAGE)).is_empty();
        let older = runs.last().filter(|_| more).map(|run| run.report.id.clone());
        let mut named = if cursor.is_none() { self.named(record)? } else { Vec::new() };
        named.retain(|named| runs.iter().all(|run| run.report.id != named.report.id));
        let shown = named.iter().chain(&runs).filter(|run| status.is_none_or(|status| run.report.status == status));
        Ok(Listing { runs: shown.map(Row::of).collect(), older })
    }

    /// The runs whose id starts with the query.
    fn named(&self, record: &Record) -> Result<Vec<StoredRun>> {
        let start = self.q.trim().to_lowercase();
        if start.len() < ID_LETTERS || !start.chars().all(|letter| letter.is_ascii_hexdigit()) {
            return Ok(Vec::new());
        }
        record.runs().starting_with(&start, 5)
    }
}

fn known<T: serde::de::DeserializeOwned>(noun: &str, word: &str) -> Result<T> {
    serde_json::from_value(word.into()).map_err(|cause| Error::input(format!("that is no {noun}: {cause}")))
}
