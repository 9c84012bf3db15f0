//! Which of a project's files a source file imports. It reads the text alone, and runs nothing.

mod javascript;
mod python;
mod rust;
#[cfg(test)]
mod tests;
mod tokens;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use pipe_host::Result;
use pipe_host::files::{Blobs, Tree};

use super::text_of;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    pub line: usize,
    /// The path of what is imported.
    pub target: String,
}

/// A tree of files, with what has been found of its packages.
pub struct Project<'a> {
    tree: &'a Tree,
    blobs: &'a dyn Blobs,
    python_roots: OnceCell<Vec<String>>,
    /// The root file of each library crate, by its name in code.
    crates: OnceCell<BTreeMap<String, String>>,
    /// The folder of each npm package, by its name.
    packages: OnceCell<BTreeMap<String, String>>,
}

impl<'a> Project<'a> {
    pub fn new(tree: &'a Tree, blobs: &'a dyn Blobs) -> Self {
        Self { tree, blobs, python_roots: OnceCell::new(), crates: OnceCell::new(), packages: OnceCell::new() }
    }

    /// Imports of what lies outside the project are left out.
    pub fn imports(&self, path: &str) -> Result<Vec<Import>> {
        let find = match path.rsplit_once('.').map_or("", |(_, ending)| ending) {
            "py" | "pyi" => python::imports,
            "rs" => rust::imports,
            ending if javascript::ENDINGS.contains(&ending) => javascript::imports,
            _ => return Ok(Vec::new()),
        };
        Ok(find(self, path, &text_of(self.tree.get(path), self.blobs)?))
    }

    fn has(&self, path: &str) -> bool {
        self.tree.get(path).is_some()
    }

    /// The text of a manifest. One that cannot be read declares nothing.
    fn manifest(&self, path: &str) -> String {
        text_of(self.tree.get(path), self.blobs).unwrap_or_default()
    }

    /// The paths of the files that have one of these names.
    fn named(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        self.tree.iter().map(|(path, _)| path.as_str()).filter(|path| names.contains(&split(path).1))
    }
}

/// A path's folder and its name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that hold `path`, from its own to the root, which is empty.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(path).0), |folder| (!folder.is_empty()).then(|| split(folder).0))
}

/// `path` as written in `folder`, from the root. It starts with `..` where it leaves the project.
fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}
