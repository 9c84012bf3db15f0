//! What the trials say: one regression for an attempt's success, one for a trial's log cost, and the fitness they imply.

use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;

use super::regression::{Draws, Outcome, Regression, Row, add_scaled, logistic};
use super::space::Candidate;
use super::terms::{Kind, Sparse, Terms, dot};
use super::widths::{Start, Widths};
use super::{Objective, Observation, Problem, Trial};

/// Later attempts than this change no forecast noticeably.
const MOST_ATTEMPTS: u32 = 32;
const LEAST_LOG_COST: f64 = -35.0;

/// A text that makes an agent waste effort tends to make it fail too, and spend shows that in far fewer trials.
const LOGIT_PER_LOG_COST: f64 = 2.0;

#[derive(Debug, Clone)]
pub(super) struct Model {
    terms: Terms,
    /// Its first covariate marks retries, which often fare worse than first attempts. The second is not used.
    pub success: Regression,
    /// Of log(spent / attempts / failure penalty). Its covariates are log(attempts) and failure.
    pub cost: Regression,
}

impl Model {
    pub fn new(problem: &Problem) -> Self {
        let terms = Terms::new(&problem.space);
        let success =
            Start { switch: 0.8, task: 1.5, intercept: (0.0, 5.0), covariates: [1.0, 1.0], per_log_loss: -1.0 };
        let cost = Start { switch: 0.2, task: 0.6, intercept: (-3.0, 10.0), covariates: [0.3, 0.3], per_log_loss: 0.5 };
        let regression = |start| Regression::new(Widths::new(&terms, start), problem.tasks);
        Self { success: regression(success), cost: regression(cost), terms }
    }

    /// The column of the first covariate.
    fn covariate(&self) -> usize {
        self.terms.prior.len()
    }

    pub fn terms(&self, problem: &Problem, candidate: &Candidate) -> Sparse {
        self.terms.of(&problem.space, candidate)
    }

    pub fn observe(&mut self, problem: &Problem, observation: &Observation) {
        let &Observation { ref candidate, task, passed, attempts, spent } = observation;
        let (terms, covariate) = (self.terms(problem, candidate), self.covariate());
        let row = |extra: &[(usize, f64)], outcome| Row { terms: [&terms, extra].concat(), task, outcome };
        let used = attempts.max(1);
        // A trial that gave up early, at a limit or for want of a gate, has lost its other attempts too.
        let made = if passed { used } else { used.max(allowed(problem, candidate)) };
        self.success.rows.push(row(&[], Outcome::Attempts { made: 1.0, passed: passed && made == 1 }));
        if made > 1 {
            self.success.rows.push(row(&[(covariate, 1.0)], Outcome::Attempts { made: f64::from(made - 1), passed }));
        }
        if let Objective::Spend { failure_penalty } = problem.objective
            && (passed || spent > 0.0)
        {
            let log_used = f64::from(used).ln();
            let value = spent.ln() - log_used - failure_penalty.ln();
            // What the intercept's prior cannot reach would be put down to the switches.
            let value = if value.is_finite() { value.max(LEAST_LOG_COST) } else { value };
            let outcome = Outcome::LogCost { value, failed: !passed };
            self.cost.rows.push(row(&[(covariate, log_used), (covariate + 1, f64::from(!passed))], outcome));
        }
    }

    /// Continues from the last fit, for at most `steps`. Trials in flight count as information to come.
    pub fn fit(&mut self, problem: &Problem, pending: &[Trial], steps: usize) {
        let mut rows = [Vec::new(), Vec::new()];
        for Trial { candidate, task } in pending {
            let terms = self.terms(problem, candidate);
            for (rows, weight) in rows.iter_mut().zip(self.information(&terms, allowed(problem, candidate), *task)) {
                rows.push(Row { terms: terms.clone(), task: *task, outcome: Outcome::Pending { weight } });
            }
        }
        self.cost.fit(&rows[1], steps);
        for column in
            self.terms.groups.iter().filter(|group| group.kind == Kind::Unit).flat_map(|group| group.columns.clone())
        {
            self.success.expect(column, -self.terms.prior[column] - LOGIT_PER_LOG_COST * self.cost.weights[column]);
        }
        self.success.fit(&rows[0], steps);
    }

    /// The chance that a first attempt passes, and that a retry does.
    fn chances(&self, logit: f64, task: usize) -> [f64; 2] {
        let (first, moderation) = (logit + self.success.intercept(task), self.success.moderation(task));
        [first, first + self.success.weights[self.covariate()]].map(|logit| logistic(moderation * logit))
    }

    /// The information that a trial is expected to give about success, and about cost.
    pub fn information(&self, terms: &Sparse, attempts: u32, task: usize) -> [f64; 2] {
        let chances = self.chances(dot(terms, &self.success.weights), task);
        let success: f64 = passes(chances, attempts).map(|(chance, ends_here)| ends_here * (1.0 - chance)).sum();
        [success * self.success.moderation(task), 1.0 / self.cost.noise()]
    }

    pub fn forecast<'a>(&'a self, problem: &'a Problem, draws: Draws, rng: &mut ChaCha8Rng) -> Forecast<'a> {
        let draws = [&self.success, &self.cost].map(|regression| by_column(&regression.draws(draws, rng)));
        Forecast { problem, model: self, draws, curves: BTreeMap::new(), is_penalised: true }
    }
}

pub(super) fn allowed(problem: &Problem, candidate: &Candidate) -> u32 {
    (problem.attempts)(candidate).clamp(1, MOST_ATTEMPTS)
}

