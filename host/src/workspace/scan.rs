//! Finding what an agent changed, from the files alone: its `.git` has no say.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::ignored;
use super::leased::Workspace;
use crate::files::conventions::{TOOL_FOLDER_MARKS, is_installation, is_litter, is_reserved};
use crate::files::disk::{self, Listing, Stamp, read_entry};
use crate::files::snapshot::store_files;
use crate::files::stat_cache::{self, Seen};
use crate::files::tree::{ancestors, file_name, link_destination};
use crate::files::{Blobs, Change, Entry, Hash, LARGEST_TEXT, Mode, Patch, RelPath, Tree};
use crate::git::ignores::Ignores;
use crate::git::{filters, partial};
use crate::secrets::Secrets;
use crate::{
    Context,
    OrRefused::{self, Refused},
    Result,
};

/// Limits on what one artifact adds or changes.
const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = LARGEST_TEXT;
const LONGEST_PATH: usize = 700;
const LARGEST_RULES: u64 = 1 << 20;

struct Suspect<'a> {
    path: &'a str,
    stamp: &'a Stamp,
    before: Option<Entry>,
    checked_out: Option<&'a Seen>,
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
    /// The rules as the agent left them, which are those that the user's commit will obey.
    ignores: Cow<'a, Ignores>,
    notes: Vec<String>,
}

impl Workspace {
    /// What differs from `start`, with the contents stored. A refusal tells the agent why its files make no artifact.
    pub fn scan(&mut self, start: &Tree, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Patch, OrRefused<String>> {
        self.check()?;
        let ignores = match self.memory.ignores.take() {
            Some((tree, ignores)) if tree == start.hash() => ignores,
            _ => Ignores::new(start, self.from.as_deref(), blobs)?,
        };
        let mut scan = Scan { workspace: self, start, ignores: Cow::Borrowed(&ignores), notes: Vec::new() };
        let outcome = scan.run(blobs, secrets);
        self.notes = scan.notes;
        self.memory.ignores = Some((start.hash(), ignores));
        self.check()?;
        outcome
    }
}

impl Scan<'_> {
    fn run(&mut self, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Patch, OrRefused<String>> {
        let (root, listing) = (self.workspace.root(), self.list()?);
        let misnamed = listing.misnamed.iter().map(|path| path.strip_prefix(root).unwrap_or(path).to_string_lossy());
        if let Some(path) = misnamed.into_iter().find(|path| self.counts(path, false)) {
            return Err(Refused(format!("The name of {path:?} is not UTF-8, as every name must be.")));
        }
        if let Some((path, _)) = listing.found.iter().find(|(path, _)| self.is_too_long(path)) {
            let path = crate::text::headline(path, 80);
            return Err(Refused(format!("The path `{path}` is longer than the limit of {LONGEST_PATH} bytes.")));
        }
        let mut patch = self.removals(&listing.found);
        // No agent's work looks like this, but a workspace that somebody is deleting does.
        if 2 * patch.0.len() > self.start.len() && Stamp::of(&root.join(".git"))?.is_none() {
            return Err(self.workspace.deleted().into());
        }
        let suspects = self.suspects(&listing.found);
        let changed = disk::in_parallel(&suspects, 100, |suspect| self.examine(suspect))?;
        let (changed, left_out): (Vec<Changed>, _) = (changed.into_iter().flatten().collect(), self.ignored(&suspects));
        self.notes.extend(ignored::note("left out of the artifact, as git ignores these new files", &left_out));
        objection_to_size(&changed).map(Refused).map_or(Ok(()), Err)?;
        self.validate(&changed, blobs, secrets)?;
        let files: Vec<_> = changed.iter().map(|file| (self.locate(&file.path), file.mode)).collect();
        for (file, after) in changed.iter().zip(store_files(&files, blobs)?) {
            let change = Change { before: self.start.get(&file.path), after: Some(after) };
            if change.before != change.after {
                patch.0.insert(RelPath::new(&file.path).doing("name a changed file")?, change);
            }
        }
        // With no base, git is missing, refuses the folder or has no commit there.
        let Some((from, _)) = self.workspace.from.as_ref().zip(self.workspace.recipe.base.as_ref()) else {
            return Ok(patch);
        };
        let converted = filters::check_out(from, self.start, &mut patch, blobs)?;
        self.notes.extend(ignored::note("converted as git's line ends and filters would on a commit", &converted));
        Ok(patch)
    }

    /// Lists all that can be part of an artifact, and again where a changed `.gitignore` opens further folders.
    fn list(&mut self) -> Result<Listing> {
        let mut read = HashSet::new();
        loop {
            let enters = |path: &str| self.counts(path, true) && !self.is_too_long(path);
            let (listing, known) = (disk::walk_own(self.workspace.root(), enters)?, read.len());
            let found = listing.found.iter().filter_map(|(path, _)| path.strip_suffix(".gitignore"));
            let found = found.filter(|folder| folder.is_empty() || folder.ends_with('/'));
            for folder in found.chain(self.start.folders_with(".gitignore")) {
                let path = format!("{folder}.gitignore");
                let is_plain =
                    |stamp: &Stamp| stamp.mode().is_some_and(|it| it != Mode::Link) && stamp.size < LARGEST_RULES;
                let place = listing.found.binary_search_by(|(other, _)| other.cmp(&path)).ok();
                let file = place.filter(|place| is_plain(&listing.found[*place].1)).map(|_| self.locate(&path));
                let rules = file.and_then(|file| fs::read(file).ok());
                let is_changed = rules.as_deref().map(Hash::of) != self.start.get(&path).map(|entry| entry.hash);
                if is_changed && read.insert(path) {
                    self.ignores.to_mut().set(folder, &rules.unwrap_or_default());
                }
            }
            if read.len() == known {
                return Ok(listing);
            }
        }
    }

    /// The new files that stay out for no other reason than that git ignores them.
    fn ignored(&self, suspects: &[Suspect<'_>]) -> Vec<String> {
        let is_ignored = |Suspect { path, stamp, .. }: &&Suspect<'_>| {
            let is_folder = stamp.is_folder();
            let is_tools = || self.is_tools(path, is_folder) || self.workspace.kept.paths.lies_below(path);
            !self.counts(path, is_folder) && !is_noise(path) && !is_tools() && !self.workspace.caches.lies_below(path)
        };
        let named = |Suspect { path, stamp, .. }: &Suspect<'_>| {
            if stamp.is_folder() { ignored::contents(self.workspace.root(), path) } else { vec![(*path).to_owned()] }
        };
        suspects.iter().filter(is_ignored).flat_map(named).collect()
    }

