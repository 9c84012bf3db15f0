//! Leasing workspaces. Putting a used one right costs far less than making a new one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;

use super::caches::{BaselineCopy, CacheStash};
use super::keep::Kept;
use super::leased::{Memory, Side, Workspace};
use super::storage::{self, Lease};
use crate::Result;
use crate::files::snapshot::LeftOut;
use crate::files::{Blobs, Hash, Tree, disk};
use crate::git::base::Base;
use crate::git::template::Templates;

/// Part of every workspace's name, so that one with another layout is never leased.
const FORMAT: u32 = 2;

/// How a workspace is made. Runs with the same folders and settings share workspaces.
#[derive(Debug, Clone, Default)]
pub struct Recipe {
    pub from: Option<PathBuf>,
    /// On a worker: other copies of `from` on this machine, which its tools may have been set up to use.
    pub copies: Vec<PathBuf>,
    pub setup: Option<String>,
    pub keep: Option<Vec<String>>,
    pub cache: Option<Vec<String>>,
    /// The folder of the harness file.
    pub project: PathBuf,
    /// No cache is carried in from an earlier run or out to a later one, as in a rebuild.
    pub isolated: bool,
    /// Paths that no workspace holds, whatever `keep` says, such as the tasks file.
    pub withheld: Vec<PathBuf>,
    pub base: Option<Base>,
    /// The user's own files, where the starting files hold an agent's work, as a sub-pipe's can.
    pub users_files: Option<Tree>,
}

impl Recipe {
    /// What `keep` cannot bring from `from`.
    pub(super) fn left_out(&self, from: &Path) -> LeftOut {
        LeftOut::new(from, self.withheld.iter().map(PathBuf::as_path))
    }
}

#[derive(Clone)]
pub struct Pool(pub(super) Arc<Shared>);

pub(super) struct Shared {
    slots: PathBuf,
    pub templates: Templates,
    /// What this process knows of the slots that it has returned.
    pub idle: Mutex<HashMap<PathBuf, Memory>>,
}

impl Pool {
    pub fn new(cache_dir: PathBuf) -> Self {
        let slots = cache_dir.join(storage::SLOTS);
        Self(Arc::new(Shared { slots, templates: Templates::new(cache_dir), idle: Mutex::default() }))
    }

    /// Leases a workspace, whose files are in no known state until [`Workspace::checkout`].
    pub fn acquire(&self, recipe: &Recipe, start: &Tree, blobs: &dyn Blobs) -> Result<Workspace> {
        let (folder, lease) = self.lease(recipe)?;
        let mut workspace = Workspace::open(self.clone(), folder, lease, recipe, start)?;
        workspace.shim = workspace.write_shim(blobs)?;
        if recipe.isolated {
            workspace.hand_to(None)?;
            CacheStash::of(&workspace.folder, Side::Agent).clear()?;
            BaselineCopy::of(&workspace.folder).clear()?;
        }
        if let Some(from) = &workspace.from {
            workspace.installed.original = Kept::of_project(recipe, from, start, blobs)?;
        }
        workspace.kept = workspace.installed.original.clone();
        Ok(workspace)
    }

    /// A new workspace never gets the name of one that was deleted, as a command may still be writing to that path.
    fn lease(&self, recipe: &Recipe) -> Result<(PathBuf, Lease)> {
        let Recipe { from, setup, keep, cache, project, isolated, .. } = recipe;
        let folders = (project.to_string_lossy(), from.as_ref().map(|from| from.to_string_lossy()));
        let key = Hash::of_json(&(FORMAT, folders, setup, keep, cache, isolated)).short();
        let mut used = disk::children(&self.0.slots)?;
        used.retain(|folder| {
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(key.as_bytes()))
        });
        used.sort();
        for folder in used {
            if let Some(lease) = Lease::of_existing(&folder)? {
                return Ok((folder, lease));
            }
        }
        loop {
            let folder = self.0.slots.join(format!("{key}-{}", rand::random_range(100_000..1_000_000)));
            if let Some(lease) = Lease::exclusive(&folder)? {
                return Ok((folder, lease));
            }
        }
    }
}

/// A command's output with the root of any workspace taken off its paths, since the next run has another.
pub fn relative_paths(output: &str) -> String {
    static ROOT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"/[^\s"'(]*/{}/[0-9a-f]+-\d+/work/"#, storage::SLOTS)).expect("a valid pattern")
    });
    ROOT.replace_all(output, "").into_owned()
}
