//! What the sandbox refused, and the key that allows it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::lock;

/// A command that scans ports or folders must not flood the record.
pub(super) const MOST: usize = 32;
/// How tools report a file that is closed or read-only, in lower case.
const DENIED: [&str; 8] = [
    "permission denied",
    "read-only file system",
    "operation not permitted",
    "eacces",
    "erofs",
    "eperm",
    "accessdenied",
    "permissiondenied",
];
/// A closed file can also seem to be missing.
const MISSING: [&str; 7] =
    ["no such file", "enoent", "not found", "notfound", "nosuchfile", "does not exist", "cannot find"];
const UNREACHABLE: [&str; 12] = [
    "connection refused",
    "connectionrefused",
    "econnrefused",
    "network is unreachable",
    "enetunreach",
    "tunnel",
    "proxy",
    "403",
    "failed to connect",
    "could not connect",
    "couldn't connect",
    "connectexception",
];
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
            Refused::Socket => output.contains(&target) || says(&output, &DENIED),
            Refused::Host => {
                let local_port = target.strip_prefix("localhost:");
                output.lines().any(|line| match local_port {
                    Some(port) => says(line, &UNREACHABLE[..3]) || line.contains(port) && line.contains("connect"),
                    None => says(line, &UNREACHABLE) && (line.contains(&target) || !line.contains("://")),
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

/// The absolute paths that `output` complains of, each with whether it was denied rather than missing.
pub(super) fn complaints(output: &str, home: Option<&Path>) -> BTreeSet<(PathBuf, bool)> {
    let mut found = BTreeSet::new();
    for line in output.lines().filter(|line| line.contains('/')) {
        let lower = line.to_ascii_lowercase();
        let denied = says(&lower, &DENIED);
        if denied || says(&lower, &MISSING) {
            // A quoted path may hold spaces.
            let quoted = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
            let words = line.split(|letter: char| letter.is_whitespace() || "'\"`‘’:,;()[]<>=".contains(letter));
            let paths = quoted.filter(|part| !part.contains(' ') || Path::new(part).exists()).chain(words);
            let paths = paths.map(|word| word.trim_end_matches('.')).filter(|word| !word.starts_with("//"));
            let place = |word: &str| match word.strip_prefix("~/") {
                Some(rest) => home.map(|home| home.join(rest)),
                None => word.starts_with('/').then(|| word.into()),
            };
            found.extend(paths.filter_map(place).map(|path| (path, denied)));
        }
        if found.len() > 8 * MOST {
            break;
        }
    }
    found
}
