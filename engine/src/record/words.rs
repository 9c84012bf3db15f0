//! The full-text index of the runs. To index one run costs more than to record it, so they are indexed many at a time.

use super::Record;
use pipe_host::Result;

/// How many runs may wait to be indexed, which is the most that a search has to wait for.
pub(super) const BACKLOG: u32 = 256;

const CATCH_UP: &str = "
    DELETE FROM run_words WHERE rowid IN (SELECT seq FROM unindexed_runs);
    INSERT INTO run_words (rowid, kind, status, words) SELECT * FROM run_texts WHERE seq IN (SELECT seq FROM unindexed_runs);
    DELETE FROM unindexed_runs";

impl Record {
    /// Brings `run_words` up to date, as a search must first.
    pub fn index_runs(&self) -> Result<()> {
        self.index_runs_beyond(0)
    }

    /// Does so only where more than `backlog` are waiting.
    pub(super) fn index_runs_beyond(&self, backlog: u32) -> Result<()> {
        let is_due =
            self.read(|db| db.prepare_cached("SELECT 1 FROM unindexed_runs LIMIT 1 OFFSET ?")?.exists([backlog]))?;
        if is_due { self.write(|db| db.execute_batch(CATCH_UP)) } else { Ok(()) }
    }
}
