//! What an agent needs of the user's in order to reach its model, and who pays for it.

use std::ffi::OsStr;
use std::path::PathBuf;

use pipe_host::process::Shell;
use pipe_host::secrets::Environment;

/// What the agent would find in the user's own terminal.
#[derive(Clone, Default)]
pub struct User {
    /// Credentials included.
    pub env: Environment,
    /// The user's own folder. Settings are read there and never in a workspace, where an agent could have written them.
    pub project: Option<PathBuf>,
}

impl User {
    /// A variable that is set, and not blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str().filter(|value| !value.trim().is_empty())
    }

    /// Those of `names` that are set.
    pub fn variables(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Environment {
        names.into_iter().filter_map(|name| Some((name.as_ref().into(), self.get(name.as_ref())?.into()))).collect()
    }

    /// The folder that `variable` names, or else `default` under HOME.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.get(variable).map_or_else(|| self.home().join(default), PathBuf::from)
    }

    pub fn home(&self) -> PathBuf {
        self.get("HOME").unwrap_or("/nonexistent").into()
    }
}

/// The account that an agent's calls are billed to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub name: String,
    /// Whether it is paid for at a flat rate, so that the dollars of a call are only an estimate.
    pub subscription: bool,
}

impl Login {
    pub fn metered(name: impl Into<String>) -> Self {
        Self { name: name.into(), subscription: false }
    }

    pub fn subscription(name: impl Into<String>) -> Self {
        Self { name: name.into(), subscription: true }
    }
}

/// What an agent's calls get, and gates do not.
#[derive(Clone, Default)]
pub struct Access {
    pub login: Option<Login>,
    /// The credentials of its chosen provider.
    pub keys: Environment,
    /// Variables that it needs as the user set them, and that other commands may see with any credential taken out.
    pub settings: Environment,
    /// Variables that it must not get, even where the harness lists them under `secrets`.
    pub declined: Vec<String>,
    /// As [`pipe_host::sandbox::Policy::hosts`].
    pub hosts: Vec<String>,
    pub readable: Vec<PathBuf>,
}

impl Access {
    pub fn is_subscription(&self) -> bool {
        self.login.as_ref().is_some_and(|login| login.subscription)
    }

    /// Adds what another program of the same call needs.
    pub fn join(mut self, other: Self) -> Self {
        self.login = self.login.or(other.login);
        self.keys.extend(other.keys);
        self.settings.extend(other.settings);
        self.declined.extend(other.declined);
        self.hosts.extend(other.hosts);
        self.readable.extend(other.readable);
        self
    }

    pub fn grant(&self, shell: &mut Shell) {
        shell.env.extend(self.settings.clone().into_iter().chain(self.keys.clone()));
        shell.env.retain(|name, _| !self.declined.iter().any(|declined| name == declined.as_str()));
        if let Some(policy) = &mut shell.sandbox {
            policy.hosts.extend(self.hosts.iter().cloned());
            policy.readable.extend(self.readable.iter().filter(|path| path.is_absolute()).cloned());
        }
    }
}

/// Files and folders of a project that an agent reads by itself, and that people often have git ignore.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LocalPath {
    /// Permissions, hooks and servers.
    Settings(&'static str),
    /// Left out where the harness has switched instructions off.
    Instructions(&'static str),
}
