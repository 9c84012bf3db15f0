//! Exit codes.

use pipe_engine::record::{Report, Status};
use pipe_host::{Error, Halt};

/// How a command ended: with an exit code, or with something to complain of.
pub type Ended = Result<u8, Halt>;

pub const OK: u8 = 0;
pub const REFUSED: u8 = 1;
const BAD_INPUT: u8 = 2;
pub const ERROR: u8 = 3;
pub const WAITING: u8 = 4;
const UNVERIFIED: u8 = 5;
pub const INTERRUPTED: u8 = 130;

pub fn of_run(report: &Report) -> u8 {
    match report.status {
        Status::Verified if report.applied == Some(false) || report.undelivered.is_some() => REFUSED,
        Status::Verified | Status::Skipped => OK,
        Status::Rejected | Status::Stopped => REFUSED,
        Status::Error => ERROR,
        Status::Waiting => WAITING,
        Status::Unverified => UNVERIFIED,
        Status::Interrupted | Status::Running => INTERRUPTED,
    }
}

pub fn of_halt(halt: &Halt) -> u8 {
    match halt {
        Halt::Error(Error::Input(_)) => BAD_INPUT,
        Halt::Error(_) => ERROR,
        Halt::Stopped(_) => REFUSED,
        Halt::Waiting(_) => WAITING,
        Halt::Interrupted => INTERRUPTED,
    }
}

/// The code of several runs together.
pub fn worst(codes: impl IntoIterator<Item = u8>) -> u8 {
    let codes: Vec<u8> = codes.into_iter().collect();
    [INTERRUPTED, ERROR, BAD_INPUT, REFUSED, WAITING, UNVERIFIED]
        .into_iter()
        .find(|code| codes.contains(code))
        .unwrap_or(OK)
}
