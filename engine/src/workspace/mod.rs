//! Workspaces: where agents and gates work, and how their changes are found.
//!
//! A [`snapshot`] turns the project into a [`Tree`]. A [`Pool`] leases a [`Workspace`], which lays that tree out for
//! the agent and scans it for a [`Patch`]. The workspace lays that patch out for the gates,
//! and [`apply`] puts it into the project.

mod adapt;
mod apply;
mod base;
mod caches;
pub(crate) mod conventions;
mod diff;
mod disk;
mod filters;
mod git;
mod globs;
mod history;
mod ignored;
mod ignores;
mod index;
mod journal;
mod keep;
mod lay;
pub(crate) mod lines;
mod merge;
mod mirror;
mod missing;
mod partial;
mod pool;
mod room;
mod scan;
mod setup;
mod slot;
mod snapshot;
mod storage;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod tree;

pub use apply::{Applied, apply};
pub use base::{Base, leaves_out};
pub use conventions::{configures_runner, is_test};
pub use diff::{changed_lines, diff};
pub use disk::{copy_file, make_private, remove};
pub use git::Git;
pub use globs::Globs;
pub use history::{resolve_commit, snapshot_at};
pub use ignores::Ignores;
pub use journal::recover_apply;
pub use merge::merge;
pub use pool::{Pool, Recipe, relative_paths};
pub(crate) use room::Room;
pub use setup::{Setup, SetupFailure};
pub use slot::{Side, Workspace};
pub use snapshot::snapshot;
pub use storage::{cache_dir, collect_garbage, garbage};
pub use tree::{Change, Entry, Mode, Patch, RelPath, Tree};
