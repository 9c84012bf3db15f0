//! Whether later values differ from earlier ones. Real runs are not randomised, so this is a hint and never a proof.

use pipe_engine::summary::median;
use serde::Serialize;

/// With fewer values than this on either side, nothing is told.
pub(super) const FEWEST: usize = 5;
/// In standard deviations: chance passes it about once in forty.
const CLEAR: f64 = 1.96;
/// Medians that differ by a smaller factor are not worth a word.
const MATERIAL: f64 = 1.2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trend {
    Rising,
    Falling,
    Steady,
    /// There are too few runs.
    Unknown,
}

impl Trend {
    /// Of amounts, such as times.
    pub(super) fn of(earlier: &[f64], later: &[f64]) -> Self {
        let [before, after] = [earlier, later].map(|values| median(values.iter().copied()).unwrap_or(0.0));
        match Self::of_ranks(earlier, later) {
            Self::Rising | Self::Falling if before.max(after) < MATERIAL * before.min(after) => Self::Steady,
            trend => trend,
        }
    }

    /// Of how often something holds.
    pub(super) fn of_shares(earlier: &[bool], later: &[bool]) -> Self {
        let [earlier, later] = [earlier, later].map(|all| Vec::from_iter(all.iter().copied().map(f64::from)));
        Self::of_ranks(&earlier, &later)
    }

    fn of_ranks(earlier: &[f64], later: &[f64]) -> Self {
        match rank_score(earlier, later) {
            _ if earlier.len().min(later.len()) < FEWEST => Self::Unknown,
            score if score > CLEAR => Self::Rising,
            score if score < -CLEAR => Self::Falling,
            _ => Self::Steady,
        }
    }
}

/// Mann and Whitney's statistic as a standard score, allowing for ties. No number where all are the same.
fn rank_score(earlier: &[f64], later: &[f64]) -> f64 {
    let all = || earlier.iter().chain(later);
    let lead = |value: &f64| all().map(|other| f64::from(value.total_cmp(other) as i8)).sum::<f64>();
    let (before, after) = (earlier.len() as f64, later.len() as f64);
    let spread = all().map(|value| lead(value).powi(2)).sum::<f64>();
    later.iter().map(lead).sum::<f64>() / (before * after * spread / ((before + after) * (before + after - 1.0))).sqrt()
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_score_without_ties_is_the_textbook_one() {
        // U is 25, with a mean of 12.5 and a variance of 5 * 5 * 11 / 12.
        let score = rank_score(&[1.0, 2.0, 3.0, 4.0, 5.0], &[6.0, 7.0, 8.0, 9.0, 10.0]);
        assert!((score - 12.5 / (275.0_f64 / 12.0).sqrt()).abs() < 1e-12);
    }

    #[test]
    fn a_trend_needs_enough_runs_and_a_change_that_matters() {
        let later = [&[20.0; 5][..], &[5.0; 5], &[10.5; 5], &[10.0; 5], &[20.0; 4]];
        let expected = [Trend::Rising, Trend::Falling, Trend::Steady, Trend::Steady, Trend::Unknown];
        assert_eq!(later.map(|later| Trend::of(&[10.0; 5], later)), expected);
    }

    #[test]
    fn noise_is_seldom_taken_for_a_trend() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut draw = || Vec::from_iter((0..20).map(|_| rng.random_bool(0.7)));
        let alarms = (0..1000).filter(|_| Trend::of_shares(&draw(), &draw()) == Trend::Falling).count();
        assert!((5..50).contains(&alarms), "{alarms}");
    }
}
