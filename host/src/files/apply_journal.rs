//! Changing several files as one, so that neither a kill nor a full disk leaves half of the change.
//!
//! All new contents are first written to a stage on the same file system. Then a list of the steps is saved, each
//! step is one rename, and renaming the list commits them. While it has its first name, the steps are undone.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::apply::obstacle;
use super::disk::{self, Stamp, read_entry, write_stored};
use super::tree::ancestors;
use super::{Change, Entry, Mode, RelPath, lines};
use crate::files::{Blobs, LARGEST_TEXT};
use crate::{Context, Error, Result, disk_space};

/// In the journal's folder: names the folder that is being changed, by the way from here and then by its whole path,
/// with a zero byte between. The first still holds in a project that has been moved or copied.
const POINTER: &str = "applying";
const LOCK: &str = "applying.lock";
/// In the folder that is being changed.
const STAGE: &str = ".pipe/staged";
const STEPS: &str = "steps.json";
const TAKEN: &str = "taken.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    pub path: RelPath,
    pub change: Change,
    /// The file as it was when the step was planned.
    #[serde(skip)]
    pub stamp: Option<Stamp>,
}

/// A step's files in the stage.
struct Staged {
    /// Is moved into place.
    new: PathBuf,
    /// The file that was there.
    old: PathBuf,
    /// A second copy of `new`, to tell later edits from the step's own.
    written: PathBuf,
}

/// The sole right to change a folder.
pub(crate) struct Journal {
    pointer: PathBuf,
    to: PathBuf,
    stage: PathBuf,
    _locks: Vec<File>,
}

/// Undoes an [`apply`](super::apply()) that was cut short, keeping edits made since. Returns whether there was one.
pub fn recover_apply(journal_dir: &Path) -> Result<bool> {
    if !journal_dir.join(POINTER).exists() {
        return Ok(false);
    }
    let _lock = lock_journal(journal_dir)?;
    recover(journal_dir)
}

fn recover(journal_dir: &Path) -> Result<bool> {
    let pointer = journal_dir.join(POINTER);
    let Some(to) = disk::if_present(fs::read(&pointer)).at("read", &pointer)? else { return Ok(false) };
    let mut places = to.split(|byte| *byte == 0).map(|place| journal_dir.join(OsStr::from_bytes(place)));
    match places.find(|place| place.join(STAGE).exists()) {
        Some(to) => Journal::on(journal_dir, &to.canonicalize().at("open", &to)?).roll_back(),
        None => disk::remove(&pointer).map(|()| false),
    }
}

/// The way from one folder to another. Neither path has a link in it.
fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}

fn lock_journal(journal_dir: &Path) -> Result<File> {
    let path = journal_dir.join(LOCK);
    let file = fs::create_dir_all(journal_dir).and_then(|()| File::create(&path)).at("write", &path)?;
    file.lock().at("lock", &path).map(|()| file)
}

impl Journal {
    pub fn open(journal_dir: &Path, to: &Path) -> Result<Self> {
        let lock = lock_journal(journal_dir)?;
        recover(journal_dir)?;
        let mut journal = Self::on(journal_dir, to);
        journal._locks.push(lock);
        // Another harness, with a journal of its own, may have been cut short here.
        journal.roll_back()?;
        Ok(journal)
    }

    fn on(journal_dir: &Path, to: &Path) -> Self {
        // This keeps out other harnesses. Not every file system can lock a folder.
        let lock = File::open(to).and_then(|folder| folder.lock().map(|()| folder));
        Self {
            pointer: journal_dir.join(POINTER),
            to: to.into(),
            stage: to.join(STAGE),
            _locks: lock.into_iter().collect(),
        }
    }

    pub fn carry_out(&self, mut steps: Vec<Step>, blobs: &dyn Blobs) -> Result<()> {
        // Removals go first, as they may make room.
        steps.sort_by_key(|step| step.change.after.is_some());
        let prepared = self.prepare(&steps, blobs);
        if let Err(cause) = prepared.clone().and_then(|()| self.commit(&steps)) {
            if prepared.is_ok() && !self.stage.exists() {
                return Err(Error::machine(format!(
                    "{} was moved while the patch was being applied: apply it again in the new place",
                    self.to.display()
                )));
            }
            self.roll_back()?;
            return Err(Error::machine(format!("{cause}; nothing was changed")));
        }
        self.close()
    }

