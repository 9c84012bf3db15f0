//! What a harness's commands may see: their environment and their sandbox.

mod cleaning;
mod credentials;
mod home;
mod hosts;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pipe_host::process::Shell;
use pipe_host::sandbox::{self, Defaults, Policy};
use pipe_host::secrets::{self, Environment};
use pipe_host::{Context, Error, Result, lock};
use serde_json::Value;

use self::cleaning::Cleaning;
use self::hosts::Settings;
use super::shell::Role;
use crate::criteria::scripts::Script;
use crate::harness::spec::SandboxMode;
use crate::harness::{Harness, var_in_env};

/// A batch makes a policy for each task, and looks at the user's home only this often.
const DEFAULTS_LAST: Duration = Duration::from_secs(30);
/// They would point a command at the user's repository, or at the files of a `pipe` around this one.
const MISLEADING: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "OLDPWD",
    "PIPE_TASK_FILE",
    "PIPE_SIGNAL_FILE",
    "PIPE_OUTPUT_FILE",
    "PIPE_DIFF_FILE",
    "PIPE_USAGE_FILE",
];

/// Whether the harness's commands are contained. Fails where they must be and cannot.
pub fn is_sandboxed(harness: &Harness) -> Result<bool> {
    if harness.spec.workspace.sandbox == SandboxMode::Off {
        return Ok(false);
    }
    sandbox::enforcement().map(|_| true).map_err(|reason| Error::machine(no_sandbox(reason)))
}

pub fn no_sandbox(reason: &str) -> String {
    format!(
        "no sandbox works here: {reason}. To run commands with all your rights, set `sandbox: off` under `workspace`"
    )
}

/// What every command of the harness gets.
pub fn environment(harness: &Harness) -> Environment {
    let mut env = secrets::inherited(&harness.spec.secrets);
    env.retain(|name, _| !MISLEADING.iter().any(|misleading| name == misleading));
    env.extend(harness.spec.env.iter().map(|(name, value)| (name.into(), value.into())));
    for (name, value) in &harness.spec.vars {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        env.insert(var_in_env(name).into(), value.into());
    }
    env.insert("PIPE_HARNESS_DIR".into(), harness.dir.clone().into());
    env
}

/// The sandbox of every command of the harness, but for its own workspace. It may take caches out of `env`.
pub fn policy(harness: &Harness, mut closed: Vec<PathBuf>, cache_dir: &Path, env: &mut Environment) -> Result<Policy> {
    let home = folder(env, "HOME").unwrap_or_else(|| cache_dir.to_owned());
    let place = |base: &Path, path: &str| {
        let path = path.trim_end_matches("/**");
        Path::new(path).strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest))
    };
    let workspace = &harness.spec.workspace;
    let mut readable: Vec<PathBuf> = workspace.readable.iter().map(|path| place(&harness.dir, path)).collect();
    let writable: Vec<PathBuf> = workspace.writable.iter().map(|path| place(&harness.dir, path)).collect();
    // A rule can only be made for what exists.
    for path in writable.iter().filter(|path| !path.exists()) {
        std::fs::create_dir_all(path).at("create the folder that workspace.writable names,", path)?;
    }
    closed.push(cache_dir.to_owned());
    let project = project_folders(harness, &home);
    for folder in &project {
        let tools = env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        readable.extend(tools.filter(|tools| tools.starts_with(folder) && !project.contains(tools)));
    }
    if let Some(from) = harness.from_dir() {
        readable.extend(workspace.readable.iter().map(|path| place(&from, path)));
        closed.extend(git_folder(&from));
    }
    closed.extend(git_folder(&harness.dir).into_iter().chain(project.iter().cloned()));
    if names_scripts_beside(harness, Role::Gate) {
        closed.extend(home::entries(&harness.dir).filter(|file| secrets::is_env_file(home::name_of(file))));
    }
    home::forget_missing_caches(env);
    Ok(Policy {
        closed,
        readable,
        writable,
        hosts: workspace.network.hosts().to_vec(),
        open_network: workspace.network.is_open(),
        defaults: defaults(harness, env, project),
        workspaces: Some(cache_dir.to_owned()),
        ..Policy::default()
    })
}

/// `from`, the harness's folder, and the repository around each. No tool would work with the whole home closed.
fn project_folders(harness: &Harness, home: &Path) -> Vec<PathBuf> {
    let (from, mut folders) = (harness.from_dir(), Vec::new());
    for folder in from.iter().chain([&harness.dir]) {
        let repository = folder.ancestors().find(|folder| folder.join(".git").exists());
        let is_a_project = |it: &&Path| !home.starts_with(it) && it.parent().is_some() && *it != Path::new("/tmp");
        folders.extend(repository.into_iter().chain([&**folder]).filter(is_a_project).map(Path::to_owned));
    }
    folders.extend(from);
    folders.sort();
    folders.dedup();
    folders
}

