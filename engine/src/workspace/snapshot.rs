//! The files of a project as they are now.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::conventions::{TOOL_FOLDER_MARKS, is_installation, is_litter, is_reserved};
use super::disk::{self, Stamp};
use super::git::Git;
use super::index::{self, Index, Seen};
use super::tree::{Entry, Mode, RelPath, Tree, ancestors, file_name, folder_of};
use super::{ignores, storage};
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Error, Result};

/// Stores the files of `from`, uncommitted edits and untracked files included, and ignored ones not.
pub fn snapshot(from: &Path, leave_out: &[PathBuf], cache_dir: &Path, blobs: &dyn Blobs) -> Result<Tree> {
    let from = project_folder(from)?;
    let left_out = LeftOut::new(&from, leave_out.iter().map(PathBuf::as_path).chain([cache_dir]));
    let index_file = storage::snapshot_index(cache_dir, &from);
    let checked = index::now();
    let (known, files) = std::thread::scope(|scope| {
        let known = scope.spawn(|| Index::load(&index_file));
        let files = list(&from, "", &left_out);
        (known.join().unwrap_or_default(), files)
    });
    // The index speaks of stored contents, so it is void once the store has been deleted.
    let known = if known.tree.map_or(Ok(false), |tree| blobs.has(tree))? { known } else { Index::default() };
    let files = without_linked_folders(files?);
    let (entries, read) = store(&from, &files, &known, blobs)?;
    let tree = Tree::new(files.iter().map(|file| file.path.clone()).zip(entries.iter().copied()).collect());
    if read > 0 || known.tree != Some(tree.hash()) {
        let seen = |(file, entry): (File, Entry)| (file.path.to_string(), Seen { stamp: file.stamp, entry });
        let files = files.into_iter().zip(entries).map(seen).collect();
        Index { files, checked, tree: Some(tree.store(blobs)?) }.save(&index_file)?;
    }
    Ok(tree)
}

pub(super) fn project_folder(from: &Path) -> Result<PathBuf> {
    let missing = || Error::input(format!("workspace.from: there is no folder {}", from.display()));
    from.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(missing)
}

/// The paths that stay out of a project's tree.
pub(super) struct LeftOut(Vec<String>);

impl LeftOut {
    pub fn new<'a>(from: &Path, paths: impl Iterator<Item = &'a Path>) -> Self {
        // A link is left out, and so is what it leads to.
        let forms = |path: &Path| {
            let itself = path.parent().and_then(|folder| Some(folder.canonicalize().ok()?.join(path.file_name()?)));
            [Some(path.to_owned()), itself, path.canonicalize().ok()]
        };
        let relative = |path: PathBuf| Some(path.strip_prefix(from).ok()?.to_str()?.to_owned());
        Self(paths.flat_map(forms).flatten().filter_map(relative).collect())
    }

    pub fn covers(&self, path: &str) -> bool {
        let holds =
            |left: &String| path.strip_prefix(left).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.0.iter().any(holds) || path.split('/').any(is_reserved)
    }
}

struct File {
    path: RelPath,
    stamp: Stamp,
    mode: Mode,
}

/// The files below `prefix`, which is empty or a repository of its own with a final slash.
fn list(from: &Path, prefix: &str, left_out: &LeftOut) -> Result<Vec<File>> {
    let named = names(&from.join(prefix))?
        .into_iter()
        .map(|name| if prefix.is_empty() { name } else { prefix.to_owned() + &name });
    let named: Vec<String> = named.collect();
    let by_folder: Vec<&[String]> = named.chunk_by(|one, next| folder_of(one) == folder_of(next)).collect();
    let found = disk::in_parallel(&by_folder, 50, |paths| stamp_neighbours(from, paths, left_out))?;
    let mut files = Vec::with_capacity(named.len());
    for (path, stamp) in found.into_iter().flatten() {
        if let Some(mode) = stamp.mode() {
            files.push(File { path, stamp, mode });
        } else if stamp.is_folder() && from.join(path.as_str()).join(".git").exists() {
            files.append(&mut list(from, &format!("{path}/"), left_out)?);
        }
    }
    Ok(files)
}

/// The stamps of those that exist among `paths`, which lie in one folder.
fn stamp_neighbours(from: &Path, paths: &[String], left_out: &LeftOut) -> Result<Vec<(RelPath, Stamp)>> {
    let way = paths.first().map_or("", |path| folder_of(path));
    let Some(folder) = disk::open_folder(&from.join(way))? else { return Ok(Vec::new()) };
    let mut found = Vec::with_capacity(paths.len());
    for path in paths.iter().filter(|path| !left_out.covers(path)).filter_map(|path| RelPath::new(path).ok()) {
        let stamp = Stamp::within(&folder, file_name(path.as_str())).at("read", Path::new(path.as_str()))?;
        found.extend(stamp.map(|stamp| (path, stamp)));
    }
    Ok(found)
}

