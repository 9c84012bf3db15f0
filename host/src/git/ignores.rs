//! Git's ignore rules, read from a tree and from the repository around its folder.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use crate::files::tree::ancestors;
use crate::files::{Blobs, Mode, Tree};
use crate::{Result, text};

#[derive(Default, Clone)]
pub struct Ignores {
    /// The rules of each `.gitignore`, by its folder from the repository's top: empty, or with a final slash.
    folders: HashMap<String, Gitignore>,
    /// The repository's own exclusions, then the user's.
    general: Vec<Gitignore>,
    /// The way from the repository's top to the tree: empty, or with a final slash.
    prefix: String,
}

impl Ignores {
    pub fn new(tree: &Tree, from: Option<&Path>, blobs: &dyn Blobs) -> Result<Self> {
        let mut ignores = from.and_then(Self::around).unwrap_or_default();
        for folder in tree.folders_with(".gitignore") {
            if let Some(entry) = tree.get(&format!("{folder}.gitignore")).filter(|entry| entry.mode != Mode::Link) {
                ignores.set(folder, &blobs.get(entry.hash)?);
            }
        }
        Ok(ignores)
    }

    /// Takes `rules` for the `.gitignore` of `folder`, which is empty or has a final slash.
    pub(crate) fn set(&mut self, folder: &str, rules: &[u8]) {
        self.folders.insert(format!("{}{folder}", self.prefix), parse(rules));
    }

    /// The rules that reach into `folder` from outside. `None` where it is in no repository, or in one that ignores it.
    fn around(folder: &Path) -> Option<Self> {
        let top = repository_top(folder)?;
        let way = folder.strip_prefix(top).ok()?.to_str()?;
        let read = |file: PathBuf| fs::read(file).ok().map(|bytes| parse(&bytes));
        let own = common_folder(top).map(|git| git.join("info/exclude"));
        let general = [own, gitconfig_excludes_path()].into_iter().flatten().filter_map(read).collect();
        let mut ignores = Self { general, ..Self::default() };
        if way.is_empty() {
            return Some(ignores);
        }
        let above = prefixes(way).filter_map(|above| Some((above.into(), read(top.join(above).join(".gitignore"))?)));
        ignores.folders = above.collect();
        (!ignores.hides(way, true)).then(|| Self { prefix: format!("{way}/"), ..ignores })
    }

    pub fn hides(&self, path: &str, is_folder: bool) -> bool {
        if self.folders.is_empty() && self.general.is_empty() {
            return false;
        }
        let path = format!("{}{path}", self.prefix);
        ancestors(&path).any(|folder| self.names(folder, true)) || self.names(&path, is_folder)
    }

    /// The nearest rule that speaks of `path` decides.
    fn names(&self, path: &str, is_folder: bool) -> bool {
        let near = prefixes(path).rev().filter_map(|folder| Some((self.folders.get(folder)?, &path[folder.len()..])));
        let all = near.chain(self.general.iter().map(|rules| (rules, path)));
        let mut verdicts = all.map(|(rules, path)| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Whether git speaks for the files of `folder`. A folder that its repository ignores is a project of its own.
pub fn is_versioned(folder: &Path) -> bool {
    repository_top(folder) == Some(folder) || Ignores::around(folder).is_some()
}

pub fn repository_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// In a linked work tree or a submodule, `.git` is a file that says where the repository is.
pub fn git_folder(top: &Path) -> Option<PathBuf> {
    match fs::read_to_string(top.join(".git")) {
        Ok(pointer) => Some(top.join(pointer.strip_prefix("gitdir:")?.trim())),
        Err(_) => Some(top.join(".git")).filter(|git| git.is_dir()),
    }
}

/// The part of a repository that its work trees share.
pub fn common_folder(top: &Path) -> Option<PathBuf> {
    let git = git_folder(top)?;
    Some(git.join(fs::read_to_string(git.join("commondir")).unwrap_or_default().trim()))
}

fn prefixes(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    [""].into_iter().chain(ancestors(path).map(|folder| &path[..=folder.len()]))
}

fn parse(bytes: &[u8]) -> Gitignore {
    let mut rules = GitignoreBuilder::new(".");
    for line in text::decode(bytes).lines() {
        // Git, too, passes over a line that is no pattern.
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
