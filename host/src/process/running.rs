//! `pipe`'s side of a supervised process.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use super::wire::{self, Control, Request};
use super::{Command, Exit, Shell, supervisor};
use crate::cancel::{Cancel, PATIENCE};
use crate::sandbox::{self, Confined, Confinement, Instance, Policy, Refusal};
use crate::secrets::Environment;
use crate::{Context, Halt, Result, lock};

/// Supervisors with no sandbox, between two commands. Starting one costs more than a short command does.
static IDLE: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());

/// Starts a supervisor and tries the sandbox ahead of the first command, while the caller does other work.
pub fn get_ready() {
    // Where this fails, so does the first command, which can say why.
    let launched = Supervisor::launch();
    lock(&IDLE).extend(launched);
    std::thread::spawn(sandbox::enforcement);
}

/// Dropping it ends its command with all descendants, and returns when they are gone.
pub(crate) struct Supervisor {
    process: Child,
    socket: UnixStream,
    is_confined: bool,
}

impl Supervisor {
    fn launch() -> io::Result<Self> {
        supervisor::launch().map(|(process, socket)| Self { process, socket, is_confined: false })
    }

    /// Also gives the files that come with its answer.
    pub fn confined(confinement: &Confinement, files: &[BorrowedFd<'_>]) -> io::Result<(Self, Confined, Vec<OwnedFd>)> {
        let mut supervisor = Self::launch()?;
        supervisor.is_confined = true;
        wire::send(&supervisor.socket, &Request::Confine(confinement.clone()), files)?;
        let (answer, files) = wire::receive::<Result<Confined, String>>(&supervisor.socket)?;
        Ok((supervisor, answer.map_err(io::Error::other)?, files))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Hanging up is the order to end everything, exactly as when `pipe` dies.
        let _ = (self.socket.shutdown(Shutdown::Write), self.process.wait());
    }
}

/// A running process. Dropping it ends the process and all its descendants, and returns when they are gone.
pub struct Process {
    supervisor: Option<Supervisor>,
    sandbox: Option<(Arc<Instance>, Policy)>,
    exit: Option<Exit>,
    refused: Vec<Refusal>,
}

pub struct Pipes {
    pub stdin: PipeWriter,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

impl Process {
    pub(crate) fn start(shell: &Shell, command: Command) -> Result<(Self, Pipes)> {
        let instance = shell.sandbox.as_ref().map(Instance::of).transpose().at("set up the sandbox for", &shell.dir)?;
        let set = instance.as_ref().map(|instance| instance.variables(&shell.env)).unwrap_or_default();
        let idle = lock(instance.as_ref().map_or(&IDLE, |instance| &instance.idle)).pop();
        let (mut process, pipes) = match idle.and_then(|idle| Self::on(idle, shell, &set, &command).ok()) {
            Some(started) => started,
            None => {
                let launched = instance.as_deref().map_or_else(Supervisor::launch, Instance::launch);
                let launched = launched.at("start a process supervisor for", &shell.dir)?;
                Self::on(launched, shell, &set, &command).doing("hand a command to its supervisor")?
            }
        };
        process.sandbox = instance.zip(shell.sandbox.clone());
        Ok((process, pipes))
    }

