//! What commands write to their private folders, and how long that lasts.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::links::LinkedHome;
use super::{Defaults, Instance, disk};
use crate::lock;

/// The commands that share a layer see each other's writes. Those are dropped with it, but for what it keeps.
pub struct Layer {
    pub(super) spec: LayerSpec,
    pub(super) instances: Mutex<Vec<Arc<Instance>>>,
    pub(super) home: Mutex<Option<LinkedHome>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct LayerSpec {
    /// One for each workspace.
    pub folder: PathBuf,
    /// The workspace's folder for temporary files.
    pub tmp: PathBuf,
    /// The layers under this one, the top one first.
    pub kept: Vec<PathBuf>,
    pub keep: Keep,
}

/// What goes into the top one of the kept layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// When the layer is dropped.
    Caches,
    /// All of [`Defaults::private`], as soon as a command ends.
    Home,
    /// The same, in place of all that the layer held.
    HomeAfresh,
}

impl Layer {
    /// A layer over the kept ones called `over`, the top one first.
    pub fn new(folder: PathBuf, tmp: PathBuf, over: &[&str], keep: Keep) -> Self {
        let kept = over.iter().map(|name| folder.join("kept").join(name)).collect();
        Self { spec: LayerSpec { folder, tmp, kept, keep }, instances: Mutex::default(), home: Mutex::default() }
    }

    /// Call it before the first command.
    pub(super) fn begin(&self) -> io::Result<()> {
        if self.spec.keep == Keep::HomeAfresh {
            Instance::forget(&self.spec.folder);
            self.spec.kept.iter().take(1).try_for_each(|kept| disk::remove(kept))?;
        }
        Ok(())
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let LayerSpec { folder, kept, keep, .. } = &self.spec;
        let (instances, mut home) = (std::mem::take(&mut *lock(&self.instances)), lock(&self.home).take());
        for instance in instances {
            match (home.take(), &instance.scratch, kept.first()) {
                (Some(home), _, Some(kept)) => home.save(kept, *keep, instance.defaults())?,
                (None, Some(scratch), Some(kept)) if *keep != Keep::Nothing && scratch.is_written() => {
                    // No overlay may outlast a change of its layers.
                    Instance::forget(folder);
                    scratch.save(kept, *keep, instance.defaults())?;
                }
                _ => {}
            }
            instance.release();
        }
        Ok(())
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if let Err(cause) = self.save() {
            tracing::warn!("downloads could not be kept: {cause}");
        }
    }
}

impl std::fmt::Debug for Layer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.spec.fmt(formatter)
    }
}

/// The upper layer of an instance's mounts.
pub(super) struct Scratch {
    pub folder: PathBuf,
    planted: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
    /// Any write changes one of those.
    stamps: Vec<Option<(i64, i64)>>,
}

impl Scratch {
    /// Also removes what other processes have left in `layers`.
    pub fn new(layers: &Path) -> io::Result<Self> {
        static OWN: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| format!("{:x}-", rand::random::<u32>()));
        let all = layers.join("scratch");
        for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
            if !entry.file_name().to_string_lossy().starts_with(&*OWN) {
                disk::remove(&entry.path())?;
            }
        }
        let folder = all.join(format!("{}{:x}", *OWN, rand::random::<u32>()));
        Ok(Self { folder, planted: Vec::new(), folders: BTreeSet::new(), stamps: Vec::new() })
    }

    /// Notes how it looks before any command has run.
    pub fn watching(mut self, planted: Vec<PathBuf>, folders: BTreeSet<PathBuf>) -> Self {
        (self.planted, self.folders) = (planted, folders);
        self.stamps = self.stamps().collect();
        self
    }

    fn stamps(&self) -> impl Iterator<Item = Option<(i64, i64)>> {
        self.folders.iter().chain(&self.planted).map(|path| disk::stamp(path))
    }

    pub fn is_written(&self) -> bool {
        self.stamps().ne(self.stamps.iter().copied())
    }

    fn save(&self, kept: &Path, keep: Keep, defaults: &Defaults) -> io::Result<()> {
        disk::remove_from(&self.folder, &self.planted)?;
        for folder in self.folders.iter().rev().filter(|folder| disk::is_within(&self.folder, folder)) {
            let _unless_written = fs::remove_dir(folder);
        }
        disk::save(&self.folder, kept, defaults, keep, disk::merge)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What is left goes when another process takes the workspace.
        let _ = disk::remove(&self.folder);
    }
}
