//! The files of a project as they are now.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::conventions::{TOOL_FOLDER_MARKS, is_installation, is_litter, is_reserved};
use super::disk::{self, Stamp};
use super::stat_cache::{self, Index, Seen};
use super::tree::{ancestors, file_name, folder_of};
use super::{Entry, Mode, RelPath, Tree};
use crate::files::{Blobs, Hash};
use crate::git::command::Git;
use crate::git::ignores;
use crate::secrets::is_env_file;
use crate::workspace::storage;
use crate::{Context, Error, Refusable, Result};

/// What it costs to open a file, and to write one file's part of the index, as so many bytes read.
/// The index is written anew only once that is cheaper than to read again the files that it has wrong.
const OPENING_COST: u64 = 16 << 10;
const INDEX_COST: u64 = 32;

/// Stores the files of `from`, uncommitted edits and untracked files included, and ignored ones not.
/// A `.env` file may hold secrets, so it is there only as it was committed.
pub fn snapshot(from: &Path, leave_out: &[PathBuf], cache_dir: &Path, blobs: &dyn Blobs) -> Result<Tree> {
    let from = project_folder(from)?;
    let left_out = LeftOut::new(&from, leave_out.iter().map(PathBuf::as_path).chain([cache_dir]));
    let index_file = storage::snapshot_index(cache_dir, &from);
    let checked = stat_cache::now();
    // Git takes about as long to name the files as it takes to stamp them, and most are those of the last time.
    let stamp_known = || {
        let known = Index::load(&index_file);
        let early = stamps(&from, &Vec::from_iter(known.files.iter().map(|(path, _)| path.as_str())));
        (known, early.unwrap_or_default())
    };
    let ((known, early), named) = disk::both(stamp_known, || paths(&from, "", &left_out));
    let early = known.files.iter().zip(early).filter_map(|((path, _), stamp)| Some((path.as_str(), stamp?)));
    let mut files = without_linked_folders(list(&from, named?, &left_out, &Vec::from_iter(early))?);
    files.sort_by(|one, other| one.path.cmp(&other.path));
    let is_settings = |file: &mut File| file.mode != Mode::Link && is_env_file(file_name(file.path.as_str()));
    let settings: Vec<File> = files.extract_if(.., is_settings).collect();
    let committed = disk::in_parallel(&settings, 4, |file| as_committed(&from, file, blobs))?;
    // The index speaks of stored contents, so it is void once the store has been deleted.
    let known = if known.tree.map_or(Ok(false), |tree| blobs.has(tree))? { known } else { Index::default() };
    let (entries, read) = store(&from, &files, &known, blobs)?;
    let (paths, stamps): (Vec<_>, Vec<_>) = files.into_iter().map(|file| (file.path, file.stamp)).unzip();
    let on_disk = Tree::new(paths.into_iter().zip(entries).collect());
    let tree = on_disk.edit(settings.into_iter().map(|file| file.path).zip(committed));
    let stored = tree.store(blobs)?;
    if read > INDEX_COST * tree.len() as u64 {
        let files =
            on_disk.iter().zip(stamps).map(|((path, entry), stamp)| (path.to_string(), Seen { stamp, entry: *entry }));
        Index { files: files.collect(), checked, tree: Some(stored) }.save(&index_file)?;
    }
    Ok(tree)
}

/// `None` for a file that has never been committed.
fn as_committed(from: &Path, file: &File, blobs: &dyn Blobs) -> Result<Option<Entry>> {
    let (folder, name) = (from.join(folder_of(file.path.as_str())), file_name(file.path.as_str()));
    let committed = Git::at(&folder).output(&["cat-file", "--filters", &format!("HEAD:./{name}")]).unless_refused()?;
    committed.map(|bytes| Ok(Entry { mode: file.mode, hash: blobs.put(&bytes)? })).transpose()
}

pub(crate) fn project_folder(from: &Path) -> Result<PathBuf> {
    let missing = || Error::input(format!("workspace.from: there is no folder {}", from.display()));
    from.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(missing)
}

/// The paths that stay out of a project's tree.
pub(crate) struct LeftOut(Vec<String>);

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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

/// The paths below `prefix` in order. That is empty, or a repository of its own with a final slash.
fn paths(from: &Path, prefix: &str, left_out: &LeftOut) -> Result<Vec<RelPath>> {
    let named = names(&from.join(prefix))?.into_iter();
    let named = named.map(|name| if prefix.is_empty() { name } else { prefix.to_owned() + &name });
    let mut paths: Vec<_> = named.filter(|path| !left_out.covers(path)).flat_map(RelPath::try_from).collect();
    paths.sort();
    // Git names a file with a conflict once for each side.
    paths.dedup();
    Ok(paths)
}

