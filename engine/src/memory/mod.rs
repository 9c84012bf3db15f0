//! Adaptive state: what blocks have learned, who vouches for it, and how much of it a run may see.

mod index;
mod recall;
pub mod terms;
#[cfg(test)]
mod tests;
mod write;

use pipe_host::Result;
use pipe_host::files::Hash;

use crate::record::Record;
pub use crate::record::{Author, Provenance, Version, View};
use crate::tasks::Task;
pub use index::catch_up;
pub use recall::{Recalled, recall};
pub use write::{Draft, Writer};

/// Stands for a lineage too long to keep. Every frozen view bars it.
const ANY_TASK: &str = "*";
/// How many versions of a key are looked at, for one that is not barred or for a tally.
const LOOK_BACK: u32 = 64;
const NOTE: &str = "note";
/// A block with more notes is given the newest and those most like the question.
const NOTES_A_PROMPT: usize = 12;

/// A view of today's state, less what came from `held_out` tasks.
pub fn freeze<'a>(record: &Record, held_out: impl IntoIterator<Item = &'a Task>) -> Result<View> {
    Ok(View::Frozen { until: record.versions().last()?, barred: held_out.into_iter().flat_map(lineage).collect() })
}

/// A frozen view never serves a run what was learned from its own task.
pub(crate) fn bar_task(view: &mut View, task: &Task) {
    if let View::Frozen { barred, .. } = view {
        barred.extend(lineage(task));
    }
}

/// The names under which what is learned from a task can be traced back to it and its near copies.
pub fn lineage(task: &Task) -> Vec<String> {
    let signal = format!("signal:{}", Hash::of(task.signal.trim().as_bytes()).short());
    task.group.iter().map(|group| format!("group:{group}")).chain([signal]).collect()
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

    /// All of today's state. A run has a view of its own.
    pub fn live(record: &'a Record) -> Self {
        static LIVE: View = View::Live;
        Self::new(record, &LIVE)
    }

    /// A key's last `limit` versions, newest first, less the barred ones.
    pub fn versions(&self, block: &str, key: &str, limit: u32) -> Result<Vec<Version>> {
        let mut versions = self.record.versions().of_key(block, key, self.view.until(), limit)?;
        if let View::Frozen { barred, .. } = self.view {
            versions.retain(|version| !version.lineage.iter().any(|name| name == ANY_TASK || barred.contains(name)));
        }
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
        let written = self.record.versions().of_kind(block, kind, self.view.until())?;
        written.into_iter().filter_map(|seq| self.if_current(seq).transpose()).take(limit).collect()
    }

    /// The notes on a block that a prompt has room for, oldest first.
    pub fn notes(&self, block: &str, question: &str) -> Result<Vec<Version>> {
        let mut notes = self.latest(block, NOTE, NOTES_A_PROMPT + 1)?;
        if notes.len() > NOTES_A_PROMPT {
            let older = notes.split_off(NOTES_A_PROMPT / 3);
            let alike = recall(*self, block, NOTE, question)?.into_iter().map(|recalled| recalled.version);
            for note in alike.chain(older) {
                if notes.len() < NOTES_A_PROMPT && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        notes.sort_by_key(|note| note.seq);
        Ok(notes)
    }

    /// The version `seq`, if it is the one that [`Self::get`] gives for its key.
    fn if_current(&self, seq: i64) -> Result<Option<Version>> {
        let Some((block, key)) = self.record.versions().key_of(seq)? else { return Ok(None) };
        Ok(self.get(&block, &key)?.filter(|version| version.seq == seq))
    }
}
