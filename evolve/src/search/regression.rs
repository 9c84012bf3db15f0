//! A Bayesian regression with an intercept for each task, by Laplace's approximation.
//!
//! The task intercepts are eliminated before each solve, so a fit is linear in the number of tasks.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::FREE_SHARE;
use super::terms::{Sparse, dot};
use super::widths::{Widths, pooled};

/// The most that one Newton step may move a logit. Undamped steps diverge on separable data.
const LONGEST_STEP: f64 = 1.5;
/// The spread of log cost between like trials, assumed until trials say otherwise.
const NOISE: f64 = 0.4;

#[derive(Debug, Clone, Copy)]
pub(super) enum Outcome {
    /// Attempts made, of which the last may have passed.
    Attempts { made: f64, passed: bool },
    /// Minus infinity where nothing was spent. Failed trials have a noise level of their own.
    LogCost { value: f64, failed: bool },
    /// Still running: it will bring this much information, and pulls nowhere yet.
    Pending { weight: f64 },
}

#[derive(Debug, Clone)]
pub(super) struct Row {
    pub terms: Sparse,
    pub task: usize,
    pub outcome: Outcome,
}

/// How to sample a posterior.
#[derive(Debug, Clone, Copy)]
pub(super) struct Draws {
    pub pairs: usize,
    /// A multiple of the posterior's own spread.
    pub spread: f64,
}

#[derive(Debug, Clone)]
struct Task {
    intercept: f64,
    /// Of the intercept, given the other weights.
    precision: f64,
    /// The sum of the task's rows, each times its information. Empty for a task without rows.
    load: Vec<f64>,
    pull: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Regression {
    pub rows: Vec<Row>,
    pub weights: Vec<f64>,
    widths: Widths,
    tasks: Vec<Task>,
    /// The inverse Cholesky factor of the posterior precision: the covariance is `root' * root`.
    root: DMatrix<f64>,
    /// Variance of log cost on passed, then on failed trials.
    noise: [f64; 2],
    /// What a cost of zero counts as.
    floor: f64,
}

impl Regression {
    pub fn new(widths: Widths, tasks: usize) -> Self {
        let task = Task { intercept: 0.0, precision: 1.0 / widths.task_variance(), load: Vec::new(), pull: 0.0 };
        let root = DMatrix::from_diagonal(&DVector::from_vec(widths.variances()).map(f64::sqrt));
        let weights = widths.means.clone();
        let tasks = vec![task; tasks];
        Self { rows: Vec::new(), weights, widths, tasks, root, noise: [NOISE * NOISE; 2], floor: 0.0 }
    }

    /// Moves what is expected of a column before any trial.
    pub fn expect(&mut self, column: usize, mean: f64) {
        self.widths.means[column] = mean;
    }

    pub fn intercept(&self, task: usize) -> f64 {
        self.tasks[task].intercept
    }

    pub fn noise(&self) -> f64 {
        self.noise[0]
    }

    /// Shrinks a logit on this task, so that its chance is the mean over what is not known about the task.
    pub fn moderation(&self, task: usize) -> f64 {
        (1.0 + PI / 8.0 / self.tasks[task].precision).sqrt().recip()
    }

    /// One Newton step after another, until the weights settle or `steps` are used.
    pub fn fit(&mut self, pending: &[Row], steps: usize) {
        for step in 0..steps {
            // The widths move after the weights, so a still first step does not yet show convergence.
            if self.step(pending) < 1e-3 && step > 0 {
                break;
            }
        }
    }

    /// One damped Newton step, then one update of the prior widths. Returns how far the weights moved.
    fn step(&mut self, pending: &[Row]) -> f64 {
        self.floor = self.costs().filter(|value| value.is_finite()).reduce(f64::min).unwrap_or(0.0) + FREE_SHARE.ln();
        let variances = self.widths.variances();
        let (precision, mut change) = self.normal_equations(pending, &variances);
        // Only rounding can make this fail, and the last fit is then the best there is.
        let Some(cholesky) = precision.cholesky() else { return 0.0 };
        cholesky.solve_mut(&mut change);
        self.root.fill_with_identity();
        cholesky.l_dirty().solve_lower_triangular_mut(&mut self.root);
        self.advance(change.as_slice());
        self.learn_widths(&variances);
        change.amax()
    }

    fn costs(&self) -> impl Iterator<Item = f64> {
        self.rows.iter().filter_map(|row| match row.outcome {
            Outcome::LogCost { value, .. } => Some(value),
            _ => None,
        })
    }

    fn predict(&self, row: &Row) -> f64 {
        dot(&row.terms, &self.weights) + self.intercept(row.task)
    }

    /// The curvature and the slope of a row's log likelihood.
    fn information_and_pull(&self, row: &Row) -> (f64, f64) {
        match row.outcome {
            Outcome::Attempts { made, passed } => {
                let moderation = self.moderation(row.task);
                let chance = logistic(moderation * self.predict(row));
                (made * moderation * chance * (1.0 - chance), f64::from(passed) - made * chance)
            }
            Outcome::LogCost { value, failed } => {
                let noise = self.noise[usize::from(failed)];
                (1.0 / noise, (value.max(self.floor) - self.predict(row)) / noise)
            }
            Outcome::Pending { weight } => (weight, 0.0),
        }
    }

