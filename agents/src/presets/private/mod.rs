//! A copy of an agent's configuration that lasts for one call.
//!
//! With the user's own, one run could plant a hook for the user's next session, and what the agent remembers would
//! leak from one trial to the next.

mod copy;
mod lock;
mod login;
mod tokens;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pipe_engine::agent::{Call, Failure};
use pipe_host::process::Shell;
use pipe_host::secrets::Secrets;
use pipe_host::{Context, Result};
use serde_json::{Value, json};

use self::copy::Copier;
pub use self::lock::Lock;
use self::login::Login;
pub use self::login::Store;
use crate::access::{merged, read_settings, read_text};

/// A folder in which a CLI keeps its configuration, and how to point it at another.
pub struct Folder {
    pub variable: &'static str,
    /// What the variable stands for when it is not set, from HOME.
    pub default: &'static str,
    /// The CLI's own entry, where the variable names a folder that other tools use too.
    pub inside: Option<&'static str>,
    /// What is copied, and so not its history or memory. A last part may begin with `*`; `~/` applies to the default only.
    pub copied: &'static [&'static str],
    /// Software that the CLI has installed, which is large.
    pub installed: &'static [&'static str],
    /// The files that hold tokens which it renews.
    pub logins: &'static [Store],
    /// The variable that moves those elsewhere. On macOS, it keeps the CLI to its usual entry in the keychain.
    pub login_variable: Option<&'static str>,
}

impl Folder {
    pub const EMPTY: Self = Self {
        variable: "",
        default: "",
        inside: None,
        copied: &[],
        installed: &[],
        logins: &[],
        login_variable: None,
    };
}

pub struct Private {
    /// The call's shell, pointed at the copies.
    pub shell: Shell,
    /// The tokens of the logins, which no variable holds and so the engine does not know.
    pub secrets: Secrets,
    /// What to tell the user if the login is refused.
    pub advice: Option<String>,
    root: PathBuf,
    copier: Copier,
    /// Each with the path of its copy.
    logins: Vec<(PathBuf, Login)>,
}