/// For each attempt, its chance if it is reached, and the chance that the trial passes just then.
fn passes(chances: [f64; 2], attempts: u32) -> impl Iterator<Item = (f64, f64)> {
    (0..attempts).scan(1.0, move |reached, attempt| {
        let chance = chances[usize::from(attempt > 0)];
        let ends_here = *reached * chance;
        *reached -= ends_here;
        Some((chance, ends_here))
    })
}

fn by_column(draws: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let columns = draws.first().map_or(0, Vec::len);
    (0..columns).map(|column| draws.iter().map(|draw| draw[column]).collect()).collect()
}

/// Means over the tasks at a grid of logits, so that scoring a candidate costs the same for any number of tasks.
struct Curve {
    centre: f64,
    /// The pass rate, and the log loss that passes add at a log cost of zero.
    points: Vec<(f64, f64)>,
}

impl Curve {
    const POINTS: usize = 33;
    const SPACING: f64 = 0.6;

    fn new(model: &Model, tasks: usize, attempts: u32) -> Self {
        let centre = model.success.weights[0];
        let growth = 1.0 + model.cost.weights[model.covariate()];
        let repeats: Vec<f64> = (1..=attempts).map(|used| growth * f64::from(used).ln()).collect();
        let point = |index: usize| {
            let logit = centre + (index as f64 - (Self::POINTS / 2) as f64) * Self::SPACING;
            let (mut rate, mut loss) = (0.0, 0.0);
            for task in 0..tasks {
                for ((_, ends_here), repeat) in passes(model.chances(logit, task), attempts).zip(&repeats) {
                    rate += ends_here;
                    loss += ends_here * (model.cost.intercept(task) + repeat);
                }
            }
            (rate / tasks as f64, loss / tasks as f64)
        };
        Self { centre, points: (0..Self::POINTS).map(point).collect() }
    }

    fn fitness(&self, objective: Objective, logit: f64, log_cost: f64, penalty: f64) -> f64 {
        let place =
            ((logit - self.centre) / Self::SPACING + (Self::POINTS / 2) as f64).clamp(0.0, Self::POINTS as f64 - 1.0);
        let index = (place as usize).min(Self::POINTS - 2);
        let (low, high, along) = (self.points[index], self.points[index + 1], place - index as f64);
        let rate = low.0 + along * (high.0 - low.0);
        match objective {
            Objective::Pass => (1.0 - rate).max(1e-9) * penalty.exp(),
            Objective::Spend { .. } => low.1 + along * (high.1 - low.1) + rate * log_cost + penalty,
        }
    }
}

/// Fitness under some draws from the posterior. Lower is better: it is the mean of log(loss / failure penalty),
/// or for [`Objective::Pass`] the share of trials that fail.
pub(super) struct Forecast<'a> {
    pub problem: &'a Problem,
    pub model: &'a Model,
    /// For success and for cost: by column, then by draw.
    draws: [Vec<Vec<f64>>; 2],
    curves: BTreeMap<u32, Curve>,
    /// Whether the caller's penalty counts. It steers, and is no saving.
    pub is_penalised: bool,
}

impl Forecast<'_> {
    fn curve(&mut self, candidate: &Candidate) -> &Curve {
        let attempts = allowed(self.problem, candidate);
        self.curves.entry(attempts).or_insert_with(|| Curve::new(self.model, self.problem.tasks, attempts))
    }

    /// Makes every candidate pass at once, so that they differ in cost and penalty alone.
    pub fn assume_passes(&mut self) {
        self.draws[0][0].fill(f64::INFINITY);
    }

    /// The candidate's fitness under each draw.
    pub fn fitness(&mut self, candidate: &Candidate) -> Vec<f64> {
        let terms = self.model.terms(self.problem, candidate);
        let [logits, costs] = self.draws.each_ref().map(|columns| {
            let mut sums = vec![0.0; columns[0].len()];
            for &(column, value) in &terms {
                add_scaled(&mut sums, value, &columns[column]);
            }
            sums
        });
        let penalty = Some((self.problem.penalty)(candidate))
            .filter(|penalty| self.is_penalised && !penalty.is_nan())
            .unwrap_or(0.0);
        let objective = self.problem.objective;
        let curve = self.curve(candidate);
        let fitness = |(&logit, cost)| curve.fitness(objective, logit, cost, penalty.clamp(-50.0, 50.0));
        logits.iter().zip(costs).map(fitness).collect()
    }

    /// What each level of a unit adds to the fitness under the first draw, given the `slopes`.
    pub fn drawn_losses(&self, factor: usize, slopes: [f64; 2]) -> impl Iterator<Item = f64> {
        (0..self.problem.space.factors()[factor].levels).map(move |level| {
            let loss = |&(column, value): &(usize, f64)| {
                value * (0..2).map(|part| slopes[part] * self.draws[part][column][0]).sum::<f64>()
            };
            self.model.terms.of_level(factor, level).iter().map(loss).sum()
        })
    }

    pub fn mean_fitness(&mut self, candidate: &Candidate) -> f64 {
        mean(&self.fitness(candidate))
    }

    /// How far fitness moves near this candidate for a unit of logit, and for a unit of log cost.
    pub fn slopes(&mut self, candidate: &Candidate) -> [f64; 2] {
        let terms = self.model.terms(self.problem, candidate);
        let (logit, cost) = (dot(&terms, &self.model.success.weights), dot(&terms, &self.model.cost.weights));
        let objective = self.problem.objective;
        let curve = self.curve(candidate);
        let at = |logit, cost| curve.fitness(objective, logit, cost, 0.0);
        [at(logit + 0.5, cost) - at(logit - 0.5, cost), at(logit, cost + 0.5) - at(logit, cost - 0.5)]
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
