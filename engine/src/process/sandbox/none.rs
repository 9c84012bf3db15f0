//! Systems without Landlock.

use std::io;
use std::process::{Child, Command};

use super::Policy;

const REASON: &str = "the sandbox needs Linux's Landlock, which this system lacks";

/// Why commands cannot be contained here.
pub fn unavailable() -> Option<&'static str> {
    Some(REASON)
}

#[derive(Default)]
pub struct Confiner {}

impl Confiner {
    pub fn spawn(&mut self, _: &Policy, _: &mut Command) -> io::Result<Child> {
        Err(io::Error::other(REASON))
    }
}
