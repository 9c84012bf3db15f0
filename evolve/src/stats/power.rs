//! How likely a proof is. These are normal approximations, which a test checks against the real thing.

use statrs::distribution::{ContinuousCDF, Normal};

use super::estimates::log_ratio;
use super::sequential::{CLIP, Design, PASS_WEIGHT, Pair, SAFE, SPEND_HANDICAP};

/// Plans are for this chance of proving a gain that is real.
const POWER: f64 = 0.8;
/// The standard errors that looking early and giving up early cost.
const COST_OF_LOOKS: f64 = 0.3;
/// The typical noise counts as this many pairs of the user's own.
const FIRMNESS: f64 = 5.0;

/// With fewer groups than this, the test cannot reach `alpha` even if the challenger wins every pair.
pub fn fewest_groups(alpha: f64) -> usize {
    (-alpha.log2()).ceil().max(1.0) as usize
}

/// How much two runs of one task differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    /// The standard deviation of the log ratio of their spend.
    pub spend: f64,
    /// The chance that one passes and the other fails.
    pub disagreement: f64,
    pub failure_rate: f64,
}

impl Noise {
    /// That of coding agents on SWE-bench.
    pub const TYPICAL: Self = Self { spend: 0.5, disagreement: 0.1, failure_rate: 0.25 };

    /// That of `pairs`, drawn toward the typical where they are few.
    pub fn of(pairs: &[Pair]) -> Self {
        let count = pairs.len() as f64;
        let pooled = |typical: f64, of: &dyn Fn(&Pair) -> f64| {
            (FIRMNESS * typical + pairs.iter().map(of).sum::<f64>()) / (FIRMNESS + count)
        };
        let saved = |pair: &Pair| log_ratio(pair.spent).clamp(-CLIP, CLIP);
        let mean = pairs.iter().map(saved).sum::<f64>() / count.max(1.0);
        let Self { spend, disagreement, failure_rate } = Self::TYPICAL;
        Self {
            spend: pooled(spend * spend, &|pair| (saved(pair) - mean).powi(2)).sqrt(),
            disagreement: pooled(disagreement, &|pair| f64::from(pair.passed[0] != pair.passed[1])),
            failure_rate: pooled(failure_rate, &|pair| f64::from(!pair.passed[0])),
        }
    }

    /// The chance of a proof on `groups` tasks, where the challenger saves the share `saving` and passes `points` more.
    pub fn power(self, design: &Design, groups: usize, saving: f64, points: f64) -> f64 {
        let (pairs, normal) = (design.pairs as f64, Normal::standard());
        let groups = groups.min(design.pairs);
        if groups < fewest_groups(design.alpha) {
            return 0.0;
        }
        let repeats = pairs / groups as f64;
        // Passes that the challenger gains are mostly further disagreements.
        let of_passes =
            self.disagreement * (1.0 - points.max(0.0) / self.failure_rate).max(0.0) + points.abs() - points * points;
        let (saved, of_spend) =
            if design.passes_only { (0.0, 0.0) } else { ((-(-saving).ln_1p()).min(CLIP), self.spend.powi(2)) };
        let critical = -normal.inverse_cdf(design.alpha) + COST_OF_LOOKS;
        // The statistic's scale takes in the effect too, which makes it steadier than a normal one.
        let reaches = |mean: f64, variance: f64, bar: f64| {
            let (scale, noise) = ((variance + repeats * mean * mean).sqrt(), variance.sqrt());
            if scale == 0.0 { 0.0 } else { normal.cdf((mean * pairs.sqrt() - bar * scale) / noise.max(1e-6)) }
        };
        let together = reaches(saved + PASS_WEIGHT * points, of_spend + PASS_WEIGHT.powi(2) * of_passes, critical);
        let is_ahead = together.max(reaches(saved, of_spend, critical + SPEND_HANDICAP / 2.0));
        let drop = design.max_pass_drop;
        let scale = of_passes.max(drop * (1.0 - drop) * repeats).sqrt();
        let is_safe = normal.cdf(((points + drop) * pairs.sqrt() - SAFE * scale) / of_passes.sqrt().max(1e-6));
        if drop >= 1.0 {
            is_ahead
        } else if points > 0.0 {
            is_ahead.min(is_safe)
        } else {
            is_ahead * is_safe
        }
    }

    /// The smallest saving of spend that is proven four times in five, where both sides pass alike.
    pub fn smallest_saving(self, design: &Design, groups: usize) -> Option<f64> {
        hundredths().find(|saving| self.power(design, groups, *saving, 0.0) >= POWER)
    }

    /// The same for a rise in the pass rate, where both sides spend alike.
    pub fn smallest_pass_gain(self, design: &Design, groups: usize) -> Option<f64> {
        hundredths().find(|points| self.power(design, groups, 0.0, *points) >= POWER)
    }

    /// The pairs, each on a task of its own, that prove this difference four times in five. `None` past 100,000.
    pub fn pairs_needed(self, design: &Design, saving: f64, points: f64) -> Option<usize> {
        let mut sizes =
            std::iter::successors(Some(5), |pairs| Some(pairs + (pairs / 100 + 1) * 5)).take_while(|it| *it <= 100_000);
        sizes.find(|&pairs| self.power(&Design { pairs, ..*design }, pairs, saving, points) >= POWER)
    }
}

fn hundredths() -> impl Iterator<Item = f64> {
    (1..100).map(|step| f64::from(step) / 100.0)
}
