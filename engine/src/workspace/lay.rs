//! Making a workspace hold exactly a tree, whatever was done in it, by touching only what differs.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use super::caches::Shelf;
use super::disk::{self, Stamp};
use super::index::{self, Seen};
use super::mirror::Mirror;
use super::slot::{Side, Workspace};
use super::tree::{Entry, Mode, Patch, Tree, ancestors};
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Result};

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Folder,
    Stored(Entry),
    Copied(Entry, &'a Mirror),
}

/// All that the root is to hold, but for caches.
struct Plan<'a>(HashMap<&'a str, Wanted<'a>>);

impl<'a> Plan<'a> {
    /// The tree outranks the mirrors.
    fn new(tree: &'a Tree, mirrors: [&'a Mirror; 2]) -> Self {
        let mut plan = Self(HashMap::with_capacity(tree.len() * 5 / 4));
        let mut last_folder = None;
        for (path, entry) in tree.iter() {
            let folder = ancestors(path.as_str()).next_back();
            if std::mem::replace(&mut last_folder, folder) != folder {
                plan.add_way(path.as_str());
            }
            plan.0.insert(path.as_str(), Wanted::Stored(*entry));
        }
        for mirror in mirrors {
            for (path, entry) in &mirror.items {
                if plan.add_way(path) {
                    plan.0.entry(path).or_insert(entry.map_or(Wanted::Folder, |entry| Wanted::Copied(entry, mirror)));
                }
            }
        }
        plan
    }

    /// Adds the folders that lead to `path`, unless a file is in the way.
    fn add_way(&mut self, path: &'a str) -> bool {
        ancestors(path).next_back().is_none_or(|parent| self.has_folder(parent))
            || ancestors(path).all(|folder| matches!(self.0.entry(folder).or_insert(Wanted::Folder), Wanted::Folder))
    }

    fn has_folder(&self, path: &str) -> bool {
        matches!(self.0.get(path), Some(Wanted::Folder))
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
        let intact = self.clear(plan)?;
        self.hand_to(Some(side))?;
        let mut missing: Vec<(&str, Wanted<'_>)> = Vec::new();
        if intact.len() < plan.0.len() {
            let intact: std::collections::HashSet<&str> = intact.iter().map(String::as_str).collect();
            missing
                .extend(plan.0.iter().filter(|(path, _)| !intact.contains(*path)).map(|(path, item)| (*path, *item)));
            missing.sort_unstable_by_key(|(path, _)| *path);
        }
        let root = self.root().to_owned();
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

    /// Shelves the caches, removes all else that is not as planned, and returns the paths that stay.
    fn clear(&mut self, plan: &Plan<'_>) -> Result<Vec<String>> {
        let root = self.root();
        let listing = disk::walk_own(root, |path| plan.has_folder(path) || self.caches.lies_below(path))?;
        let verdicts = disk::in_parallel(&listing.found, 5000, |(path, stamp)| self.is_intact(path, stamp, plan))?;
        listing.misnamed.iter().try_for_each(|path| disk::remove(path))?;
        let (mut intact, mut reread) = (Vec::with_capacity(verdicts.len()), false);
        // Innermost first, so that a cache is shelved before the folder around it goes.
        for ((path, stamp), is_intact) in listing.found.into_iter().zip(verdicts).rev() {
            let is_cache = || self.caches.covers(&path) && plan.has_room_for(&path) && stamp.mode() != Some(Mode::Link);
            match self.side {
                _ if is_intact => {
                    reread |= !stamp.is_folder() && !self.memory.index.trusts(&stamp);
                    intact.push(path);
                }
                Some(owner) if is_cache() => Shelf::of(&self.folder, owner).put(root, &path)?,
                _ => disk::remove(&root.join(path))?,
            }
        }
        self.memory.unsaved |= reread;
        Ok(intact)
    }

    fn is_intact(&self, path: &str, stamp: &Stamp, plan: &Plan<'_>) -> Result<bool> {
        let index = &self.memory.index;
        match plan.0.get(path) {
            None => Ok(false),
            Some(Wanted::Folder) => Ok(stamp.is_folder()),
            Some(Wanted::Stored(entry) | Wanted::Copied(entry, _)) if index.entry(path, stamp) != Some(*entry) => {
                Ok(false)
            }
            Some(_) if index.trusts(stamp) => Ok(true),
            Some(Wanted::Stored(entry)) => Ok(read_entry(&self.root().join(path), entry.mode)? == *entry),
            Some(Wanted::Copied(entry, mirror)) => mirror.is_copied(path, entry.mode, self.root()),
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
