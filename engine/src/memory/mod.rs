//! Adaptive state: what blocks have learned, who vouches for it, and how much of it a run may see.

mod copy;
mod index;
pub mod notes;
mod recall;
pub mod terms;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeSet;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use recall::Recalled;
pub use write::{Draft, Writer};

use crate::record::{Record, json_column};
use crate::run::RunContext;
use crate::tasks::Task;
use crate::time::Moment;
use pipe_host::Result;
use pipe_host::files::Hash;

/// Stands for a lineage too long to keep. Every frozen view bars it.
const ANY_TASK: &str = "*";
/// How many versions of a key are looked at, for one that is not barred or for a tally.
const LOOK_BACK: u32 = 64;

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
        let until = record.last_version()?;
        Ok(Self::Frozen { until, barred: held_out.into_iter().flat_map(lineage).collect() })
    }

    /// A frozen view never serves a run what was learned from its own task.
    pub(crate) fn for_task(mut self, task: &Task) -> Self {
        if let Self::Frozen { barred, .. } = &mut self {
            barred.extend(lineage(task));
        }
        self
    }

    pub(crate) fn until(&self) -> i64 {
        match self {
            Self::Live => i64::MAX,
            Self::Frozen { until, .. } => *until,
            Self::Wiped => 0,
        }
    }

    fn bars(&self, version: &Version) -> bool {
        let Self::Frozen { barred, .. } = self else { return false };
        version.lineage.iter().any(|name| name == ANY_TASK || barred.contains(name))
    }
}

/// The names under which what is learned from a task can be traced back to it and its near copies.
pub fn lineage(task: &Task) -> Vec<String> {
    let signal = format!("signal:{}", Hash::of(task.signal.trim().as_bytes()).short());
    task.group.iter().map(|group| format!("group:{group}")).chain([signal]).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A real run that was verified.
    Run,
    Person,
    /// The record, of which it is only an index.
    Record,
}

/// Where a version came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub source: Source,
    pub run: Option<String>,
    pub agent: Option<String>,
    /// The criteria that passed, or what the person did.
    pub evidence: Vec<String>,
    pub approver: Option<String>,
}

/// One version of what a block keeps under a key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Grows with each version of any key.
    pub seq: i64,
    pub block: String,
    pub key: String,
    /// Counts from 1 under its key.
    pub number: u32,
    /// What sort of thing it is to its block, such as a page.
    pub kind: String,
    pub at: Moment,
    /// The number of the version that this one brought back; 0 for the time before the first.
    pub restores: Option<u32>,
    /// `None` where it retires the key.
    pub text: Option<String>,
    /// The block's own.
    pub data: Value,
    pub provenance: Provenance,
    pub lineage: BTreeSet<String>,
    terms: String,
}

impl Version {
    /// As people name it: `BLOCK/KEY`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.block, self.key)
    }

    /// Empty where it is retired.
    pub fn body(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            seq: row.get("seq")?,
            block: row.get("block")?,
            key: row.get("key")?,
            number: row.get("number")?,
            kind: row.get("kind")?,
            at: Moment(row.get("at_ms")?),
            restores: row.get("restores")?,
            text: row.get("text")?,
            data: json_column(row, "data")?,
            provenance: json_column(row, "provenance")?,
            lineage: json_column(row, "lineage")?,
            terms: row.get("terms")?,
        })
    }
}

/// Adaptive state as one view has it. No lookup takes longer as the state grows.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    record: &'a Record,
    view: &'a View,
}

impl<'a> Memory<'a> {
    pub fn new(record: &'a Record, view: &'a View) -> Self {
        Self { record, view }
    }

    /// A key's last `limit` versions, newest first, less the barred ones.
    pub fn versions(&self, block: &str, key: &str, limit: u32) -> Result<Vec<Version>> {
        let sql = "SELECT * FROM memory WHERE block = ? AND key = ? AND seq <= ? ORDER BY seq DESC LIMIT ?";
        let mut versions = self.record.rows(sql, params![block, key, self.view.until(), limit], Version::read)?;
        versions.retain(|version| !self.view.bars(version));
        Ok(versions)
    }

    /// What is kept under a key. Where its latest version is barred, the one before stands.
    pub fn get(&self, block: &str, key: &str) -> Result<Option<Version>> {
        let mut versions = self.versions(block, key, 1)?;
        if versions.is_empty() && matches!(self.view, View::Frozen { .. }) {
            versions = self.versions(block, key, LOOK_BACK)?;
        }
        Ok(versions.into_iter().next().filter(|version| version.text.is_some()))
    }

    /// How often a key was written, which stops counting at 64.
    pub fn tally(&self, block: &str, key: &str) -> Result<usize> {
        Ok(self.versions(block, key, LOOK_BACK)?.len())
    }

    /// The newest things of one kind.
    pub fn latest(&self, block: &str, kind: &str, limit: usize) -> Result<Vec<Version>> {
        let sql = "SELECT seq, key FROM memory WHERE block = ? AND kind = ? AND seq <= ? ORDER BY seq DESC LIMIT 256";
        let written: Vec<(i64, String)> =
            self.record.rows(sql, params![block, kind, self.view.until()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        written.iter().filter_map(|(seq, key)| self.standing(block, key, *seq).transpose()).take(limit).collect()
    }

    /// The version `seq`, if it is the one that stands under its key.
    fn standing(&self, block: &str, key: &str, seq: i64) -> Result<Option<Version>> {
        Ok(self.get(block, key)?.filter(|version| version.seq == seq))
    }
}

impl Record {
    /// All of today's adaptive state. A run asks [`RunContext::memory`].
    pub fn memory(&self) -> Memory<'_> {
        static LIVE: View = View::Live;
        Memory::new(self, &LIVE)
    }

    /// The keys of one kind that are not retired, each with its `seq`, oldest first.
    pub fn keys_in_use(&self, block: &str, kind: &str) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT key, seq FROM memory_heads WHERE block = ? AND kind = ? AND NOT retired ORDER BY seq";
        self.rows(sql, [block, kind], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The latest version under each key, retired or not, newest first. Bookkeeping is left out.
    pub fn memory_heads(&self) -> Result<Vec<Version>> {
        let sql = "SELECT memory.* FROM memory_heads CROSS JOIN memory USING (seq) ORDER BY memory.seq DESC";
        self.rows(sql, [], Version::read)
    }
}

impl<'a> RunContext<'a> {
    /// The adaptive state that this run may see.
    pub fn memory(&self) -> Memory<'a> {
        Memory::new(self.record(), self.view())
    }
}
