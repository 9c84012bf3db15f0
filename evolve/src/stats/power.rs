//! How many pairs a proof takes.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::search::Objective;

/// Plans are for this chance of proving a gain that is real.
const POWER: f64 = 0.8;

/// With fewer groups than this, the test cannot reach `alpha` even if the challenger wins every pair.
pub fn fewest_groups(alpha: f64) -> usize {
    (-alpha.log2()).ceil().max(1.0) as usize
}

/// How much the difference within a pair varies from pair to pair.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    objective: Objective,
    /// A standard deviation: of log loss, or of failures as a multiple of the incumbent's share of them.
    spread: f64,
}

impl Noise {
    /// A guess for before any pair has run: that of an agent whose trials of one task often end differently.
    pub fn typical(objective: Objective) -> Self {
        Self { objective, spread: if objective == Objective::Pass { 1.2 } else { 1.4 } }
    }

    pub(super) fn measured(objective: Objective, losses: &[[f64; 2]], pairs: usize) -> Self {
        let groups = losses.len() as f64;
        let mean = |side: usize| losses.iter().map(|sides| sides[side]).sum::<f64>() / groups;
        let saved = mean(0) - mean(1);
        let squares: f64 = losses.iter().map(|[before, after]| (before - after - saved).powi(2)).sum();
        let unit = if objective == Objective::Pass { mean(0) } else { 1.0 };
        let spread = (squares / (groups - 1.0) * pairs as f64 / groups).sqrt() / unit;
        if spread.is_finite() { Self { objective, spread } } else { Self::typical(objective) }
    }

    /// The pairs that prove a true gain of this size four times in five. `None` for a gain of zero or less.
    pub fn pairs_needed(self, gain: f64, alpha: f64) -> Option<usize> {
        let effect = if self.objective == Objective::Pass { gain } else { -(1.0 - gain.min(1.0)).ln() };
        let (distance, extra) = margins(alpha);
        let pairs = ((distance * self.spread / effect).powi(2) + extra).ceil();
        (gain > 0.0).then(|| (pairs as usize).max(fewest_groups(alpha)))
    }

    /// The smallest true gain that this many pairs prove four times in five. `None` if they can prove none.
    pub fn smallest_provable_gain(self, pairs: usize, alpha: f64) -> Option<f64> {
        let (distance, extra) = margins(alpha);
        let effect = distance * self.spread / (pairs as f64 - extra).sqrt();
        let gain = if self.objective == Objective::Pass { effect } else { 1.0 - (-effect).exp() };
        (pairs >= fewest_groups(alpha) && gain <= 1.0).then_some(gain)
    }
}

/// The standard errors between no gain and a provable one, and the pairs that an unknown spread costs (Guenther, 1981).
fn margins(alpha: f64) -> (f64, f64) {
    let quantile = |share: f64| Normal::standard().inverse_cdf(share);
    let critical = -quantile(if alpha > 0.0 { alpha.min(0.5) } else { f64::MIN_POSITIVE });
    (critical + quantile(POWER), critical * critical / 2.0)
}
