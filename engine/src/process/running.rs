//! `pipe`'s side of a supervised process.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use super::wire::{self, Order};
use super::{Command, Exit, Shell, supervisor};
use crate::cancel::{Cancel, PATIENCE};
use crate::error::{Context, Halt, Result};
use crate::lock;

/// Supervisors between two commands. Starting one costs more than a short command does.
static IDLE: Mutex<Vec<(Child, UnixStream)>> = Mutex::new(Vec::new());

/// Starts a supervisor ahead of the first command, so that it loads while the caller does other work.
pub fn get_ready() {
    // Where this fails, so does the first command, which can say why.
    let launched = supervisor::launch();
    lock(&IDLE).extend(launched);
}

/// A running process. Dropping it ends the process and all its descendants, and returns when they are gone.
pub struct Process {
    supervisor: Option<(Child, UnixStream)>,
    exit: Option<Exit>,
}

pub struct Pipes {
    pub stdin: PipeWriter,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

impl Process {
    pub(super) fn start(shell: &Shell, command: Command) -> Result<(Self, Pipes)> {
        let pipe = || io::pipe().doing("make a pipe for a command");
        let ((input, stdin), (stdout, output), (stderr, errors)) = (pipe()?, pipe()?, pipe()?);
        let order = Order {
            program: command.program,
            args: command.args,
            env: shell.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            dir: shell.dir.clone(),
            sandbox: shell.sandbox.clone(),
        };
        let streams = [input.as_fd(), output.as_fd(), if command.merged { output.as_fd() } else { errors.as_fd() }];
        let files = Vec::from_iter(streams.into_iter().chain(shell.lease.as_ref().map(AsFd::as_fd)));
        let idle = lock(&IDLE).pop().filter(|(_, socket)| wire::send(socket, &order, &files).is_ok());
        let supervisor = match idle {
            Some(supervisor) => supervisor,
            None => {
                let launched = supervisor::launch().doing("start a process supervisor")?;
                wire::send(&launched.1, &order, &files).doing("hand a command to its supervisor")?;
                launched
            }
        };
        Ok((Self { supervisor: Some(supervisor), exit: None }, Pipes { stdin, stdout, stderr }))
    }

    /// How the process ended, if it does within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Result<Option<Exit>> {
        if let Some((_, socket)) = &self.supervisor
            && ready(&mut [PollFd::new(socket, PollFlags::IN)], patience)?
        {
            self.exit = Some(wire::receive(socket).doing("hear from a command's supervisor, which was killed")?.0);
            lock(&IDLE).extend(self.supervisor.take());
        }
        Ok(self.exit.clone())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some((mut supervisor, socket)) = self.supervisor.take() {
            // Hanging up is the order to end everything, exactly as when `pipe` dies.
            let _ = (socket.shutdown(Shutdown::Write), supervisor.wait());
        }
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
    pub(super) fn new(process: Process, pipes: Pipes, input: Vec<u8>, cancel: Cancel) -> Result<Self> {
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

    pub(super) fn listening(self) -> Self {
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
        files.extend(self.process.supervisor.iter().map(|(_, socket)| PollFd::new(socket, PollFlags::IN)));
        ready(&mut files, patience).map(drop)
    }
}
