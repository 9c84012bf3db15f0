//! Files that a workspace copies from a folder and not from the store: its `.git`, and what `keep` names.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::files::disk::{self, Stamp};
use crate::files::tree::link_destination;
use crate::files::{Entry, Hash, Mode};
use crate::{Context, Result};

#[derive(Default)]
pub struct Mirror {
    pub source: PathBuf,
    /// A folder, which has no entry, comes before what is in it. An entry's hash stands for the original's stamp.
    pub items: Vec<(String, Option<Entry>)>,
    /// Whether the files were made for the folder that they lie in, so that their links need to be redirected.
    pub foreign: bool,
}

impl Mirror {
    pub fn of_folder(source: &Path) -> Result<Self> {
        Ok(Self::new(source, disk::walk(source, |_, _| true)?.found))
    }

    pub fn new(source: &Path, found: Vec<(String, Stamp)>) -> Self {
        let item = |(path, stamp): (String, Stamp)| {
            let entry = stamp.mode().map(|mode| Entry { mode, hash: Hash::of(stamp.to_bytes().as_flattened()) });
            (entry.is_some() || stamp.is_folder()).then_some((path, entry))
        };
        Self { source: source.to_owned(), items: found.into_iter().filter_map(item).collect(), foreign: false }
    }

    /// Adds a folder of the source as a link to it.
    pub fn link_to_original(&mut self, path: &str) {
        let hash = Hash::of(self.source.as_os_str().as_encoded_bytes());
        self.items.push((path.to_owned(), Some(Entry { mode: Mode::Link, hash })));
    }

    /// A copy keeps its time. With a new one, an object file from `setup` would seem newer than an edited source.
    pub fn copy(&self, path: &str, mode: Mode, root: &Path) -> Result<()> {
        let (from, to) = (self.source.join(path), root.join(path));
        if mode == Mode::Link {
            return symlink(self.link_target(path, root)?, &to).at("write", &to);
        }
        let copy = || {
            let modified = from.metadata()?.modified()?;
            disk::copy_file(&from, &to)?;
            File::open(&to)?.set_modified(modified)
        };
        copy().at(&format!("copy {} to", from.display()), &to)
    }

    pub fn is_copied(&self, path: &str, mode: Mode, root: &Path) -> Result<bool> {
        let copy = root.join(path);
        if mode == Mode::Link {
            return Ok(copy.read_link().at("read", &copy)? == self.link_target(path, root)?);
        }
        same_bytes(&self.source.join(path), &copy).at("read", &copy)
    }

    /// A link into the project leads into the workspace instead, and one out of it leads where it did.
    fn link_target(&self, path: &str, root: &Path) -> Result<PathBuf> {
        let link = self.source.join(path);
        let Ok(target) = link.read_link() else { return Ok(link) };
        if !self.foreign || target.to_str().and_then(|target| link_destination(path, target)).is_some() {
            return Ok(target);
        }
        let target = link.with_file_name("").join(target);
        let folder = target.parent().and_then(|folder| folder.canonicalize().ok());
        let direct = folder.zip(target.file_name()).map(|(folder, name)| folder.join(name));
        let real = direct.or_else(|| target.canonicalize().ok()).unwrap_or(target);
        Ok(real.strip_prefix(&self.source).map(|inner| root.join(inner)).unwrap_or(real))
    }
}

fn same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (one, other) = (File::open(one)?, File::open(other)?);
    let next = |file: &File| {
        let mut bytes = Vec::with_capacity(1 << 13);
        file.take(1 << 20).read_to_end(&mut bytes).map(|_| bytes)
    };
    loop {
        let (left, right) = (next(&one)?, next(&other)?);
        if left != right || left.is_empty() {
            return Ok(left == right);
        }
    }
}
