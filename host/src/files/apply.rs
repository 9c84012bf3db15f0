//! Putting an artifact into the user's own files, all or nothing.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::apply_journal::{Journal, Step};
use super::conventions::is_reserved;
use super::disk::{self, Stamp, read_entry};
use super::merge::merge_file;
use super::snapshot::project_folder;
use super::tree::ancestors;
use super::{Change, Mode, Patch, RelPath};
use crate::files::{Blobs, Hash, MemoryBlobs};
use crate::git::partial;
use crate::{Context, Result};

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
    let mut blobs = Overlay { stored: blobs, scratch: MemoryBlobs::default(), files: HashMap::new() };
    let (mut steps, mut conflicts) = (Vec::new(), partial::outside_sparse_checkout(&to)?);
    // Git has these files, though the folder does not.
    conflicts.retain(|path| patch.0.contains_key(path.as_str()));
    for (path, change) in &patch.0 {
        match plan(patch, &to, path, change, &mut blobs)? {
            Some(step) if step.change.before == step.change.after => {}
            Some(step) => steps.push(step),
            None => conflicts.push(path.to_string()),
        }
    }
    if !conflicts.is_empty() {
        conflicts.sort();
        conflicts.dedup();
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
fn plan(patch: &Patch, to: &Path, path: &RelPath, change: &Change, blobs: &mut Overlay<'_>) -> Result<Option<Step>> {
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
    let before = stamp.and_then(|stamp| stamp.mode()).map(|mode| read_entry(&file, mode)).transpose()?;
    blobs.files.extend(before.filter(|entry| entry.mode != Mode::Link).map(|entry| (entry.hash, file)));
    Ok(merge_file(path, change, before, blobs)?.map(|after| Step {
        path: path.clone(),
        change: Change { before, after },
        stamp,
    }))
}

/// The link or file that stands where `path` needs a folder.
pub(crate) fn obstacle<'a>(root: &Path, path: &'a RelPath) -> Result<Option<&'a str>> {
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
    /// The user's files, which are read only where one has to be merged.
    files: HashMap<Hash, PathBuf>,
}

impl Blobs for Overlay<'_> {
    fn put(&self, bytes: &[u8]) -> Result<Hash> {
        self.scratch.put(bytes)
    }

    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)> {
        match self.files.get(&hash) {
            _ if self.scratch.has(hash)? => self.scratch.open(hash),
            Some(path) if !self.stored.has(hash)? => {
                let file = File::open(path).at("read", path)?;
                Ok((file.metadata().at("read", path)?.len(), Box::new(file)))
            }
            _ => self.stored.open(hash),
        }
    }

    fn has(&self, hash: Hash) -> Result<bool> {
        Ok(self.files.contains_key(&hash) || self.scratch.has(hash)? || self.stored.has(hash)?)
    }
}