/// A script beside a harness that is no part of the workspace's project can load the files around it.
pub fn names_scripts_beside(harness: &Harness, role: Role) -> bool {
    let scripts = || if role == Role::Agent { harness.working_scripts() } else { harness.scripts() };
    harness.from_dir().is_none_or(|from| !from.starts_with(&harness.dir) && !harness.dir.starts_with(from))
        && !std::env::home_dir().is_some_and(|home| home.starts_with(&harness.dir))
        && scripts().iter().any(|script| matches!(script, Script::BesideHarness(_)))
}

fn settings(harness: &Harness) -> Settings {
    Settings::read(&Vec::from_iter(&harness.spec.env), harness.from_dir().as_deref())
}

fn defaults(harness: &Harness, env: &Environment, project: Vec<PathBuf>) -> Arc<Defaults> {
    type Cached = ((Environment, Vec<PathBuf>, bool), Instant, Arc<Defaults>);
    static LATEST: Mutex<Vec<Cached>> = Mutex::new(Vec::new());
    let cleaning = Cleaning { logins: true, proxies: !harness.spec.workspace.network.is_open() };
    let mut latest = lock(&LATEST);
    latest.retain(|(_, made, _)| made.elapsed() < DEFAULTS_LAST);
    if let Some((.., defaults)) =
        latest.iter().find(|(of, ..)| of.0 == *env && of.1 == project && of.2 == cleaning.proxies)
    {
        return defaults.clone();
    }
    let (settings, mut defaults) = (settings(harness), home::find_defaults(env, &project, cleaning));
    for (path, text) in settings.files().filter(|(path, _)| project.iter().all(|folder| !path.starts_with(folder))) {
        defaults.shared.push(path.clone());
        defaults.cleaned.extend(path.canonicalize().ok().zip(cleaning.apply(text)));
    }
    defaults.shared.extend(
        settings
            .local_registries()
            .filter(|path| !defaults.hidden.iter().any(|it| it.starts_with(path)))
            .collect::<Vec<_>>(),
    );
    let defaults = Arc::new(Defaults { registries: settings.registries(), upstream: settings.upstream(), ..defaults });
    latest.push(((env.clone(), project, cleaning.proxies), Instant::now(), defaults.clone()));
    defaults
}

/// Gives the `setup` of the user's own manifests their logins for registries, and the hosts of source code.
pub fn trust_setup(harness: &Harness, shell: &mut Shell) {
    let settings = settings(harness);
    let (variables, mut files) = settings.logins();
    shell.env.extend(variables);
    if let Some(policy) = &mut shell.sandbox {
        let cleaning = Cleaning { logins: false, proxies: !policy.open_network };
        for (path, text) in settings.files() {
            if let Some((real, cleaned)) = path.canonicalize().ok().zip(cleaning.apply(text)) {
                files.retain(|file| file != path);
                Arc::make_mut(&mut policy.defaults).cleaned.insert(real, cleaned);
            }
        }
        policy.readable.extend(files);
        policy.hosts.extend(hosts::SOURCE_HOSTS.map(String::from));
    }
}

/// For a rebuild: the harness file holds the checks, and may lie outside `workspace.from`.
pub fn close_harness_folder(policy: &mut Policy, harness: &Harness, env: &Environment) {
    let dir = &harness.dir;
    policy.closed.extend(git_folder(dir).into_iter().chain(harness.own_files()));
    // No tool would work with the whole home closed.
    if !folder(env, "HOME").is_some_and(|home| home.starts_with(dir)) {
        let tools = env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        policy.readable.extend(tools.filter(|tools| tools.starts_with(dir) && tools != dir));
        policy.closed.push(dir.clone());
    }
}

fn folder(env: &Environment, name: &str) -> Option<PathBuf> {
    env.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The history of the repository around `from`, which may hold the answer. A linked work tree names it in a file.
pub fn git_folder(from: &Path) -> Option<PathBuf> {
    let git = from.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists())?;
    let Ok(link) = std::fs::read_to_string(&git) else { return Some(git) };
    let target = git.parent()?.join(link.trim().strip_prefix("gitdir: ")?);
    Some(target.ancestors().find(|folder| folder.ends_with(".git")).unwrap_or(&target).to_owned())
}
