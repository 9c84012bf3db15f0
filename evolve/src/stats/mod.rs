//! Decides from paired trials whether a gain is real, and says how many pairs that takes. Pure, like the search.

mod estimates;
mod flips;
mod power;
mod sequential;
#[cfg(test)]
mod tests;

pub use estimates::Saving;
pub use pipe_host::text::GAIN_FLOOR;
pub use power::{Noise, fewest_groups};
pub use sequential::{ComparisonVerdict, Design, Pair, SequentialTest};

/// The share of false proofs that is accepted.
pub const ALPHA: f64 = 0.05;

/// The level for the `look`-th study, counted from 1, that is tested on the same held-out tasks.
pub fn alpha_for_look(look: u32) -> f64 {
    if look <= 2 { ALPHA } else { ALPHA / 2.0 }
}

/// Repeats of a task count together, so more pairs of it than this add little.
const MOST_REPEATS: usize = 3;

/// Up to `wanted` pairs, in whole rounds of the groups: a part of a round makes the evidence on passes weaker.
pub fn most_pairs(wanted: usize, groups: usize, tasks: usize) -> usize {
    let pairs = wanted.min(tasks * MOST_REPEATS);
    if pairs > groups { pairs - pairs % groups } else { pairs }
}
