//! Reading the user's repository, and making the `.git` that a workspace gets.

pub(crate) mod base;
pub(crate) mod command;
pub(crate) mod filters;
pub(crate) mod history;
pub(crate) mod ignores;
pub(crate) mod partial;
pub(crate) mod template;

pub use base::{Base, leaves_out};
pub use command::Git;
pub use history::{resolve_commit, snapshot_at};
pub use ignores::Ignores;
