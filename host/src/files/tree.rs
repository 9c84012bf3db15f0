//! Files as values: a tree names the content of each path, and a patch is the difference between two trees.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::stat_cache;
use crate::files::{Blobs, Hash};
use crate::{Error, Result};

/// Opens a stored tree. Each file follows as a letter for its mode, its hash, its path and a zero byte.
const FORMAT: &[u8] = b"pipe tree 1\n";

/// A path that stays inside a workspace: relative, with `/` between its parts, none of them `.`, `..` or `.git`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RelPath(String);

impl RelPath {
    pub fn new(path: &str) -> Result<Self, String> {
        if is_plain(path) {
            return Ok(Self(path.to_owned()));
        }
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.contains(&"..") {
            Err(format!("the path `{path}` leaves the workspace"))
        } else if parts.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            Err(format!("the path `{path}` lies in git's own folder"))
        } else if parts.is_empty() || path.contains('\0') {
            Err(format!("`{}` names no file", path.escape_debug()))
        } else {
            Ok(Self(parts.join("/")))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether `path` is surely in order as it stands. A large tree asks this very often, so it looks at each byte once.
fn is_plain(path: &str) -> bool {
    let is_odd = |before: u8, byte: u8| (byte == 0) | (before == b'/') & ((byte == b'/') | (byte == b'.'));
    let pairs = path.bytes().zip(path.bytes().skip(1));
    let has_odd_end = path.is_empty() || path.starts_with(['/', '.', '\0']) || path.ends_with('/');
    !pairs.fold(has_odd_end, |odd, (before, byte)| odd | is_odd(before, byte))
}

impl TryFrom<String> for RelPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if is_plain(&path) { Ok(Self(path)) } else { Self::new(&path) }
    }
}

impl Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    File,
    Executable,
    /// Its content is where it points.
    Link,
}

impl Mode {
    pub(crate) fn letter(self) -> u8 {
        match self {
            Self::File => b'f',
            Self::Executable => b'x',
            Self::Link => b'l',
        }
    }

    pub(crate) fn from_letter(letter: u8) -> Option<Self> {
        [Self::File, Self::Executable, Self::Link].into_iter().find(|mode| mode.letter() == letter)
    }

    /// As git writes it.
    pub(crate) fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: Mode,
    pub hash: Hash,
}

/// What became of one path. `None` is no file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Patch(pub BTreeMap<RelPath, Change>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.keys().map(RelPath::to_string).collect()
    }
}

/// The files of a folder at one moment. A clone shares them.
#[derive(Debug, Clone, Default)]
pub struct Tree(Arc<Files>);

#[derive(Debug, Default)]
struct Files {
    entries: BTreeMap<RelPath, Entry>,
    hash: OnceLock<Hash>,
}

impl Tree {
    /// No path in `entries` may lie below another.
    pub(crate) fn new(entries: BTreeMap<RelPath, Entry>) -> Self {
        Self(Arc::new(Files { entries, hash: OnceLock::new() }))
    }

    pub fn get(&self, path: &str) -> Option<Entry> {
        self.0.entries.get(path).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RelPath, &Entry)> {
        self.0.entries.iter()
    }

    /// See [`stat_cache::in_order`].
    pub(crate) fn in_order(&self) -> impl FnMut(&str) -> Option<Entry> {
        stat_cache::in_order(self.iter().map(|(path, entry)| (path.as_str(), *entry)))
    }

    pub fn len(&self) -> usize {
        self.0.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.entries.is_empty()
    }

    /// Whether there is a file or a folder of this name.
    pub fn contains(&self, path: &str) -> bool {
        let path = path.trim_end_matches('/');
        self.get(path).is_some() || self.inside(path).next().is_some()
    }

    /// The files at any depth in `folder`.
    pub fn inside(&self, folder: &str) -> impl Iterator<Item = &RelPath> {
        inside(&self.0.entries, folder)
    }

    /// The folders that hold a file called `name`, each empty or with a final slash.
    pub fn folders_with(&self, name: &str) -> impl Iterator<Item = &str> {
        let folders = self.iter().filter_map(move |(path, _)| path.as_str().strip_suffix(name));
        folders.filter(|folder| folder.is_empty() || folder.ends_with('/'))
    }

    pub fn hash(&self) -> Hash {
        *self.0.hash.get_or_init(|| Hash::of(&self.encode()))
    }

