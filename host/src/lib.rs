//! Internal to `pipe-harness`, with no stable API: processes, the sandbox, file trees, git and workspaces.
//!
//! It knows this machine, and nothing of harnesses.

pub mod cancel;
pub mod disk_space;
mod error;
pub mod files;
pub mod git;
pub mod process;
mod refusal;
pub mod sandbox;
pub mod secrets;
pub mod text;
pub mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Context, Error, Halt, Result};
pub use refusal::{OrRefused, Refusable};

/// Locks a mutex whose data stays sound though another thread panicked.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Who is at the keyboard, for provenance.
pub fn user_name() -> String {
    let named =
        ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
