//! Installing an artifact's dependencies where the harness has no `setup`.
//!
//! Gates then use the packages that the user has installed, which a change of dependencies outdates. Cargo, Go, Maven
//! and Gradle need nothing here, as the gate's own command fetches what the manifest asks for.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde_json::Value;

use super::requirements::{self, package_of};
use crate::files::tree::{ancestors, file_name, folder_of};
use crate::files::{Blobs, Entry, Patch, Tree, disk};
use crate::workspace::adapt::{ENVIRONMENTS, is_environment};
use crate::{Error, Result};

/// Where pip puts packages that are to outrank the user's own. Test runners and linters pass over a folder of this name.
pub const EXTRA_PACKAGES: &str = ".eggs";

/// Each lock file with the command that installs exactly what it lists.
const NODE_LOCKS: [(&str, &str); 6] = [
    ("package-lock.json", "npm ci --no-audit --no-fund"),
    ("npm-shrinkwrap.json", "npm ci --no-audit --no-fund"),
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun install --frozen-lockfile"),
];
const NODE_UNLOCKED: &str = "npm install --no-audit --no-fund";
const NODE_FIELDS: &str =
    "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions workspaces pnpm";
/// The tools behind these install into an environment of their own choosing.
const OTHER_LOCKS: [&str; 5] = ["poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "environment.yml"];

#[derive(Default)]
pub struct Implied {
    pub line: String,
    /// The folders whose `node_modules` it makes anew, at any depth.
    packages: BTreeSet<String>,
    /// What it makes for Python.
    python: Option<&'static str>,
}

impl Implied {
    /// Whether the command makes `path` anew.
    pub fn replaces(&self, path: &str) -> bool {
        let is_installed = |folder| self.packages.contains(folder);
        self.python.is_some_and(|made| path.split('/').next() == Some(made))
            || path.split('/').any(|name| name == "node_modules") && ancestors(path).chain([""]).any(is_installed)
    }
}

/// `None` where `patch` changes no dependency.
pub fn find(from: &Path, start: &Tree, patch: &Patch, blobs: &dyn Blobs) -> Result<Option<Implied>> {
    let (end, mut implied, mut lines) = (start.patched(patch), Implied::default(), Vec::new());
    for (path, change) in &patch.0 {
        let (path, name) = (path.as_str(), file_name(path.as_str()));
        let is_changed = NODE_LOCKS.iter().any(|(lock, _)| *lock == name)
            || name == "package.json" && node_fields(change.before, blobs)? != node_fields(change.after, blobs)?;
        if is_changed
            && let Some((folder, command)) = node_project(from, &end, path)
            && implied.packages.insert(folder.to_owned())
        {
            lines.push(format!("(cd {} && {command})", quote(&format!("./{folder}"))?));
        }
    }
    if let Some((line, made)) = python(from, start, &end, blobs)? {
        implied.python = Some(made);
        lines.push(line);
    }
    Ok((!lines.is_empty()).then(|| Implied { line: lines.join(" && "), ..implied }))
}

fn quote(word: &str) -> Result<String> {
    shlex::try_quote(word).map(String::from).map_err(|cause| Error::input(format!("cannot install {word:?}: {cause}")))
}

fn node_fields(entry: Option<Entry>, blobs: &dyn Blobs) -> Result<Vec<(&'static str, Value)>> {
    let text = entry.map(|entry| blobs.text(entry.hash)).transpose()?.unwrap_or_default();
    let package: Value = serde_json::from_str(&text).unwrap_or_default();
    Ok(NODE_FIELDS.split(' ').filter_map(|field| Some((field, package.get(field)?.clone()))).collect())
}

/// The folder in which the packages for the manifest at `path` are installed, and the command. One that the user has
/// not installed, such as an example or a fixture, has no part in the gates.
fn node_project<'a>(from: &Path, tree: &Tree, path: &'a str) -> Option<(&'a str, &'static str)> {
    let has = |folder: &str, name: &str| tree.get(format!("{folder}/{name}").trim_start_matches('/')).is_some();
    let lock_in = |folder: &str| NODE_LOCKS.iter().find(|(lock, _)| has(folder, lock)).map(|(_, command)| *command);
    let is_installed = |folder: &&str| folder.is_empty() || from.join(folder).join("node_modules").exists();
    let around = || ancestors(path).rev().chain([""]).filter(|folder| has(folder, "package.json"));
    let locked = around().find_map(|folder| Some((folder, lock_in(folder)?)));
    let unlocked = || around().next_back().or(Some(folder_of(path))).map(|folder| (folder, NODE_UNLOCKED));
    let (folder, command) = locked.or_else(unlocked)?;
    let is_tracked = tree.contains(format!("{folder}/node_modules").trim_start_matches('/'));
    (is_installed(&folder) && has(folder, "package.json") && !is_tracked).then_some((folder, command))
}

