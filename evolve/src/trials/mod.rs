//! Running trials fairly and within a budget, for a job that can be stopped and resumed.
//!
//! Freeze a [`TrialSetup`], store it in a job's plan, and hand the work to [`TrialRunner::conduct`].
//! [`PairedComparison::run`] runs two harnesses against each other, and a study's search is built on the same parts.

pub(crate) mod budget;
pub mod cases;
mod evidence;
mod pairs;
pub(crate) mod pricing;
mod result;
pub(crate) mod setup;
mod two_way;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pipe_engine::agent::Usage;
use pipe_engine::harness::Harness;
use pipe_engine::record::{JobState, Kind, Parent, Record, Status, Topic};
use pipe_engine::run::workers::Shipments;
use pipe_engine::run::{RunRequest, Runner, Watch, pool, seed_for, workers};
use pipe_host::cancel::Cancel;
use pipe_host::files::{Hash, Tree};
use pipe_host::secrets::Secrets;
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use self::budget::Budget;
use self::cases::Case;
use crate::settings::Objective;
pub use evidence::{Breakdown, Measures, PairResult, PairedEvidence, SideResult};
pub use pairs::{Compared, PairedComparison, Side};
pub use pricing::{Sensitivity, SpendEstimate};
pub use result::TrialResult;
pub use setup::TrialSetup;
pub use two_way::{TwoWayOptions, TwoWayPlan, TwoWayPreflight};

/// The topic under which a job keeps its trials' results.
const RESULTS: Topic<Kept> = Topic::new("trial");
/// This many trials in a row that end in an error pause the job.
const ERRORS_IN_A_ROW: usize = 5;
/// This many that report nothing, where none has, show that the objective cannot be measured.
const SILENT_TRIALS: usize = 3;

/// What a job tells whoever is watching.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum JobEvent<'a> {
    /// A phase begins or goes on, with `done` of `total` behind it. `noun` is a plural.
    Phase {
        noun: &'a str,
        done: usize,
        total: usize,
    },
    /// One more of them has ended.
    Advanced,
    Note(&'a str),
}

/// A trial's result, as its job keeps it.
#[derive(Serialize, Deserialize)]
struct Kept {
    name: String,
    result: TrialResult,
}

/// The trials that a job has paid for, by name.
pub(crate) fn results(record: &Record, job: &str) -> Result<BTreeMap<String, TrialResult>> {
    Ok(record.entries(RESULTS).values(job)?.into_iter().rev().map(|kept| (kept.name, kept.result.upgrade())).collect())
}

/// What a trial tells the search.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Score {
    pub passed: bool,
    pub spent: f64,
}

/// `None` where a result says nothing about the harness. A failure that reports nothing has spent `dearest`.
pub(crate) fn score(result: &TrialResult, objective: Objective, dearest: Measures<f64>) -> Option<Score> {
    let passed = result.passed()?;
    let spent = objective.of(result.measures(dearest)).or((!passed).then(|| objective.of(dearest).unwrap_or(0.0)))?;
    Some(Score { passed, spent })
}

/// Hands out the trials of one phase, and takes in their results.
pub(crate) trait Phase {
    /// What the phase needs to know a result by.
    type Tag: Send;

    /// Trials for one worker. `None`: nothing for now.
    fn next(&mut self, trial_runner: &mut TrialRunner<'_>) -> Result<Option<(Self::Tag, Vec<RunRequest>)>>;
    /// Not called where the job ends before each of them has a result.
    fn done(&mut self, trial_runner: &mut TrialRunner<'_>, tag: Self::Tag, results: &[TrialResult]) -> Result<()>;
}

/// One process's work on a job's trials.
pub struct TrialRunner<'a> {
    pub runner: &'a Runner,
    /// The job's id.
    pub job: &'a str,
    pub setup: &'a TrialSetup,
    /// The user's harness.
    pub yardstick: Arc<Harness>,
    pub secrets: Secrets,
    pub cases: Vec<Case>,
    /// Ended by `pipe stop` and by Ctrl-C.
    pub cancel: Cancel,
    pub(crate) budget: Budget,
    pub(crate) results: BTreeMap<String, TrialResult>,
    /// The key of the cap that last cut a phase short.
    pub(crate) capped: Option<&'static str>,
    watch: &'a mut dyn FnMut(JobEvent<'_>),
    /// The starting tree of each case that has a `base`.
    bases: HashMap<usize, Hash>,
    harnesses: HashCache<Arc<Harness>>,
    trees: HashCache<Tree>,
    /// Why no more trials start.
    pause: Option<Error>,
    errors_in_a_row: usize,
    /// The most that any trial has reported.
    pub(crate) dearest: Measures<f64>,
    /// How many of the pairs that workers had to start over are in the budget.
    abandoned: usize,
}

