//! A leased workspace.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caches::{self, BaselineCopy};
use super::keep::Kept;
use super::pool::{Pool, Recipe};
use super::setup::Installed;
use super::storage::Lease;
use crate::files::globs::Selection;
use crate::files::snapshot::project_folder;
use crate::files::stat_cache::Index;
use crate::files::{Blobs, Hash, Tree, disk};
use crate::git::ignores::Ignores;
use crate::git::partial;
use crate::{Context, Error, Result, lock};

const INDEX: &str = "index";
/// A batch of short tasks saves an index no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// For whom a workspace is checked out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Agent,
    Gate,
}

/// Whose caches lie in the root, as the lock file marks it for whoever comes after a kill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Holder {
    Nobody = b'-',
    Agent = b'a',
    Gate = b'g',
    /// A gate that ran only the user's own code.
    Baseline = b'b',
}

impl Holder {
    pub fn side(self) -> Option<Side> {
        match self {
            Self::Nobody => None,
            Self::Agent => Some(Side::Agent),
            Self::Gate | Self::Baseline => Some(Side::Gate),
        }
    }
}

/// A folder in which the agent and the gates work in turn. Dropping it returns it to its pool.
pub struct Workspace {
    pub(super) pool: Pool,
    pub(super) folder: PathBuf,
    pub(super) recipe: Recipe,
    root: PathBuf,
    /// Held open, to tell it from a later folder of its name.
    opened_root: File,
    tmp: PathBuf,
    inputs: PathBuf,
    pub(super) from: Option<PathBuf>,
    /// `from` and its copies.
    pub(super) originals: Vec<PathBuf>,
    /// The folder of the file that redirects Python's editable installs.
    pub(super) shim: Option<PathBuf>,
    pub(super) installed: Installed,
    /// What was last checked out beside the tree.
    pub(super) kept: Kept,
    pub(super) caches: Selection,
    pub(super) holder: Holder,
    /// The tree that was last checked out, or else the starting tree.
    pub(super) checked_out: Tree,
    pub(super) notes: Vec<String>,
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
            [&tmp, &inputs].iter().try_for_each(|folder| disk::ensure_folder(folder))?;
        }
        let holder = [Holder::Agent, Holder::Gate, Holder::Baseline].into_iter().find(|it| [*it as u8] == mark);
        disk::ensure_folder(&root)?;
        Ok(Self {
            pool,
            folder,
            recipe: recipe.clone(),
            opened_root: File::open(&root).at("open", &root)?,
            root,
            tmp,
            inputs,
            originals: from.iter().chain(&recipe.copies).cloned().collect(),
            from,
            shim: None,
            installed: Installed::default(),
            kept: Kept::default(),
            caches,
            holder: holder.unwrap_or(Holder::Nobody),
            checked_out: start.clone(),
            notes: Vec::new(),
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

    /// For files that the engine hands to gates. They outlast a checkout, so no other command may read them.
    pub fn inputs(&self) -> &Path {
        &self.inputs
    }

    /// The file whose lock reserves it.
    pub fn lease(&self) -> Arc<File> {
        self.lease.0.clone()
    }

    /// Fails where it has been deleted since it was leased, as nothing that was done in it then tells of the work.
    pub fn check(&self) -> Result<()> {
        if self.lease.is_held() && disk::is_at(&self.opened_root, &self.root)? { Ok(()) } else { Err(self.deleted()) }
    }

    pub(super) fn deleted(&self) -> Error {
        Error::machine(format!("the workspace {} was deleted while it was in use", self.root.display()))
    }

    /// Sentences on what the project's checkout lacks.
    pub fn warnings(&self, start: &Tree, blobs: &dyn Blobs) -> Result<Vec<String>> {
        let missing = if self.recipe.isolated { Vec::new() } else { partial::missing_submodules(start, blobs)? };
        Ok(missing.iter().map(|path| partial::about_submodule(path)).collect())
    }

    /// Sentences on the files that the last scan left out or converted.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether it has build caches that no baseline has filled.
    pub fn is_cold(&self) -> bool {
        self.keeps_caches() && !BaselineCopy::of(&self.folder).is_warm()
    }

    /// Has every later gate start from the caches as they are now. Only the user's own code may have run since the checkout.
    pub fn keep_caches(&mut self) -> Result<()> {
        if !self.keeps_caches() {
            return Ok(());
        }
        self.hand_to_baseline().and_then(|()| BaselineCopy::of(&self.folder).mark_warm())
    }

    fn keeps_caches(&self) -> bool {
        !self.caches.is_empty() && self.recipe.users_files.is_none()
    }

    pub(super) fn hand_to_baseline(&mut self) -> Result<()> {
        if self.holder == Holder::Gate { self.mark(Holder::Baseline) } else { Ok(()) }
    }

    pub(super) fn hand_to(&mut self, side: Option<Side>) -> Result<()> {
        self.mark(side.map_or(Holder::Nobody, |side| if side == Side::Gate { Holder::Gate } else { Holder::Agent }))
    }

    fn mark(&mut self, holder: Holder) -> Result<()> {
        if self.holder != holder {
            self.lease.0.write_all_at(&[holder as u8], 0).at("write the lock of", &self.folder)?;
            self.holder = holder;
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if !self.lease.is_held() {
            return;
        }
        let mut memory = std::mem::take(&mut self.memory);
        if memory.unsaved && memory.saved.is_none_or(|saved| saved.elapsed() > SAVE_EVERY) {
            memory.unsaved = memory.index.save(&self.folder.join(INDEX)).is_err();
            memory.saved = Some(Instant::now());
        }
        lock(&self.pool.0.idle).insert(self.folder.clone(), memory);
    }
}
