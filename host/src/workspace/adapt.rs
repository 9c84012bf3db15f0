//! Making tools use the workspace's code where they have been set up to use the project's.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use super::caches::cargo_targets;
use super::leased::Workspace;
use super::setup::{EXTRA_PACKAGES, project_name};
use crate::files::{Blobs, disk};
use crate::git::command;
use crate::process::Shell;
use crate::{Context, Result};

/// What a project's virtual environment is called when nothing names it.
pub(super) const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];
/// Where interpreters look for code.
const SEARCH_PATHS: [&str; 7] = ["PATH", "PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH"];
const SHIM: &str = include_str!("sitecustomize.py");

pub(super) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

impl Workspace {
    /// Points `shell` at the workspace wherever it points into the project, and lets it read the tools installed there.
    /// Call it once the shell has its environment and its sandbox.
    pub fn adapt(&self, shell: &mut Shell) {
        command::clear_redirections(shell);
        let mut readable = Vec::new();
        if self.from.is_some() {
            readable.extend(SEARCH_PATHS.iter().flat_map(|name| self.redirect_search_path(shell, name)));
            readable.extend(self.adapt_python(shell));
            // Opening a folder that holds the project would open the project.
            let is_apart = |path: PathBuf| self.originals.iter().all(|original| !original.starts_with(&path));
            readable.retain(|path| path.canonicalize().is_ok_and(is_apart));
        }
        self.activate_own_environment(shell);
        self.adapt_cargo(shell);
        if let Some(policy) = &mut shell.sandbox {
            policy.readable.append(&mut readable);
        }
    }

    /// Writes the file that redirects installs of the project, if the starting tree has Python in it.
    pub(super) fn write_shim(&self, blobs: &dyn Blobs) -> Result<Option<PathBuf>> {
        let has_python = || self.checked_out.iter().any(|(path, _)| path.as_str().ends_with(".py"));
        if self.from.is_none() || !has_python() {
            return Ok(None);
        }
        let folder = self.folder.join("python");
        let file = folder.join("sitecustomize.py");
        let project = |number| folder.join(format!("project.{number}.link"));
        let name = project_name(&self.checked_out, blobs)?.unwrap_or("-".into());
        let mut links =
            vec![(folder.join("workspace.link"), self.root()), (folder.join("name.link"), Path::new(&name))];
        links.extend(self.originals.iter().enumerate().map(|(number, original)| (project(number), &**original)));
        let are_linked = links.iter().all(|(link, target)| link.read_link().is_ok_and(|now| now == *target))
            && !project(self.originals.len()).is_symlink();
        if !(are_linked && fs::read(&file).is_ok_and(|bytes| bytes == SHIM.as_bytes())) {
            disk::empty_folder(&folder)?;
            links.iter().try_for_each(|(link, target)| symlink(target, link)).at("write", &folder)?;
            disk::replace(&file, SHIM.as_bytes())?;
        }
        Ok(Some(folder))
    }

    /// Returns the entries that stay in the project, since the workspace has no counterpart of them.
    fn redirect_search_path(&self, shell: &mut Shell, name: &str) -> Vec<PathBuf> {
        let mut entries: Vec<PathBuf> = shell.get(name).into_iter().flat_map(std::env::split_paths).collect();
        let (mut tools, mut changed) = (Vec::new(), false);
        // A rebuild lacks the project's code, and must not find it there.
        let is_burned = self.recipe.isolated && name != "PATH";
        for entry in &mut entries {
            let Some(inner) = self.originals.iter().find_map(|original| inside(entry, original)) else { continue };
            if let Some(environment) = entry.parent().filter(|folder| is_environment(folder)) {
                tools.push(environment.to_owned());
            } else if is_burned
                || inner.is_empty()
                || self.checked_out.contains(&inner)
                || self.kept.paths.covers(&inner)
            {
                (*entry, changed) = (self.root().join(inner), true);
            } else {
                tools.push(entry.clone());
            }
        }
        if changed && let Ok(joined) = std::env::join_paths(entries) {
            shell.set(name, joined);
        }
        tools
    }

    /// Returns what Python needs to read.
    fn adapt_python(&self, shell: &mut Shell) -> Vec<PathBuf> {
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(|name| shell.get(name)).map(PathBuf::from);
        let active = active.filter(|folder| is_environment(folder) || folder.join("conda-meta").is_dir());
        let usual = self.originals.iter().flat_map(|original| ENVIRONMENTS.map(|name| original.join(name)));
        let usual = usual.filter(|folder| is_environment(folder));
        let mut readable: Vec<PathBuf> = active.chain(usual).collect();
        if self.recipe.setup.is_none() && !readable.is_empty() {
            // uv would install the workspace into the user's own environment.
            shell.set("UV_NO_SYNC", "1");
        }
        if self.recipe.setup.is_none() && self.kept.made(EXTRA_PACKAGES).is_some() {
            prepend(shell, "PYTHONPATH", &self.root().join(EXTRA_PACKAGES));
        }
        if let Some(shim) = &self.shim {
            prepend(shell, "PYTHONPATH", shim);
            readable.push(shim.clone());
        }
        readable
    }

    /// An environment that `setup` made outranks the user's.
    fn activate_own_environment(&self, shell: &mut Shell) {
        let is_own = |name: &&str| self.kept.made(name).is_some_and(|folder| is_environment(&folder));
        if let Some(name) = ENVIRONMENTS.into_iter().find(is_own) {
            shell.set("VIRTUAL_ENV", self.root().join(name));
            prepend(shell, "PATH", &self.root().join(name).join("bin"));
        }
    }

    /// A build folder that is shared with the user, or between agent and gates, could pass stale or planted code.
    fn adapt_cargo(&self, shell: &mut Shell) {
        let target = cargo_targets(&self.checked_out).min_by_key(String::len);
        let home = shell.get("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(Path::new(shell.get("HOME")?).join(".cargo"))).filter(|_| target.is_some());
        let files = home.iter().flat_map(|home| ["config.toml", "config"].map(|name| home.join(name)));
        let settings: String = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
        let target = self.root().join(target.as_deref().unwrap_or("target"));
        let is_outside = |value: &OsStr| {
            Path::new(value).components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
        };
        for (name, key) in [
            ("CARGO_TARGET_DIR", "target-dir"),
            ("CARGO_BUILD_TARGET_DIR", "target-dir"),
            ("CARGO_BUILD_BUILD_DIR", "build-dir"),
        ] {
            if shell.get(name).map_or(settings.contains(key), is_outside) {
                shell.set(name, &target);
            }
        }
    }
}

/// The way from `folder` to `path`, by whatever links either was named.
fn inside(path: &Path, folder: &Path) -> Option<String> {
    let real = Some(path).filter(|path| path.is_absolute())?.canonicalize().unwrap_or_else(|_| path.to_owned());
    Some(real.strip_prefix(folder).ok()?.to_str()?.to_owned())
}

fn prepend(shell: &mut Shell, name: &str, folder: &Path) {
    let rest = shell.get(name).filter(|value| !value.is_empty()).into_iter().flat_map(std::env::split_paths);
    if let Ok(joined) = std::env::join_paths([folder.to_owned()].into_iter().chain(rest)) {
        shell.set(name, joined);
    }
}
