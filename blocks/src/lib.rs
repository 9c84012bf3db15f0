//! Internal to `pipe-harness`, with no stable API: the nine blocks and custom ones.

pub mod composition;
pub mod constraints;
pub mod context;
pub mod custom;
mod dag;
pub mod gates;
pub mod history;
pub mod human;
pub mod phoenix;
pub mod seed;
#[cfg(test)]
mod testing;
pub mod wiki;

use pipe_engine::block::{BlockKind, Offer};
use pipe_engine::harness::Fault;
use pipe_engine::workspace::Globs;

/// Every key under `blocks`, in the order in which they brief the agent.
pub fn kinds() -> Vec<BlockKind> {
    let kinds: [Option<BlockKind>; 10] = [
        seed::kind().into(),
        context::kind().into(),
        constraints::kind().into(),
        phoenix::kind().into(),
        wiki::kind().into(),
        history::kind().into(),
        gates::kind().into(),
        human::kind().into(),
        composition::kind().into(),
        custom::kind().into(),
    ];
    kinds.into_iter().flatten().collect()
}

/// Offers the search a setting that is true or false, with the value in effect first.
fn switch(key: &str, now: bool) -> Offer {
    Offer { key: key.to_owned(), values: vec![now.into(), (!now).into()] }
}

/// The patterns under `key`.
fn globs(patterns: &[String], key: &str) -> Result<Globs, Fault> {
    Globs::new(patterns).map_err(|cause| Fault::at(key, cause))
}

/// Refuses a blank command under `key`.
fn not_blank(line: &str, key: &str) -> Result<(), Fault> {
    if line.trim().is_empty() { Err(Fault::at(key, format!("`{key}` is empty; expected a command"))) } else { Ok(()) }
}
