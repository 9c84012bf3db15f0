//! A block's index of the record, and taking turns at state that is kept in step with something else.

use std::fs::{self, File};

use serde::{Deserialize, Serialize};

use super::{Draft, Writer};
use crate::record::{Record, StoredRun};
use crate::tasks::Task;
use crate::time::Moment;
use pipe_host::{Context, Result};

const TOPIC: &str = "index";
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

impl Record {
    /// Shows `index` each real run that has ended since the last call, oldest first, and keeps what it gives.
    pub fn catch_up(&self, block: &str, index: impl Fn(&StoredRun, &Task) -> Result<Option<Draft>>) -> Result<()> {
        let _turn = self.lock_file(block)?;
        let read: Bookmark = self.entries_for(TOPIC, block, 1)?.pop().map(|entry| entry.body).unwrap_or_default();
        let sql = "SELECT seq FROM runs WHERE kind = 'real' AND seq > ? ORDER BY seq DESC LIMIT ?";
        let new: Vec<i64> = self.rows(sql, [read.until, CATCH_UP_RUNS.into()], |row| row.get(0))?;
        let mut now = Bookmark { until: new.first().copied().unwrap_or(read.until), open: Vec::new() };
        for &seq in read.open.iter().chain(new.iter().rev()) {
            let Some(run) = self.select_runs("seq = ?", [seq])?.pop() else { continue };
            if !run.report.status.is_final() {
                now.open.push(seq);
                continue;
            }
            let task: Task = self.sealed(run.inputs.task)?;
            if let Some(draft) = index(&run, &task)? {
                Writer::indexer(self).about(&run.report.id, &task).put(Draft { bookkeeping: true, ..draft })?;
            }
        }
        now.open.drain(..now.open.len().saturating_sub(WATCHED_RUNS));
        if now == read { Ok(()) } else { self.add_entry(TOPIC, block, Moment::now(), &now) }
    }

    /// Waits until no other thread or process has the turn called `name`, and has it until the file is dropped.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        let folder = self.dir().join("turns");
        let path = folder.join(name);
        let file = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).at("create", &path)?;
        file.lock().at("lock", &path)?;
        Ok(file)
    }
}
