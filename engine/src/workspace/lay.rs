//! Making a workspace hold exactly a tree, whatever was done in it, by touching only what differs.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::caches::Shelf;
use super::disk::{self, Stamp};
use super::index::{self, Seen};
use super::mirror::Mirror;
use super::slot::{Side, Workspace};
use super::tree::{Entry, Mode, Patch, Tree, ancestors, folder_of};
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Result};

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Folder,
    Stored(Entry),
    Copied(Entry, &'a Mirror),
}

/// All that the root is to hold, but for caches, each with whether it has been found there intact.
struct Plan<'a>(HashMap<&'a str, (Wanted<'a>, AtomicBool)>);

impl<'a> Plan<'a> {
    /// The tree outranks the mirrors.
    fn new(tree: &'a Tree, mirrors: [&'a Mirror; 2]) -> Self {
        let mut plan = Self(HashMap::with_capacity(tree.len() * 5 / 4));
        let mut last_folder = None;
        for (path, entry) in tree.iter() {
            let folder = Some(folder_of(path.as_str()));
            if std::mem::replace(&mut last_folder, folder) != folder {
                plan.add_way(path.as_str());
            }
            plan.add(path.as_str(), Wanted::Stored(*entry));
        }
        for mirror in mirrors {
            for (path, entry) in &mirror.items {
                if plan.add_way(path) {
                    plan.add(path, entry.map_or(Wanted::Folder, |entry| Wanted::Copied(entry, mirror)));
                }
            }
        }
        plan
    }

    /// Returns what is planned for `path`, which is what came first.
    fn add(&mut self, path: &'a str, wanted: Wanted<'a>) -> Wanted<'a> {
        self.0.entry(path).or_insert((wanted, AtomicBool::new(false))).0
    }

    /// What has not been found, in order.
    fn missing(&self) -> Vec<(&'a str, Wanted<'a>)> {
        let missing = self.0.iter().filter(|(_, (_, found))| !found.load(Relaxed));
        let mut missing: Vec<_> = missing.map(|(path, (wanted, _))| (*path, *wanted)).collect();
        missing.sort_unstable_by_key(|(path, _)| *path);
        missing
    }

    /// Adds the folders that lead to `path`, unless a file is in the way.
    fn add_way(&mut self, path: &'a str) -> bool {
        ancestors(path).next_back().is_none_or(|parent| self.has_folder(parent))
            || ancestors(path).all(|folder| matches!(self.add(folder, Wanted::Folder), Wanted::Folder))
    }

    fn has_folder(&self, path: &str) -> bool {
        matches!(self.0.get(path), Some((Wanted::Folder, _)))
    }

    fn has_room_for(&self, path: &str) -> bool {
        !self.0.contains_key(path) && ancestors(path).all(|way| self.has_folder(way) || !self.0.contains_key(way))
    }
}

impl Workspace {
    /// Leaves in the root exactly `start` with `patch`, the kept files, the caches of `side` and a `.git` whose one
    /// commit is `start`, and empties the other two folders.
    ///
    /// A file that anything has touched is written anew even if it reads the same, so no build tool can miss a change.
    pub fn lay(&mut self, start: &Tree, patch: &Patch, side: Side, blobs: &dyn Blobs) -> Result<()> {
        let (tree, template) = (start.patched(patch), self.pool.0.templates.of(start, blobs)?);
        let kept = std::mem::take(&mut self.kept.mirror);
        let outcome = self.carry_out(&Plan::new(&tree, [&template.mirror, &kept]), side, blobs);
        (self.kept.mirror, self.laid) = (kept, tree);
        outcome?;
        disk::empty_folder(self.tmp())?;
        disk::empty_folder(self.inputs())
    }