/// The command, and the folder that it makes.
fn python(from: &Path, start: &Tree, end: &Tree, blobs: &dyn Blobs) -> Result<Option<(String, &'static str)>> {
    let (before, after) = (requirements::all(start, blobs)?, requirements::all(end, blobs)?);
    let [old, new] = [requirements::pyproject(start, blobs)?, requirements::pyproject(end, blobs)?];
    let is_changed = |name: &str| start.get(name) != end.get(name);
    let differs = |place: &str| old.pointer(place) != new.pointer(place);
    let environment = ENVIRONMENTS.into_iter().find(|name| is_environment(&from.join(name)));
    if environment == Some(".venv") && end.get("uv.lock").is_some() {
        let is_outdated = before != after || is_changed("uv.lock") || differs("/tool/uv");
        let options = installed_options(&from.join(".venv"), &old, &new)?;
        return Ok(is_outdated.then(|| (format!("UV_NO_SYNC=0 uv sync{options}"), ".venv")));
    }
    let is_poetrys =
        ["dependencies", "dev-dependencies", "group"].iter().any(|it| differs(&format!("/tool/poetry/{it}")));
    let other = OTHER_LOCKS.into_iter().find(|name| is_changed(name)).or(is_poetrys.then_some("pyproject.toml"));
    let is_active = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().any(|name| std::env::var_os(name).is_some());
    if let Some(name) = other.filter(|_| environment.is_some() || is_active) {
        return Err(Error::input(format!(
            "the agent changed the dependencies in {name}, and the gates would run on the packages that you have \
             installed. Set `workspace.setup` to the command that installs them, and run again"
        )));
    }
    let added = after.difference(&before).map(|line| quote(line)).collect::<Result<Vec<_>>>()?.join(" ");
    let python = environment.map_or("python3".to_owned(), |name| format!("{name}/bin/python"));
    // An environment that uv made has no pip.
    let line = format!(
        "if {python} -m pip -V >/dev/null 2>&1; then {python} -m pip install -q --target {EXTRA_PACKAGES} {added}; \
         else uv pip install -q --python {python} --target {EXTRA_PACKAGES} {added}; fi"
    );
    Ok((!added.is_empty()).then_some((line, EXTRA_PACKAGES)))
}

/// The options of `uv sync` for each extra and group that the user's environment has, or that is new.
fn installed_options(environment: &Path, old: &Value, new: &Value) -> Result<String> {
    let mut installed = HashSet::new();
    for library in disk::children(&environment.join("lib"))? {
        let folders = disk::children(&library.join("site-packages"))?;
        let names = folders.iter().filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".dist-info"));
        installed.extend(names.filter_map(|name| name.split('-').next()).map(package_of));
    }
    // A marker may rule a requirement out on this machine.
    let is_met = |requirement: &&str| requirement.contains(';') || installed.contains(&package_of(requirement));
    let had = requirements::optional_lists(old);
    let options = requirements::optional_lists(new).into_keys();
    let wanted = options.filter(|option| had.get(option).is_none_or(|list| list.iter().all(is_met)));
    wanted.map(|option| Ok(format!(" {}", quote(&option)?))).collect()
}
