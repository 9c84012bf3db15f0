//! A copy of an agent's configuration that lasts for one call.
//!
//! With the user's own, one run could plant a hook for the user's next session, and what the agent remembers would
//! leak from one trial to the next.

mod copy;
mod login;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pipe_engine::agent::Call;
use pipe_engine::process::Shell;
use pipe_engine::secrets::Secrets;
use pipe_engine::{Context, Result};

use self::copy::Copier;
use self::login::Login;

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
    /// The file that holds its login.
    pub login: Option<&'static str>,
    /// The variable that keeps it to its usual entry in the macOS keychain.
    pub keychain: Option<&'static str>,
}

impl Folder {
    pub const EMPTY: Self =
        Self { variable: "", default: "", inside: None, copied: &[], installed: &[], login: None, keychain: None };
}

pub struct Private {
    /// The call's shell, pointed at the copies.
    pub shell: Shell,
    /// The tokens of the logins, which no variable holds and so the engine does not know.
    pub secrets: Secrets,
    root: PathBuf,
    copier: Copier,
    logins: Vec<Login>,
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
        Ok(Self { shell, secrets: Secrets::default(), root, copier, logins: Vec::new() })
    }

    /// Holds each copy under the name of its variable.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn add(&mut self, folder: &Folder) -> Result<()> {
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
        self.logins.extend(folder.login.and_then(|name| Login::open(&original, &private, name)));
        self.share_logins();
        if let Some(name) = folder.keychain.filter(|name| cfg!(target_os = "macos") && self.shell.get(name).is_none()) {
            self.shell.set(name, set.unwrap_or_default());
        }
        self.shell.set(folder.variable, top);
        Ok(())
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

    /// Passes refreshed tokens between the copies and the user's own logins.
    pub fn share_logins(&mut self) {
        for login in &mut self.logins {
            if let Err(cause) = login.share() {
                tracing::warn!("a refreshed login could not be passed on: {cause}");
            }
            login.name_secrets(&mut self.secrets);
        }
    }
}

fn home(shell: &Shell) -> PathBuf {
    shell.get("HOME").map_or("/nonexistent".into(), PathBuf::from)
}

/// `path`, with a leading `~/` spelled out.
pub fn from_home(shell: &Shell, path: &str) -> PathBuf {
    path.strip_prefix("~/").map_or(path.into(), |rest| home(shell).join(rest))
}