/// The files among `named` and in the repositories among them. `early` has the stamps of some, in order.
fn list(from: &Path, named: Vec<RelPath>, left_out: &LeftOut, early: &[(&str, Stamp)]) -> Result<Vec<File>> {
    let skipped = early.partition_point(|(path, _)| Some(*path) < named.first().map(RelPath::as_str));
    let mut stamp_of = stat_cache::in_order(early[skipped..].iter().copied());
    let stamped: Vec<_> = named.iter().map(|path| stamp_of(path.as_str())).collect();
    let late = named.iter().zip(&stamped).filter(|(_, stamp)| stamp.is_none()).map(|(path, _)| path.as_str());
    let mut late = stamps(from, &Vec::from_iter(late))?.into_iter();
    let mut files = Vec::with_capacity(named.len());
    for (path, stamp) in named.into_iter().zip(stamped) {
        let Some(stamp) = stamp.or_else(|| late.next().flatten()) else { continue };
        if let Some(mode) = stamp.mode() {
            files.push(File { path, stamp, mode });
        } else if stamp.is_folder() && from.join(path.as_str()).join(".git").exists() {
            files.append(&mut list(from, paths(from, &format!("{path}/"), left_out)?, left_out, early)?);
        }
    }
    Ok(files)
}

/// The stamp of each of `paths` that exists.
fn stamps(from: &Path, paths: &[&str]) -> Result<Vec<Option<Stamp>>> {
    let by_folder: Vec<_> = paths.chunk_by(|one, next| folder_of(one) == folder_of(next)).collect();
    let stamps = disk::in_parallel(&by_folder, 50, |neighbours| {
        let Some(folder) = disk::open_folder(&from.join(folder_of(neighbours[0])))? else {
            return Ok(vec![None; neighbours.len()]);
        };
        neighbours.iter().map(|path| Stamp::within(&folder, file_name(path)).at("read", Path::new(path))).collect()
    })?;
    Ok(stamps.concat())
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
    tracked.extend(untracked.into_iter().filter(|name| !is_tools(name) && !is_env_file(file_name(name))));
    Ok(tracked)
}

fn git_listing(folder: &Path) -> Result<Option<Vec<u8>>> {
    if !ignores::is_versioned(folder) {
        return Ok(None);
    }
    let listing = Git::at(folder).output(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"]);
    listing.map(Some).on_refusal(|cause| {
        tracing::warn!("reading {} without git: {cause}", folder.display());
        Ok(None)
    })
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

/// The entry of each file, and the cost of those that had to be read.
fn store(from: &Path, files: &[File], known: &Index, blobs: &dyn Blobs) -> Result<(Vec<Entry>, u64)> {
    let mut seen = known.in_order();
    let certain: Vec<_> = files.iter().map(|file| known.certain(seen(file.path.as_str()), &file.stamp)).collect();
    let unknown = files.iter().zip(&certain).filter(|(_, entry)| entry.is_none()).map(|(file, _)| file);
    let cost = unknown.clone().map(|file| OPENING_COST + file.stamp.size).sum();
    let unknown: Vec<_> = unknown.map(|file| (from.join(file.path.as_str()), file.mode)).collect();
    let mut read = store_files(&unknown, blobs)?.into_iter();
    Ok((certain.into_iter().filter_map(|entry| entry.or_else(|| read.next())).collect(), cost))
}

/// Stores files and links in one batch. The entries are in the order of `files`.
pub(crate) fn store_files(files: &[(PathBuf, Mode)], blobs: &dyn Blobs) -> Result<Vec<Entry>> {
    let plain: Vec<&Path> = files.iter().filter(|(_, mode)| *mode != Mode::Link).map(|(path, _)| &**path).collect();
    let hashes = if plain.is_empty() { Vec::new() } else { blobs.put_files(&plain)? };
    let hashes: HashMap<&Path, Hash> = plain.into_iter().zip(hashes).collect();
    let entry = |(path, mode): &(PathBuf, Mode)| {
        let hash = hashes.get(&**path).map_or_else(|| blobs.put(&disk::content(path, *mode)?), |hash| Ok(*hash))?;
        Ok(Entry { mode: *mode, hash })
    };
    files.iter().map(entry).collect()
}