    /// All that is not certainly as it was at the start.
    fn suspects<'a>(&'a self, found: &'a [(String, Stamp)]) -> Vec<Suspect<'a>> {
        let index = &self.workspace.memory.index;
        let (mut before, mut checked_out) = (self.start.in_order(), index.in_order());
        let all = found.iter().map(|(path, stamp)| Suspect {
            path,
            stamp,
            before: before(path),
            checked_out: checked_out(path),
        });
        all.filter(|file| file.before.is_none() || file.before != index.certain(file.checked_out, file.stamp)).collect()
    }

    fn removals(&self, found: &[(String, Stamp)]) -> Patch {
        let mut mode = stat_cache::in_order(found.iter().map(|(path, stamp)| (path.as_str(), stamp.mode())));
        let gone = self.start.iter().filter(|(path, _)| mode(path.as_str()).flatten().is_none());
        let gone = gone.filter(|(path, _)| !is_noise(path.as_str()));
        Patch(gone.map(|(path, entry)| (path.clone(), Change { before: Some(*entry), after: None })).collect())
    }

    fn is_tracked(&self, path: &str, is_folder: bool) -> bool {
        let has = |tree: &Tree| if is_folder { tree.inside(path).next().is_some() } else { tree.get(path).is_some() };
        has(self.start) || has(&self.workspace.checked_out)
    }

    fn is_too_long(&self, path: &str) -> bool {
        path.len() > LONGEST_PATH && !self.start.contains(path)
    }

    /// Whether `path` can be part of an artifact.
    fn counts(&self, path: &str, is_folder: bool) -> bool {
        let is_left_out = || self.is_tools(path, is_folder) || self.ignores.hides(path, is_folder);
        !is_noise(path) && (self.is_tracked(path, is_folder) || !is_left_out())
    }

    /// Whether `path` is something that was installed or built.
    fn is_tools(&self, path: &str, is_folder: bool) -> bool {
        let Workspace { kept, caches, .. } = self.workspace;
        is_installation(file_name(path))
            || kept.paths.covers(path)
            || caches.covers(path)
            || is_folder && TOOL_FOLDER_MARKS.iter().any(|mark| self.locate(path).join(mark).exists())
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.workspace.root().join(path)
    }

