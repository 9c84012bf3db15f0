//! The one place that starts processes. Each runs under a supervisor that ends it with all its descendants.

mod capture;
pub(crate) mod running;
mod supervisor;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cancel::Cancel;
use crate::secrets::Environment;
use crate::{Context, Halt};
pub use capture::Capture;
pub use running::{Output, Pipes, Process, Running, get_ready};

/// Where and under which rules commands run.
#[derive(Clone)]
pub struct Shell {
    pub dir: PathBuf,
    /// The whole environment: nothing else is inherited.
    pub env: Environment,
    pub sandbox: Option<crate::sandbox::Policy>,
    pub cancel: Cancel,
    /// The locked file that reserves the workspace. A command's supervisor holds it too, so that after a kill of
    /// `pipe` nobody gets the workspace before the command is gone.
    pub lease: Option<Arc<File>>,
}

#[derive(Debug, Clone)]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    stdin: Vec<u8>,
    merged: bool,
}

/// How a process ended.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut(Duration),
    NotStarted(String),
}

/// A process that has ended, with the head and tail of what it printed.
#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    /// What the sandbox refused it, whether or not that mattered.
    pub refused: Vec<crate::sandbox::Refusal>,
}

impl Finished {
    /// The refusal that it failed of, as far as its output tells.
    pub fn blocked_by(&self) -> Option<&crate::sandbox::Refusal> {
        let shows =
            |refusal: &&crate::sandbox::Refusal| refusal.shows_in(&self.stdout) || refusal.shows_in(&self.stderr);
        self.refused.iter().filter(|_| !self.exit.succeeded()).find(shows)
    }
}

impl Command {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { program: program.into(), args: Vec::new(), stdin: Vec::new(), merged: false }
    }

    /// A line for `sh -c`.
    pub fn shell(line: &str) -> Self {
        Self::new("/bin/sh").args(["-c", line])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Standard input is closed after these bytes.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Sends standard error to standard output, in the order written.
    pub fn merged(mut self) -> Self {
        self.merged = true;
        self
    }
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        *self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was ended by signal {signal}"),
            Self::TimedOut(limit) => {
                write!(formatter, "ran out of time after {}", crate::text::seconds(limit.as_secs_f64()))
            }
            Self::NotStarted(cause) => write!(formatter, "could not start: {cause}"),
        }
    }
}

impl Shell {
    /// For the engine's own tools and the user's own hooks: this process's environment and no sandbox.
    pub fn trusted(dir: &Path) -> Self {
        let env = std::env::vars_os().collect();
        Self { dir: dir.to_owned(), env, sandbox: None, cancel: Cancel::default(), lease: None }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Runs `command` to its end, or for `limit`.
    pub fn run(&self, command: Command, limit: Duration) -> Result<Finished, Halt> {
        self.run_watched(command, limit, &mut |_| {})
    }

    fn run_watched(&self, command: Command, limit: Duration, watch: &mut dyn FnMut(&[u8])) -> Result<Finished, Halt> {
        let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
        let mut read = |bytes: &[u8]| {
            stdout.push(bytes);
            watch(bytes);
        };
        let (exit, mut refused) = self.follow(command, limit, &mut read, &mut |bytes| stderr.push(bytes))?;
        let (stdout, stderr) = (stdout.into_text(), stderr.into_text());
        if let Some(policy) = self.sandbox.as_ref().filter(|_| !exit.succeeded()) {
            refused.extend([&stdout, &stderr].iter().flat_map(|output| policy.refused_in(output)));
        }
        Ok(Finished { exit, stdout, stderr, refused })
    }

    /// Like [`Self::run`], for a command whose failure counts against the work. One for want of room is an error.
    pub fn run_check(&self, command: Command, limit: Duration) -> Result<Finished, Halt> {
        self.watch_check(command, limit, &mut |_| {})
    }

    /// Like [`Self::run_check`], and shows `watch` all of standard output as it comes.
    pub fn watch_check(
        &self,
        command: Command,
        limit: Duration,
        watch: &mut dyn FnMut(&[u8]),
    ) -> Result<Finished, Halt> {
        let done = self.run_watched(command, limit, watch)?;
        if !done.exit.succeeded() {
            crate::disk_space::check(&self.dir, &[&done.stdout, &done.stderr])?;
        }
        Ok(done)
    }

    /// Like [`Self::run`], but hands over every byte as it comes.
    pub fn run_into(
        &self,
        command: Command,
        limit: Duration,
        stdout: &mut dyn FnMut(&[u8]),
        stderr: &mut dyn FnMut(&[u8]),
    ) -> Result<Exit, Halt> {
        Ok(self.follow(command, limit, stdout, stderr)?.0)
    }

    fn follow(
        &self,
        command: Command,
        limit: Duration,
        stdout: &mut dyn FnMut(&[u8]),
        stderr: &mut dyn FnMut(&[u8]),
    ) -> Result<(Exit, Vec<crate::sandbox::Refusal>), Halt> {
        let _turn =
            self.sandbox.as_ref().and_then(crate::sandbox::Policy::turn_lock).map(|it| self.lock(it)).transpose()?;
        let mut running = self.stream(command)?;
        let deadline = Instant::now() + limit;
        let exit = loop {
            match running.next(deadline)? {
                Output::Stdout(bytes) => stdout(bytes),
                Output::Stderr(bytes) => stderr(bytes),
                Output::Exited(exit) => break exit,
                Output::Deadline => break Exit::TimedOut(limit),
            }
        };
        Ok((exit, running.end()))
    }

    /// Waits until no other command, of any `pipe`, holds the file.
    fn lock(&self, path: &Path) -> Result<File, Halt> {
        let file = File::create(path).at("create", path)?;
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            self.cancel.sleep(Duration::from_millis(5))?;
        }
        Ok(file)
    }

    /// Starts `command`, for a caller that reacts to its output and keeps its own deadline.
    pub fn stream(&self, mut command: Command) -> Result<Running, Halt> {
        let input = std::mem::take(&mut command.stdin);
        let (process, pipes) = self.connect(command)?;
        Ok(Running::new(process, pipes, input, self.cancel.clone())?)
    }

    /// Like [`Self::stream`], but standard input stays open for [`Running::send`].
    pub fn converse(&self, command: Command) -> Result<Running, Halt> {
        Ok(self.stream(command)?.listening())
    }

    /// Starts `command` and hands over its pipes, for a conversation. Dropping the [`Process`] ends it.
    pub fn connect(&self, command: Command) -> Result<(Process, Pipes), Halt> {
        self.cancel.check()?;
        Ok(Process::start(self, command)?)
    }

    /// Where `program` is, on this shell's PATH or, if it has a slash, from its folder.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let runs =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if program.contains('/') {
            return Some(self.dir.join(program)).filter(runs);
        }
        std::env::split_paths(self.get("PATH")?).map(|folder| self.dir.join(folder).join(program)).find(runs)
    }
}
