//! Which process has a run or a job.
//!
//! A process holds a lock on a file of its own for as long as it lives. Unlike a process id, that cannot go stale.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pipe_host::{Context, Result};

use super::new_id;

struct Owner {
    name: String,
    path: PathBuf,
    _lock: File,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A file that stays is unlocked, which means the same.
        let _ = fs::remove_file(&self.path);
    }
}

/// A lock on the owners' folder: shared by all who may store blobs, and held alone by `pipe gc`.
pub struct GcLock(File);

impl Drop for GcLock {
    fn drop(&mut self) {
        // Closing would not do: a child between fork and exec shares the lock.
        let _ = self.0.unlock();
    }
}

pub(super) struct Owners {
    folder: PathBuf,
    this_process: OnceLock<Owner>,
}

impl Owners {
    pub fn new(record_dir: &Path) -> Self {
        Self { folder: record_dir.join("owners"), this_process: OnceLock::new() }
    }

    pub fn lock_shared(&self) -> Result<GcLock> {
        let folder = self.open_folder()?;
        folder.lock_shared().at("lock", &self.folder).map(|()| GcLock(folder))
    }

    pub fn try_lock_alone(&self) -> Result<Option<GcLock>> {
        let folder = self.open_folder()?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.at("lock", &self.folder).map(|()| Some(GcLock(folder))),
        }
    }

    fn open_folder(&self) -> Result<File> {
        fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder)).at("create", &self.folder)
    }

    /// This process's name as an owner.
    pub fn own_name(&self) -> Result<&str> {
        if let Some(owner) = self.this_process.get() {
            return Ok(&owner.name);
        }
        let name = new_id();
        let path = self.folder.join(&name);
        let file = fs::create_dir_all(&self.folder).and_then(|()| File::create(&path)).at("create", &path)?;
        file.lock().at("lock", &path)?;
        Ok(&self.this_process.get_or_init(|| Owner { name, path, _lock: file }).name)
    }

    pub fn is_alive(&self, owner: &str) -> bool {
        let file = File::open(self.folder.join(owner));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
