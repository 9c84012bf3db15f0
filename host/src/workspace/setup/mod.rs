//! Running `setup`: once in a workspace for the starting files, and again for an artifact that changes what it installs.

mod implied;
mod inputs;
mod requirements;

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::keep::Kept;
use super::leased::{Side, Workspace};
use crate::files::conventions::{is_litter, is_reserved};
use crate::files::tree::file_name;
use crate::files::{Blobs, Hash, Patch, Tree, disk};
use crate::secrets::is_env_file;
use crate::{Context, Halt, OrRefused, Result};
pub(super) use implied::EXTRA_PACKAGES;
use inputs::Inputs;
pub(super) use requirements::project_name;

/// In a workspace's folder: what `setup` made of the starting files, and of the latest artifact.
const PRISTINE: &str = "pristine";
const CHANGED: &str = "changed";
const RECEIPT: &str = "setup.json";

/// A command that installs.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub line: &'a str,
    /// False where an agent has changed what it installs.
    pub own_manifests: bool,
    /// Whether the engine chose it, as the harness has none.
    pub is_implied: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SetupFailure {
    /// If so, the harness or the machine is at fault; otherwise the artifact.
    pub own_manifests: bool,
    /// How the command ended and what it printed, ready to be shown.
    pub output: String,
}

pub type SetupError = OrRefused<SetupFailure, Halt>;

/// Runs a command in a workspace.
pub type RunSetup<'a> = dyn FnMut(&Workspace, &Setup<'_>) -> Result<(), SetupError> + 'a;

/// What has been installed in a workspace since it was leased.
#[derive(Default)]
pub(super) struct Installed {
    /// For the starting files.
    pub original: Kept,
    /// Known once `original` is complete.
    inputs: Option<Inputs>,
    changed: Option<Changed>,
}

/// The installation for an artifact. It ran the agent's code, so no later attempt's gate gets it.
struct Changed {
    key: Hash,
    outcome: Result<Kept, SetupFailure>,
    is_stale: bool,
}

/// Written last, so that a `setup` that failed or was killed runs again.
#[derive(Serialize, Deserialize)]
struct Receipt {
    inputs: Hash,
    made: Vec<String>,
    copied: Vec<String>,
}

impl Installed {
    /// What lies beside the starting files and `patch`. An agent whose changes could not be installed gets the original.
    pub fn kept_for(&mut self, patch: &Patch, side: Side) -> Kept {
        let key = self.inputs.as_ref().and_then(|inputs| inputs.changed_by(patch));
        let Some(changed) = &mut self.changed else { return self.original.clone() };
        changed.is_stale |= side == Side::Agent;
        changed.outcome.as_ref().ok().filter(|_| Some(changed.key) == key).unwrap_or(&self.original).clone()
    }
}

impl Workspace {
    /// Stands for the inputs of `setup`, while the workspace is set up from those that an agent has changed.
    pub fn changed_setup(&self) -> Option<Hash> {
        self.kept.changed_setup
    }

    /// Runs what is needed before `start` and `patch` can be checked out, which is usually nothing.
    pub fn install(
        &mut self,
        start: &Tree,
        patch: &Patch,
        blobs: &dyn Blobs,
        run: &mut RunSetup<'_>,
    ) -> Result<(), SetupError> {
        if self.installed.inputs.is_none() {
            self.installed.inputs = Some(match self.recipe.setup.clone() {
                None => Inputs::default(),
                Some(line) => self.install_start(&line, start, blobs, run)?,
            });
        }
        let Some(key) = self.installed.inputs.as_ref().and_then(|inputs| inputs.changed_by(patch)) else {
            return Ok(());
        };
        let outcome = match self.installed.changed.take() {
            Some(changed) if changed.key == key && !changed.is_stale => changed.outcome,
            _ => match self.install_patch((start, patch), key, blobs, run) {
                Ok(kept) => Ok(kept),
                Err(OrRefused::Refused(failure)) => Err(failure),
                Err(failed) => return Err(failed),
            },
        };
        let failure = outcome.as_ref().err().cloned();
        self.installed.changed = Some(Changed { key, outcome, is_stale: false });
        failure.map(OrRefused::Refused).map_or(Ok(()), Err)
    }

