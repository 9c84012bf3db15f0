//! Internal to `pipe-harness`, with no stable API: the nine blocks and custom ones.

mod composition;
pub mod constraints;
pub mod context;
mod custom;
mod dag;
mod gates;
pub mod history;
mod human;
mod phoenix;
mod seed;
#[cfg(test)]
mod testing;
pub mod wiki;

use pipe_engine::block::{BlockKind, Offer};
use pipe_engine::config::ConfigError;
use pipe_host::files::Globs;

pub use context::{INSTRUCTION_FILES, SKILL_FOLDERS};

/// Every key under `blocks`, in the order in which they brief the agent.
pub fn kinds() -> Vec<BlockKind> {
    vec![
        seed::kind(),
        context::kind(),
        constraints::kind(),
        phoenix::kind(),
        wiki::kind(),
        history::kind(),
        gates::kind(),
        human::kind(),
        composition::kind(),
        custom::kind(),
    ]
}

/// Offers the search a setting that is true or false, with the value in effect first.
fn switch(key: &str, now: bool) -> Offer {
    Offer::beside(key, now, [!now])
}

/// The patterns under `key`.
fn globs(patterns: &[String], key: &str) -> Result<Globs, ConfigError> {
    Globs::new(patterns).map_err(|cause| ConfigError::at(key, cause))
}

/// Refuses a blank command under `key`.
fn not_blank(line: &str, key: &str) -> Result<(), ConfigError> {
    if line.trim().is_empty() {
        Err(ConfigError::at(key, format!("`{key}` is empty; expected a command")))
    } else {
        Ok(())
    }
}
