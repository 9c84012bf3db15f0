//! What a checkout lacks of its repository: submodules that were never fetched, and all outside a sparse checkout.

use std::path::Path;

use super::command::Git;
use super::ignores::{git_folder, repository_top};
use crate::files::{Blobs, Tree};
use crate::{Refusable, Result};

/// The submodules that `tree` declares and has no file of.
pub fn missing_submodules(tree: &Tree, blobs: &dyn Blobs) -> Result<Vec<String>> {
    let Some(entry) = tree.get(".gitmodules") else { return Ok(Vec::new()) };
    let text = blobs.text(entry.hash)?;
    let settings = text.lines().filter_map(|line| line.split_once('='));
    let paths = settings.filter(|(key, _)| key.trim() == "path").map(|(_, path)| path.trim().trim_matches('"'));
    Ok(paths.filter(|path| !tree.contains(path)).map(String::from).collect())
}

pub fn about_submodule(path: &str) -> String {
    format!("the submodule {path} is not checked out, so the workspace lacks it: run `git submodule update --init`")
}

/// The tracked files of `from` that a sparse checkout leaves out, in order. Git is asked only where there may be some.
pub fn outside_sparse_checkout(from: &Path) -> Result<Vec<String>> {
    let patterns = repository_top(from).and_then(git_folder).map(|git| git.join("info/sparse-checkout"));
    if !patterns.is_some_and(|patterns| patterns.exists()) {
        return Ok(Vec::new());
    }
    let listing = Git::at(from).output(&["ls-files", "-z", "-t"]).unless_refused()?.unwrap_or_default();
    let skipped =
        listing.split(|byte| *byte == 0).filter_map(|line| std::str::from_utf8(line).ok()?.strip_prefix("S "));
    Ok(skipped.filter(|path| from.join(path).symlink_metadata().is_err()).map(String::from).collect())
}
