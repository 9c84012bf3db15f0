//! What a harness's commands may see: their environment and their sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Context, Error, Result};
use crate::harness::spec::SandboxMode;
use crate::harness::{Harness, var_in_env};
use crate::process::sandbox::{self, Policy};
use crate::secrets::{self, Environment};

/// Download caches under HOME. None of them is a folder of programs.
const HOME_CACHES: [&str; 9] = [
    ".npm/_cacache",
    ".npm/_logs",
    ".yarn/berry/cache",
    ".local/share/pnpm/store",
    ".bun/install/cache",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches",
    ".nuget/packages",
];
/// The same under the user's cache folder.
const XDG_CACHES: [&str; 8] =
    ["pip", "uv", "pypoetry/cache", "pypoetry/artifacts", "yarn", "pnpm", "go-build", "composer"];
const CARGO_CACHES: [&str; 5] = ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"];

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

/// Whether the harness's commands are contained here. Fails where they must be and cannot.
pub fn is_sandboxed(harness: &Harness) -> Result<bool> {
    match (harness.spec.workspace.sandbox, sandbox::unavailable()) {
        (SandboxMode::Required, Some(reason)) => {
            Err(Error::machine(format!("workspace.sandbox is `required`, but {reason}")))
        }
        (mode, missing) => Ok(mode != SandboxMode::Off && missing.is_none()),
    }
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

/// The sandbox of every command of the harness, but for its own workspace. It may point `env` at other caches.
pub fn policy(harness: &Harness, mut closed: Vec<PathBuf>, cache_dir: &Path, env: &mut Environment) -> Result<Policy> {
    let home = folder(env, "HOME").unwrap_or_else(|| cache_dir.to_owned());
    let place = |base: &Path, path: &str| {
        let path = path.trim_end_matches("/**");
        Path::new(path).strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest))
    };
    let workspace = &harness.spec.workspace;
    let mut readable: Vec<PathBuf> = workspace.readable.iter().map(|path| place(&harness.dir, path)).collect();
    let mut writable: Vec<PathBuf> = workspace.writable.iter().map(|path| place(&harness.dir, path)).collect();
    // A rule can only be made for what exists.
    for path in writable.iter().filter(|path| !path.exists()) {
        std::fs::create_dir_all(path).at("create the folder that workspace.writable names,", path)?;
    }
    closed.push(cache_dir.to_owned());
    if let Some(from) = harness.from_dir() {
        readable.extend(workspace.readable.iter().map(|path| place(&from, path)));
        let tools = env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        readable.extend(tools.filter(|tools| tools.starts_with(&from) && *tools != from));
        closed.extend(git_folder(&from));
        closed.push(from);
    }
    writable.extend(download_caches(&home, cache_dir, env)?);
    Ok(Policy { closed, readable, writable, ..Policy::default() })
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

fn download_caches(home: &Path, cache_dir: &Path, env: &mut Environment) -> Result<Vec<PathBuf>> {
    let xdg = folder(env, "XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
    let cargo = folder(env, "CARGO_HOME").unwrap_or_else(|| home.join(".cargo"));
    if cargo.is_dir() {
        // Cargo makes these at its first download, which it could not do from inside. A read-only home is no error.
        let _ = ["registry", "git"].map(|cache| std::fs::create_dir(cargo.join(cache)));
    }
    let mut caches: Vec<PathBuf> = HOME_CACHES.iter().map(|cache| home.join(cache)).collect();
    caches.extend(
        XDG_CACHES.iter().map(|cache| xdg.join(cache)).chain(CARGO_CACHES.iter().map(|cache| cargo.join(cache))),
    );
    caches
        .extend(["PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE", "GOMODCACHE"].iter().filter_map(|name| folder(env, name)));
    caches.extend(folder(env, "npm_config_cache").iter().flat_map(|npm| [npm.join("_cacache"), npm.join("_logs")]));
    // These tools fail where they cannot make their cache, so one that has none yet gets a place in ours.
    let spare = cache_dir.join("downloads");
    let needy = [
        ("npm_config_cache", home.join(".npm/_cacache")),
        ("UV_CACHE_DIR", xdg.join("uv")),
        ("GOCACHE", xdg.join("go-build")),
    ];
    for (name, usual) in needy {
        if !usual.exists() {
            env.entry(name.into()).or_insert_with(|| spare.join(name.to_lowercase()).into());
        }
    }
    std::fs::create_dir_all(&spare).at("create", &spare)?;
    caches.push(spare);
    caches.retain(|cache| cache.exists());
    Ok(caches)
}

/// What to tell the user where a contained command's output looks as if the sandbox stopped it.
pub fn hint(output: &str) -> Option<&'static str> {
    ["Permission denied", "permission denied", "EACCES", "PermissionError", "PermissionDenied"]
        .iter()
        .any(|sign| output.contains(sign))
        .then_some(
            "the sandbox may have stopped this command. To let it write a path, add that to `workspace.writable`; \
         to let it read one in the project's own folder, to `workspace.readable`",
        )
}
