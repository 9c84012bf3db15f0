//! Running trials fairly and within a budget, for a job that can be stopped and resumed.
//!
//! Freeze a [`Setup`], store it in a job's plan, and hand the work to [`Lab::conduct`]. [`Lab::compare`] runs two
//! harnesses against each other; a study's search is built on the same parts.

pub(crate) mod budget;
pub mod cases;
mod pairs;
pub(crate) mod setup;
mod trial;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use pairs::{Duel, Evidence, PairResult, Side, SideResult};
use pipe_engine::agent::Usage;
use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::{JobState, Parent, Record, Status};
use pipe_engine::run::{Runner, pool, seed_for};
use pipe_engine::time::Moment;
use pipe_host::cancel::Cancel;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};
pub use setup::{Estimate, Setup};
pub use trial::{Executor, Local, Trial, TrialResult};

use self::budget::Budget;
use self::cases::Case;
use crate::settings::Objective;
use crate::stats::Score;

/// The topic under which a job keeps its trials' results.
const RESULTS: &str = "trial";
/// This many trials in a row that end in an error pause the job.
const ERRORS_IN_A_ROW: usize = 5;
/// This many that report nothing, where none has, show that the objective cannot be measured.
const SILENT_TRIALS: usize = 3;

/// What a job tells whoever is watching.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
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
    let kept = record.entries_for::<Kept>(RESULTS, job, u32::MAX)?;
    Ok(kept.into_iter().map(|entry| (entry.body.name, entry.body.result)).collect())
}

/// What a result says about the harness. `None`: nothing, so it is never scored.
///
/// A failure that reports no spending is taken to have spent `typical`: it counts as the penalty in any case.
pub(crate) fn score(result: &TrialResult, objective: Objective, typical: f64) -> Option<Score> {
    let passed = match result.status {
        Status::Verified => true,
        Status::Rejected | Status::Unverified => false,
        Status::Stopped if !is_stopped_by_hand(result) => false,
        _ => return None,
    };
    let spent = measure(result, objective).or((!passed).then_some(typical));
    spent.filter(|spent| spent.is_finite() && *spent >= 0.0).map(|spent| Score { passed, spent })
}

fn measure(result: &TrialResult, objective: Objective) -> Option<f64> {
    match objective {
        Objective::Time | Objective::Pass => Some(result.work_s),
        Objective::Cost => result.usage.cost_usd,
        Objective::Tokens => result.usage.tokens().map(|tokens| tokens as f64),
    }
}

fn is_stopped_by_hand(result: &TrialResult) -> bool {
    result.reason.as_deref().is_some_and(|reason| reason.contains("`pipe stop`"))
}

/// Hands out the trials of one phase, and takes in their results.
pub(crate) trait Phase {
    type Ticket: Send + 'static;

    /// Trials for one worker. `None`: nothing for now.
    fn next(&mut self, lab: &mut Lab<'_>) -> Result<Option<(Self::Ticket, Vec<Trial>)>>;
    /// Not called where the job ends before each of them has a result.
    fn done(&mut self, lab: &mut Lab<'_>, ticket: Self::Ticket, results: Vec<TrialResult>) -> Result<()>;
}

/// One process's turn at a job's trials.
pub struct Lab<'a> {
    pub runner: &'a Runner,
    /// The job's id.
    pub job: &'a str,
    pub setup: &'a Setup,
    /// The user's harness.
    pub yardstick: Arc<Harness>,
    pub cases: Vec<Case>,
    /// Ended by `pipe stop` and by Ctrl-C.
    pub cancel: Cancel,
    pub(crate) budget: Budget,
    pub(crate) results: BTreeMap<String, TrialResult>,
    /// The key of the cap that last cut a phase short.
    pub(crate) capped: Option<&'static str>,
    executor: Arc<dyn Executor>,
    watch: &'a mut dyn FnMut(Event<'_>),
    /// Each case's task and tree, once they are in the record.
    stored: HashMap<usize, (Hash, Hash)>,
    /// Why no more trials start.
    pause: Option<Error>,
    errors_in_a_row: usize,
    /// The sum and the count of what trials have spent of the objective.
    measured: (f64, usize),
    /// How many of the pairs that workers had to start over are in the budget.
    abandoned: usize,
}