    /// `set` goes over the shell's own variables.
    pub(crate) fn on(
        supervisor: Supervisor,
        shell: &Shell,
        set: &Environment,
        command: &Command,
    ) -> io::Result<(Self, Pipes)> {
        let ((input, stdin), (stdout, output), (stderr, errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let order = Control {
            program: command.program.clone(),
            args: command.args.clone(),
            env: shell.env.iter().chain(set).map(|(name, value)| (name.into(), value.into())).collect(),
            dir: shell.dir.clone(),
        };
        let streams = [input.as_fd(), output.as_fd(), if command.merged { output.as_fd() } else { errors.as_fd() }];
        let files = Vec::from_iter(streams.into_iter().chain(shell.lease.as_ref().map(AsFd::as_fd)));
        wire::send(&supervisor.socket, &Request::Run(order), &files)?;
        let process = Self { supervisor: Some(supervisor), sandbox: None, exit: None, refused: Vec::new() };
        Ok((process, Pipes { stdin, stdout, stderr }))
    }

    /// How the process ended, if it does within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Result<Option<Exit>> {
        if let Some(Supervisor { socket, .. }) = &self.supervisor
            && ready(&mut [PollFd::new(socket, PollFlags::IN)], patience)?
        {
            let (exit, refused) = wire::receive(socket).doing("hear from a command's supervisor, which was killed")?.0;
            self.exit = Some(exit);
            match self.sandbox.take() {
                Some((instance, policy)) => {
                    lock(&instance.idle).extend(self.supervisor.take());
                    self.refused = instance.finish(&policy, refused).doing("keep what a command downloaded")?;
                }
                None => lock(&IDLE).extend(self.supervisor.take().filter(|supervisor| !supervisor.is_confined)),
            }
        }
        Ok(self.exit.clone())
    }

    /// Ends it, if it still runs. Gives the connections that the sandbox refused it.
    fn end(&mut self) -> Vec<Refusal> {
        let refused = self.supervisor.take().and_then(|supervisor| {
            supervisor.socket.shutdown(Shutdown::Write).ok()?;
            Some(wire::receive::<(Exit, Vec<Refusal>)>(&supervisor.socket).ok()?.0.1)
        });
        match self.sandbox.take() {
            Some((instance, policy)) => instance.finish(&policy, refused.unwrap_or_default()).unwrap_or_default(),
            None => std::mem::take(&mut self.refused),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn ready(files: &mut [PollFd<'_>], patience: Duration) -> Result<bool> {
    match poll(files, Timespec::try_from(patience).ok().as_ref()) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        outcome => Ok(outcome.doing("wait for a command")? > 0),
    }
}

pub enum Output<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// Comes after all the output.
    Exited(Exit),
    /// The process is still running.
    Deadline,
}

/// A process whose input is fed to it while its output is read.
pub struct Running {
    process: Process,
    stdin: Option<PipeWriter>,
    input: Vec<u8>,
    fed: usize,
    /// Whether more input may follow.
    listening: bool,
    outputs: [Option<PipeReader>; 2],
    /// Which output is read first next time, so that a flood on one does not starve the other.
    turn: usize,
    buffer: Vec<u8>,
    cancel: Cancel,
}

impl Running {
    pub(crate) fn new(process: Process, pipes: Pipes, input: Vec<u8>, cancel: Cancel) -> Result<Self> {
        for pipe in [pipes.stdin.as_fd(), pipes.stdout.as_fd(), pipes.stderr.as_fd()] {
            ioctl_fionbio(pipe, true).doing("set up a command's pipes")?;
        }
        let outputs = [Some(pipes.stdout), Some(pipes.stderr)];
        Ok(Self {
            process,
            stdin: Some(pipes.stdin),
            input,
            fed: 0,
            listening: false,
            outputs,
            turn: 0,
            buffer: vec![0; 1 << 16],
            cancel,
        })
    }

    pub(crate) fn listening(self) -> Self {
        Self { listening: true, ..self }
    }

    /// Queues more input for a process that [`Shell::converse`] started.
    pub fn send(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.fed));
        self.input.extend_from_slice(bytes);
    }

    /// Waits for the next thing that the process does.
    pub fn next(&mut self, deadline: Instant) -> Result<Output<'_>, Halt> {
        loop {
            self.cancel.check()?;
            self.feed();
            // Asked before reading, so that nothing written before the exit is missed.
            let exit = self.process.wait(Duration::ZERO)?;
            let left = deadline.saturating_duration_since(Instant::now());
            if exit.is_none() && left.is_zero() {
                return Ok(Output::Deadline);
            }
            match (self.read(), exit) {
                (Some((0, length)), _) => return Ok(Output::Stdout(&self.buffer[..length])),
                (Some((_, length)), _) => return Ok(Output::Stderr(&self.buffer[..length])),
                (None, Some(exit)) => return Ok(Output::Exited(exit)),
                (None, None) => self.sleep(left.min(PATIENCE))?,
            }
        }
    }

    pub(crate) fn end(mut self) -> Vec<Refusal> {
        self.process.end()
    }

    fn is_idle(&self) -> bool {
        self.listening && self.fed == self.input.len()
    }

    fn feed(&mut self) {
        while let (false, Some(stdin)) = (self.is_idle(), &mut self.stdin) {
            match stdin.write(&self.input[self.fed..]) {
                Ok(length @ 1..) => self.fed += length,
                Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
                // All is written, or the process does not want the rest.
                _ => self.stdin = None,
            }
        }
    }

    fn read(&mut self) -> Option<(usize, usize)> {
        self.turn ^= 1;
        for index in [self.turn, self.turn ^ 1] {
            match self.outputs[index].as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
                Some(Ok(length @ 1..)) => return Some((index, length)),
                Some(Err(cause)) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => self.outputs[index] = None,
            }
        }
        None
    }

    fn sleep(&self, patience: Duration) -> Result<()> {
        let mut files: Vec<_> = self.outputs.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        files.extend(self.stdin.iter().filter(|_| !self.is_idle()).map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        files.extend(self.process.supervisor.iter().map(|supervisor| PollFd::new(&supervisor.socket, PollFlags::IN)));
        ready(&mut files, patience).map(drop)
    }
}
