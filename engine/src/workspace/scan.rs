//! Finding what an agent changed, from the files alone: its `.git` and its ignore rules have no say.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::conventions::{TOOL_FOLDER_MARKS, is_installation, is_litter, is_reserved};
use super::disk::{self, Stamp};
use super::ignores::Ignores;
use super::index::{self, Seen};
use super::lay::read_entry;
use super::slot::Workspace;
use super::snapshot::store_files;
use super::tree::{Change, Entry, Mode, Patch, RelPath, Tree, file_name, link_destination};
use crate::blobs::Blobs;
use crate::error::{Context, Result};
use crate::secrets::Secrets;

/// Limits on what one artifact adds or changes.
const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 100 << 20;
const LONGEST_PATH: usize = 700;

struct Suspect<'a> {
    path: &'a str,
    stamp: &'a Stamp,
    before: Option<Entry>,
    laid: Option<&'a Seen>,
}

/// A file that differs from the starting tree.
struct Changed {
    path: String,
    stamp: Stamp,
    mode: Mode,
}

struct Scan<'a> {
    workspace: &'a Workspace,
    start: &'a Tree,
    ignores: &'a Ignores,
}

impl Workspace {
    /// What differs from `start`, with the contents stored and secrets struck from them.
    /// The inner error tells the agent why its files make no artifact.
    pub fn scan(&mut self, start: &Tree, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Result<Patch, String>> {
        let ignores = match self.memory.ignores.take() {
            Some((tree, ignores)) if tree == start.hash() => ignores,
            _ => Ignores::new(start, self.from.as_deref(), blobs)?,
        };
        let outcome = Scan { workspace: self, start, ignores: &ignores }.run(blobs, secrets);
        self.memory.ignores = Some((start.hash(), ignores));
        outcome
    }
}

impl Scan<'_> {
    fn run(&self, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Result<Patch, String>> {
        let root = self.workspace.root();
        let listing = disk::walk_own(root, |path| self.counts(path, true) && !self.is_too_long(path))?;
        let misnamed = listing.misnamed.iter().map(|path| path.strip_prefix(root).unwrap_or(path).to_string_lossy());
        if let Some(path) = misnamed.into_iter().find(|path| self.counts(path, false)) {
            return Ok(Err(format!("The name of {path:?} is not UTF-8, as every name must be.")));
        }
        if let Some((path, _)) = listing.found.iter().find(|(path, _)| self.is_too_long(path)) {
            let path = crate::text::headline(path, 80);
            return Ok(Err(format!("The path `{path}` is longer than the limit of {LONGEST_PATH} bytes.")));
        }
        let changed = disk::in_parallel(&self.suspects(&listing.found), 100, |suspect| self.examine(suspect))?;
        let changed: Vec<Changed> = changed.into_iter().flatten().collect();
        if let Some(objection) = objection_to_size(&changed).or(self.objection(&changed, secrets)?) {
            return Ok(Err(objection));
        }
        let mut patch = self.removals(&listing.found);
        for (file, after) in changed.iter().zip(self.store(&changed, blobs, secrets)?) {
            let change = Change { before: self.start.get(&file.path), after: Some(after) };
            if change.before != change.after {
                patch.0.insert(RelPath::new(&file.path).doing("name a changed file")?, change);
            }
        }
        Ok(Ok(patch))
    }

    /// All that is not certainly as it was at the start.
    fn suspects<'a>(&'a self, found: &'a [(String, Stamp)]) -> Vec<Suspect<'a>> {
        let index = &self.workspace.memory.index;
        let (mut before, mut laid) = (self.start.in_order(), index.in_order());
        let all = found.iter().map(|(path, stamp)| Suspect { path, stamp, before: before(path), laid: laid(path) });
        all.filter(|file| file.before.is_none() || file.before != index.certain(file.laid, file.stamp)).collect()
    }

    fn removals(&self, found: &[(String, Stamp)]) -> Patch {
        let mut mode = index::in_order(found.iter().map(|(path, stamp)| (path.as_str(), stamp.mode())));
        let gone = self.start.iter().filter(|(path, _)| mode(path.as_str()).flatten().is_none());
        let gone = gone.filter(|(path, _)| !is_noise(path.as_str()));
        Patch(gone.map(|(path, entry)| (path.clone(), Change { before: Some(*entry), after: None })).collect())
    }

    fn is_tracked(&self, path: &str, is_folder: bool) -> bool {
        let has = |tree: &Tree| if is_folder { tree.inside(path).next().is_some() } else { tree.get(path).is_some() };
        has(self.start) || has(&self.workspace.laid)
    }

    fn is_too_long(&self, path: &str) -> bool {
        path.len() > LONGEST_PATH && !self.start.contains(path)
    }

    /// Whether `path` can be part of an artifact.
    fn counts(&self, path: &str, is_folder: bool) -> bool {
        let Workspace { kept, caches, .. } = self.workspace;
        let is_tools = || TOOL_FOLDER_MARKS.iter().any(|mark| self.locate(path).join(mark).exists());
        let is_left_out = || {
            is_installation(file_name(path))
                || kept.paths.covers(path)
                || caches.covers(path)
                || self.ignores.hides(path, is_folder)
                || (is_folder && is_tools())
        };
        !is_noise(path) && (self.is_tracked(path, is_folder) || !is_left_out())
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.workspace.root().join(path)
    }

    fn examine(&self, suspect: &Suspect<'_>) -> Result<Option<Changed>> {
        let Suspect { path, stamp, before, laid } = *suspect;
        let Some(mode) = stamp.mode().filter(|_| self.counts(path, false)) else { return Ok(None) };
        let file = self.locate(path);
        if stamp.bits & 0o400 == 0 && mode != Mode::Link {
            fs::set_permissions(&file, Permissions::from_mode(stamp.bits | 0o400)).at("read", &file)?;
        }
        // A file of another size needs no reading, however large it has grown.
        let resized = laid.is_some_and(|laid| Some(laid.entry) == before && laid.stamp.size != stamp.size);
        let is_same = before.is_some() && !resized && before == Some(read_entry(&file, mode)?);
        Ok((!is_same).then(|| Changed { path: path.to_owned(), stamp: *stamp, mode }))
    }

    fn objection(&self, changed: &[Changed], secrets: &Secrets) -> Result<Option<String>> {
        for Changed { path, mode, .. } in changed {
            if secrets.strike(path) != *path && self.start.get(path).is_none() {
                return Ok(Some(format!("The name `{}` holds a secret, which no name may.", secrets.strike(path))));
            }
            if *mode == Mode::Link && !self.stays_inside(path)? {
                return Ok(Some(format!(
                    "The link `{path}` leads out of the project's files. A link must be relative and \
                     lead to one of them, with any `..` at its start."
                )));
            }
        }
        Ok(None)
    }

    /// Through any other link, gates could pass on files that are no part of the artifact.
    fn stays_inside(&self, link: &str) -> Result<bool> {
        let target = String::from_utf8(disk::content(&self.locate(link), Mode::Link)?).ok();
        let destination = target.and_then(|target| link_destination(link, &target));
        Ok(destination.is_some_and(|path| !path.split('/').any(is_reserved) && !self.workspace.caches.covers(&path)))
    }

    fn store(&self, changed: &[Changed], blobs: &dyn Blobs, secrets: &Secrets) -> Result<Vec<Entry>> {
        let struck = changed.iter().map(|file| self.store_struck(file, blobs, secrets)).collect::<Result<Vec<_>>>()?;
        let clean = changed.iter().zip(&struck).filter(|(_, struck)| struck.is_none());
        let clean: Vec<_> = clean.map(|(file, _)| (self.locate(&file.path), file.mode)).collect();
        let mut stored = store_files(&clean, blobs)?.into_iter();
        Ok(struck.into_iter().filter_map(|entry| entry.or_else(|| stored.next())).collect())
    }

    /// Stores a file without the secrets that the agent put in it. `None` where there are none.
    fn store_struck(&self, file: &Changed, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Option<Entry>> {
        if secrets.is_empty() {
            return Ok(None);
        }
        let bytes = disk::content(&self.locate(&file.path), file.mode)?;
        if bytes.utf8_chunks().all(|chunk| secrets.strike(chunk.valid()) == chunk.valid()) {
            return Ok(None);
        }
        let before = self.start.get(&file.path).map(|entry| blobs.get(entry.hash)).transpose()?.unwrap_or_default();
        let hash = blobs.put(&secrets.absent_from(&String::from_utf8_lossy(&before)).strike_bytes(&bytes))?;
        Ok(Some(Entry { mode: file.mode, hash }))
    }
}

/// What is never in a patch, even where the project has committed it.
fn is_noise(path: &str) -> bool {
    path.split('/').any(|name| is_reserved(name) || is_litter(name))
}

fn objection_to_size(changed: &[Changed]) -> Option<String> {
    let bytes = changed.iter().fold(0, |sum: u64, file| sum.saturating_add(file.stamp.size));
    let (excess, example) = if changed.len() > MOST_FILES {
        (format!("touch {} files, and the limit is {MOST_FILES}", changed.len()), changed.get(changed.len() / 2)?)
    } else if bytes > MOST_BYTES {
        let excess = format!("hold {} MiB, and the limit is {} MiB", bytes.div_ceil(1 << 20), MOST_BYTES >> 20);
        (excess, changed.iter().max_by_key(|file| file.stamp.size)?)
    } else {
        return None;
    };
    Some(format!("Your changes {excess}. Leave no generated or downloaded files, such as `{}`.", example.path))
}
