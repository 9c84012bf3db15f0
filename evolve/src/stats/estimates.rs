//! Means of paired differences, and their intervals.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::GAIN_FLOOR;
use crate::search::FREE_SHARE;

/// The share of something that the challenger saves on a typical task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    pub gain: f64,
    pub interval: [f64; 2],
}

/// ln(incumbent / challenger). A side that spent nothing counts as a small share of the other.
pub(super) fn log_ratio([incumbent, challenger]: [f64; 2]) -> f64 {
    if incumbent == challenger {
        return 0.0;
    }
    let or_free = |own: f64, other: f64| if own > 0.0 { own } else { FREE_SHARE * other };
    (or_free(incumbent, challenger) / or_free(challenger, incumbent)).ln()
}

/// For each group, the sum of its pairs' differences and their number.
#[derive(Debug, Clone, Default)]
pub(super) struct Sums(Vec<(f64, f64)>);

impl Sums {
    pub fn add(&mut self, group: usize, difference: f64) {
        self.0.resize(self.0.len().max(group + 1), (0.0, 0.0));
        self.0[group].0 += difference;
        self.0[group].1 += 1.0;
    }

    pub fn groups(&self) -> usize {
        self.0.iter().filter(|(_, count)| *count > 0.0).count()
    }

    pub fn pairs(&self) -> f64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|(sum, _)| sum).sum()
    }

    pub fn mean(&self) -> f64 {
        self.total() / self.pairs().max(1.0)
    }

    /// The sum of the groups' squared distances from what `mean` would give them.
    pub fn squares_about(&self, mean: f64) -> f64 {
        self.0.iter().map(|(sum, count)| (sum - count * mean).powi(2)).sum()
    }

    /// Half the width of the mean's interval, each end of which is wrong with the chance `level`.
    pub fn margin(&self, level: f64) -> f64 {
        let groups = self.groups() as f64;
        let Ok(student) = StudentsT::new(0.0, 1.0, groups - 1.0) else { return f64::INFINITY };
        -student.inverse_cdf(level) * (self.squares_about(self.mean()) * groups / (groups - 1.0)).sqrt() / self.pairs()
    }

    /// For sums of log ratios.
    pub fn saving(&self, level: f64) -> Saving {
        let share = |log: f64| if log.abs() < 1e-12 { 0.0 } else { (-(-log).exp_m1()).max(GAIN_FLOOR) };
        let (mean, margin) = (self.mean(), self.margin(level));
        Saving { gain: share(mean), interval: [mean - margin, mean + margin].map(share) }
    }

    /// For sums of passes: by how many standard errors their mean is above `difference`.
    ///
    /// The variance is at least what that difference would bring if it lay in whole tasks. So repeats of a task cannot
    /// show that other tasks are safe.
    pub fn distance_above(&self, difference: f64) -> f64 {
        let share = difference.abs().min(1.0);
        let least = share * (1.0 - share) * self.0.iter().map(|(_, count)| count * count).sum::<f64>();
        let distance = (self.total() - difference * self.pairs()) / self.squares_about(self.mean()).max(least).sqrt();
        if distance.is_nan() { 0.0 } else { distance }
    }

    /// The differences in passes that lie within `bound` standard errors.
    pub fn pass_interval(&self, bound: f64) -> [f64; 2] {
        let all = (-1000..=1000).map(|step| f64::from(step) / 1000.0);
        let near = all.filter(|difference| self.distance_above(*difference).abs() < bound);
        near.fold([self.mean(); 2], |[low, high], difference| [low.min(difference), high.max(difference)])
    }
}
