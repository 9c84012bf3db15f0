//! The files that a harness reads. Each is read once, so that later edits reach neither a run nor a study.
//!
//! A file's key is its path from the folder of the top harness, or `builtin:PATH`, or absolute if it was written so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pipe_host::files::real_path;
use pipe_host::{Error, Result, lock, text};
use serde::{Deserialize, Serialize};

use super::Registry;
use crate::config::{read_text, settings};

pub const BUILTIN: &str = "builtin:";

/// Answers that the disk gave.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    texts: BTreeMap<String, Result<Arc<str>, String>>,
    exists: BTreeMap<String, bool>,
    lists: BTreeMap<String, Vec<String>>,
    links: BTreeMap<String, Option<String>>,
}

impl Seen {
    pub fn of_text(key: &str, text: &str) -> Self {
        Self { texts: [(key.to_owned(), Ok(text.into()))].into(), ..Self::default() }
    }

    /// The keys of the files that could be read.
    pub fn files_read(&self) -> impl Iterator<Item = &String> {
        self.texts.iter().filter(|(_, text)| text.is_ok()).map(|(key, _)| key)
    }

    pub fn absorb(&mut self, other: &Self) {
        self.texts.extend(other.texts.clone());
        self.exists.extend(other.exists.clone());
        self.lists.extend(other.lists.clone());
        self.links.extend(other.links.clone());
    }
}

/// Shared by a harness, its sub-harnesses and all their variants. Each notes what it used in a [`Seen`] of its own.
pub struct Files {
    root: PathBuf,
    pub registry: Arc<Registry>,
    known: Arc<Mutex<Seen>>,
    /// What stands in for files on the disk, by their real paths. `None`: the file is gone.
    edits: BTreeMap<PathBuf, Option<Arc<str>>>,
}

impl Files {
    pub fn new(root: PathBuf, registry: Arc<Registry>, known: Seen) -> Self {
        Self { root, registry, known: Arc::new(Mutex::new(known)), edits: BTreeMap::new() }
    }

    /// The same files, with these edits in place of any others.
    pub fn edited(&self, edits: &BTreeMap<String, Option<String>>) -> Self {
        let edits = edits
            .iter()
            .map(|(key, text)| {
                (real_path(&self.absolute(key)), text.as_ref().map(|text| text::decode(text.as_bytes()).into()))
            })
            .collect();
        Self { root: self.root.clone(), registry: self.registry.clone(), known: self.known.clone(), edits }
    }

    /// The edits at `key` or below it, each with the rest of its path.
    fn edits_at(&self, key: &str) -> impl Iterator<Item = (&Path, &Option<Arc<str>>)> {
        let place = (!self.edits.is_empty() && !is_builtin(key)).then(|| real_path(&self.absolute(key)));
        self.edits.iter().filter_map(move |(path, text)| Some((path.strip_prefix(place.as_ref()?).ok()?, text)))
    }

