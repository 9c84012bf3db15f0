//! Build caches. The agent and the gates each have their own, and only one side's lie in the workspace at a time.

use std::path::{Path, PathBuf};

use super::disk;
use super::globs::Selection;
use super::slot::Side;
use super::tree::{Tree, ancestors};
use crate::error::Result;

/// What `workspace.cache` names, or else the build folders of the Cargo projects in `start`.
pub fn select(patterns: Option<&[String]>, start: &Tree) -> Result<Selection> {
    match patterns {
        Some(patterns) => Selection::of_patterns("workspace.cache", patterns),
        None => Ok(Selection::of_paths(cargo_targets(start))),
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
pub struct Shelf(PathBuf);

impl Shelf {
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
