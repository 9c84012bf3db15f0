//! The cache folder. All in it can be made again.
//!
//! ```text
//! slots/KEY-N/     a workspace, leased by a lock on its `lock`
//! templates/KEY/   the `.git` of a starting tree, held by a shared lock on its `lock`
//! stats/FOLDER     the index of a project's last snapshot
//! downloads/       what package managers fetched
//! trash/           what is being removed
//! ```

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::files::{Hash, disk};
use crate::{Context, Error, Result};

pub(crate) const SLOTS: &str = "slots";
pub(crate) const TEMPLATES: &str = "templates";
const STATS: &str = "stats";
const TRASH: &str = "trash";
const DOWNLOADS: &str = "downloads";

/// Where workspaces live: `PIPE_CACHE_DIR`, or `pipe` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    let named = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let users = || {
        let standard = named("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        standard.or_else(|| std::env::home_dir().map(|home| home.join(in_home)))
    };
    let folder = named("PIPE_CACHE_DIR").or_else(|| Some(users()?.join("pipe")));
    let folder = folder.ok_or_else(|| Error::machine("there is no home folder for workspaces: set PIPE_CACHE_DIR"))?;
    let created = disk::create_private(&folder).and_then(|()| folder.canonicalize());
    let advice = |cause| format!("{cause}; set PIPE_CACHE_DIR to a folder that you can write");
    let folder = created.map_err(advice).at("create", &folder)?;
    // The user may have named a folder that has other uses, and that one stays as it is.
    let (inside, own) =
        (disk::children(&folder)?, [SLOTS, TEMPLATES, STATS, TRASH, DOWNLOADS].map(|name| folder.join(name)));
    let is_own = named("PIPE_CACHE_DIR").is_none() || inside.iter().all(|path| own.contains(path));
    own.iter().chain(is_own.then_some(&folder)).for_each(|folder| disk::make_private(folder));
    Ok(folder)
}

pub(crate) fn snapshot_index(cache_dir: &Path, from: &Path) -> PathBuf {
    cache_dir.join(STATS).join(Hash::of(from.as_os_str().as_encoded_bytes()).short())
}

/// A lock on a slot or a template. The system releases it when its process dies.
pub(crate) struct Lease(pub Arc<File>, PathBuf);

impl Lease {
    /// Makes `folder` if need be. `None` while another holds it.
    pub fn exclusive(folder: &Path) -> Result<Option<Self>> {
        Self::take(folder, try_lock)
    }

    /// Like [`Self::exclusive`], but `None` also where there is no such lock.
    pub fn of_existing(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join("lock");
        match disk::if_present(File::options().read(true).write(true).open(&path)).at("open", &path)? {
            Some(file) if try_lock(&file).at("lock", &path)? => Ok(Some(Self(file.into(), path)).filter(Self::is_held)),
            _ => Ok(None),
        }
    }

    /// False once its folder has been deleted or moved.
    pub fn is_held(&self) -> bool {
        disk::is_at(&self.0, &self.1) == Ok(true)
    }

    /// Makes `folder` if need be, and keeps it from being collected.
    pub fn shared(folder: &Path) -> Result<Option<Self>> {
        Self::take(folder, |file| file.lock_shared().map(|()| true))
    }

    fn take(folder: &Path, lock: impl Fn(&File) -> std::io::Result<bool>) -> Result<Option<Self>> {
        let path = folder.join("lock");
        loop {
            let opened = File::options().read(true).write(true).create(true).truncate(false).open(&path);
            match disk::if_present(opened).at("open", &path)? {
                None => disk::create_private(folder).at("create", folder)?,
                Some(file) if !lock(&file).at("lock", &path)? => return Ok(None),
                Some(file) if disk::is_at(&file, &path)? => return Ok(Some(Self(Arc::new(file), path))),
                Some(_) => {}
            }
        }
    }
}

fn try_lock(file: &File) -> std::io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing would not do: a child between fork and exec shares the lock.
        let _ = self.0.unlock();
    }
}

/// Removes every workspace and template that is not in use, and all indexes. Returns the bytes freed.
pub fn collect_garbage(cache_dir: &Path) -> Result<u64> {
    let mut freed = Tally::default();
    for path in [disk::children(&cache_dir.join(TRASH))?, disk::children(&cache_dir.join(STATS))?].concat() {
        freed.add(&path).and_then(|()| disk::remove(&path))?;
    }
    for folder in leasable(cache_dir)? {
        if let Some(_lease) = Lease::exclusive(&folder)? {
            freed.add(&folder).and_then(|()| discard(cache_dir, &folder))?;
        }
    }
    Ok(freed.bytes)
}

/// The bytes that [`collect_garbage`] would free.
pub fn garbage(cache_dir: &Path) -> Result<u64> {
    let mut tally = Tally::default();
    [TRASH, STATS].iter().try_for_each(|name| tally.add(&cache_dir.join(name)))?;
    for folder in leasable(cache_dir)? {
        if Lease::exclusive(&folder)?.is_some() {
            tally.add(&folder)?;
        }
    }
    Ok(tally.bytes)
}

fn leasable(cache_dir: &Path) -> Result<Vec<PathBuf>> {
    let all = [disk::children(&cache_dir.join(SLOTS))?, disk::children(&cache_dir.join(TEMPLATES))?].concat();
    Ok(all.into_iter().filter(|folder| folder.is_dir()).collect())
}

pub(crate) fn discard_if_idle(cache_dir: &Path, folder: &Path) -> Result<()> {
    let lease = if folder.is_dir() { Lease::exclusive(folder)? } else { None };
    lease.map_or(Ok(()), |_lease| discard(cache_dir, folder))
}

/// The folder goes in one step, so that a kill leaves no half of it to be taken for the whole.
fn discard(cache_dir: &Path, folder: &Path) -> Result<()> {
    let trash = cache_dir.join(TRASH).join(disk::unique_name());
    // On a full disk there may be no room even for the trash folder.
    disk::remove(if disk::relocate(folder, &trash).is_ok() { &trash } else { folder })
}

/// The size of some files. One with several names counts once, as templates share their packs.
#[derive(Default)]
struct Tally {
    bytes: u64,
    counted: HashSet<(u64, i64)>,
}

impl Tally {
    fn add(&mut self, path: &Path) -> Result<()> {
        let listing = disk::walk(path, |_, _| true).unwrap_or_default().found.into_iter().map(|(_, stamp)| stamp);
        let files = listing.chain(disk::Stamp::of(path)?).filter(|stamp| !stamp.is_folder());
        self.bytes +=
            files.filter(|file| self.counted.insert((file.inode, file.modified))).map(|file| file.size).sum::<u64>();
        Ok(())
    }
}
