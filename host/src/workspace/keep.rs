//! Files outside the tree that every agent and gate finds unspoiled: what `setup` made, and what `workspace.keep` names.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::adapt::{ENVIRONMENTS, is_environment};
use super::mirror::Mirror;
use super::pool::Recipe;
use crate::Result;
use crate::files::globs::Selection;
use crate::files::tree::folder_of;
use crate::files::{Blobs, Hash, RelPath, Tree, disk};

/// A clone shares the lists of files.
#[derive(Default, Clone)]
pub struct Kept {
    pub paths: Selection,
    pub from_project: Arc<Mirror>,
    pub from_setup: Arc<Mirror>,
    /// Stands for the inputs of `setup`, where an agent has changed them.
    pub changed_setup: Option<Hash>,
}

impl Kept {
    /// The project's own copies: what `keep` names, generated version files and, with no `setup`, its installed packages.
    pub fn of_project(recipe: &Recipe, from: &Path, start: &Tree, blobs: &dyn Blobs) -> Result<Self> {
        let named = Selection::of_patterns("workspace.keep", recipe.keep.as_deref().unwrap_or_default())?;
        // A rebuild's `keep` is cleared of the project's artifacts only where there is no `setup`.
        if recipe.isolated && recipe.setup.is_some() {
            return Ok(Self { paths: named, ..Self::default() });
        }
        let is_untracked = |path: &String| !start.contains(path) && from.join(path).exists();
        let (mut usual, mut environments) = (version_files(start, blobs)?, Vec::new());
        if recipe.setup.is_none() {
            usual.extend(start.folders_with("package.json").chain([""]).map(|folder| format!("{folder}node_modules")));
            environments.extend(ENVIRONMENTS.map(String::from).into_iter().filter(is_untracked));
            environments.retain(|name| is_environment(&from.join(name)));
        }
        usual.retain(is_untracked);
        let (searches, paths, left_out) = (!named.is_empty(), named.with_paths(usual), recipe.left_out(from));
        let is_kept = |path: &str| {
            (paths.covers(path) || paths.lies_below(path))
                && !left_out.covers(path)
                && !environments.iter().any(|name| name == path)
        };
        let mut found = Vec::new();
        if !paths.is_empty() {
            found = disk::walk(from, |path, _| is_kept(path) || searches && start.contains(path))?.found;
            found.retain(|(path, _)| is_kept(path) && start.get(path).is_none());
        }
        let mut mirror = Mirror { foreign: true, ..Mirror::new(from, found) };
        // A copy would be of no use, as an environment's programs name the folder that they were installed in.
        environments.iter().for_each(|name| mirror.link_to_original(name));
        Ok(Self { paths: paths.with_paths(environments), from_project: mirror.into(), ..Self::default() })
    }

    /// With only those of the project's files that `stays` accepts.
    pub fn only(&self, stays: impl Fn(&str) -> bool) -> Self {
        let Mirror { source, items, foreign } = &*self.from_project;
        let items = items.iter().filter(|(path, _)| stays(path)).cloned().collect();
        Self { from_project: Mirror { source: source.clone(), items, foreign: *foreign }.into(), ..self.clone() }
    }

    /// With the paths `made`, which a `setup` left and which now lie in `folder`, in the place of the project's.
    pub fn with_made(&self, folder: &Path, made: &[String]) -> Result<Self> {
        let own = Selection::default().with_paths(made.to_vec());
        let (rest, from_setup) = (self.only(|path| !own.covers(path)), Mirror::of_folder(folder)?.into());
        Ok(Self { paths: rest.paths.with_paths(made.to_vec()), from_setup, ..rest })
    }

    pub fn mirrors(&self) -> [&Mirror; 2] {
        [&self.from_setup, &self.from_project]
    }

    /// The original of `path`, if a `setup` made it.
    pub fn made(&self, path: &str) -> Option<PathBuf> {
        let place = self.from_setup.items.binary_search_by(|(made, _)| made.as_str().cmp(path));
        place.is_ok().then(|| self.from_setup.source.join(path))
    }
}

/// Where Python's build tools are told to write the version that they take from a tag. The package imports that file.
fn version_files(tree: &Tree, blobs: &dyn Blobs) -> Result<Vec<String>> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(?:version[-_]file|write_to|\bfile)["']?\s*[=:]\s*["']?([\w./-]+\.py)\b"#)
            .expect("a valid pattern")
    });
    let mut files = Vec::new();
    let is_manifest = |path: &str| path.ends_with("pyproject.toml") || path.ends_with("setup.py");
    for (path, entry) in tree.iter().filter(|(path, _)| is_manifest(path.as_str())) {
        let (folder, text) = (folder_of(path.as_str()), blobs.text(entry.hash)?);
        for found in SETTING.captures_iter(&text) {
            // PDM's path starts in the package's folder.
            let places = ["", "src/"].map(|inner| RelPath::new(&format!("./{folder}/{inner}{}", &found[1])));
            files.extend(places.into_iter().flatten().map(|path| path.to_string()));
        }
    }
    Ok(files)
}
