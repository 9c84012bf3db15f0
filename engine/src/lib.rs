//! Internal to `pipe-harness`, with no stable API: the harness file, the pipe, workspaces, processes and the record.

pub mod agent;
pub mod blobs;
pub mod block;
pub mod cancel;
pub mod checks;
pub mod criteria;
mod error;
pub mod gate;
pub mod harness;
pub mod memory;
pub mod pipe;
pub mod process;
pub mod progress;
pub mod record;
mod room;
pub mod run;
pub mod secrets;
pub mod summary;
pub mod tasks;
pub mod text;
pub mod time;
pub mod understanding;
pub mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Context, Error, Halt, Result};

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
