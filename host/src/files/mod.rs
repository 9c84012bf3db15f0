//! Files as values, and on disk. A [`snapshot`] turns a folder into a [`Tree`], a [`Patch`] is the difference between two
//! trees, and [`apply`] puts one into a folder.

mod apply;
pub(crate) mod apply_journal;
pub(crate) mod blobs;
pub mod conventions;
mod diff;
pub(crate) mod disk;
pub(crate) mod globs;
mod hunks;
pub mod lines;
mod merge;
pub(crate) mod snapshot;
pub(crate) mod stat_cache;
pub mod tree;

pub use apply::{Applied, apply};
pub use apply_journal::recover_apply;
pub use blobs::{Blobs, Hash, LARGEST_TEXT, MemoryBlobs};
pub use conventions::{configures_runner, is_test};
pub use diff::{changed_lines, diff, visit_hunks};
pub use disk::{copy_file, make_private, overwrite, real_path, remove};
pub use globs::Globs;
pub use merge::{merge, rebase};
pub use snapshot::snapshot;
pub use tree::{Change, Entry, Mode, Patch, RelPath, Tree};
