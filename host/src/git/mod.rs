//! Reading the user's repository, adding branches to it, and making the `.git` that a workspace gets.

pub(crate) mod base;
mod branch;
pub(crate) mod command;
pub(crate) mod filters;
pub(crate) mod history;
pub(crate) mod ignores;
pub(crate) mod partial;
mod pull_request;
pub(crate) mod template;

pub use base::{Base, leaves_out};
pub use branch::Repository;
pub use command::Git;
pub use history::{resolve_commit, snapshot_at};
pub use ignores::Ignores;
pub use pull_request::Forge;