impl<'a> TrialRunner<'a> {
    /// Does a job's `work` and ends the job: with what `work` gives as its result, or as one that can be resumed.
    pub fn conduct<T: Serialize>(
        runner: &'a Runner,
        job: &'a str,
        setup: &'a TrialSetup,
        watch: &'a mut dyn FnMut(JobEvent<'_>),
        work: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let cancel = runner.cancel().child();
        let _watch = Watch::new(runner, job, &cancel);
        let opened = Self::open(runner, job, setup, watch, cancel);
        let ended = opened.map_err(Halt::from).and_then(|mut trial_runner| work(&mut trial_runner));
        let state = match &ended {
            Ok(_) => JobState::Finished,
            // Its harness is frozen, so a fault in that would only be met again.
            Err(Halt::Stopped(_) | Halt::Error(Error::Input(_))) => JobState::Stopped,
            Err(_) => JobState::Interrupted,
        };
        runner.record().jobs().end(job, state, &ended.as_ref().ok())?;
        ended
    }

    fn open(
        runner: &'a Runner,
        job: &'a str,
        setup: &'a TrialSetup,
        watch: &'a mut dyn FnMut(JobEvent<'_>),
        cancel: Cancel,
    ) -> Result<Self> {
        let yardstick = runner.load_harness(setup.yardstick)?;
        let mut trial_runner = Self {
            runner,
            job,
            setup,
            secrets: yardstick.secrets(),
            yardstick,
            cases: runner.record().sealed().unseal(setup.cases)?,
            cancel,
            budget: Budget::new(setup.caps),
            results: BTreeMap::new(),
            capped: None,
            watch,
            bases: HashMap::new(),
            harnesses: HashCache(HashMap::new()),
            trees: HashCache(HashMap::new()),
            pause: None,
            errors_in_a_row: 0,
            dearest: Measures::default(),
            abandoned: 0,
        };
        results(runner.record(), job)?.into_iter().for_each(|(name, result)| trial_runner.count(name, result));
        trial_runner.charge_abandoned()?;
        Ok(trial_runner)
    }

    fn charge_abandoned(&mut self) -> Result<()> {
        for usage in Shipments(self.runner.record()).abandoned(self.job)?.into_iter().skip(self.abandoned) {
            self.budget.charge(usage);
            self.abandoned += 1;
        }
        Ok(())
    }

    pub fn tell(&mut self, event: JobEvent<'_>) {
        (self.watch)(event);
    }

    /// What the job has spent, in all its processes.
    pub fn usage(&self) -> Usage {
        self.budget.used()
    }

    /// Counts what the job has spent on runs that are no trials. It is not stored: charge it again on a resume.
    pub fn charge(&mut self, usage: Usage) {
        self.budget.charge(usage);
    }

    /// The key of the cap that this many more trials might pass.
    pub fn obstacle(&self, trials: usize) -> Option<&'static str> {
        self.budget.obstacle(trials, [0.0; 2])
    }

    pub(crate) fn score(&self, result: &TrialResult) -> Option<Score> {
        score(result, self.setup.objective, self.dearest)
    }

    /// A harness with the job's frozen adaptive state.
    pub fn side(&self, harness: Hash) -> Side {
        Side { harness, memory: self.setup.memory.clone() }
    }

    /// The project's files when the job began.
    pub(crate) fn frozen_files(&mut self) -> Result<Tree> {
        self.trees.get(self.setup.source, || Tree::load(self.setup.source, self.runner.record()))
    }

    /// A trial's run. Asked for again under the same `name`, it goes on where it was or gives its result.
    /// Trials with the same `seed_name` get the same seed.
    pub(crate) fn request(&mut self, name: &str, seed_name: &str, side: &Side, case: usize) -> Result<RunRequest> {
        let harness = self.harnesses.get(side.harness, || self.runner.load_harness(side.harness))?;
        let (source, today) = (self.source(case)?, self.frozen_files()?);
        if self
            .setup
            .loose_scripts
            .is_some_and(|then| then != crate::fingerprint::of_loose_scripts(&self.yardstick, &today))
        {
            return Err(Error::machine(
                "a script that the harness runs has changed since these trials began: put it back, or start again",
            ));
        }
        Ok(RunRequest {
            kind: Kind::Trial,
            today: Some(today),
            seed: seed_for(self.setup.seed, seed_name),
            parent: Some(Parent { id: self.job.to_owned(), name: name.to_owned() }),
            source: Some(self.trees.get(source, || Tree::load(source, self.runner.record()))?),
            closed: self.setup.closed_paths(self.runner),
            memory: side.memory.clone(),
            yardstick: Some(self.yardstick.clone()),
            attended: false,
            cancel: Some(self.cancel.clone()),
            ..RunRequest::new(harness, self.cases[case].task.clone())
        })
    }

    /// The tree that a case starts from.
    fn source(&mut self, index: usize) -> Result<Hash> {
        let case = &self.cases[index];
        if let Some(source) = case.source.or(self.bases.get(&index).copied()) {
            return Ok(source);
        }
        let Some((base, from)) = case.task.base.as_ref().zip(self.yardstick.from_dir()) else {
            return Ok(self.setup.source);
        };
        let record = self.runner.record();
        let tree = pipe_host::git::snapshot_at(&from, base, &self.setup.closed_paths(self.runner), record)?;
        Ok(*self.bases.entry(index).or_insert(tree.store(record)?))
    }

    /// Runs a phase's trials side by side, until it has no more or the job has to end.
    pub(crate) fn run<P: Phase>(&mut self, phase: &mut P) -> Result<(), Halt> {
        let runner = self.runner;
        let cancel = self.cancel.clone();
        let is_format_1 = self.setup.loose_scripts.is_none();
        let next = |(this, phase): &mut (&mut Self, &mut P)| {
            if this.pause.is_some() || this.cancel.check().is_err() {
                return Ok(None);
            }
            Ok(phase.next(this)?.inspect(|(_, requests)| this.budget.take_off(requests.len())))
        };
        let work = |(tag, requests): (P::Tag, Vec<RunRequest>)| {
            let mut outcomes = workers::run_together(runner, requests.clone())?;
            if outcomes.iter().any(|outcome| outcome.report.status == Status::Error && !outcome.fatal) {
                outcomes = workers::run_together(runner, requests.clone())?;
            }
            let is_proposal = requests.iter().any(|request| request.kind == Kind::Proposal);
            let result = |outcome| {
                let result = TrialResult::new(outcome, runner.record(), cancel.check().is_err())?;
                let result = TrialResult { is_proposal, fatal: result.fatal && !is_proposal, ..result };
                Ok(if is_format_1 {
                    TrialResult { stopped_by_user: result.stopped_by_user.filter(|it| *it), ..result }.upgrade()
                } else {
                    result
                })
            };
            Ok((tag, requests, outcomes.into_iter().map(result).collect::<Result<Vec<_>>>()?))
        };
        pool::run(self.setup.jobs, &mut (&mut *self, phase), next, work, |(this, phase), (tag, requests, results)| {
            this.budget.land(requests.len());
            this.charge_abandoned()?;
            let mut kept = 0;
            for (parent, result) in requests.iter().flat_map(|request| &request.parent).zip(&results) {
                kept += usize::from(this.settle(&parent.name, result)?);
            }
            if kept == requests.len() { phase.done(this, tag, &results) } else { Ok(()) }
        })?;
        self.cancel.check()?;
        self.pause.take().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Keeps a result, unless the trial has to be taken up again when the job is resumed. Tells whether it did.
    fn settle(&mut self, name: &str, result: &TrialResult) -> Result<bool> {
        let reason = || result.reason.clone().unwrap_or_default();
        self.errors_in_a_row =
            if result.status == Status::Error && !result.is_proposal { self.errors_in_a_row + 1 } else { 0 };
        if self.errors_in_a_row >= ERRORS_IN_A_ROW {
            self.pause.get_or_insert_with(|| Error::machine(reason()));
        }
        if result.fatal || !(result.status.is_final() || result.status == Status::Error) {
            self.pause.get_or_insert_with(|| Error::machine(reason()));
            return Ok(false);
        }
        if !self.results.contains_key(name) {
            let kept = Kept { name: name.to_owned(), result: result.clone() };
            self.runner.record().entries(RESULTS).add(self.job, &kept)?;
            self.count(kept.name, kept.result);
        }
        let is_judged =
            |result: &&TrialResult| !result.is_proposal && matches!(result.status, Status::Verified | Status::Rejected);
        if self.setup.objective.of(self.dearest).is_none()
            && (result.status == Status::Verified || self.results.values().filter(is_judged).count() >= SILENT_TRIALS)
        {
            self.pause.get_or_insert_with(|| setup::unmeasured(self.setup.objective));
        }
        Ok(true)
    }

    fn count(&mut self, name: String, result: TrialResult) {
        if !result.is_proposal {
            self.dearest = result.or_dearer(self.dearest);
        }
        // One that never reached its agent says nothing of what the next will take.
        if result.attempts == 0 || result.is_proposal {
            self.budget.charge(result.usage)
        } else {
            self.budget.charge_trial(result.usage)
        }
        self.results.insert(name, result);
    }
}

/// What has lately been loaded from the record, by hash.
struct HashCache<T>(HashMap<Hash, T>);

impl<T: Clone> HashCache<T> {
    const CAPACITY: usize = 64;

    fn get(&mut self, hash: Hash, load: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(value) = self.0.get(&hash) {
            return Ok(value.clone());
        }
        if self.0.len() >= Self::CAPACITY {
            self.0.clear();
        }
        Ok(self.0.entry(hash).or_insert(load()?).clone())
    }
}
