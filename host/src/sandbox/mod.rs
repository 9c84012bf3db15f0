//! What a command may read, write and reach, and the three ways to hold it to that.
//!
//! `pipe` turns a [`Policy`] into an `Instance`, which lasts for many commands. Each supervisor of an instance confines
//! itself once, and then starts commands.

mod disk;
mod instance;
mod layer;

mod links;
#[cfg(target_os = "linux")]
mod linux;
mod mounts;
mod network;
mod probe;
mod refusal;
mod rules;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use instance::Instance;
pub use layer::{Keep, Layer};

#[cfg(target_os = "linux")]
pub(crate) use linux::Confiner;
pub use network::{Host, Upstream};
pub use probe::{Enforcement, Mechanism, describe, enforcement};
pub use refusal::{Refusal, Refusals, Refused};
#[cfg(not(target_os = "linux"))]
pub(crate) use seatbelt::Confiner;

/// Everything can be read, nothing written and no host reached, but for what is named here. Paths are absolute, and
/// the longest one decides. One that does not exist is passed over.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub closed: Vec<PathBuf>,
    /// Open to reading, and their sockets to connections.
    pub readable: Vec<PathBuf>,
    /// Open to writing too.
    pub writable: Vec<PathBuf>,
    /// The hosts that it may reach, as `example.com`, `*.example.com` or `localhost:5432`.
    pub hosts: Vec<String>,
    /// Whether it may reach every host.
    pub open_network: bool,
    pub defaults: Arc<Defaults>,
    /// Without one, the command has no private folders and no namespaces.
    pub layer: Option<Arc<Layer>>,
    /// The file to lock while the command runs, where it has no loopback of its own.
    pub port_lock: Option<PathBuf>,
    /// The closed folder of all workspaces, which no refusal names.
    pub workspaces: Option<PathBuf>,
    /// Collects what was refused under this policy and its clones.
    pub refusals: Refusals,
}

/// What every command gets of this user's machine.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Defaults {
    /// HOME, and download caches outside it. A command writes to a private layer over each.
    pub private: Vec<PathBuf>,
    /// The download caches in those, whether or not they exist.
    pub caches: Vec<PathBuf>,
    /// The variables that can name a place in `private`.
    pub variables: Vec<&'static str>,
    /// Home folders and stores of credentials.
    pub hidden: Vec<PathBuf>,
    /// What is open inside those: dot files and toolchains.
    pub shared: Vec<PathBuf>,
    /// Settings files that hold credentials, each with its text less those.
    pub cleaned: BTreeMap<PathBuf, String>,
    pub registries: Vec<String>,
    pub upstream: Upstream,
}

impl Policy {
    /// Finds and notes the files that this policy kept from a command, among those that its `output` complains of.
    pub fn refused_in(&self, output: &str) -> Vec<Refusal> {
        let found = refusal::of_files(self, output);
        found.iter().for_each(|refusal| self.refusals.add(refusal.clone()));
        found
    }

    /// The file to lock while a command runs, if it could meet another on a port.
    pub(crate) fn turn_lock(&self) -> Option<&Path> {
        let is_apart = || !self.open_network && enforcement().is_ok_and(|it| it.mechanism == Mechanism::Namespaces);
        self.port_lock.as_deref().filter(|_| !is_apart())
    }

    fn all_hosts(&self) -> Vec<Host> {
        self.hosts.iter().chain(&self.defaults.registries).filter_map(|host| host.parse().ok()).collect()
    }
}

/// The folder under which each workspace has a TMPDIR with a short path, where there are no namespaces.
fn short_tmp_folder() -> PathBuf {
    Path::new("/tmp").join(format!("pipe-{}", rustix::process::geteuid().as_raw()))
}

/// What a supervisor confines itself to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Confinement {
    rules: rules::Rules,
    /// The private folders, which can be written whatever the rules say of the real ones.
    private: Vec<PathBuf>,
    namespaces: Namespaces,
    network: Network,
}

#[derive(Clone, Serialize, Deserialize)]
enum Namespaces {
    None,
    /// The answer comes with a listener for each of `forwarded` and the proxy's, and then the namespaces.
    Make {
        mounts: Vec<mounts::Mount>,
        forwarded: Vec<SocketAddr>,
    },
    /// They come with the request.
    Join,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Network {
    Open,
    /// A network namespace.
    Own,
    /// The machine's loopback, where a command reaches its own servers and these.
    Shared(Vec<SocketAddr>),
}

/// A supervisor's answer to a [`Confinement`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Confined {
    /// How many of the files that come with it are listeners.
    listeners: usize,
    /// Whether an overlay could not be mounted on this disk.
    lacks_overlays: bool,
    /// The kernel's version of Landlock.
    landlock: u8,
    /// Whether seccomp hands connections to the supervisor.
    guarded: bool,
    /// Whether the supervisor makes those connections itself.
    connects: bool,
}
