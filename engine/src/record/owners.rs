//! Which process has a run or a job, and asking it to stop.
//!
//! A process holds a lock on a file of its own for as long as it lives. Unlike a process id, that cannot go stale.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use super::{Record, new_id};
use pipe_host::{Context, Result};

const FOLDER: &str = "owners";

pub(super) struct Owner {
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

/// A lock on the owners' folder: shared by all who may store contents, and held alone by `pipe gc`.
pub struct InUse(File);

impl Drop for InUse {
    fn drop(&mut self) {
        // Closing would not do: a child between fork and exec shares the lock.
        let _ = self.0.unlock();
    }
}

impl Record {
    /// Keeps `pipe gc` off the record, and first waits for one that is under way.
    pub fn hold(&self) -> Result<InUse> {
        let folder = self.owners()?;
        folder.lock_shared().at("lock", &self.dir).map(|()| InUse(folder))
    }

    pub(super) fn hold_alone(&self) -> Result<Option<InUse>> {
        let folder = self.owners()?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.at("lock", &self.dir).map(|()| Some(InUse(folder))),
        }
    }

    fn owners(&self) -> Result<File> {
        let folder = self.dir.join(FOLDER);
        fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).at("create", &folder)
    }

    /// This process's name as an owner.
    pub(super) fn owner(&self) -> Result<&str> {
        if let Some(owner) = self.owner.get() {
            return Ok(&owner.name);
        }
        let (folder, name) = (self.dir.join(FOLDER), new_id());
        let path = folder.join(&name);
        let file = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).at("create", &path)?;
        file.lock().at("lock", &path)?;
        let owner = Owner { name, path, _lock: file };
        Ok(&self.owner.get_or_init(|| owner).name)
    }

    pub(super) fn is_alive(&self, owner: &str) -> bool {
        let file = File::open(self.dir.join(FOLDER).join(owner));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Asks whoever has the run or job `id` to end it.
    pub fn request_stop(&self, id: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO stops (id) VALUES (?)", [id]).map(drop)
    }

    pub fn withdraw_stop(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM stops WHERE id = ?", [id]).map(drop)
    }

    pub(crate) fn stop_requests(&self) -> Result<Vec<String>> {
        self.rows("SELECT id FROM stops", [], |row| row.get(0))
    }
}
