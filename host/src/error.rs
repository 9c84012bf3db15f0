//! What can go wrong, sorted by whom it concerns.

use std::fmt::{self, Display};
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, in words for the person who has to mend it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The call, the harness or a task is wrong.
    Input(String),
    /// The agent, its provider or this machine failed. It says nothing about the harness.
    Machine(String),
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(message.into())
    }

    pub fn machine(message: impl Into<String>) -> Self {
        Self::Machine(message.into())
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Input(message) | Self::Machine(message)) = self;
        formatter.write_str(message)
    }
}

impl std::error::Error for Error {}

/// Turns a failure of the machine into an [`Error`] that says what was being done.
pub trait Context<T> {
    /// "cannot {action}: {cause}"
    fn doing(self, action: &str) -> Result<T>;
    /// "cannot {verb} {path}: {cause}"
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn doing(self, action: &str) -> Result<T> {
        self.map_err(|cause| Error::Machine(format!("cannot {action}: {cause}")))
    }

    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Machine(format!("cannot {verb} {}: {cause}", path.display())))
    }
}

/// Why a run cannot go on to a verdict.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    /// An [`Error::Machine`] also ends the batch or study around the run.
    Error(Error),
    /// A limit, or `pipe stop`.
    Stopped(String),
    /// Ctrl-C or a termination signal.
    Interrupted,
    /// A person has to decide.
    Waiting(String),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Display for Halt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => error.fmt(formatter),
            Self::Stopped(reason) | Self::Waiting(reason) => formatter.write_str(reason),
            Self::Interrupted => formatter.write_str("interrupted"),
        }
    }
}
