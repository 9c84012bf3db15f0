//! What holds after a kill, on a full disk and in a read-only folder. `.ci/faults.sh` runs all of it.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod busy;
mod disks;
mod kills;
mod mounts;
#[path = "../rig/mod.rs"]
mod rig;
mod sabotage;
mod scenes;
mod state;
#[path = "../studied/mod.rs"]
mod studied;
mod tracer;
mod vanishing;
