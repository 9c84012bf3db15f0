//! Build caches. The agent and the gates each have their own, and only one side's lie in the workspace at a time.
//!
//! A gate runs the agent's code, so the gates' caches are put back before each tree as the baseline left them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::leased::Side;
use super::mirror::Mirror;
use crate::files::disk::{self, Stamp};
use crate::files::globs::Selection;
use crate::files::stat_cache::{self, Index, Seen};
use crate::files::tree::ancestors;
use crate::files::{Entry, Hash, Tree};
use crate::{Context, Result};

/// What `workspace.cache` names, or else the build folders of the Cargo projects in `start`.
pub fn select(patterns: Option<&[String]>, start: &Tree) -> Result<Selection> {
    match patterns {
        Some(patterns) => Selection::of_patterns("workspace.cache", patterns),
        None => Ok(Selection::default().with_paths(cargo_targets(start))),
    }
}

/// A package inside another builds into the outer one's folder, unless it has a lock file of its own.
pub fn cargo_targets(tree: &Tree) -> impl Iterator<Item = String> {
    let has = |folder: &str, name: &str| tree.get(&[folder, name].concat()).is_some();
    let is_member = move |folder: &str| {
        let mut outer = ancestors(folder.trim_end_matches('/'));
        !folder.is_empty() && (has("", "Cargo.toml") || outer.any(|outer| has(outer, "/Cargo.toml")))
    };
    let roots = tree.folders_with("Cargo.toml").filter(move |folder| has(folder, "Cargo.lock") || !is_member(folder));
    roots.map(|folder| format!("{folder}target"))
}

/// Where one side's caches wait, out of the other's reach.
pub struct CacheStash(PathBuf);

impl CacheStash {
    pub fn of(slot: &Path, side: Side) -> Self {
        Self(slot.join(if side == Side::Gate { "gate-cache" } else { "agent-cache" }))
    }

    pub fn put(&self, root: &Path, path: &str) -> Result<()> {
        let place = self.0.join(path.replace('%', "%25").replace('/', "%2F"));
        disk::remove(&place)?;
        // A cache that cannot be moved is only lost.
        disk::relocate(&root.join(path), &place).or_else(|_| disk::remove(&root.join(path)))
    }

    /// Moves back each cache whose path `is_free`.
    pub fn take(&self, root: &Path, is_free: impl Fn(&str) -> bool) -> Result<()> {
        for place in disk::children(&self.0)? {
            let path = place.file_name().unwrap_or_default().to_string_lossy().replace("%2F", "/").replace("%25", "%");
            if is_free(&path) {
                disk::relocate(&place, &root.join(path))?;
            }
        }
        Ok(())
    }

    pub fn clear(&self) -> Result<()> {
        disk::remove(&self.0)
    }
}

/// A copy of the gates' stash as the baseline left it. Only what has been touched since is copied, either way.
pub struct BaselineCopy {
    stash: CacheStash,
    folder: PathBuf,
}

/// In its folder: the copy; the stamps that the stash's files had when they last matched it, without which the copy is
/// void; and a mark that a baseline has run, and not only `setup`.
const FILES: &str = "files";
const STAMPS: &str = "stamps";
const WARM: &str = "warm";

impl BaselineCopy {
    pub fn of(slot: &Path) -> Self {
        Self { stash: CacheStash::of(slot, Side::Gate), folder: slot.join("baseline-cache") }
    }

    pub fn is_warm(&self) -> bool {
        self.folder.join(WARM).exists()
    }

    pub fn mark_warm(&self) -> Result<()> {
        disk::replace(&self.folder.join(WARM), b"")
    }

    /// Makes the copy hold what the stash does.
    pub fn save(&self) -> Result<()> {
        let stamps = Index::load(&self.folder.join(STAMPS));
        disk::remove(&self.folder.join(STAMPS))?;
        self.finish(sync(&self.stash.0, &self.folder.join(FILES), &stamps, |original, _| original))
    }

    /// Makes the stash hold what the copy does, or nothing where there is none.
    pub fn restore(&self) -> Result<()> {
        if !self.folder.join(STAMPS).exists() {
            return self.stash.clear();
        }
        let stamps = Index::load(&self.folder.join(STAMPS));
        self.finish(sync(&self.folder.join(FILES), &self.stash.0, &stamps, |_, copy| copy))
    }

    pub fn clear(&self) -> Result<()> {
        disk::remove(&self.folder).and_then(|()| self.stash.clear())
    }

    /// A cache that cannot be copied is only lost.
    fn finish(&self, synced: Result<()>) -> Result<()> {
        let seen = |(path, stamp): (String, Stamp)| {
            Some((path, Seen { stamp, entry: Entry { mode: stamp.mode()?, hash: Hash([0; 32]) } }))
        };
        let saved = synced.and_then(|()| {
            let files = disk::walk(&self.stash.0, |_, _| true)?.found.into_iter().filter_map(seen).collect();
            Index { files, checked: stat_cache::now(), tree: None }.save(&self.folder.join(STAMPS))
        });
        saved.or_else(|cause| {
            tracing::warn!("dropping the gates' build cache: {cause}");
            self.clear()
        })
    }
}

/// Makes `to` hold what `from` does. A file stays where its stamp on the stash, which `stashed` picks from those of the
/// original and the copy, is as in `stamps`.
fn sync(from: &Path, to: &Path, stamps: &Index, stashed: fn(Stamp, Stamp) -> Stamp) -> Result<()> {
    let (wanted, present) = (disk::walk_own(from, |_| true)?, disk::walk_own(to, |_| true)?);
    present.misnamed.iter().try_for_each(|path| disk::remove(path))?;
    let mut missing: HashMap<String, Stamp> = wanted.found.into_iter().collect();
    let mut seen = stamps.in_order();
    for (path, copy) in &present.found {
        let stays = missing.get(path).is_some_and(|original| match (original.is_folder(), copy.is_folder()) {
            (false, false) => stamps.certain(seen(path), &stashed(*original, *copy)).is_some(),
            (one, other) => one && other,
        });
        if stays {
            missing.remove(path);
        } else {
            disk::remove(&to.join(path))?;
        }
    }
    let mirror = Mirror::new(from, missing.into_iter().collect());
    for (path, _) in mirror.items.iter().filter(|(_, entry)| entry.is_none()) {
        fs::create_dir_all(to.join(path)).at("create", to)?;
    }
    let copy = |(path, entry): &(String, Option<Entry>)| entry.map_or(Ok(()), |it| mirror.copy(path, it.mode, to));
    disk::in_parallel(&mirror.items, 20, copy).map(drop)
}
