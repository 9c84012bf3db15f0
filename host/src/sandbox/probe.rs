//! Which mechanism works on this machine, found by trying each on a real command.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde::Serialize;

use super::rules::Rules;
use super::{Confined, Confinement, Namespaces, Network, Policy};
use crate::process::running::{Process, Supervisor};
use crate::process::{Command, Exit, Shell};

/// Every system has both, and every user can read them.
const CLOSED: &str = "/etc/passwd";
const OPEN: &str = "/bin/sh";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    Namespaces,
    Landlock,
    Seatbelt,
}

#[derive(Debug, Serialize)]
pub struct Enforcement {
    pub mechanism: Mechanism,
    /// How it falls short of the full sandbox here.
    pub lacks: Vec<String>,
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Namespaces => "namespaces with Landlock",
            Self::Landlock => "Landlock and seccomp",
            Self::Seatbelt => "Seatbelt",
        })
    }
}

/// Comment lines on the sandbox that is in force, what it lacks, and the variables that are `withheld`.
pub fn describe(sandbox: Option<&Enforcement>, withheld: &[String]) -> String {
    let mut lines = vec![format!("Sandbox: {}", sandbox.map_or("none".into(), |it| it.mechanism.to_string()))];
    lines.extend(sandbox.iter().flat_map(|it| &it.lacks).map(|lack| format!("  It lacks {lack}")));
    if !withheld.is_empty() {
        lines.push(format!("Withheld from commands, unless listed under `secrets`: {}", withheld.join(", ")));
    }
    lines.iter().map(|line| format!("# {line}\n")).collect()
}

/// How commands are contained here, or why they cannot be.
pub fn enforcement() -> Result<&'static Enforcement, &'static str> {
    static FOUND: LazyLock<Result<Enforcement, String>> = LazyLock::new(|| find().map_err(|cause| cause.to_string()));
    FOUND.as_ref().map_err(String::as_str)
}

fn find() -> io::Result<Enforcement> {
    let mut lacks = Vec::new();
    let mut unshared = |more: &[&str]| {
        let common = [
            "a private /tmp: commands can write only to TMPDIR",
            "a loopback for each workspace: gates take turns",
            "the user's download caches: each workspace fills its own",
        ];
        lacks.extend(common.iter().chain(more).map(|lack| (*lack).to_owned()));
    };
    if cfg!(target_os = "macos") {
        attempt(Namespaces::None, Network::Shared(Vec::new()))?;
        unshared(&["a guard on the keychain", "a guard on local services that start after a command does"]);
        return Ok(Enforcement { mechanism: Mechanism::Seatbelt, lacks });
    }
    let make = Namespaces::Make { mounts: Vec::new(), forwarded: Vec::new() };
    let (mechanism, confined) = match attempt(make, Network::Own) {
        Ok(confined) => (Mechanism::Namespaces, confined),
        Err(cause) => {
            let confined = attempt(Namespaces::None, Network::Shared(Vec::new()))?;
            unshared(&["a guard on the modes and times of files", "UDP, also on loopback"]);
            lacks.insert(0, format!("namespaces ({cause})"));
            (Mechanism::Landlock, confined)
        }
    };
    let (own_network, landlock_has_sockets) = (mechanism == Mechanism::Namespaces, confined.landlock >= 9);
    let gaps = [
        (confined.landlock < 6, "a guard on signals to other processes (Linux 6.12 has one)"),
        (
            !confined.guarded && !landlock_has_sockets,
            "a guard on Unix sockets, as seccomp cannot hand over connections",
        ),
        (
            confined.guarded && !confined.connects && !(own_network && landlock_has_sockets),
            "pidfd_getfd: a program that races the check can reach a service of this machine",
        ),
    ];
    lacks.extend(gaps.iter().filter(|(is_open, _)| *is_open).map(|(_, gap)| (*gap).to_owned()));
    Ok(Enforcement { mechanism, lacks })
}

fn attempt(namespaces: Namespaces, network: Network) -> io::Result<Confined> {
    let rules = Rules::of(&Policy { closed: vec![PathBuf::from(CLOSED)], ..Policy::default() });
    let confinement = Confinement { rules, private: Vec::new(), namespaces, network };
    let (supervisor, confined, _) = Supervisor::confined(&confinement, &[])?;
    let shell = Shell { env: Default::default(), ..Shell::trusted(Path::new("/")) };
    let line = format!("true < {OPEN} && ! true < {CLOSED}");
    let (mut process, _pipes) = Process::on(supervisor, &shell, &shell.env, &Command::shell(&line))?;
    match process.wait(PATIENCE).map_err(io::Error::other)? {
        Some(Exit::Code(0)) => Ok(confined),
        other => Err(io::Error::other(format!("a trial command {}", other.unwrap_or(Exit::TimedOut(PATIENCE))))),
    }
}
