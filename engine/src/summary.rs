//! What several runs add up to.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::agent::Usage;
use crate::record::{Report, Status};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    pub runs: usize,
    pub verified: usize,
    /// Those that say something about the harness: verified, rejected, without evidence, or stopped at a limit.
    pub judged: usize,
    /// Medians over the verified runs.
    pub ttq_s: Option<f64>,
    pub tta_s: Option<f64>,
    pub ttu_s: Option<f64>,
    pub usage: Usage,
}

impl Summary {
    pub fn of<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Self {
        let reports: Vec<&Report> = reports.into_iter().collect();
        let verified: Vec<&Report> =
            reports.iter().copied().filter(|report| report.status == Status::Verified).collect();
        let median_of = |time: fn(&Report) -> Option<f64>| median(verified.iter().copied().filter_map(time));
        Self {
            runs: reports.len(),
            verified: verified.len(),
            judged: reports
                .iter()
                .filter(|it| {
                    it.lacks_evidence() || matches!(it.status, Status::Verified | Status::Rejected | Status::Stopped)
                })
                .count(),
            ttq_s: median_of(|report| report.ttq_s),
            tta_s: median_of(|report| report.tta_s),
            ttu_s: median_of(|report| report.ttu_s),
            usage: reports.iter().map(|report| report.usage).sum(),
        }
    }

    pub fn pass_rate(&self) -> Option<f64> {
        (self.judged > 0).then(|| self.verified as f64 / self.judged as f64)
    }

    /// Wilson's 95% interval of the pass rate.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let (rate, runs, z) = (self.pass_rate()?, self.judged as f64, Normal::standard().inverse_cdf(0.975));
        let (centre, scale) = (rate + z * z / (2.0 * runs), 1.0 + z * z / runs);
        let reach = z * (rate * (1.0 - rate) / runs + z * z / (4.0 * runs * runs)).sqrt();
        Some((((centre - reach) / scale).max(0.0), ((centre + reach) / scale).min(1.0)))
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        // scipy.stats.binomtest(k, n).proportion_ci(method="wilson")
        for (verified, judged, low, high) in [(8, 10, 0.4902, 0.9433), (0, 5, 0.0, 0.4345), (200, 200, 0.9812, 1.0)] {
            let interval = Summary { verified, judged, ..Summary::default() }.interval().unwrap();
            assert!((interval.0 - low).abs() < 1e-4 && (interval.1 - high).abs() < 1e-4, "{interval:?}");
        }
        assert_eq!(Summary::default().interval(), None);
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!((median([4.0, 1.0, 2.0, 9.0]), median([3.0]), median([])), (Some(3.0), Some(3.0), None));
    }
}