/// The names of the files in `folder`, and of the repositories in it.
fn names(folder: &Path) -> Result<Vec<String>> {
    let (mut tracked, mut untracked) = (Vec::new(), Vec::new());
    if let Some(listing) = git_listing(folder)? {
        for line in listing.split(|byte| *byte == 0) {
            match std::str::from_utf8(line).map(|line| line.split_once(' ')) {
                Ok(Some(("?", name))) => untracked.push(name.trim_end_matches('/').to_owned()),
                Ok(Some((_, name))) => tracked.push(name.to_owned()),
                Ok(None) => {}
                Err(_) => warn_of_name(&String::from_utf8_lossy(line.get(2..).unwrap_or(line))),
            }
        }
    } else {
        untracked = plain_listing(folder)?;
    }
    let marked = |name: &String| {
        TOOL_FOLDER_MARKS.iter().find_map(|mark| name.strip_suffix(mark)?.strip_suffix('/').map(str::to_owned))
    };
    let tool_folders: HashSet<String> = untracked.iter().filter_map(marked).collect();
    let is_tools = |name: &str| {
        name.split('/').any(|part| is_litter(part) || is_installation(part))
            || ancestors(name).any(|folder| tool_folders.contains(folder))
    };
    tracked.extend(untracked.into_iter().filter(|name| !is_tools(name)));
    Ok(tracked)
}

fn git_listing(folder: &Path) -> Result<Option<Vec<u8>>> {
    if !ignores::is_versioned(folder) {
        return Ok(None);
    }
    let listing = Git::at(folder).output(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])?;
    Ok(listing.inspect_err(|cause| tracing::warn!("reading {} without git: {cause}", folder.display())).ok())
}

fn plain_listing(folder: &Path) -> Result<Vec<String>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(true).require_git(false);
    walk.filter_entry(|entry| {
        !entry.file_name().to_str().is_some_and(|name| is_reserved(name) || is_installation(name))
    });
    let mut names = Vec::new();
    for entry in walk.build() {
        let entry = entry.at("list", folder)?;
        let path = entry.path().strip_prefix(folder).at("list", folder)?;
        match path.to_str() {
            _ if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
            Some(name) => names.push(name.to_owned()),
            None => warn_of_name(&path.to_string_lossy()),
        }
    }
    Ok(names)
}

fn warn_of_name(name: &str) {
    tracing::warn!("leaving out {name:?}, whose name is not UTF-8");
}

/// Git still lists the files of a folder that has become a link, and they would be read through it.
fn without_linked_folders(mut files: Vec<File>) -> Vec<File> {
    let links = files.iter().filter(|file| file.mode == Mode::Link);
    let links: HashSet<RelPath> = links.map(|file| file.path.clone()).collect();
    if !links.is_empty() {
        files.retain(|file| !ancestors(file.path.as_str()).any(|folder| links.contains(folder)));
    }
    files
}

/// The entry of each file, and how many had to be read.
fn store(from: &Path, files: &[File], known: &Index, blobs: &dyn Blobs) -> Result<(Vec<Entry>, usize)> {
    let certain = disk::in_parallel(files, 5000, |file| Ok(known.certain(file.path.as_str(), &file.stamp)))?;
    let unknown = files.iter().zip(&certain).filter(|(_, entry)| entry.is_none());
    let unknown: Vec<_> = unknown.map(|(file, _)| (from.join(file.path.as_str()), file.mode)).collect();
    let mut read = store_files(&unknown, blobs)?.into_iter();
    Ok((certain.into_iter().filter_map(|entry| entry.or_else(|| read.next())).collect(), unknown.len()))
}

/// Stores files and links in one batch. The entries are in the order of `files`.
pub(super) fn store_files(files: &[(PathBuf, Mode)], blobs: &dyn Blobs) -> Result<Vec<Entry>> {
    let plain: Vec<&Path> = files.iter().filter(|(_, mode)| *mode != Mode::Link).map(|(path, _)| &**path).collect();
    let hashes = if plain.is_empty() { Vec::new() } else { blobs.put_files(&plain)? };
    let hashes: HashMap<&Path, Hash> = plain.into_iter().zip(hashes).collect();
    let entry = |(path, mode): &(PathBuf, Mode)| {
        let hash = hashes.get(&**path).map_or_else(|| blobs.put(&disk::content(path, *mode)?), |hash| Ok(*hash))?;
        Ok(Entry { mode: *mode, hash })
    };
    files.iter().map(entry).collect()
}
