//! The blobs that garbage collection keeps. Each stored type marks those that its fields refer to.

use std::collections::HashSet;

use pipe_host::Result;
use pipe_host::files::{Blobs, Hash, Patch, Tree};

use super::Record;

pub struct Marks<'a> {
    pub record: &'a Record,
    /// Whether the run or job that is being marked stays whole. If not, it loses its file trees and its logs.
    pub whole: bool,
    pub(super) kept: HashSet<Hash>,
    /// Those whose files are kept already.
    trees: HashSet<Hash>,
}

impl<'a> Marks<'a> {
    pub(crate) fn new(record: &'a Record) -> Self {
        Self { record, whole: false, kept: HashSet::new(), trees: HashSet::new() }
    }

    /// Keeps these blobs, but nothing that they refer to.
    pub fn blobs(&mut self, hashes: impl IntoIterator<Item = Hash>) {
        self.kept.extend(hashes);
    }

    /// Keeps both sides of each change.
    pub(crate) fn patch(&mut self, patch: &Patch) {
        self.blobs(patch.0.values().flat_map(|change| [change.before, change.after]).flatten().map(|file| file.hash));
    }

    /// Keeps a tree with its files, for a run or job that stays whole. An earlier collection may have removed it.
    pub fn tree(&mut self, hash: Hash) -> Result<()> {
        if self.whole && self.trees.insert(hash) && self.record.has(hash)? {
            self.blobs(Tree::load(hash, self.record)?.iter().map(|(_, file)| file.hash).chain([hash]));
        }
        Ok(())
    }
}
