//! The files that decide what `setup` installs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use crate::Result;
use crate::files::conventions::is_manifest;
use crate::files::disk::{self, Stamp};
use crate::files::tree::{file_name, folder_of};
use crate::files::{Blobs, Hash, Mode, Patch, RelPath, Tree};

/// What installing a Python project compiles into it.
const NATIVE_SOURCES: [&str; 11] = ["c", "cc", "cpp", "cxx", "h", "hpp", "pyx", "pxd", "pxi", "rs", "f90"];
/// Programs that read a file which the command does not name.
const RECIPES: [(&str, &str); 5] = [
    ("make", "Makefile"),
    ("make", "GNUmakefile"),
    ("just", "justfile"),
    ("just", "Justfile"),
    ("task", "Taskfile.yml"),
];

/// By default, the manifests and lock files alone.
#[derive(Default, Clone)]
pub struct Inputs {
    /// By the command, or by a shell script that it runs.
    named: BTreeSet<String>,
    /// The folder and extension of each file that `setup` copied. A new file of that kind would be copied too.
    copied: BTreeSet<(String, String)>,
    compiles: bool,
}

impl Inputs {
    pub fn of(line: &str, start: &Tree, blobs: &dyn Blobs) -> Result<Self> {
        let (mut named, mut scripts) = (BTreeSet::new(), vec![line.to_owned()]);
        while let Some(script) = scripts.pop() {
            let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
            for word in code.flat_map(|line| line.split(|it: char| it.is_whitespace() || "\"';&|<>()=".contains(it))) {
                let recipes = RECIPES.iter().filter(|(program, _)| *program == word).map(|(_, file)| *file);
                for path in recipes.chain([word.trim_start_matches("./")]) {
                    let Some(entry) = start.get(path).filter(|_| named.insert(path.to_owned())) else { continue };
                    if path.ends_with(".sh") || entry.mode == Mode::Executable && extension(path).is_empty() {
                        scripts.push(blobs.text(entry.hash)?);
                    }
                }
            }
        }
        let compiles = ["pyproject.toml", "setup.py"].iter().any(|name| start.get(name).is_some());
        Ok(Self { named, copied: BTreeSet::new(), compiles })
    }

    pub fn with_copied(&self, paths: &[String]) -> Self {
        let copied = paths.iter().map(|path| (folder_of(path).to_owned(), extension(path).to_owned())).collect();
        Self { copied, ..self.clone() }
    }

    fn covers(&self, path: &RelPath) -> bool {
        let (path, ending) = (path.as_str(), extension(path.as_str()));
        is_manifest(path)
            || self.named.contains(path)
            || self.compiles && NATIVE_SOURCES.contains(&ending)
            || !self.copied.is_empty() && self.copied.contains(&(folder_of(path).to_owned(), ending.to_owned()))
    }

    pub fn hash(&self, tree: &Tree) -> Hash {
        Hash::of_json(&Vec::from_iter(tree.iter().filter(|(path, _)| self.covers(path))))
    }

    /// Stands for what `patch` does to them. `None` where that is nothing.
    pub fn changed_by(&self, patch: &Patch) -> Option<Hash> {
        let changes = Vec::from_iter(patch.0.iter().filter(|(path, _)| self.covers(path)));
        (!changes.is_empty()).then(|| Hash::of_json(&changes))
    }
}

fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|ending| ending.to_str()).unwrap_or_default()
}

/// The files of `start`, which lies in `root`, of which `made` holds a copy, as after `pip install .`. Gates would test
/// that copy, so a change to one of them needs `setup` again.
pub fn copied(start: &Tree, root: &Path, made: &Path) -> Result<Vec<String>> {
    let found = disk::walk(made, |_, _| true)?.found;
    // A licence or an empty file is the same in many packages.
    let is_telling = |path: &str, stamp: &Stamp| {
        stamp.size > 1
            && stamp.mode().is_some_and(|mode| mode != Mode::Link)
            && !["", "txt", "md"].contains(&extension(path))
    };
    let mut alike: HashMap<&str, Vec<(&str, u64)>> = HashMap::new();
    for (path, stamp) in found.iter().filter(|(path, stamp)| is_telling(path, stamp)) {
        alike.entry(file_name(path)).or_default().push((path, stamp.size));
    }
    let (mut copied, mut kinds) = (Vec::new(), HashSet::new());
    for (path, entry) in start.iter().map(|(path, entry)| (path.as_str(), entry)) {
        let kind = (folder_of(path), extension(path));
        let Some(others) = alike.get(file_name(path)).filter(|_| !kinds.contains(&kind)) else { continue };
        let size = Stamp::of(&root.join(path))?.map(|stamp| stamp.size);
        let mut others = others.iter().filter(|(_, other)| Some(*other) == size);
        if !is_manifest(path) && others.any(|(other, _)| Hash::of_file(&made.join(other)) == Ok(entry.hash)) {
            kinds.insert(kind);
            copied.push(path.to_owned());
        }
    }
    Ok(copied)
}
