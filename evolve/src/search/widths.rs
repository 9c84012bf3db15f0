//! The prior of a regression, whose widths are learned from the trials by MacKay's updates.

use super::terms::{Group, Kind, Terms};

/// A starting width counts as this many well-measured terms.
const FIRMNESS: f64 = 4.0;

/// Standard deviations to start from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Start {
    pub switch: f64,
    pub task: f64,
    /// Mean and standard deviation.
    pub intercept: (f64, f64),
    /// Of the two columns that follow the candidate's terms, and describe the trial instead.
    pub covariates: [f64; 2],
    /// Converts a caller's prior on log loss to this regression's scale.
    pub per_log_loss: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Widths {
    pub means: Vec<f64>,
    start: Start,
    /// A variance for each [`Kind`].
    kinds: [f64; 4],
    /// Each group's variance as a multiple of its kind's. This gives heavy tails: a few terms may matter a lot.
    groups: Vec<(Group, f64)>,
    task: f64,
}

impl Start {
    fn variance(&self, kind: Kind) -> f64 {
        let share = match kind {
            Kind::Switch => 1.0,
            Kind::Setting => 0.5,
            Kind::Pair => 0.3,
            Kind::Unit => 0.45,
        };
        (share * self.switch).powi(2)
    }
}

impl Widths {
    const KINDS: [Kind; 4] = [Kind::Switch, Kind::Setting, Kind::Pair, Kind::Unit];

    pub fn new(terms: &Terms, start: Start) -> Self {
        let mut means: Vec<f64> = terms.prior.iter().map(|prior| prior * start.per_log_loss).collect();
        means[0] = start.intercept.0;
        means.extend([0.0; 2]);
        let groups = terms.groups.iter().map(|group| (group.clone(), 1.0)).collect();
        Self { means, start, kinds: Self::KINDS.map(|kind| start.variance(kind)), groups, task: start.task.powi(2) }
    }

    pub fn task_variance(&self) -> f64 {
        self.task
    }

    /// The prior variance of each column.
    pub fn variances(&self) -> Vec<f64> {
        let mut variances = vec![self.start.intercept.1.powi(2)];
        for (group, multiple) in &self.groups {
            variances.extend(group.columns.clone().map(|_| multiple * self.kinds[group.kind as usize]));
        }
        variances.extend(self.start.covariates.map(|width| width * width));
        variances
    }

    /// `determined` is the share of each weight's prior variance that the trials have removed.
    pub fn learn(&mut self, weights: &[f64], determined: &[f64]) {
        let (mut kind_squares, mut kind_counts) = ([0.0; 4], [0.0; 4]);
        for (group, multiple) in &mut self.groups {
            let kind = group.kind as usize;
            let squares: f64 = group.columns.clone().map(|column| (weights[column] - self.means[column]).powi(2)).sum();
            let count: f64 = determined[group.columns.clone()].iter().sum();
            *multiple = pooled(1.0, FIRMNESS, squares / self.kinds[kind], count);
            kind_squares[kind] += squares / *multiple;
            kind_counts[kind] += count;
        }
        self.kinds = Self::KINDS.map(|kind| {
            pooled(self.start.variance(kind), FIRMNESS, kind_squares[kind as usize], kind_counts[kind as usize])
        });
    }

    pub fn learn_tasks(&mut self, squares: f64, determined: f64) {
        self.task = pooled(self.start.task.powi(2), FIRMNESS, squares, determined);
    }
}

/// A variance from a guess that is worth `firmness` observations, and `count` real ones with this sum of squares.
pub(super) fn pooled(guess: f64, firmness: f64, squares: f64, count: f64) -> f64 {
    (firmness * guess + squares) / (firmness + count)
}
