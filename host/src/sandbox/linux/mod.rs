//! A supervisor's side of the sandbox on Linux: namespaces where they are allowed, and Landlock and seccomp always.

mod filter;
mod guard;
mod landlock;
mod namespaces;
mod sys;

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ::landlock::{RulesetCreated, RulesetStatus};
use rustix::process::DumpableBehavior;

use self::guard::Guard;
pub(super) use self::guard::is_of_a_service;
use super::{Confined, Confinement, Namespaces, Network, Refusal};

/// Landlock's rules name the files that exist when they are made, and take thousands of system calls to make.
const FRESH: Duration = Duration::from_secs(5);
/// What root keeps, as installers and test suites expect: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID
/// and NET_BIND_SERVICE.
const CAPABILITIES: u32 = 0b100_1111_1011;

pub struct Confiner {
    confinement: Confinement,
    guard: Option<Arc<Guard>>,
    ruleset: (RulesetCreated, Instant),
}

impl Confiner {
    /// Confines the calling thread, which must be the only one. `files` are the namespaces to join.
    pub(crate) fn enter(confinement: Confinement, files: &[OwnedFd]) -> io::Result<(Self, Confined, Vec<OwnedFd>)> {
        let mut confined = Confined { landlock: sys::landlock_version(), ..Confined::default() };
        // Before its second version Landlock forbids moving a file between folders, which every build tool does.
        if confined.landlock < 2 {
            return Err(io::Error::other("it needs Linux 5.19 or later with Landlock enabled"));
        }
        let made = match &confinement.namespaces {
            Namespaces::None => Vec::new(),
            Namespaces::Join => files.iter().try_for_each(sys::join).map(|()| Vec::new())?,
            Namespaces::Make { mounts, forwarded } => {
                namespaces::make(mounts, (confinement.network == Network::Own).then_some(forwarded), &mut confined)?
            }
        };
        // No command may read or trace its supervisor.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let guard = match Guard::start(&confinement) {
            Err(cause) if matches!(confinement.network, Network::Shared(_)) => {
                return Err(io::Error::other(format!("seccomp cannot guard connections: {cause}")));
            }
            guard => guard.ok(),
        };
        sys::limit_capabilities(CAPABILITIES)?;
        (confined.guarded, confined.connects) = (guard.is_some(), guard.as_ref().is_some_and(|guard| guard.connects));
        let ruleset = (landlock::build(&confinement).map_err(io::Error::other)?, Instant::now());
        Ok((Self { confinement, guard, ruleset }, confined, made))
    }

    pub fn command(&self, program: &std::ffi::OsStr) -> io::Result<Command> {
        Ok(Command::new(program))
    }

    pub fn spawn(&mut self, command: &mut Command) -> io::Result<Child> {
        if self.ruleset.1.elapsed() > FRESH {
            self.ruleset = (landlock::build(&self.confinement).map_err(io::Error::other)?, Instant::now());
        }
        let ruleset = self.ruleset.0.try_clone()?;
        // Landlock binds the calling thread for good, so one thread is spent on each command.
        let confined = || match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
            RulesetStatus::NotEnforced => Err(io::Error::other("the kernel did not enforce the sandbox")),
            _ => command.spawn(),
        };
        std::thread::scope(|scope| scope.spawn(confined).join()).map_err(|_| io::Error::other("the sandbox failed"))?
    }

    /// Gives, once the command has ended, the connections that it was refused.
    pub fn refusals(&self) -> impl FnOnce() -> Vec<Refusal> + Send + use<> {
        let guard = self.guard.clone();
        move || guard.map(|guard| guard.end_command()).unwrap_or_default()
    }
}