impl Private {
    pub fn new(call: &Call<'_>) -> Result<Self> {
        // Codex installs no helpers in a home that lies inside TMPDIR.
        let (root, temporary) = (call.scratch.join("config"), call.scratch.join("tmp"));
        for folder in [&root, &temporary] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).at("create", folder)?;
        }
        let mut shell = call.shell.clone();
        shell.set("TMPDIR", temporary);
        // OpenCode believes this over its working folder.
        shell.set("PWD", &call.shell.dir);
        let copier = Copier { links_are_read_only: shell.sandbox.is_some() };
        // Some come from files, of which the engine does not know.
        let mut secrets = Secrets::default();
        call.access.keys.iter().for_each(|(name, key)| secrets.add(&name.to_string_lossy(), &key.to_string_lossy()));
        Ok(Self { shell, secrets, advice: None, root, copier, logins: Vec::new() })
    }

    /// Holds each copy under the name of its variable.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn add(&mut self, folder: &Folder, call: &Call<'_>) -> Result<(), Failure> {
        let set = self.shell.get(folder.variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = set.clone().unwrap_or_else(|| home(&self.shell).join(folder.default));
        let top = self.root.join(folder.variable);
        let (original, private) = match folder.inside {
            Some(name) => (shared.join(name), top.join(name)),
            None => (shared.clone(), top.clone()),
        };
        std::fs::create_dir_all(&private).at("create", &private)?;
        if folder.inside.is_some() {
            copy::link_the_rest(&shared, &top)?;
        }
        for pattern in folder.copied {
            match pattern.strip_prefix("~/") {
                Some(name) if set.is_none() => self.copier.copy(&home(&self.shell), name, &private)?,
                Some(_) => {}
                None => self.copier.copy(&original, pattern, &private)?,
            }
        }
        folder.installed.iter().try_for_each(|pattern| self.copier.lend(&original, pattern, &private))?;
        if let Some(policy) = &mut self.shell.sandbox {
            policy
                .readable
                .extend(folder.installed.iter().map(|pattern| original.join(pattern.trim_end_matches("/*"))));
        }
        let store = self.find_logins(folder, original, set);
        for kind in folder.logins {
            self.logins
                .extend(Login::open(kind, &store, &private, call)?.map(|login| (private.join(login.file()), login)));
        }
        self.logins.iter().for_each(|(_, login)| login.name_secrets(&mut self.secrets));
        self.shell.set(folder.variable, top);
        Ok(())
    }

    /// The folder of the user's logins. `set` is the value that the user gave the folder's own variable.
    fn find_logins(&mut self, folder: &Folder, original: PathBuf, set: Option<PathBuf>) -> PathBuf {
        let Some(name) = folder.login_variable else { return original };
        let moved = self.shell.env.remove(std::ffi::OsStr::new(name)).map(PathBuf::from);
        let store = moved.clone().filter(|moved| moved.is_absolute()).unwrap_or(original);
        if cfg!(target_os = "macos") && !folder.logins.iter().any(|kind| store.join(kind.file).exists()) {
            // The keychain is shared as it is, so the CLI takes its own locks.
            self.shell.set(name, moved.or(set).unwrap_or_default());
            let locks = folder.logins.iter().flat_map(|kind| kind.lock_paths(&store));
            self.shell.sandbox.iter_mut().for_each(|policy| policy.writable.extend(locks.clone()));
        }
        store
    }

    /// Whether commands may reach every host. Where they may not, a provider's web tools would be a way around.
    pub fn has_network(&self) -> bool {
        self.shell.sandbox.as_ref().is_none_or(|policy| policy.open_network)
    }

    /// Merges into a copied file of settings what `change` makes of them. A broken file is left for the CLI to report.
    pub fn edit(&self, file: &str, change: impl FnOnce(&Value) -> Value) -> Result<(), Failure> {
        let path = self.root.join(file);
        let settings = read_settings(&path);
        let changes = change(&settings);
        if changes.is_null() || !settings.is_object() && !read_text(&path).trim().is_empty() {
            return Ok(());
        }
        let written = if file.ends_with(".toml") {
            toml::to_string(&merged([settings, changes])).at("write", &path)?
        } else {
            merged([settings, changes]).to_string()
        };
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        Ok(folder.and_then(|()| std::fs::write(&path, written)).at("write", &path)?)
    }

    /// What a CLI keeps under the project's path, such as trust and servers, holds for the workspace too.
    pub fn stand_for_project(&self, file: &str, call: &Call<'_>) -> Result<(), Failure> {
        let workspace = call.shell.dir.canonicalize().at("find", &call.shell.dir)?;
        self.edit(file, |settings| {
            let folders = call.project.iter().flat_map(|project| project.ancestors());
            let mut entries = folders.filter_map(|folder| settings["projects"].get(folder.to_str()?));
            json!(entries.next().map(|entry| json!({"projects": {workspace.to_string_lossy(): entry}})))
        })
    }

    /// Gives the call a login that is not the one in the user's file, and of which nothing goes back.
    pub fn replace_login(&mut self, file: &str, login: &Value) -> Result<()> {
        let path = self.root.join(file);
        self.logins.retain(|(copy, _)| *copy != path);
        tokens::name_secrets(login, &mut self.secrets);
        std::fs::write(&path, login.to_string()).at("write", &path)
    }

    /// For an agent that has no variable for its configuration: a HOME of links to the user's, with copies of `paths`.
    pub fn replace_home(&mut self, paths: &[PathBuf]) -> Result<()> {
        let (original, private) = (home(&self.shell), self.root.join("HOME"));
        for path in paths {
            self.copier.copy(&original, &path.to_string_lossy(), &private)?;
        }
        let is_copied = |parent: &&Path| paths.iter().any(|path| parent.starts_with(path));
        let parents: Vec<_> =
            paths.iter().flat_map(|path| path.ancestors().skip(1)).filter(|parent| !is_copied(parent)).collect();
        // All are made before any link, or one could be made through a link.
        parents.iter().try_for_each(|parent| std::fs::create_dir_all(private.join(parent)).at("create", parent))?;
        parents.iter().try_for_each(|parent| copy::link_the_rest(&original.join(parent), &private.join(parent)))?;
        for name in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            if let Some(rest) = self.shell.get(name).and_then(|value| Path::new(value).strip_prefix(&original).ok()) {
                self.shell.set(name, private.join(rest));
            }
        }
        self.shell.set("HOME", private);
        Ok(())
    }

    /// Passes renewed tokens between the copies and the user's own logins. `started`: whether the model has answered.
    pub fn share_logins(&mut self, started: bool) -> std::io::Result<()> {
        let tend = |(_, login): &mut (_, Login)| (login.tend(started), login.name_secrets(&mut self.secrets)).0;
        self.logins.iter_mut().map(tend).collect::<Vec<_>>().into_iter().collect()
    }

    pub fn is_renewing(&self) -> bool {
        self.logins.iter().any(|(_, login)| login.is_renewing())
    }

    pub fn was_renewed_elsewhere(&self) -> bool {
        self.logins.iter().any(|(_, login)| login.renewed_elsewhere)
    }
}

fn home(shell: &Shell) -> PathBuf {
    shell.get("HOME").map_or("/nonexistent".into(), PathBuf::from)
}

/// `path`, with a leading `~/` spelled out.
pub fn from_home(shell: &Shell, path: &str) -> PathBuf {
    path.strip_prefix("~/").map_or(path.into(), |rest| home(shell).join(rest))
}
