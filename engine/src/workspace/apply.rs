//! Putting an artifact into the user's own files, all or nothing.

use std::io::Read;
use std::path::Path;

use super::conventions::is_reserved;
use super::disk::{self, Stamp};
use super::journal::{Journal, Step};
use super::merge::merge_file;
use super::snapshot::project_folder;
use super::tree::{Change, Entry, Patch, RelPath, ancestors};
use crate::blobs::{Blobs, Hash, MemoryBlobs};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Applied {
    /// These paths were written or removed.
    Done(Vec<String>),
    /// The files hold the patch already.
    Already,
    /// These paths have changed in ways that cannot be merged with the patch. Nothing was touched.
    Conflict(Vec<String>),
}

/// Applies `patch` to the folder `to`, merging it with edits that were made there since.
pub fn apply(patch: &Patch, to: &Path, journal_dir: &Path, blobs: &dyn Blobs) -> Result<Applied> {
    let to = project_folder(to)?;
    let journal = Journal::open(journal_dir, &to)?;
    let blobs = Overlay { stored: blobs, scratch: MemoryBlobs::default() };
    let (mut steps, mut conflicts) = (Vec::new(), Vec::new());
    for (path, change) in &patch.0 {
        match plan(patch, &to, path, change, &blobs)? {
            Some(step) if step.change.before == step.change.after => {}
            Some(step) => steps.push(step),
            None => conflicts.push(path.to_string()),
        }
    }
    if !conflicts.is_empty() {
        return Ok(Applied::Conflict(conflicts));
    }
    if steps.is_empty() {
        return Ok(Applied::Already);
    }
    let paths = steps.iter().map(|step| step.path.to_string()).collect();
    journal.carry_out(steps, &blobs)?;
    Ok(Applied::Done(paths))
}

/// What to do to one path. `None` is a conflict.
fn plan(patch: &Patch, to: &Path, path: &RelPath, change: &Change, blobs: &dyn Blobs) -> Result<Option<Step>> {
    let removes = |path: &str| patch.0.get(path).is_some_and(|change| change.after.is_none());
    let file = to.join(path.as_str());
    let obstacle = obstacle(to, path)?;
    let stamp = if obstacle.is_some() { None } else { Stamp::of(&file)? };
    let is_blocked = match (obstacle, stamp) {
        (Some(way), _) if change.after.is_some() => !removes(way),
        // The file may live on behind a link, where it must not be touched.
        (Some(way), _) => !patch.0.contains_key(way) && file.exists(),
        (None, Some(stamp)) if stamp.is_folder() && change.after.is_some() => {
            let inside = disk::walk(&file, |_, _| true)?;
            let stays = |(name, stamp): &(String, Stamp)| !stamp.is_folder() && !removes(&format!("{path}/{name}"));
            !inside.misnamed.is_empty() || inside.found.iter().any(stays)
        }
        (None, stamp) => stamp.is_some_and(|stamp| !stamp.is_folder() && stamp.mode().is_none()),
    };
    if is_blocked || path.as_str().split('/').any(is_reserved) {
        return Ok(None);
    }
    let stamp = stamp.filter(|stamp| !stamp.is_folder());
    let read = |mode| blobs.put(&disk::content(&file, mode)?).map(|hash| Entry { mode, hash });
    let before = stamp.and_then(|stamp| stamp.mode()).map(read).transpose()?;
    Ok(merge_file(change, before, blobs)?.map(|after| Step {
        path: path.clone(),
        change: Change { before, after },
        stamp,
    }))
}

/// The link or file that stands where `path` needs a folder.
pub(super) fn obstacle<'a>(root: &Path, path: &'a RelPath) -> Result<Option<&'a str>> {
    for way in ancestors(path.as_str()) {
        if Stamp::of(&root.join(way))?.is_some_and(|stamp| !stamp.is_folder()) {
            return Ok(Some(way));
        }
    }
    Ok(None)
}

/// Reads from the record and writes to memory, so that the user's later edits are not recorded.
struct Overlay<'a> {
    stored: &'a dyn Blobs,
    scratch: MemoryBlobs,
}

impl Blobs for Overlay<'_> {
    fn put(&self, bytes: &[u8]) -> Result<Hash> {
        self.scratch.put(bytes)
    }

    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)> {
        if self.scratch.has(hash)? { self.scratch.open(hash) } else { self.stored.open(hash) }
    }

    fn has(&self, hash: Hash) -> Result<bool> {
        Ok(self.scratch.has(hash)? || self.stored.has(hash)?)
    }
}
