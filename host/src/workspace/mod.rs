//! Workspaces: where agents and gates work, and how their changes are found.
//!
//! A [`Pool`] leases a [`Workspace`], which checks a tree out for the agent and scans it for a patch. Then it checks
//! that patch out for the gates.

mod adapt;
mod caches;
mod checkout;
mod ignored;
mod keep;
mod leased;
pub(crate) mod mirror;
mod missing;
mod pool;
mod scan;
mod setup;
pub(crate) mod storage;
#[cfg(test)]
mod tests;
mod worker_dir;

pub use leased::{Side, Workspace};
pub use pool::{Pool, Recipe, relative_paths};
pub use setup::{Setup, SetupError, SetupFailure};
pub use storage::{cache_dir, collect_garbage, garbage};
pub use worker_dir::WorkerDir;
