//! Leasing workspaces. Putting a used one right costs far less than making a new one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;

use super::caches::Shelf;
use super::keep::Kept;
use super::slot::{Memory, Side, Workspace};
use super::storage::{self, Lease};
use super::template::Templates;
use super::tree::Tree;
use crate::blobs::{Blobs, Hash};
use crate::error::{Halt, Result};

/// How a workspace is made. Only equal recipes share workspaces.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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

    /// Leases a workspace, whose files are in no known state until [`Workspace::lay`].
    /// `setup` is called, with `start` laid out, where the recipe has one that this workspace still needs.
    pub fn acquire(
        &self,
        recipe: &Recipe,
        start: &Tree,
        blobs: &dyn Blobs,
        setup: &mut dyn FnMut(&Workspace) -> Result<(), Halt>,
    ) -> Result<Workspace, Halt> {
        let (folder, lease) = self.lease(recipe)?;
        let mut workspace = Workspace::open(self.clone(), folder, lease, recipe, start)?;
        workspace.shim = workspace.write_shim()?;
        if recipe.isolated {
            workspace.hand_to(None)?;
            [Side::Agent, Side::Gate].iter().try_for_each(|side| Shelf::of(&workspace.folder, *side).clear())?;
        }
        workspace.kept = match (&recipe.setup, &workspace.from) {
            (Some(_), _) => Kept::from_setup(&mut workspace, recipe, start, blobs, setup)?,
            (None, Some(from)) => Kept::from_project(recipe, from, start)?,
            (None, None) => Kept::default(),
        };
        Ok(workspace)
    }

    fn lease(&self, recipe: &Recipe) -> Result<(PathBuf, Lease)> {
        let Recipe { from, setup, keep, cache, project, isolated, copies: _ } = recipe;
        let folders = (project.to_string_lossy(), from.as_ref().map(|from| from.to_string_lossy()));
        let key = Hash::of_json(&(folders, setup, keep, cache, isolated)).short();
        let mut number = 0;
        loop {
            let folder = self.0.slots.join(format!("{key}-{number}"));
            if let Some(lease) = Lease::exclusive(&folder)? {
                return Ok((folder, lease));
            }
            number += 1;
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