    pub fn prepare(&self, steps: &[Step], blobs: &dyn Blobs) -> Result<()> {
        let journal_dir = self.pointer.with_file_name("").canonicalize().at("write", &self.pointer)?;
        let places = [way_between(&journal_dir, &self.to), self.to.clone()];
        write_durably(&self.pointer, &places.each_ref().map(|place| place.as_os_str().as_bytes()).join(&0))?;
        disk::replace(&self.stage.join(".gitignore"), b"*\n")?;
        for (number, step) in steps.iter().enumerate() {
            let (Some(after), staged) = (step.change.after, self.staged(number)) else { continue };
            let Some(file) = write_stored(&staged.new, after, blobs)? else { continue };
            if step.change.before.is_some_and(|before| before.mode != Mode::Link) {
                inherit(&file, &self.to.join(step.path.as_str()), after.mode).at("write", &staged.new)?;
                write_stored(&staged.written, after, blobs)?;
            }
            file.sync_all().at("write", &staged.new)?;
        }
        write_durably(&self.stage.join(STEPS), &serde_json::to_vec(steps).doing("list the files to change")?)
    }

    fn commit(&self, steps: &[Step]) -> Result<()> {
        for (number, step) in steps.iter().enumerate() {
            self.take(number, step).map_err(|error| self.explain(error, &step.path))?;
        }
        let folders: BTreeSet<&str> = steps.iter().flat_map(|step| ancestors(step.path.as_str())).chain([""]).collect();
        folders.iter().for_each(|folder| sync_folder(&self.to.join(folder)));
        disk::relocate(&self.stage.join(STEPS), &self.stage.join(TAKEN)).map(|()| sync_folder(&self.stage))
    }

    /// A rename into a folder that is mounted read-only fails as "cross-device", which hides the cause.
    fn explain(&self, error: Error, path: &RelPath) -> Error {
        let folder = ancestors(path.as_str()).rev().map(|way| self.to.join(way)).find(|way| way.is_dir());
        let refused =
            |cause| Error::machine(format!("cannot write {}: {cause}", self.to.join(path.as_str()).display()));
        folder.and_then(|folder| disk_space::refusal(&folder)).map_or(error, refused)
    }

    pub fn take(&self, number: usize, step: &Step) -> Result<()> {
        let (path, staged) = (self.to.join(step.path.as_str()), self.staged(number));
        // In a project that has been moved, the old folders must not be made again.
        self.stage.metadata().at("read", &self.stage)?;
        let now = Stamp::of(&path)?;
        if now.filter(|stamp| !stamp.is_folder()).map(essence) != step.stamp.map(essence) {
            return Err(Error::machine(format!("{} changed while the patch was being applied", path.display())));
        }
        match (now, step.change.after) {
            (_, None) => return fs::rename(&path, &staged.old).at("remove", &path),
            (Some(stamp), _) if stamp.is_folder() => remove_empty_folders(&path)?,
            // With a second name for the old file, the path is never missing.
            (Some(_), _) => {
                fs::hard_link(&path, &staged.old).or_else(|_| fs::rename(&path, &staged.old)).at("write", &path)?
            }
            (None, _) => {}
        }
        disk::relocate(&staged.new, &path)
    }

    fn roll_back(&self) -> Result<bool> {
        let steps = self.list(STEPS)?;
        if let Some(steps) = &steps {
            for (number, step) in steps.iter().enumerate().rev() {
                self.undo(number, step)?;
                if step.change.before.is_none() {
                    self.prune(&step.path);
                }
            }
            disk::remove(&self.stage.join(STEPS))?;
        }
        self.close().map(|()| steps.is_some())
    }

    fn list(&self, name: &str) -> Result<Option<Vec<Step>>> {
        let list = self.stage.join(name);
        let bytes = disk::if_present(fs::read(&list)).at("read", &list)?;
        bytes.map(|bytes| serde_json::from_slice(&bytes).at("read", &list)).transpose()
    }