    fn examine(&self, suspect: &Suspect<'_>) -> Result<Option<Changed>> {
        let Suspect { path, stamp, before, checked_out } = *suspect;
        let Some(mode) = stamp.mode().filter(|_| self.counts(path, false)) else { return Ok(None) };
        let file = self.locate(path);
        if stamp.bits & 0o400 == 0 && mode != Mode::Link {
            fs::set_permissions(&file, Permissions::from_mode(stamp.bits | 0o400)).at("read", &file)?;
        }
        // A file of another size needs no reading, however large it has grown.
        let resized = checked_out
            .is_some_and(|checked_out| Some(checked_out.entry) == before && checked_out.stamp.size != stamp.size);
        let is_same = before.is_some() && !resized && before == Some(read_entry(&file, mode)?);
        Ok((!is_same).then(|| Changed { path: path.to_owned(), stamp: *stamp, mode }))
    }

    fn validate(&self, changed: &[Changed], blobs: &dyn Blobs, secrets: &Secrets) -> Result<(), OrRefused<String>> {
        let is_new = |file: &&Changed| self.start.get(&file.path).is_none();
        let added: HashSet<&str> = changed.iter().filter(is_new).map(|file| file.path.as_str()).collect();
        if let Some(objection) = self.objection_to_place(&added, blobs)? {
            return Err(Refused(objection));
        }
        for file @ Changed { path, mode, .. } in changed {
            if added.contains(path.as_str()) && secrets.found_in(path.as_bytes()).is_some() {
                return Err(Refused(format!("The name `{}` holds a secret, which no name may.", secrets.redact(path))));
            }
            if let Some(name) = self.added_secret(file, blobs, secrets)? {
                return Err(Refused(format!(
                    "`{path}` holds the value of the secret {name}, which no file may. Have the code read it from the \
                     environment."
                )));
            }
            if *mode == Mode::Link && !self.stays_inside(path)? {
                return Err(Refused(format!(
                    "The link `{path}` leads out of the project's files. A link must be relative and \
                     lead to one of them, with any `..` at its start."
                )));
            }
        }
        Ok(())
    }

    /// Through any other link, gates could pass on files that are no part of the artifact.
    fn stays_inside(&self, link: &str) -> Result<bool> {
        let target = String::from_utf8(disk::content(&self.locate(link), Mode::Link)?).ok();
        let destination = target.and_then(|target| link_destination(link, &target));
        Ok(destination.is_some_and(|path| !path.split('/').any(is_reserved) && !self.workspace.caches.covers(&path)))
    }

    /// A new file would take the place of one that the project has and the workspace lacks.
    fn objection_to_place(&self, added: &HashSet<&str>, blobs: &dyn Blobs) -> Result<Option<String>> {
        let Some(from) = self.workspace.from.as_ref().filter(|_| !added.is_empty() && !self.workspace.recipe.isolated)
        else {
            return Ok(None);
        };
        let is_inside = |module: &String| added.iter().any(|path| ancestors(path).any(|folder| folder == module));
        if let Some(module) = partial::missing_submodules(self.start, blobs)?.into_iter().find(is_inside) {
            return Ok(Some(format!(
                "`{module}` is a submodule that is not checked out, so no file can be added there."
            )));
        }
        let hidden = partial::outside_sparse_checkout(from)?.into_iter().find(|path| added.contains(path.as_str()));
        Ok(hidden
            .map(|path| format!("The project already has `{path}`, outside its sparse checkout. Use another name.")))
    }

    /// The name of a secret that the agent put in a file. One that the file held before is the project's own affair.
    fn added_secret(&self, file: &Changed, blobs: &dyn Blobs, secrets: &Secrets) -> Result<Option<String>> {
        if secrets.is_empty() {
            return Ok(None);
        }
        let bytes = disk::content(&self.locate(&file.path), file.mode)?;
        if secrets.found_in(&bytes).is_none() {
            return Ok(None);
        }
        let before = self.start.get(&file.path).map(|entry| blobs.text(entry.hash)).transpose()?.unwrap_or_default();
        Ok(secrets.absent_from(&before).found_in(&bytes).map(String::from))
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
