//! The locks by which a CLI keeps its own processes from changing a login at once.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A holder keeps the time of its folder fresh, so an older one was left by a process that died.
const STALE: Duration = Duration::from_secs(60);

/// Each is named from the folder of the login.
#[derive(Clone, Copy)]
pub enum Lock {
    /// A folder that exists while it is held.
    Folder(&'static str),
    /// The same, beside the login's folder and named after it.
    BesideFolder,
    /// `flock` on a file.
    File(&'static str),
}

/// Let go when dropped.
pub enum Held {
    Folder(PathBuf),
    File(File),
}

impl Lock {
    pub fn path(self, folder: &Path) -> PathBuf {
        match self {
            Self::Folder(name) | Self::File(name) => folder.join(name),
            Self::BesideFolder => folder.with_added_extension("lock"),
        }
    }

    /// `None` while another process has it.
    fn try_take(self, folder: &Path) -> io::Result<Option<Held>> {
        let path = self.path(folder);
        if let Self::File(_) = self {
            let file = open(&path)?;
            return match file.try_lock() {
                Ok(()) => Ok(Some(Held::File(file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(cause)) => Err(cause),
            };
        }
        match fs::create_dir(&path) {
            Ok(()) => Ok(Some(Held::Folder(path))),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                let age = path.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
                if age.is_some_and(|age| age > STALE) {
                    // Another process may be quicker, and either way the next try tells.
                    let _ = fs::remove_dir(&path);
                }
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }
}

/// All of `locks`, or none. One that cannot be made at all, as in a read-only folder, nobody holds.
pub fn try_take(locks: &[Lock], folder: &Path) -> Option<Vec<Held>> {
    locks.iter().filter_map(|lock| lock.try_take(folder).ok()).collect()
}

fn open(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().append(true).create(true).mode(0o600).open(path)
}

impl Held {
    pub fn keep_fresh(&self) -> io::Result<()> {
        match self {
            Self::Folder(path) => File::open(path)?.set_modified(SystemTime::now()),
            Self::File(_) => Ok(()),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // A folder that stays goes stale. A file is unlocked by hand, as a child being started may still share it.
        let _ = match self {
            Self::Folder(path) => fs::remove_dir(path),
            Self::File(file) => file.unlock(),
        };
    }
}
