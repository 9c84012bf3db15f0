//! Finds a good composition in few trials. Pure: no I/O, no clock, and the same calls give the same answers.
//!
//! Describe the [`Space`] and the [`Problem`], then let each free worker [`Search::ask`] for a trial and
//! [`Search::tell`] how it went, in any order. To resume, build the same search and tell it the stored observations.

mod choose;
mod conclude;
mod model;
mod problem;
mod regression;
mod space;
mod terms;
#[cfg(test)]
mod tests;
mod widths;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

pub use conclude::{Effect, Recommendation};
use model::Model;
pub use problem::{Objective, Observation, Problem, SearchError, Trial};
use regression::Draws;
pub use space::{Candidate, Factor, Space};

/// A geometric mean cannot hold a zero: a trial that spent nothing counts as this share of the cheapest other one.
pub(crate) const FREE_SHARE: f64 = 0.01;
/// With fewer trials than this for each factor, [`Search::narrow`] leaves factors out.
const TRIALS_PER_FACTOR: usize = 5;
/// Newton steps for a fit from nothing, and the most that one choice may take.
const FULL_FIT: usize = 40;
const QUICK_FIT: usize = 6;
/// A study uses one task for every so many trials of its budget, but no fewer than `FEWEST_TASKS`.
const TRIALS_PER_TASK: usize = 6;
const FEWEST_TASKS: usize = 12;
const TASKS_ON_OFFER: usize = 6;
/// Narrower than the posterior: with few trials it pays to stay near the leader, where the model then fits best.
const CHOICE_DRAWS: Draws = Draws { pairs: 10, spread: 0.6 };
/// A little wider than the posterior, so that a unit which had bad luck at first is tried again.
const UNIT_DRAW: Draws = Draws { pairs: 1, spread: 1.2 };
const MEAN_DRAWS: Draws = Draws { pairs: 32, spread: 1.0 };
const INTERVAL_DRAWS: Draws = Draws { pairs: 500, spread: 1.0 };

/// Each use of chance has a stream of its own, so that looking at a search does not change its course.
#[derive(Clone, Copy)]
enum RngPurpose {
    Choice,
    Lap,
    Sample,
    Conclusion,
}

/// One search, with any number of trials in flight.
pub struct Search {
    problem: Problem,
    budget: usize,
    seed: u64,
    /// The factors that may change, less the units of text.
    open: Vec<usize>,
    observations: Vec<Observation>,
    /// Trials that count against the budget and have ended.
    finished: usize,
    abandoned: usize,
    pending: Vec<Trial>,
    model: Model,
    /// Observations that arrived since the model was last fitted.
    unfitted: usize,
    contenders: Vec<Candidate>,
}

impl Search {
    /// A search that will hand out `budget` trials.
    pub fn new(problem: Problem, budget: usize, seed: u64) -> Self {
        let factors = problem.space.factors();
        Self {
            open: (0..factors.len()).filter(|&index| factors[index].levels > 1 && !factors[index].is_unit()).collect(),
            model: Model::new(&problem),
            problem,
            budget,
            seed,
            observations: Vec::new(),
            finished: 0,
            abandoned: 0,
            pending: Vec::new(),
            unfitted: 0,
            contenders: Vec::new(),
        }
    }

    pub fn space(&self) -> &Space {
        &self.problem.space
    }

    /// Goes on with a problem whose space has more units, or more levels of them. All that was learned stays.
    pub fn grow(&mut self, problem: Problem) -> Result<(), SearchError> {
        let candidates = self.observations.iter_mut().map(|it| &mut it.candidate);
        for candidate in
            candidates.chain(self.pending.iter_mut().map(|it| &mut it.candidate)).chain(&mut self.contenders)
        {
            *candidate = problem.space.candidate(candidate.levels().to_vec())?;
        }
        self.problem = problem;
        self.model = self.full_fit();
        Ok(())
    }

    /// Trials that [`Self::ask`] will still hand out.
    pub fn remaining(&self) -> usize {
        self.budget.saturating_sub(self.finished + self.pending.len())
    }

    /// Learns from a trial of an earlier study, which costs none of the budget.
    pub fn warm(&mut self, observation: Observation) -> Result<(), SearchError> {
        let candidate = self.space().candidate(observation.candidate.levels().to_vec())?;
        if observation.task >= self.problem.tasks {
            return Err(SearchError::Observation("its task is not one of the search's"));
        }
        if self.problem.objective != Objective::Pass && !(observation.spent.is_finite() && observation.spent >= 0.0) {
            return Err(SearchError::Observation("what it spent is negative or not a number"));
        }
        let observation = Observation { candidate, ..observation };
        self.model.observe(&self.problem, &observation);
        self.observations.push(observation);
        self.unfitted += 1;
        Ok(())
    }

    /// Where the budget is too small for all factors, keeps the likeliest to help and holds the others at the
    /// incumbent's level. Returns the indices of those held. Call it after [`Self::warm`] and before any
    /// [`Self::tell`], also on resume. Without priors or earlier trials, switches go before settings, in their order.
    pub fn narrow(&mut self) -> Vec<usize> {
        let count = (self.budget / TRIALS_PER_FACTOR).max(2);
        if self.open.len() <= count {
            return Vec::new();
        }
        let model = self.full_fit();
        let mut forecast = model.forecast(&self.problem, INTERVAL_DRAWS, &mut self.rng(RngPurpose::Conclusion, 0));
        let kept = conclude::likeliest(&mut forecast, &self.open, count);
        self.contenders.clear();
        self.open.extract_if(.., |index| !kept.contains(index)).collect()
    }

