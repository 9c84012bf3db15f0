//! The agent CLIs, through the binary: with scripts in their place, and as `.ci/agents.sh` installs them.

#![allow(clippy::unwrap_used)]

#[cfg(target_os = "linux")]
mod accounts;
#[cfg(target_os = "linux")]
mod real;
#[path = "../rig/mod.rs"]
mod rig;
mod stand_in;
#[cfg(target_os = "linux")]
mod user;
