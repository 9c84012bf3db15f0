use std::fmt;

/// Why something could not be done. A run that fails is no error: its [`Status`](crate::Status) says so.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The call or the harness is wrong. The text says where, and what to do.
    Input(String),
    /// This machine failed.
    Machine(String),
    /// An artifact was not applied, and nothing was changed.
    Refused(String),
}

/// Not a `From`, which would put the engine's type into the API.
pub fn outward(error: pipe_host::Error) -> Error {
    match error {
        pipe_host::Error::Input(message) => Error::Input(message),
        other => Error::Machine(other.to_string()),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Input(message) | Self::Machine(message) | Self::Refused(message)) = self;
        formatter.write_str(message)
    }
}

impl std::error::Error for Error {}
