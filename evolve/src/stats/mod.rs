//! Decides from paired trials whether a gain is real, and says how many pairs that takes. Pure, like the search.

mod compare;
mod power;
#[cfg(test)]
mod tests;

pub use compare::{Comparison, Pair, Score, compare};
pub use pipe_engine::text::GAIN_FLOOR;
pub use power::{Noise, fewest_groups};

/// The share of false proofs that is accepted.
pub const ALPHA: f64 = 0.05;

/// The level for the `look`-th study, counted from 1, that is tested on the same held-out tasks.
pub fn alpha_for_look(look: u32) -> f64 {
    ALPHA / f64::from(look.max(1)).powi(2)
}

/// Holm's correction for asking several questions at once. Compare each result, in the order given, with the level.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&left, &right| p_values[left].total_cmp(&p_values[right]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut highest: f64 = 0.0;
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max((p_values[index] * (p_values.len() - rank) as f64).min(1.0));
        adjusted[index] = highest;
    }
    adjusted
}

/// Repeats of a task are averaged, so more pairs of it than this add little.
pub(crate) const MOST_REPEATS: usize = 3;
