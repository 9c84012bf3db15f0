//! Making a workspace hold exactly a tree, whatever was done in it, by touching only what differs.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::caches::{BaselineCopy, CacheStash};
use super::keep::Kept;
use super::leased::{Holder, Side, Workspace};
use super::mirror::Mirror;
use crate::files::disk::{self, Listing, Stamp, read_entry, write_stored};
use crate::files::stat_cache::{self, Seen};
use crate::files::tree::{ancestors, folder_of};
use crate::files::{Blobs, Entry, Mode, Patch, Tree};
use crate::git::template;
use crate::{Context, Result};

/// From this many files on, a thread saves more than it costs.
const LARGE_TREE: usize = 1000;

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Folder,
    Stored(Entry),
    Copied(Entry, &'a Mirror),
}

/// All that the root is to hold, but for caches, in the order of its paths.
struct CheckoutPlan<'a>(Vec<(&'a str, Wanted<'a>)>);

impl<'a> CheckoutPlan<'a> {
    /// The tree outranks the mirrors.
    fn new(tree: &'a Tree, mirrors: [&'a Mirror; 3]) -> Self {
        let mut items: Vec<_> = tree.iter().map(|(path, entry)| (path.as_str(), Wanted::Stored(*entry))).collect();
        items.extend(ways(tree.iter().map(|(path, _)| path.as_str())).map(|folder| (folder, Wanted::Folder)));
        for mirror in mirrors {
            let copies = mirror.items.iter().map(|(path, entry)| {
                (path.as_str(), entry.map_or(Wanted::Folder, |entry| Wanted::Copied(entry, mirror)))
            });
            for neighbours in Vec::from_iter(copies).chunk_by(|one, next| folder_of(one.0) == folder_of(next.0)) {
                let way = ancestors(neighbours[0].0);
                if way.clone().all(|folder| tree.get(folder).is_none()) {
                    items.extend(way.map(|folder| (folder, Wanted::Folder)).chain(neighbours.iter().copied()));
                }
            }
        }
        items.sort_by_key(|(path, _)| *path);
        items.dedup_by_key(|(path, _)| *path);
        Self(items)
    }

    fn get(&self, path: &str) -> Option<Wanted<'a>> {
        self.0.binary_search_by(|(planned, _)| (*planned).cmp(path)).ok().map(|place| self.0[place].1)
    }

    fn has_room_for(&self, path: &str) -> bool {
        self.get(path).is_none() && ancestors(path).all(|way| matches!(self.get(way), None | Some(Wanted::Folder)))
    }
}

/// The folders that lead to `paths`, some more than once.
fn ways<'a>(paths: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let mut last = "";
    paths.filter(move |path| std::mem::replace(&mut last, folder_of(path)) != last).flat_map(ancestors)
}

/// Something that lies in the root.
struct Found<'a> {
    path: &'a str,
    stamp: &'a Stamp,
    /// Its place in the plan.
    place: Option<usize>,
    seen: Option<&'a Seen>,
}

impl Workspace {
    /// Leaves in the root exactly `start` with `patch`, the kept files, the caches of `side` and a `.git`, and empties
    /// `tmp`. The latest commit is `start` for an agent, and includes `patch` for a gate.
    ///
    /// A file that anything has touched is written anew even if it reads the same, so no build tool can miss a change.
    pub fn checkout(&mut self, start: &Tree, patch: &Patch, side: Side, blobs: &dyn Blobs) -> Result<()> {
        let kept = self.installed.kept_for(patch, side);
        self.checkout_with(start, patch, side, kept, blobs)
    }

