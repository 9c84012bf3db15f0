//! What `workspace.keep` names: files outside the tree that every agent and gate finds unspoiled.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::adapt::{ENVIRONMENTS, is_environment};
use super::conventions::{is_litter, is_manifest, is_reserved};
use super::disk;
use super::globs::Selection;
use super::mirror::Mirror;
use super::pool::Recipe;
use super::slot::{Side, Workspace};
use super::tree::{Patch, Tree};
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Halt, Result};

const PRISTINE: &str = "pristine";
const RECEIPT: &str = "setup.json";

#[derive(Default)]
pub struct Kept {
    pub paths: Selection,
    pub mirror: Mirror,
}

/// Written last, so that a `setup` that failed or was killed runs again.
#[derive(Serialize, Deserialize)]
struct Receipt {
    inputs: Hash,
    kept: Vec<String>,
}

impl Kept {
    /// With no `setup`, the project's own copies are the originals.
    pub fn from_project(recipe: &Recipe, from: &Path, start: &Tree) -> Result<Self> {
        if let Some(paths) = patterns(recipe)? {
            let mirror = find(from, &paths, start, |folder| start.contains(folder))?;
            return Ok(Self { paths, mirror });
        }
        let is_untracked = |path: &String| !start.contains(path) && from.join(path).exists();
        let packages = start.folders_with("package.json").chain([""]).map(|folder| format!("{folder}node_modules"));
        let packages: Vec<String> = packages.filter(is_untracked).collect();
        let mut mirror = find(from, &Selection::of_paths(packages.clone()), start, |_| false)?;
        // A copy would be of no use, as an environment's programs name the folder that they were installed in.
        let environments = ENVIRONMENTS.map(String::from).into_iter().filter(is_untracked);
        let environments: Vec<String> = environments.filter(|name| is_environment(&from.join(name))).collect();
        environments.iter().for_each(|name| mirror.link_to_original(name));
        Ok(Self { paths: Selection::of_paths([packages, environments].concat()), mirror })
    }

    /// Calls `setup`, unless it has run in this workspace on the same manifests.
    pub fn from_setup(
        workspace: &mut Workspace,
        recipe: &Recipe,
        start: &Tree,
        blobs: &dyn Blobs,
        setup: &mut dyn FnMut(&Workspace) -> Result<(), Halt>,
    ) -> Result<Self, Halt> {
        let (pristine, file) = (workspace.folder.join(PRISTINE), workspace.folder.join(RECEIPT));
        let (patterns, inputs) = (patterns(recipe)?, setup_inputs(recipe, start));
        let receipt = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Receipt>(&bytes).ok());
        let kept = match receipt.filter(|receipt| receipt.inputs == inputs && pristine.exists()) {
            Some(receipt) => receipt.kept,
            None => {
                disk::remove(&file)?;
                disk::empty_folder(&pristine)?;
                workspace.lay(start, &Patch::default(), Side::Gate, blobs)?;
                setup(workspace)?;
                let receipt = Receipt { inputs, kept: left_by_setup(workspace, patterns.as_ref(), start)? };
                for path in &receipt.kept {
                    disk::relocate(&workspace.root().join(path), &pristine.join(path))?;
                }
                disk::replace(&file, &serde_json::to_vec(&receipt).at("write", &file)?)?;
                receipt.kept
            }
        };
        Ok(Self { paths: patterns.unwrap_or_else(|| Selection::of_paths(kept)), mirror: Mirror::of_folder(&pristine)? })
    }
}

fn patterns(recipe: &Recipe) -> Result<Option<Selection>> {
    recipe.keep.as_ref().map(|patterns| Selection::of_patterns("workspace.keep", patterns)).transpose()
}

/// The project's files that `paths` cover and `start` lacks, looked for also in each folder that `searches` accepts.
fn find(from: &Path, paths: &Selection, start: &Tree, searches: impl Fn(&str) -> bool + Sync) -> Result<Mirror> {
    let is_kept = |path: &str| (paths.covers(path) || paths.lies_below(path)) && !path.split('/').any(is_reserved);
    let mut found = Vec::new();
    if !paths.is_empty() {
        found = disk::walk(from, |path, _| is_kept(path) || searches(path))?.found;
        found.retain(|(path, _)| is_kept(path) && start.get(path).is_none());
    }
    Ok(Mirror { foreign: true, ..Mirror::new(from, found) })
}

/// The manifests and lock files, and any file that the command names.
fn setup_inputs(recipe: &Recipe, start: &Tree) -> Hash {
    // What `setup` built from other files would carry them into a rebuild.
    if recipe.isolated {
        return start.hash();
    }
    let command = recipe.setup.as_deref().unwrap_or_default();
    let words = command.split(|letter: char| letter.is_whitespace() || "\"';&|<>()=".contains(letter));
    let named: Vec<&str> = words.map(|word| word.trim_start_matches("./")).collect();
    let inputs = start.iter().filter(|(path, _)| is_manifest(path.as_str()) || named.contains(&path.as_str()));
    Hash::of_json(&inputs.collect::<Vec<_>>())
}

/// The outermost new paths that `patterns` cover, or all of them.
fn left_by_setup(workspace: &Workspace, patterns: Option<&Selection>, start: &Tree) -> Result<Vec<String>> {
    let is_spared = |path: &str| path.split('/').any(|name| is_reserved(name) || is_litter(name));
    let is_kept = |path: &str| {
        let by_default = || !workspace.caches.covers(path) && !workspace.caches.lies_below(path);
        !start.contains(path) && !is_spared(path) && patterns.map_or_else(by_default, |patterns| patterns.covers(path))
    };
    let enters = |path: &str| !is_kept(path) && !is_spared(path) && !workspace.caches.covers(path);
    let found = disk::walk_own(workspace.root(), enters)?.found;
    Ok(found.into_iter().map(|(path, _)| path).filter(|path| is_kept(path)).collect())
}