    /// Stores the list of files, whose contents are stored already, under [`Self::hash`].
    pub fn store(&self, blobs: &dyn Blobs) -> Result<Hash> {
        if blobs.has(self.hash())? { Ok(self.hash()) } else { blobs.put(&self.encode()) }
    }

    pub fn load(hash: Hash, blobs: &dyn Blobs) -> Result<Self> {
        let damaged = || Error::machine(format!("the stored list of files {} is damaged", hash.short()));
        decode(&blobs.get(hash)?).map(Self::new).ok_or_else(damaged)
    }

    pub fn patched(&self, patch: &Patch) -> Self {
        self.edit(patch.0.iter().map(|(path, change)| (path.clone(), change.after)))
    }

    /// Sets or removes files, in order. A file displaces a folder of its name, and the reverse.
    pub fn edit(&self, edits: impl IntoIterator<Item = (RelPath, Option<Entry>)>) -> Self {
        let mut edits = edits.into_iter().peekable();
        if edits.peek().is_none() {
            return self.clone();
        }
        let mut entries = self.0.entries.clone();
        for (path, entry) in edits {
            let Some(entry) = entry else {
                entries.remove(&path);
                continue;
            };
            let below: Vec<RelPath> = inside(&entries, path.as_str()).cloned().collect();
            for displaced in below.iter().map(RelPath::as_str).chain(ancestors(path.as_str())) {
                entries.remove(displaced);
            }
            entries.insert(path, entry);
        }
        Self::new(entries)
    }

    /// The patch that turns this tree into `to`.
    pub fn diff(&self, to: &Self) -> Patch {
        if Arc::ptr_eq(&self.0, &to.0) {
            return Patch::default();
        }
        let (mut before, mut after) = (self.in_order(), to.in_order());
        let old = self.iter().map(|(path, entry)| (path, Change { before: Some(*entry), after: after(path.as_str()) }));
        let added = to.iter().filter(|(path, _)| before(path.as_str()).is_none());
        let changes = old.chain(added.map(|(path, entry)| (path, Change { before: None, after: Some(*entry) })));
        let changes = changes.filter(|(_, change)| change.before != change.after);
        Patch(changes.map(|(path, change)| (path.clone(), change)).collect())
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = FORMAT.to_vec();
        for (path, entry) in self.iter() {
            for part in [&[entry.mode.letter()], &entry.hash.0[..], path.as_str().as_bytes(), &[0]] {
                bytes.extend_from_slice(part);
            }
        }
        bytes
    }
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

fn decode(bytes: &[u8]) -> Option<BTreeMap<RelPath, Entry>> {
    let mut rest = bytes.strip_prefix(FORMAT)?;
    let mut entries = Vec::new();
    while let Some((letter, tail)) = rest.split_first() {
        let (hash, tail) = tail.split_first_chunk()?;
        let path = std::ffi::CStr::from_bytes_until_nul(tail).ok()?.to_str().ok()?;
        entries.push((RelPath::new(path).ok()?, Entry { mode: Mode::from_letter(*letter)?, hash: Hash(*hash) }));
        rest = tail.get(path.len() + 1..)?;
    }
    Some(entries.into_iter().collect())
}

fn inside<'a>(entries: &'a BTreeMap<RelPath, Entry>, folder: &str) -> impl Iterator<Item = &'a RelPath> + use<'a> {
    // `0` is the character after `/`.
    let (first, end) = (format!("{folder}/"), format!("{folder}0"));
    entries.range::<str, _>((Bound::Included(&*first), Bound::Excluded(&*end))).map(|(path, _)| path)
}

/// The folders that lead to `path`, outermost first.
pub fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Empty at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Where a link at `path` leads, if it plainly stays inside the tree: upwards first, then only downwards.
/// A `..` after a name could climb out through another link.
pub fn link_destination(path: &str, target: &str) -> Option<String> {
    let mut parts: Vec<&str> = path.split('/').collect();
    parts.pop();
    let mut climbing = true;
    for part in target.split('/').filter(|part| !matches!(*part, "" | ".")) {
        climbing &= part == "..";
        match part {
            ".." => _ = parts.pop().filter(|_| climbing)?,
            name => parts.push(name),
        }
    }
    (!target.starts_with('/')).then(|| parts.join("/"))
}