    fn carry_out(&mut self, plan: &Plan<'_>, side: Side, blobs: &dyn Blobs) -> Result<()> {
        self.clear(plan)?;
        self.hand_to(Some(side))?;
        let (root, missing) = (self.root().to_owned(), plan.missing());
        for (path, _) in missing.iter().filter(|(_, wanted)| matches!(wanted, Wanted::Folder)) {
            fs::create_dir_all(root.join(path)).at("create", &root.join(path))?;
        }
        let written = disk::in_parallel(&missing, 100, |(path, wanted)| write(&root, path, wanted, blobs))?;
        if !self.caches.is_empty() {
            Shelf::of(&self.folder, side).take(&root, |path| self.caches.covers(path) && plan.has_room_for(path))?;
        }
        let index = &mut self.memory.index;
        index.files.extend(missing.iter().zip(written).filter_map(|((path, _), seen)| Some((path.to_string(), seen?))));
        if index.files.len() > plan.0.len() {
            index.files.retain(|path, _| plan.0.contains_key(&**path));
        }
        index.checked = index::now();
        self.memory.unsaved |= !missing.is_empty();
        Ok(())
    }

    /// Shelves the caches, removes all else that is not as planned, and marks in the plan what stays.
    fn clear(&mut self, plan: &Plan<'_>) -> Result<()> {
        let root = self.root();
        let listing = disk::walk_own(root, |path| plan.has_folder(path) || self.caches.lies_below(path))?;
        let intact = disk::in_parallel(&listing.found, 5000, |(path, stamp)| {
            let Some((wanted, found)) = plan.0.get(&**path) else { return Ok(false) };
            self.is_intact(path, stamp, wanted).inspect(|is_intact| found.store(*is_intact, Relaxed))
        })?;
        listing.misnamed.iter().try_for_each(|path| disk::remove(path))?;
        let mut reread = false;
        // Innermost first, so that a cache is shelved before the folder around it goes.
        for ((path, stamp), is_intact) in listing.found.iter().zip(intact).rev() {
            let is_cache = || self.caches.covers(path) && plan.has_room_for(path) && stamp.mode() != Some(Mode::Link);
            match self.side {
                _ if is_intact => reread |= !stamp.is_folder() && !self.memory.index.trusts(stamp),
                Some(owner) if is_cache() => Shelf::of(&self.folder, owner).put(root, path)?,
                _ => disk::remove(&root.join(path))?,
            }
        }
        self.memory.unsaved |= reread;
        Ok(())
    }

    fn is_intact(&self, path: &str, stamp: &Stamp, wanted: &Wanted<'_>) -> Result<bool> {
        let index = &self.memory.index;
        match wanted {
            Wanted::Folder => Ok(stamp.is_folder()),
            Wanted::Stored(entry) | Wanted::Copied(entry, _) if index.entry(path, stamp) != Some(*entry) => Ok(false),
            _ if index.trusts(stamp) => Ok(true),
            Wanted::Stored(entry) => Ok(read_entry(&self.root().join(path), entry.mode)? == *entry),
            Wanted::Copied(entry, mirror) => mirror.is_copied(path, entry.mode, self.root()),
        }
    }
}

/// The entry that a file on disk would have, without storing it.
pub(super) fn read_entry(path: &Path, mode: Mode) -> Result<Entry> {
    let hash = if mode == Mode::Link { Hash::of(&disk::content(path, mode)?) } else { Hash::of_file(path)? };
    Ok(Entry { mode, hash })
}

fn write(root: &Path, path: &str, wanted: &Wanted<'_>, blobs: &dyn Blobs) -> Result<Option<Seen>> {
    let file = root.join(path);
    let entry = match *wanted {
        Wanted::Folder => return Ok(None),
        Wanted::Stored(entry) => write_stored(&file, entry, blobs).map(|_| entry)?,
        Wanted::Copied(entry, mirror) => mirror.copy(path, entry.mode, root).map(|()| entry)?,
    };
    Ok(Stamp::of(&file)?.map(|stamp| Seen { stamp, entry }))
}

/// Makes a file or link where there is none, and returns the file still open.
pub(super) fn write_stored(path: &Path, entry: Entry, blobs: &dyn Blobs) -> Result<Option<File>> {
    if entry.mode == Mode::Link {
        return symlink(OsStr::from_bytes(&blobs.get(entry.hash)?), path).at("write", path).map(|()| None);
    }
    let permissions = if entry.mode == Mode::Executable { 0o777 } else { 0o666 };
    let mut file = File::options().write(true).create_new(true).mode(permissions).open(path).at("write", path)?;
    std::io::copy(&mut blobs.open(entry.hash)?.1, &mut file).at("write", path)?;
    Ok(Some(file))
}