impl<'a> Lab<'a> {
    /// Does a job's `work` and ends the job: with what `work` gives as its result, or as one that can be resumed.
    pub fn conduct<T: Serialize>(
        runner: &'a Runner,
        job: &'a str,
        setup: &'a Setup,
        executor: Arc<dyn Executor>,
        watch: &'a mut dyn FnMut(Event<'_>),
        work: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let cancel = runner.cancel().child();
        let _watch = runner.watch(job, &cancel);
        let opened = Self::open(runner, job, setup, executor, watch, cancel);
        let ended = opened.map_err(Halt::from).and_then(|mut lab| work(&mut lab));
        let state = match &ended {
            Ok(_) => JobState::Finished,
            // Its harness is frozen, so a fault in that would only be met again.
            Err(Halt::Stopped(_) | Halt::Error(Error::Input(_))) => JobState::Stopped,
            Err(_) => JobState::Interrupted,
        };
        runner.record().end_job(job, state, &ended.as_ref().ok())?;
        ended
    }

    fn open(
        runner: &'a Runner,
        job: &'a str,
        setup: &'a Setup,
        executor: Arc<dyn Executor>,
        watch: &'a mut dyn FnMut(Event<'_>),
        cancel: Cancel,
    ) -> Result<Self> {
        let mut lab = Self {
            runner,
            job,
            setup,
            yardstick: runner.load_harness(setup.yardstick)?,
            cases: runner.record().unseal(setup.cases)?,
            cancel,
            budget: Budget::new(setup.caps),
            results: BTreeMap::new(),
            capped: None,
            executor,
            watch,
            stored: HashMap::new(),
            pause: None,
            errors_in_a_row: 0,
            measured: (0.0, 0),
            abandoned: 0,
        };
        results(runner.record(), job)?.into_iter().for_each(|(name, result)| lab.count(name, result));
        lab.charge_abandoned()?;
        Ok(lab)
    }

    fn charge_abandoned(&mut self) -> Result<()> {
        for usage in self.runner.record().abandoned(self.job)?.into_iter().skip(self.abandoned) {
            self.budget.charge(usage);
            self.abandoned += 1;
        }
        Ok(())
    }

    pub fn tell(&mut self, event: Event<'_>) {
        (self.watch)(event);
    }

    /// What the job has spent, in all its turns.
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
        score(result, self.setup.objective, self.typical_spend())
    }

    pub(crate) fn typical_spend(&self) -> f64 {
        self.measured.0 / self.measured.1.max(1) as f64
    }

    /// Trials of one `draw` get the same seed.
    pub(crate) fn trial(
        &mut self,
        name: String,
        draw: &str,
        harness: Hash,
        memory: View,
        case: usize,
    ) -> Result<Trial> {
        let (task, source) = self.store(case)?;
        let Setup { yardstick, closed, seed, .. } = self.setup;
        let (parent, seed) = (Parent { id: self.job.to_owned(), name }, seed_for(*seed, draw));
        Ok(Trial { parent, harness, yardstick: *yardstick, task, source, closed: closed.clone(), memory, seed })
    }

    fn store(&mut self, index: usize) -> Result<(Hash, Hash)> {
        if let Some(stored) = self.stored.get(&index) {
            return Ok(*stored);
        }
        let (case, record) = (&self.cases[index], self.runner.record());
        let source = match (case.source, case.task.base.as_ref().zip(self.yardstick.from_dir())) {
            (Some(source), _) => source,
            (None, Some((base, from))) => {
                let closed: Vec<_> = self.setup.closed.iter().map(|path| self.runner.project().join(path)).collect();
                pipe_host::git::snapshot_at(&from, base, &closed, record)?.store(record)?
            }
            (None, None) => self.setup.source,
        };
        let stored = (self.runner.seal(&self.yardstick, &case.task)?, source);
        Ok(*self.stored.entry(index).or_insert(stored))
    }

    /// Runs a phase's trials side by side, until it has no more or the job has to end.
    pub(crate) fn run<P: Phase>(&mut self, phase: &mut P) -> Result<(), Halt> {
        let (executor, cancel) = (self.executor.clone(), self.cancel.clone());
        pool::run(self.setup.jobs, &mut Dispatch { lab: self, phase }, move |(ticket, trials): (_, Vec<Trial>)| {
            let run = || executor.run(&trials, &cancel);
            let is_mishap = |result: &TrialResult| result.status == Status::Error && !result.fatal;
            let results = run().and_then(|results| if results.iter().any(is_mishap) { run() } else { Ok(results) });
            (ticket, trials, results)
        })?;
        self.cancel.check()?;
        self.pause.take().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Keeps a result, unless the trial has to be taken up again when the job is resumed. Tells whether it did.
    fn settle(&mut self, name: &str, result: &TrialResult) -> Result<bool> {
        let reason = || result.reason.clone().unwrap_or_default();
        self.errors_in_a_row = if result.status == Status::Error { self.errors_in_a_row + 1 } else { 0 };
        if self.errors_in_a_row >= ERRORS_IN_A_ROW {
            self.pause.get_or_insert_with(|| Error::machine(reason()));
        }
        if result.fatal || !(result.status.is_final() || result.status == Status::Error) {
            self.pause.get_or_insert_with(|| Error::machine(reason()));
            return Ok(false);
        }
        if !self.results.contains_key(name) {
            let kept = Kept { name: name.to_owned(), result: result.clone() };
            self.runner.record().add_entry(RESULTS, self.job, Moment::now(), &kept)?;
            self.count(kept.name, kept.result);
        }
        let is_judged = |result: &&TrialResult| matches!(result.status, Status::Verified | Status::Rejected);
        if self.measured.1 == 0
            && (result.status == Status::Verified || self.results.values().filter(is_judged).count() >= SILENT_TRIALS)
        {
            self.pause.get_or_insert_with(|| setup::unmeasured(self.setup.objective));
        }
        Ok(true)
    }

    fn count(&mut self, name: String, result: TrialResult) {
        if let Some(spent) = measure(&result, self.setup.objective) {
            self.measured = (self.measured.0 + spent, self.measured.1 + 1);
        }
        // One that never reached its agent says nothing of what the next will take.
        if result.attempts == 0 {
            self.budget.charge(result.usage)
        } else {
            self.budget.charge_trial(result.usage)
        }
        self.results.insert(name, result);
    }
}

struct Dispatch<'a, 'lab, P> {
    lab: &'a mut Lab<'lab>,
    phase: &'a mut P,
}

impl<P: Phase> pool::Feed for Dispatch<'_, '_, P> {
    type Work = (P::Ticket, Vec<Trial>);
    type Done = (P::Ticket, Vec<Trial>, Result<Vec<TrialResult>>);

    fn next(&mut self) -> Result<Option<Self::Work>> {
        if self.lab.pause.is_some() || self.lab.cancel.check().is_err() {
            return Ok(None);
        }
        Ok(self.phase.next(self.lab)?.inspect(|(_, trials)| self.lab.budget.take_off(trials.len())))
    }

    fn done(&mut self, (ticket, trials, results): Self::Done) -> Result<()> {
        self.lab.budget.land(trials.len());
        self.lab.charge_abandoned()?;
        let (results, mut settled) = (results?, 0);
        for (trial, result) in trials.iter().zip(&results) {
            settled += usize::from(self.lab.settle(&trial.parent.name, result)?);
        }
        if settled == trials.len() { self.phase.done(self.lab, ticket, results) } else { Ok(()) }
    }
}