    /// The lower triangle of the weights' precision and their gradient, with the task intercepts eliminated.
    fn normal_equations(&mut self, pending: &[Row], variances: &[f64]) -> (DMatrix<f64>, DVector<f64>) {
        let size = self.weights.len();
        let forces: Vec<_> = self.rows.iter().chain(pending).map(|row| self.information_and_pull(row)).collect();
        let mut precision = vec![0.0; size * size];
        let mut gradient = vec![0.0; size];
        for (column, variance) in variances.iter().enumerate() {
            precision[column * size + column] = 1.0 / variance;
            gradient[column] = (self.widths.means[column] - self.weights[column]) / variance;
        }
        for task in &mut self.tasks {
            task.precision = 1.0 / self.widths.task_variance();
            task.pull = -task.intercept * task.precision;
            task.load.clear();
        }
        for (row, (information, pull)) in self.rows.iter().chain(pending).zip(forces) {
            let task = &mut self.tasks[row.task];
            task.load.resize(size, 0.0);
            task.precision += information;
            task.pull += pull;
            for (index, &(column, value)) in row.terms.iter().enumerate() {
                gradient[column] += pull * value;
                task.load[column] += information * value;
                let entries = &mut precision[column * size..][..size];
                for &(other, other_value) in &row.terms[index..] {
                    entries[other] += information * value * other_value;
                }
            }
        }
        for task in &self.tasks {
            for (column, load) in task.load.iter().enumerate().filter(|(_, load)| **load != 0.0) {
                let share = load / task.precision;
                gradient[column] -= share * task.pull;
                add_scaled(&mut precision[column * size..][column..size], -share, &task.load[column..]);
            }
        }
        (DMatrix::from_vec(size, size, precision), DVector::from_vec(gradient))
    }

    fn advance(&mut self, change: &[f64]) {
        let shifts: Vec<f64> =
            self.tasks.iter().map(|task| (task.pull - inner(&task.load, change)) / task.precision).collect();
        let logits = self.rows.iter().filter(|row| matches!(row.outcome, Outcome::Attempts { .. }));
        let longest = logits.map(|row| (dot(&row.terms, change) + shifts[row.task]).abs()).fold(LONGEST_STEP, f64::max);
        let damping = LONGEST_STEP / longest;
        add_scaled(&mut self.weights, damping, change);
        for (task, shift) in self.tasks.iter_mut().zip(shifts) {
            task.intercept += damping * shift;
        }
    }

    fn learn_widths(&mut self, variances: &[f64]) {
        let columns = self.root.as_slice().chunks(self.weights.len());
        let determined: Vec<f64> =
            columns.zip(variances).map(|(root, prior)| (1.0 - inner(root, root) / prior).max(0.0)).collect();
        let task_variance = self.widths.task_variance();
        let tasks_determined: f64 = self.tasks.iter().map(|task| 1.0 - 1.0 / (task.precision * task_variance)).sum();
        let task_squares = self.tasks.iter().map(|task| task.intercept.powi(2)).sum();
        self.widths.learn(&self.weights, &determined);
        self.widths.learn_tasks(task_squares, (tasks_determined - determined[0]).max(0.0));
        self.learn_noise(determined.iter().skip(1).sum::<f64>() + tasks_determined);
    }

    fn learn_noise(&mut self, fitted: f64) {
        let (mut squares, mut counts) = ([0.0; 2], [0.0; 2]);
        for row in &self.rows {
            if let Outcome::LogCost { value, failed } = row.outcome {
                squares[usize::from(failed)] += (value.max(self.floor) - self.predict(row)).powi(2);
                counts[usize::from(failed)] += 1.0;
            }
        }
        let free = (1.0 - fitted / f64::max(counts[0] + counts[1], 1.0)).max(0.0);
        let passed = pooled(NOISE * NOISE, 0.5, squares[0], free * counts[0]);
        self.noise = [passed, pooled(passed, 3.0, squares[1], free * counts[1])];
    }

    /// Terms in coordinates where the posterior is a standard normal: inner products there are covariances.
    pub fn whiten(&self, terms: impl IntoIterator<Item = (usize, f64)>) -> Vec<f64> {
        let size = self.weights.len();
        let mut whitened = vec![0.0; size];
        for (column, value) in terms {
            add_scaled(&mut whitened[column..], value, &self.root.as_slice()[column * size..][column..size]);
        }
        whitened
    }

    /// What a new trial on this task is in effect compared with, whitened, and the variance of that comparison.
    pub fn baseline(&self, task: usize) -> (Vec<f64>, f64) {
        let task = &self.tasks[task];
        (self.whiten(task.load.iter().map(|load| load / task.precision).enumerate()), 1.0 / task.precision)
    }

    /// Draws from the posterior, in pairs that mirror each other about the mean. The intercept is set so that all
    /// draws agree on the average trial so far: they differ in how candidates compare, which is all that matters.
    pub fn draws(&self, Draws { pairs, spread }: Draws, rng: &mut ChaCha8Rng) -> Vec<Vec<f64>> {
        let size = self.weights.len();
        let mut total = vec![0.0; size];
        total[0] = f64::MIN_POSITIVE;
        for task in &self.tasks {
            add_scaled(&mut total, 1.0, &task.load);
        }
        let mut draws = Vec::with_capacity(2 * pairs);
        for _ in 0..pairs {
            let normal: Vec<f64> = (0..size).map(|_| rng.sample(StandardNormal)).collect();
            let mut offset: Vec<f64> = self.root.as_slice().chunks(size).map(|root| inner(root, &normal)).collect();
            offset[0] = -inner(&offset[1..], &total[1..]) / total[0];
            for scale in [spread, -spread] {
                draws.push(self.weights.iter().zip(&offset).map(|(mean, offset)| mean + scale * offset).collect());
            }
        }
        draws
    }
}

pub(super) fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

pub(super) fn inner(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

pub(super) fn add_scaled(sum: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += scale * value;
    }
}
