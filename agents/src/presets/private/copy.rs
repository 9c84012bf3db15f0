//! Copying configuration as people keep it: behind links, with whole checkouts in it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use pipe_host::{Context, Result};

/// Folders that hold software, not settings.
const BULKY: [&str; 3] = [".git", ".venv", "node_modules"];

pub struct Copier {
    /// In the sandbox, a link to the user's files is as safe as a copy.
    pub links_are_read_only: bool,
}

impl Copier {
    /// Copies what `pattern` names in `from` to the same place in `to`.
    pub fn copy(&self, from: &Path, pattern: &str, to: &Path) -> Result<()> {
        each_match(from, pattern, to, &|from, to| self.copy_tree(from, to, &mut Vec::new()))
    }

    /// Like [`Self::copy`], but with links where those are safe.
    pub fn lend(&self, from: &Path, pattern: &str, to: &Path) -> Result<()> {
        if self.links_are_read_only {
            each_match(from, pattern, to, &|from, to| symlink(from, to))
        } else {
            self.copy(from, pattern, to)
        }
    }

    /// Follows links, as a copied link would lead back to the user's file. `above` guards against their loops.
    fn copy_tree(&self, from: &Path, to: &Path, above: &mut Vec<PathBuf>) -> io::Result<()> {
        let Ok(found) = from.metadata() else { return Ok(()) };
        if found.is_file() {
            pipe_host::files::copy_file(from, to)?;
            return fs::set_permissions(to, fs::Permissions::from_mode(found.permissions().mode() & 0o700 | 0o600));
        }
        let real = from.canonicalize()?;
        // A link to a folder that holds the copy would have it copied into itself.
        if !found.is_dir() || to.starts_with(&real) || above.iter().any(|folder| folder.starts_with(&real)) {
            return Ok(());
        }
        if self.links_are_read_only && BULKY.iter().any(|name| from.ends_with(name)) {
            return symlink(from, to);
        }
        fs::create_dir(to)?;
        above.push(real);
        let copied = from.read_dir()?.flatten().try_for_each(|entry| {
            unless_out_of_reach(self.copy_tree(&entry.path(), &to.join(entry.file_name()), above))
        });
        above.pop();
        copied
    }
}

fn each_match(from: &Path, pattern: &str, to: &Path, act: &dyn Fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
    let (folder, last) = pattern.rsplit_once('/').unwrap_or(("", pattern));
    let (from, to) = (from.join(folder), to.join(folder));
    let names = match last.strip_prefix('*') {
        Some(ending) => names(&from).filter(|name| name.to_string_lossy().ends_with(ending)).collect(),
        None => vec![PathBuf::from(last)],
    };
    for name in names.iter().filter(|name| from.join(name).exists() && to.join(name).symlink_metadata().is_err()) {
        let done = fs::create_dir_all(&to).and_then(|()| act(&from.join(name), &to.join(name)));
        unless_out_of_reach(done).at("make a private copy of", &from.join(name))?;
    }
    Ok(())
}

/// A file that has just gone, or that the user cannot read, is none that the agent would have had.
fn unless_out_of_reach(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(()),
        other => other,
    }
}

/// Links each entry of `from` that `to` lacks, so that the user's other tools find their own files.
pub fn link_the_rest(from: &Path, to: &Path) -> Result<()> {
    let mut missing = names(from).filter(|name| to.join(name).symlink_metadata().is_err());
    missing.try_for_each(|name| symlink(from.join(&name), to.join(&name)).at("link to", &from.join(name)))
}

fn names(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name().into())
}
