//! Decides from paired trials whether a gain is real, and says how many pairs that takes. Pure, like the search.

mod compare;
mod power;
#[cfg(test)]
mod tests;

pub use pipe_engine::summary::holm;
pub use pipe_host::text::GAIN_FLOOR;

pub use compare::{Comparison, Pair, Score, compare};
pub use power::{Noise, fewest_groups};

/// The share of false proofs that is accepted.
pub const ALPHA: f64 = 0.05;

/// The level for the `look`-th study, counted from 1, that is tested on the same held-out tasks.
pub fn alpha_for_look(look: u32) -> f64 {
    ALPHA / f64::from(look.max(1)).powi(2)
}

/// Repeats of a task are averaged, so more pairs of it than this add little.
pub(crate) const MOST_REPEATS: usize = 3;