    /// The next trial, or `None` once the whole budget has ended or is in flight.
    pub fn ask(&mut self) -> Option<Trial> {
        if self.remaining() == 0 {
            return None;
        }
        let index = self.finished + self.abandoned + self.pending.len();
        let mut rng = self.rng(RngPurpose::Choice, index);
        self.model.fit(&self.problem, &self.pending, self.unfitted.clamp(1, QUICK_FIT));
        self.unfitted = 0;
        let mut forecast = self.model.forecast(&self.problem, CHOICE_DRAWS, &mut rng);
        // Trials that explore a risk of failure which none has shown would tell nothing about spend.
        if self.observations.len() >= FEWEST_TASKS && self.always_passes() && !self.space().has_texts() {
            forecast.assume_passes();
        }
        let pool = choose::breed(&self.problem.space, &self.open, &self.contenders, &mut rng);
        self.contenders = choose::contenders(&mut forecast, &pool);
        let mut trial = choose::most_informative(&mut forecast, &self.contenders, &self.next_tasks(index))?;
        if self.space().has_texts() {
            let mut draw = self.model.forecast(&self.problem, UNIT_DRAW, &mut rng);
            trial.candidate = choose::draw_units(&mut draw, trial.candidate);
        }
        self.pending.push(trial.clone());
        Some(trial)
    }

    /// Learns from a trial of this study. It need not have been asked of this value, as on resume.
    /// A refused observation changes nothing: [`Self::abandon`] its trial.
    pub fn tell(&mut self, observation: Observation) -> Result<(), SearchError> {
        let trial = Trial { candidate: observation.candidate.clone(), task: observation.task };
        self.warm(observation)?;
        self.release(&trial);
        self.finished += 1;
        Ok(())
    }

    /// Gives back a trial that ended without a result. Its place in the budget is handed out again.
    pub fn abandon(&mut self, trial: &Trial) {
        self.abandoned += usize::from(self.release(trial));
    }

    /// The best posterior mean. Ties go to the incumbent, factor by factor, and so does a search in which
    /// nothing has passed. It depends on the observations alone, and takes a full fit, which is many times slower than an `ask`.
    pub fn recommend(&self) -> Recommendation {
        let incumbent = self.space().incumbent();
        if !self.observations.iter().any(|observation| observation.passed) {
            return Recommendation { candidate: incumbent, expected_gain: 0.0 };
        }
        let (model, mut rng) = (self.full_fit(), self.rng(RngPurpose::Conclusion, 0));
        let mut forecast =
            model.forecast(&self.problem, if self.space().has_texts() { INTERVAL_DRAWS } else { MEAN_DRAWS }, &mut rng);
        // With no failed attempt, the fit would merely favour whichever candidates were tried most.
        if self.always_passes() {
            forecast.assume_passes();
        }
        let mut starts = choose::breed(self.space(), &self.open, &[], &mut rng);
        starts.shuffle(&mut rng);
        starts.truncate(12);
        starts.insert(0, incumbent);
        conclude::recommend(&mut forecast, &self.open, starts)
    }

    /// The effect of each level of each factor that was searched, without the caller's penalty.
    pub fn effects(&self) -> Vec<Effect> {
        let model = self.full_fit();
        let mut forecast = model.forecast(&self.problem, INTERVAL_DRAWS, &mut self.rng(RngPurpose::Conclusion, 0));
        forecast.is_penalised = false;
        let units = (0..self.space().factors().len()).filter(|index| self.space().factors()[*index].is_unit());
        conclude::effects(
            &mut forecast,
            &Vec::from_iter(self.open.iter().copied().chain(units)),
            &self.recommend().candidate,
        )
    }

    fn always_passes(&self) -> bool {
        self.observations.iter().all(|observation| observation.passed && observation.attempts <= 1)
    }

    fn release(&mut self, trial: &Trial) -> bool {
        let place = self.pending.iter().position(|pending| pending == trial);
        place.map(|place| self.pending.remove(place)).is_some()
    }

    fn full_fit(&self) -> Model {
        let mut model = Model::new(&self.problem);
        for observation in &self.observations {
            model.observe(&self.problem, observation);
        }
        model.fit(&self.problem, &[], FULL_FIT);
        model
    }

    fn rng(&self, purpose: RngPurpose, index: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream((index as u64) << 8 | purpose as u64);
        rng
    }

    /// The tasks on offer at this turn. The first lap of the shuffled cycle visits each; later turns pick from the
    /// next few. A task's first trial mostly measures the task, so a small budget uses only a sample of them.
    fn next_tasks(&self, index: usize) -> Vec<usize> {
        let mut tasks: Vec<usize> = (0..self.problem.tasks).collect();
        tasks.shuffle(&mut self.rng(RngPurpose::Sample, 0));
        tasks.truncate((self.budget / TRIALS_PER_TASK).max(FEWEST_TASKS));
        if index < tasks.len() {
            return vec![tasks[index]];
        }
        let offer = TASKS_ON_OFFER.min(tasks.len().div_ceil(4));
        let trials_per_lap = tasks.len() / offer;
        tasks.shuffle(&mut self.rng(RngPurpose::Lap, index / trials_per_lap));
        tasks[index % trials_per_lap * offer..][..offer].to_vec()
    }
}