    /// Does nothing to a step that was not taken, or has been undone.
    fn undo(&self, number: usize, step: &Step) -> Result<()> {
        let (path, staged) = (self.to.join(step.path.as_str()), self.staged(number));
        let (placed, has_old) = (Stamp::of(&staged.new)?.is_none(), Stamp::of(&staged.old)?.is_some());
        // What kept a step from being taken must not keep the others from being undone.
        if !has_old && (!placed || step.change.before.is_some()) || obstacle(&self.to, &step.path)?.is_some() {
            return Ok(());
        }
        let stamp = Stamp::of(&path)?;
        let now = stamp.and_then(|stamp| stamp.mode()).map(|mode| read_entry(&path, mode)).transpose()?;
        let is_untouched = if placed { now == step.change.after } else { now.is_none() };
        match step.change.before {
            None if is_untouched => disk::remove(&path),
            Some(_) if is_untouched && !stamp.is_some_and(|stamp| stamp.is_folder()) => {
                disk::relocate(&staged.old, &path)
            }
            Some(_) if placed => take_out(&path, now, &staged),
            _ => Ok(()),
        }
    }

    /// Removes the folders around `path` that are empty.
    fn prune(&self, path: &RelPath) {
        if obstacle(&self.to, path).is_ok_and(|obstacle| obstacle.is_some()) {
            return;
        }
        let _ = ancestors(path.as_str())
            .rev()
            .try_for_each(|folder| disk::if_present(fs::remove_dir(self.to.join(folder))).map(drop));
    }

    fn close(&self) -> Result<()> {
        let taken = self.list(TAKEN)?.unwrap_or_default();
        taken.iter().filter(|step| step.change.after.is_none()).for_each(|step| self.prune(&step.path));
        if self.stage.exists() {
            disk::remove(&self.stage)?;
            let _ = self.stage.parent().map(fs::remove_dir);
        }
        disk::remove(&self.pointer)
    }

    fn staged(&self, number: usize) -> Staged {
        let [new, old, written] = ["new", "old", "written"].map(|kind| self.stage.join(format!("{number}.{kind}")));
        Staged { new, old, written }
    }
}

/// A stamp less its change time, which a step moves for the file's other hard links too.
fn essence(stamp: Stamp) -> Stamp {
    Stamp { changed: 0, ..stamp }
}

/// Takes a step's lines out of a file that has been edited since. Where they overlap, the edit stands.
fn take_out(path: &Path, now: Option<Entry>, staged: &Staged) -> Result<()> {
    let is_text = |path: &Path| path.metadata().is_ok_and(|file| file.len() <= LARGEST_TEXT);
    if now.is_none_or(|entry| entry.mode == Mode::Link)
        || ![&staged.written, &staged.old, path].into_iter().all(is_text)
    {
        return Ok(());
    }
    let [written, old, edited] = [&staged.written, &staged.old, path].map(|path| fs::read(path).at("read", path));
    let Some(text) = lines::merge(&written?, &old?, &edited?) else { return Ok(()) };
    let draft = staged.new.with_extension("merged");
    write_durably(&draft, &text)?;
    let permissions = path.metadata().and_then(|file| fs::set_permissions(&draft, file.permissions()));
    permissions.and_then(|()| fs::rename(&draft, path)).at("write", path)
}

/// Gives `file` the owner and permissions of `original`, with the execute bits that `mode` asks for.
fn inherit(file: &File, original: &Path, mode: Mode) -> std::io::Result<()> {
    let original = original.metadata()?;
    // Only root may give a file away, and others have no need to.
    let _ = fchown(file, Some(original.uid()), Some(original.gid()));
    let bits = original.mode() & 0o777;
    file.set_permissions(Permissions::from_mode(match (mode == Mode::Executable, bits & 0o100 != 0) {
        (true, false) => bits | 0o100 | (bits & 0o044) >> 2,
        (false, true) => bits & !0o111,
        _ => bits,
    }))
}

fn remove_empty_folders(top: &Path) -> Result<()> {
    let inside = disk::walk(top, |_, _| true)?.found.into_iter().rev().map(|(name, _)| top.join(name));
    inside.chain([top.to_owned()]).try_for_each(|folder| fs::remove_dir(&folder).at("remove", &folder))
}

fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_extension("draft");
    let write = || fs::write(&draft, bytes).and_then(|()| File::open(&draft)?.sync_all());
    write().and_then(|()| fs::rename(&draft, path)).at("write", path)?;
    path.parent().into_iter().for_each(sync_folder);
    Ok(())
}

/// Not every file system can do this, and the folder may be gone.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
