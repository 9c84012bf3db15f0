//! A leased workspace.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::globs::Selection;
use super::ignores::Ignores;
use super::index::Index;
use super::keep::Kept;
use super::pool::{Pool, Recipe};
use super::snapshot::project_folder;
use super::storage::Lease;
use super::tree::Tree;
use super::{caches, disk};
use crate::blobs::Hash;
use crate::error::{Context, Result};
use crate::lock;

const INDEX: &str = "index";
/// A batch of short tasks saves an index no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// For whom a workspace is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Agent,
    Gate,
}

/// A folder in which the agent and the gates work in turn. Dropping it returns it to its pool.
pub struct Workspace {
    pub(super) pool: Pool,
    pub(super) folder: PathBuf,
    root: PathBuf,
    tmp: PathBuf,
    inputs: PathBuf,
    pub(super) from: Option<PathBuf>,
    /// `from` and its copies.
    pub(super) originals: Vec<PathBuf>,
    pub(super) has_setup: bool,
    pub(super) is_isolated: bool,
    /// The folder of the file that redirects Python's editable installs.
    pub(super) shim: Option<PathBuf>,
    pub(super) kept: Kept,
    pub(super) caches: Selection,
    /// Whose caches lie in the root. The lock file holds it too, for whoever comes after a kill.
    pub(super) side: Option<Side>,
    /// The tree that was last laid out, or else the starting tree.
    pub(super) laid: Tree,
    pub(super) memory: Memory,
    lease: Lease,
}

/// What saves work the next time, and is safe to lose.
#[derive(Default)]
pub(super) struct Memory {
    pub index: Index,
    pub unsaved: bool,
    saved: Option<Instant>,
    /// The rules of the starting tree with this hash.
    pub ignores: Option<(Hash, Ignores)>,
}

impl Workspace {
    pub(super) fn open(pool: Pool, folder: PathBuf, lease: Lease, recipe: &Recipe, start: &Tree) -> Result<Self> {
        let from = recipe.from.as_deref().map(project_folder).transpose()?;
        let caches = caches::select(recipe.cache.as_deref(), start)?;
        let remembered = lock(&pool.0.idle).remove(&folder);
        let memory =
            remembered.unwrap_or_else(|| Memory { index: Index::load(&folder.join(INDEX)), ..Memory::default() });
        let [root, tmp, inputs] = ["work", "tmp", "in"].map(|name| folder.join(name));
        let mut mark = [0];
        if lease.0.read_at(&mut mark, 0).at("read the lock of", &folder)? == 0 {
            [&root, &tmp, &inputs].iter().try_for_each(|folder| disk::ensure_folder(folder))?;
        }
        let side = [Side::Agent, Side::Gate].into_iter().find(|side| [mark_of(Some(*side))] == mark);
        let (has_setup, shim, kept, laid) = (recipe.setup.is_some(), None, Kept::default(), start.clone());
        let is_isolated = recipe.isolated;
        Ok(Self {
            pool,
            folder,
            root,
            tmp,
            inputs,
            originals: from.iter().chain(&recipe.copies).cloned().collect(),
            from,
            has_setup,
            is_isolated,
            shim,
            kept,
            caches,
            side,
            laid,
            memory,
            lease,
        })
    }

    /// Where commands run.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The commands' `TMPDIR`.
    pub fn tmp(&self) -> &Path {
        &self.tmp
    }

    /// For files that the engine hands to commands.
    pub fn inputs(&self) -> &Path {
        &self.inputs
    }

    /// The file whose lock reserves it.
    pub fn lease(&self) -> Arc<File> {
        self.lease.0.clone()
    }

    pub(super) fn hand_to(&mut self, side: Option<Side>) -> Result<()> {
        if self.side != side {
            self.lease.0.write_all_at(&[mark_of(side)], 0).at("write the lock of", &self.folder)?;
            self.side = side;
        }
        Ok(())
    }
}

fn mark_of(side: Option<Side>) -> u8 {
    match side {
        Some(Side::Agent) => b'a',
        Some(Side::Gate) => b'g',
        None => b'-',
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let mut memory = std::mem::take(&mut self.memory);
        if memory.unsaved && memory.saved.is_none_or(|saved| saved.elapsed() > SAVE_EVERY) {
            memory.unsaved = memory.index.save(&self.folder.join(INDEX)).is_err();
            memory.saved = Some(Instant::now());
        }
        lock(&self.pool.0.idle).insert(self.folder.clone(), memory);
    }
}
