//! Adaptive state: what blocks have learned, and how much of it a run may see.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::blobs::Hash;
use crate::error::Result;
use crate::record::Record;
use crate::tasks::Task;

/// How much adaptive state a run sees. Only a live view can be written to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    #[default]
    Live,
    /// The state as it was at a mark, less all that was learned from tasks of the `barred` lineages.
    Frozen {
        until: i64,
        barred: BTreeSet<String>,
    },
    Wiped,
}

impl View {
    /// Today's state, less what came from `held_out` tasks.
    pub fn freeze<'a>(record: &Record, held_out: impl IntoIterator<Item = &'a Task>) -> Result<Self> {
        let until = record.read(|db| db.query_row("SELECT coalesce(max(seq), 0) FROM memory", [], |row| row.get(0)))?;
        Ok(Self::Frozen { until, barred: held_out.into_iter().flat_map(lineage).collect() })
    }

    /// A frozen view never serves a run what was learned from its own task.
    pub(crate) fn for_task(mut self, task: &Task) -> Self {
        if let Self::Frozen { barred, .. } = &mut self {
            barred.extend(lineage(task));
        }
        self
    }
}

/// The names under which what is learned from a task can be traced back to it and its near copies.
pub fn lineage(task: &Task) -> Vec<String> {
    let signal = format!("signal:{}", Hash::of(task.signal.trim().as_bytes()).short());
    task.group.iter().map(|group| format!("group:{group}")).chain([signal]).collect()
}
