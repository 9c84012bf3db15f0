//! A block's index of the record.

use pipe_host::Result;
use serde::{Deserialize, Serialize};

use super::{Author, Draft, Provenance, Writer};
use crate::record::{Record, StoredRun, Topic};
use crate::tasks::Task;

/// By block.
const BOOKMARKS: Topic<Bookmark> = Topic::new("index");
/// An index that is further behind leaves out the older runs, so that no run waits long for it.
const CATCH_UP_RUNS: u32 = 2000;
const WATCHED_RUNS: usize = 100;

/// How far an index has read.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    until: i64,
    /// The runs up to there that could still go on.
    open: Vec<i64>,
}

/// Shows `index` each real run that has ended since the last call, oldest first, and keeps what it gives.
pub fn catch_up(
    record: &Record,
    block: &str,
    index: impl Fn(&StoredRun, &Task) -> Result<Option<Draft>>,
) -> Result<()> {
    let _lock = record.lock_file(block)?;
    let read = record.entries(BOOKMARKS).get(block)?.unwrap_or_default();
    let new = record.runs().seqs_after(read.until, CATCH_UP_RUNS)?;
    let mut now = Bookmark { until: new.first().copied().unwrap_or(read.until), open: Vec::new() };
    for &seq in read.open.iter().chain(new.iter().rev()) {
        let Some(run) = record.runs().at(seq)? else { continue };
        if !run.report.status.is_final() {
            now.open.push(seq);
            continue;
        }
        let task: Task = record.sealed().redacted(run.inputs.task)?;
        if let Some(draft) = index(&run, &task)? {
            let provenance =
                Provenance { source: Author::Record, run: None, agent: None, evidence: vec![], approver: None };
            Writer::new(record, provenance).about(&run.report.id, &task).put(Draft { bookkeeping: true, ..draft })?;
        }
    }
    now.open.drain(..now.open.len().saturating_sub(WATCHED_RUNS));
    if now == read { Ok(()) } else { record.entries(BOOKMARKS).add(block, &now) }
}