    /// Runs `line`, unless it has run in this workspace on the same inputs.
    fn install_start(
        &mut self,
        line: &str,
        start: &Tree,
        blobs: &dyn Blobs,
        run: &mut RunSetup<'_>,
    ) -> Result<Inputs, SetupError> {
        let (pristine, file) = (self.folder.join(PRISTINE), self.folder.join(RECEIPT));
        let (inputs, is_isolated) = (Inputs::of(line, start, blobs)?, self.recipe.isolated);
        // What `setup` built from other files would carry them into a rebuild.
        let hash = |inputs: &Inputs| if is_isolated { start.hash() } else { inputs.hash(start) };
        let receipt = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Receipt>(&bytes).ok());
        let holds = |receipt: &Receipt| receipt.inputs == hash(&inputs.with_copied(&receipt.copied));
        let receipt = match receipt.filter(|receipt| pristine.exists() && holds(receipt)) {
            Some(receipt) => receipt,
            None => {
                disk::remove(&file)?;
                let (key, users) = (inputs.hash(start), self.recipe.users_files.as_ref());
                self.installed.original.changed_setup = users.filter(|own| inputs.hash(own) != key).map(|_| key);
                let kept = self.installed.original.clone();
                let made = self.run_explicit((line, &kept), (start, &Patch::default()), &pristine, blobs, run)?;
                let copied = inputs::copied(start, self.root(), &pristine)?;
                let receipt = Receipt { inputs: hash(&inputs.with_copied(&copied)), made, copied };
                if self.recipe.users_files.is_none() {
                    self.hand_to_baseline()?;
                    disk::replace(&file, &serde_json::to_vec(&receipt).at("write", &file)?)?;
                }
                receipt
            }
        };
        self.installed.original = self.installed.original.with_made(&pristine, &receipt.made)?;
        Ok(inputs.with_copied(&receipt.copied))
    }

    fn install_patch(
        &mut self,
        (start, patch): (&Tree, &Patch),
        key: Hash,
        blobs: &dyn Blobs,
        run: &mut RunSetup<'_>,
    ) -> Result<Kept, SetupError> {
        let (folder, original) = (self.folder.join(CHANGED), self.installed.original.clone());
        let changed = Kept { changed_setup: Some(key), ..original.clone() };
        if let Some(line) = self.recipe.setup.clone() {
            let made = self.run_explicit((&line, &changed), (start, patch), &folder, blobs, run)?;
            return Ok(changed.with_made(&folder, &made)?);
        }
        let Some(from) = self.from.clone() else { return Ok(original) };
        let Some(implied) = implied::find(&from, start, patch, blobs)? else { return Ok(original) };
        let rest = changed.only(|path| !implied.replaces(path));
        self.checkout_with(start, patch, Side::Gate, rest.clone(), blobs)?;
        run(self, &Setup { line: &implied.line, own_manifests: false, is_implied: true })?;
        let made = self.take_made(&folder, |path| implied.replaces(path))?;
        Ok(rest.with_made(&folder, &made)?)
    }

    /// Runs the harness's own `setup` on a fresh checkout, and moves all that it made to `folder`.
    fn run_explicit(
        &mut self,
        (line, kept): (&str, &Kept),
        (start, patch): (&Tree, &Patch),
        folder: &Path,
        blobs: &dyn Blobs,
        run: &mut RunSetup<'_>,
    ) -> Result<Vec<String>, SetupError> {
        // It may need the settings that `keep` names. Any other file of the project's could pass for its own work.
        let settings = kept.only(|path| is_env_file(file_name(path)));
        let given = Kept { from_setup: Default::default(), ..settings };
        self.checkout_with(start, patch, Side::Gate, given.clone(), blobs)?;
        let own_manifests = kept.changed_setup.is_none();
        run(self, &Setup { line, own_manifests, is_implied: false })?;
        let was_given = |path: &str| given.from_project.items.iter().any(|(given, _)| given == path);
        Ok(self.take_made(folder, |path| !was_given(path))?)
    }

    /// Moves the outermost new paths that `is_wanted` to `folder`, and lists them.
    fn take_made(&self, folder: &Path, is_wanted: impl Fn(&str) -> bool + Sync) -> Result<Vec<String>> {
        let is_spared =
            |path: &str| path.split('/').any(|name| is_reserved(name) || is_litter(name)) || self.caches.covers(path);
        let is_made = |path: &str| {
            !self.checked_out.contains(path) && !is_spared(path) && !self.caches.lies_below(path) && is_wanted(path)
        };
        let found = disk::walk_own(self.root(), |path| !is_made(path) && !is_spared(path))?.found;
        let made: Vec<String> = found.into_iter().map(|(path, _)| path).filter(|path| is_made(path)).collect();
        disk::empty_folder(folder)?;
        made.iter().try_for_each(|path| disk::relocate(&self.root().join(path), &folder.join(path)))?;
        Ok(made)
    }
}
