//! A worker's folder in the cache. It is leased as a workspace is, and so collected as one.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::storage::{Lease, SLOTS};
use crate::files::{Blobs, Entry, Mode, Tree, disk};
use crate::{Context, Result};

pub struct WorkerDir {
    path: PathBuf,
    _lease: Lease,
}

impl WorkerDir {
    pub fn lease(cache_dir: &Path) -> Result<Self> {
        let mut number = 0;
        loop {
            let path = cache_dir.join(SLOTS).join(format!("worker-{number}"));
            if let Some(lease) = Lease::exclusive(&path)? {
                return Ok(Self { path, _lease: lease });
            }
            number += 1;
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder `name` hold `files`. `checked_out` is what it holds now, where that is known.
    pub fn checkout(&self, name: &str, checked_out: Option<&Tree>, files: &Tree, blobs: &dyn Blobs) -> Result<()> {
        let root = self.path.join(name);
        if checked_out.is_none() {
            disk::empty_folder(&root)?;
        }
        let changes = checked_out.cloned().unwrap_or_default().diff(files).0;
        // All that goes has gone before anything is written, so nothing is written through an old link.
        for (path, _) in changes.iter().filter(|(_, change)| change.before.is_some()) {
            disk::remove(&root.join(path.as_str()))?;
        }
        let mut written = changes.iter().filter_map(|(path, change)| Some((root.join(path.as_str()), change.after?)));
        written.try_for_each(|(path, entry)| write(&path, entry, blobs))
    }
}

fn write(path: &Path, entry: Entry, blobs: &dyn Blobs) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).at("write", path)?;
    disk::remove(path)?;
    if entry.mode == Mode::Link {
        return symlink(std::ffi::OsStr::from_bytes(&blobs.get(entry.hash)?), path).at("write", path);
    }
    let bits = if entry.mode == Mode::Executable { 0o755 } else { 0o644 };
    let mut file = File::options().write(true).create_new(true).mode(bits).open(path).at("write", path)?;
    std::io::copy(&mut blobs.open(entry.hash)?.1, &mut file).at("write", path).map(drop)
}
