//! Workspaces: where agents and gates work, and how their changes are found.

mod tree;

pub use tree::{Change, Entry, Mode, Patch, RelPath};