    pub fn absolute(&self, key: &str) -> PathBuf {
        let mut path = if key.starts_with('/') { PathBuf::from("/") } else { self.root.clone() };
        for part in key.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                path.pop();
            } else {
                path.push(part);
            }
        }
        path
    }

    /// The text, or the cause of the failure.
    pub fn read(&self, key: &str, seen: &mut Seen) -> Result<Arc<str>, String> {
        // A harness that names a file which is left out is still valid.
        if let Some((_, text)) = self.edits_at(key).find(|(rest, _)| rest.as_os_str().is_empty()) {
            return Ok(text.clone().unwrap_or_default());
        }
        self.once(
            key,
            seen,
            |seen| &mut seen.texts,
            || match key.strip_prefix(BUILTIN) {
                Some(name) => self.builtin(name).map(Arc::from),
                None => read_text(&self.absolute(key)).map(Arc::from),
            },
        )
    }

    pub fn exists(&self, key: &str, seen: &mut Seen) -> bool {
        if let Some((_, text)) = self.edits_at(key).find(|(rest, text)| text.is_some() || rest.as_os_str().is_empty()) {
            return text.is_some();
        }
        self.once(
            key,
            seen,
            |seen| &mut seen.exists,
            || match key.strip_prefix(BUILTIN) {
                Some(name) => self.builtin(name).is_ok(),
                None => self.absolute(key).exists(),
            },
        )
    }

    pub fn list(&self, key: &str, seen: &mut Seen) -> Vec<String> {
        let on_disk = || {
            let entries = std::fs::read_dir(self.absolute(key)).into_iter().flatten().flatten();
            let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
            Vec::from_iter(BTreeSet::from_iter(names))
        };
        let mut names = BTreeSet::from_iter(self.once(key, seen, |seen| &mut seen.lists, on_disk));
        for (rest, text) in self.edits_at(key) {
            match text {
                Some(_) => names.extend(rest.iter().next().map(|name| name.to_string_lossy().into_owned())),
                None => drop(names.remove(&*rest.to_string_lossy())),
            }
        }
        Vec::from_iter(names)
    }

    pub fn link_target(&self, key: &str, seen: &mut Seen) -> Option<String> {
        self.once(
            key,
            seen,
            |seen| &mut seen.links,
            || {
                let target = std::fs::read_link(self.absolute(key)).ok()?;
                Some(target.to_string_lossy().into_owned())
            },
        )
    }

    fn once<T: Clone>(
        &self,
        key: &str,
        seen: &mut Seen,
        table: fn(&mut Seen) -> &mut BTreeMap<String, T>,
        ask: impl FnOnce() -> T,
    ) -> T {
        let answer = table(&mut lock(&self.known)).entry(key.to_owned()).or_insert_with(ask).clone();
        table(seen).insert(key.to_owned(), answer.clone());
        answer
    }

    fn builtin(&self, name: &str) -> Result<&'static str, String> {
        let all = self.registry.builtin;
        let found = all.iter().find(|(path, _)| *path == name).map(|(_, text)| *text);
        found.ok_or_else(|| settings::unknown("built-in file", name, all.iter().map(|(path, _)| *path)))
    }
}

pub fn is_builtin(key: &str) -> bool {
    key.starts_with(BUILTIN)
}

/// The key of `path` as written in a file of `folder`.
pub fn join(folder: &str, path: &str) -> String {
    if is_builtin(path) {
        return path.to_owned();
    }
    let home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let whole = Path::new(folder).join(home.as_deref().unwrap_or(Path::new(path))).to_string_lossy().into_owned();
    let mut parts = Vec::new();
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// The key of the folder that holds `key`.
pub fn folder(key: &str) -> &str {
    Path::new(key).parent().and_then(Path::to_str).unwrap_or_default()
}

/// How a file in the folder `from` would write the path `key`.
pub fn relative(files: &Files, from: &str, key: &str) -> String {
    if key.starts_with('/') || is_builtin(key) {
        return key.to_owned();
    }
    let (from, to) = (files.absolute(from), files.absolute(key));
    let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
    let path: PathBuf = from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into_owned() }
}

/// The canonical folder of a harness file that exists, and its name.
pub fn split(file: &Path) -> Result<(PathBuf, String)> {
    let shown = text::printable(&file.to_string_lossy()).into_owned();
    if !file.try_exists().unwrap_or(true) {
        let other =
            ["yaml", "yml", "json"].map(|ending| file.with_extension(ending)).into_iter().find(|it| it.exists());
        return Err(Error::input(match other {
            Some(other) => format!("there is no {shown}; to use {0}, pass `-f {0}`", other.display()),
            None => format!("there is no {shown}; `pipe init` writes a harness, and `-f FILE` names another one"),
        }));
    }
    match file.file_name().and_then(|name| name.to_str()) {
        Some(name) if !file.is_dir() => Ok((canonical_folder(file), name.to_owned())),
        _ => Err(Error::input(format!("{shown} is no harness file; for the harness in a folder, pass `-C FOLDER`"))),
    }
}

/// The folder that keys start from, given the top harness file or the one whose key is `key`.
pub fn root_of(file: &Path, key: &str) -> PathBuf {
    let here = canonical_folder(file);
    let depth = if file.ends_with(key) && !key.starts_with('/') { key.matches('/').count() } else { 0 };
    here.ancestors().nth(depth).unwrap_or(&here).to_owned()
}

fn canonical_folder(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let folder = file.parent().unwrap_or(&file);
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}
