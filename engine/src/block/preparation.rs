//! The starting files, while blocks may still change them.

use std::collections::BTreeMap;

use pipe_host::Result;
use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};

use crate::harness::Harness;
use crate::record::Kind;

pub struct Preparation<'a> {
    /// Why the run is made.
    pub kind: Kind,
    /// The files before any block has changed them: today's, or those of a task's `base` or of a past run.
    pub source: &'a Tree,
    /// The project's files as they are now.
    pub today: &'a Tree,
    pub blobs: &'a dyn Blobs,
    pub(crate) harness: &'a Harness,
    pub(crate) edits: BTreeMap<RelPath, Option<Entry>>,
}

impl Preparation<'_> {
    /// Where a path from the harness file lies in the workspace, if it lies within `workspace.from`.
    pub fn locate(&self, path: &str) -> Option<RelPath> {
        self.harness.in_workspace(&self.harness.dir.join(path))
    }

    /// Whether a file is one of those that make up the harness.
    pub fn is_own(&self, path: &RelPath) -> bool {
        self.harness.own_files().iter().any(|own| self.harness.in_workspace(own).as_ref() == Some(path))
    }

    /// Adds today's version of a file, over whatever an older tree has.
    pub fn copy_from_today(&mut self, path: &RelPath) {
        if let Some(entry) = self.today.get(path.as_str()) {
            self.edits.insert(path.clone(), Some(entry));
        }
    }

    pub fn write(&mut self, path: &RelPath, text: &str) -> Result<()> {
        let mode = if text.starts_with("#!") { Mode::Executable } else { Mode::File };
        self.edits.insert(path.clone(), Some(Entry { mode, hash: self.blobs.put(text.as_bytes())? }));
        Ok(())
    }

    pub fn remove(&mut self, path: &RelPath) {
        self.edits.insert(path.clone(), None);
    }
}