    pub(super) fn checkout_with(
        &mut self,
        start: &Tree,
        patch: &Patch,
        side: Side,
        kept: Kept,
        blobs: &dyn Blobs,
    ) -> Result<()> {
        let (tree, template) = (start.patched(patch), OnceCell::new());
        let commits = side == Side::Gate && !patch.is_empty();
        let plan = || -> Result<CheckoutPlan<'_>> {
            let made = self.pool.0.templates.of(start, self.from.as_deref().zip(self.recipe.base.as_ref()), blobs)?;
            let [from_setup, from_project] = kept.mirrors();
            let mut plan = CheckoutPlan::new(&tree, [&template.get_or_init(|| made).mirror, from_setup, from_project]);
            if commits {
                plan.0.retain(|(path, _)| !template::REPLACED.contains(path));
            }
            Ok(plan)
        };
        let inspect = || self.inspect(&tree, &kept);
        let (listing, plan) = if tree.len() < LARGE_TREE { (inspect(), plan()) } else { disk::both(inspect, plan) };
        let outcome = plan.and_then(|plan| self.carry_out(&plan, listing?, side, blobs));
        (self.kept, self.checked_out) = (kept, tree);
        outcome?;
        if let Some(template) = template.get().filter(|_| commits) {
            template.commit(self.root(), (start, &self.checked_out), patch, blobs)?;
        }
        disk::empty_folder(self.tmp())?;
        if self.recipe.isolated { disk::empty_folder(self.inputs()) } else { disk::ensure_folder(self.inputs()) }
    }

    /// Puts back each file of the tree that was checked out, where a command has changed it. All else stays, and so does
    /// the time of a file that reads the same.
    pub fn restore_tracked(&self, blobs: &dyn Blobs) -> Result<()> {
        let (root, index, nothing) = (self.root(), &self.memory.index, Mirror::default());
        let plan = CheckoutPlan::new(&self.checked_out, [&nothing; 3]);
        let listing = disk::walk_own(root, |path| matches!(plan.get(path), Some(Wanted::Folder)))?.found;
        let (mut found, mut seen) =
            (stat_cache::in_order(listing.iter().map(|(path, it)| (&**path, it))), index.in_order());
        for (path, wanted) in &plan.0 {
            let (stamp, file) = (found(path), || root.join(path));
            let is_intact = match (wanted, stamp) {
                (Wanted::Stored(entry), Some(stamp)) if stamp.mode() == Some(entry.mode) => {
                    index.certain(seen(path), stamp) == Some(*entry) || read_entry(&file(), entry.mode) == Ok(*entry)
                }
                (Wanted::Folder, Some(stamp)) => stamp.is_folder(),
                _ => false,
            };
            match wanted {
                _ if is_intact => {}
                Wanted::Folder => disk::ensure_folder(&file())?,
                _ => disk::remove(&file()).and_then(|()| write(root, path, wanted, blobs).map(drop))?,
            }
        }
        Ok(())
    }

    /// Lists the root, and every folder in it that a plan for these files can have or that leads to a cache.
    fn inspect(&self, tree: &Tree, kept: &Kept) -> Result<Listing> {
        let mut folders = HashSet::from(template::FOLDERS);
        folders.extend(ways(tree.iter().map(|(path, _)| path.as_str())));
        for Mirror { items, .. } in kept.mirrors() {
            folders.extend(ways(items.iter().map(|(path, _)| path.as_str())));
            folders.extend(items.iter().filter(|(_, entry)| entry.is_none()).map(|(path, _)| path.as_str()));
        }
        disk::walk_own(self.root(), |path| folders.contains(path) || self.caches.lies_below(path))
    }

    fn carry_out(&mut self, plan: &CheckoutPlan<'_>, listing: Listing, side: Side, blobs: &dyn Blobs) -> Result<()> {
        let (root, stays) = (self.root().to_owned(), self.clear(plan, listing)?);
        match (self.holder, side) {
            _ if self.caches.is_empty() => {}
            (Holder::Baseline, _) => BaselineCopy::of(&self.folder).save()?,
            (_, Side::Gate) => BaselineCopy::of(&self.folder).restore()?,
            (_, Side::Agent) => {}
        }
        self.hand_to(Some(side))?;
        let missing: Vec<_> = plan.0.iter().zip(&stays).filter(|(_, stays)| !**stays).map(|(item, _)| *item).collect();
        for (path, _) in missing.iter().filter(|(_, wanted)| matches!(wanted, Wanted::Folder)) {
            fs::create_dir_all(root.join(path)).at("create", &root.join(path))?;
        }
        let written = disk::in_parallel(&missing, 100, |(path, wanted)| write(&root, path, wanted, blobs))?;
        if !self.caches.is_empty() {
            CacheStash::of(&self.folder, side)
                .take(&root, |path| self.caches.covers(path) && plan.has_room_for(path))?;
        }
        let index = &mut self.memory.index;
        let mut has_stayed = stat_cache::in_order(plan.0.iter().map(|(path, _)| *path).zip(stays));
        index.files.retain(|(path, _)| has_stayed(path) == Some(true));
        if !missing.is_empty() {
            let written = missing.iter().zip(written).filter_map(|((path, _), seen)| Some((path.to_string(), seen?)));
            index.files.extend(written);
            index.files.sort_by(|one, other| one.0.cmp(&other.0));
        }
        index.checked = stat_cache::now();
        self.memory.unsaved |= !missing.is_empty();
        Ok(())
    }

    /// Shelves the caches, and removes all else that is not as planned. Tells for each item of the plan if it stays.
    fn clear(&mut self, plan: &CheckoutPlan<'_>, listing: Listing) -> Result<Vec<bool>> {
        let (root, index) = (self.root(), &self.memory.index);
        let (mut place, mut seen) =
            (stat_cache::in_order(plan.0.iter().map(|(path, _)| *path).zip(0..)), index.in_order());
        let found =
            listing.found.iter().map(|(path, stamp)| Found { path, stamp, place: place(path), seen: seen(path) });
        let found: Vec<_> = found.collect();
        let intact = disk::in_parallel(&found, 5000, |found| self.is_intact(found, plan))?;
        listing.misnamed.iter().try_for_each(|path| disk::remove(path))?;
        let (mut stays, mut reread) = (vec![false; plan.0.len()], false);
        // Innermost first, so that a cache is shelved before the folder around it goes.
        for (Found { path, stamp, place, .. }, is_intact) in found.into_iter().zip(intact).rev() {
            let is_cache = || self.caches.covers(path) && plan.has_room_for(path) && stamp.mode() != Some(Mode::Link);
            match (place, self.holder.side()) {
                (Some(place), _) if is_intact => {
                    stays[place] = true;
                    reread |= !stamp.is_folder() && !index.trusts(stamp);
                }
                (_, Some(owner)) if is_cache() => CacheStash::of(&self.folder, owner).put(root, path)?,
                _ => disk::remove(&root.join(path))?,
            }
        }
        drop(seen);
        self.memory.unsaved |= reread;
        Ok(stays)
    }

    fn is_intact(&self, found: &Found<'_>, plan: &CheckoutPlan<'_>) -> Result<bool> {
        let Found { path, stamp, place: Some(place), seen } = *found else { return Ok(false) };
        match plan.0[place].1 {
            Wanted::Folder => Ok(stamp.is_folder()),
            Wanted::Stored(entry) | Wanted::Copied(entry, _) if seen != Some(&Seen { stamp: *stamp, entry }) => {
                Ok(false)
            }
            _ if self.memory.index.trusts(stamp) => Ok(true),
            Wanted::Stored(entry) => Ok(read_entry(&self.root().join(path), entry.mode)? == entry),
            Wanted::Copied(entry, mirror) => mirror.is_copied(path, entry.mode, self.root()),
        }
    }
}

fn write(root: &Path, path: &str, wanted: &Wanted<'_>, blobs: &dyn Blobs) -> Result<Option<Seen>> {
    let file = root.join(path);
    let entry = match *wanted {
        Wanted::Folder => return Ok(None),
        Wanted::Stored(entry) => {
            let program = write_stored(&file, entry, blobs)?.filter(|_| entry.mode == Mode::Executable);
            program.into_iter().for_each(|program| disk::close_program(program, &file));
            entry
        }
        Wanted::Copied(entry, mirror) => mirror.copy(path, entry.mode, root).map(|()| entry)?,
    };
    Ok(Stamp::of(&file)?.map(|stamp| Seen { stamp, entry }))
}
