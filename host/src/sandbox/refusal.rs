//! What the sandbox refused, and the key that allows it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::rules::{Access, Rules};
use super::{Mechanism, Policy, enforcement};
use crate::lock;

/// A command that scans ports or folders must not flood the record.
const MOST: usize = 32;
/// How tools report a file that is closed, in lower case.
const DENIED: [&str; 5] =
    ["permission denied", "operation not permitted", "eacces", "accessdenied", "permissiondenied"];
const READ_ONLY: [&str; 3] = ["read-only file system", "erofs", "readonlyfilesystem"];
/// A closed file can also seem to be missing.
const MISSING: [&str; 8] =
    ["no such file", "enoent", "not found", "notfound", "nosuchfile", "does not exist", "cannot find", "can't cd"];
const NO_SERVER: [&str; 5] =
    ["connection refused", "connectionrefused", "econnrefused", "connectexception", "couldn't connect"];
/// How tools report the proxy's answer, or that there is no route, without naming the host.
const NO_WAY: [&str; 8] = [
    "tunnel failed",
    "tunnel connection failed",
    "unable to tunnel",
    "tunneling socket",
    "http error 403",
    "returned error: 403",
    "network is unreachable",
    "enetunreach",
];
/// The same on a line that names it.
const TROUBLE: [&str; 7] = ["403", "forbidden", "proxyerror", "refused", "unreachable", "failed to", "could not"];
const UNRESOLVED: [&str; 6] =
    ["name resolution", "eai_again", "enotfound", "resolve host", "unknownhost", "dial tcp: lookup"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refusal {
    pub kind: Refused,
    /// A path, or a host as `workspace.network` takes it.
    pub target: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refused {
    Read,
    Write,
    Socket,
    Host,
    /// A name server, asked by a program that does not use the proxy.
    Lookup,
}

impl Refusal {
    pub(super) fn new(kind: Refused, target: impl fmt::Display) -> Self {
        Self { kind, target: target.to_string() }
    }

    /// The key of the harness that allows it.
    pub fn key(&self) -> &'static str {
        match self.kind {
            Refused::Read => "workspace.readable",
            Refused::Write | Refused::Socket => "workspace.writable",
            Refused::Host | Refused::Lookup => "workspace.network",
        }
    }

    /// Whether `output` complains of this refusal. A program that tried something and went on does not.
    pub fn shows_in(&self, output: &str) -> bool {
        let (output, target) = (output.to_lowercase(), self.target.to_lowercase());
        match self.kind {
            // These are found in the output to begin with, perhaps under a relative path.
            Refused::Read | Refused::Write => output.contains(target.rsplit('/').next().unwrap_or(&target)),
            Refused::Socket => output.contains(&target) || says(&output, &["connect"]) && says(&output, &DENIED),
            Refused::Host => {
                let local_port = target.strip_prefix("localhost:");
                output.lines().any(|line| match local_port {
                    Some(port) => says(line, &NO_SERVER) || line.contains(port) && line.contains("connect"),
                    None => says(line, &NO_WAY) || line.contains(&target) && says(line, &TROUBLE),
                })
            }
            Refused::Lookup => says(&output, &UNRESOLVED),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, key) = (&self.target, self.key());
        let act = match self.kind {
            Refused::Read => "reading",
            Refused::Write => "writing",
            Refused::Socket | Refused::Host => "a connection to",
            Refused::Lookup => {
                return write!(
                    formatter,
                    "the sandbox refused a name lookup by a program that ignores HTTPS_PROXY; to allow it, set `{key}` to `open`"
                );
            }
        };
        write!(formatter, "the sandbox refused {act} {target}; to allow it, add that to `{key}`")
    }
}

/// The refusals of several commands. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Refusals(Arc<Mutex<BTreeSet<Refusal>>>);

impl Refusals {
    pub fn add(&self, refusal: Refusal) {
        let mut all = lock(&self.0);
        if all.len() < MOST {
            all.insert(refusal);
        }
    }

    pub fn all(&self) -> Vec<Refusal> {
        lock(&self.0).iter().cloned().collect()
    }

    pub(super) fn take(&self) -> Vec<Refusal> {
        std::mem::take(&mut *lock(&self.0)).into_iter().collect()
    }
}

fn says(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The files that `output` complains of and that `policy` really keeps from a command, though the user could use them.
pub(super) fn of_files(policy: &Policy, output: &str) -> Vec<Refusal> {
    let (rules, mut found) = (std::cell::LazyCell::new(|| Rules::of(policy)), BTreeSet::new());
    let is_mounted = enforcement().is_ok_and(|it| it.mechanism == Mechanism::Namespaces);
    let complaints = output.lines().filter(|line| line.contains('/')).filter_map(|line| {
        let lower = line.to_ascii_lowercase();
        let said = [&DENIED[..], &READ_ONLY, &MISSING].map(|phrases| says(&lower, phrases));
        said.contains(&true).then_some((line, said))
    });
    for (line, [denied, read_only, _]) in complaints.take(64 * MOST) {
        for path in paths_in(line) {
            let Some((there, real)) = path.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?))) else {
                continue;
            };
            let (access, may) = (rules.at(&real), |act| rustix::fs::access(&real, act).is_ok());
            // Its own files are writable, and those of the other workspaces are never to be opened.
            let is_a_workspaces = policy.workspaces.as_ref().is_some_and(|folder| real.starts_with(folder));
            // As in "/bin/sh: cannot create x".
            let is_speaking = line.starts_with(&format!("{}: ", path.display()))
                && real.is_file()
                && may(rustix::fs::Access::EXEC_OK);
            if access == Access::Write
                || is_a_workspaces
                || is_speaking
                || real.parent().is_none()
                || real.starts_with("/proc")
            {
                continue;
            }
            if access.is_closed() && there == path && !read_only && may(rustix::fs::Access::READ_OK) {
                found.insert(Refusal::new(Refused::Read, real.display()));
            } else if (if is_mounted { read_only } else { denied }) && may(rustix::fs::Access::WRITE_OK) {
                found.insert(Refusal::new(Refused::Write, real.display()));
            }
        }
    }
    found.into_iter().take(MOST).collect()
}

fn paths_in(line: &str) -> BTreeSet<PathBuf> {
    // A quoted path may hold spaces.
    let quoted = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
    let spaced: Vec<&str> = quoted.filter(|part| part.contains(' ') && Path::new(part).exists()).collect();
    let words = line.split(|letter: char| letter.is_whitespace() || "'\"`‘’:,;()[]<>=".contains(letter));
    let words =
        words.filter(|word| !spaced.iter().any(|path| path.starts_with(word))).map(|it| it.trim_end_matches('.'));
    let paths = words.chain(spaced.iter().copied()).filter(|word| word.starts_with('/') && !word.starts_with("//"));
    paths.take(MOST).map(PathBuf::from).collect()
}
