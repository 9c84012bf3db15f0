//! Testing a promotion again, in pairs against the generation before, once real runs have called it into question.
//!
//! A re-test is a study without a search, whose challenger is the generation before.

mod regression;

use std::collections::BTreeSet;

use pipe_engine::agent::Usage;
use pipe_engine::harness::lock::Lock;
use pipe_engine::harness::{Harness, lock};
use pipe_engine::record::{Job, JobState, Marks, Status};
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::{Context, Error, Halt, Refusable, Result};
use serde::{Deserialize, Serialize};
use serde_json::Map;

pub(super) use self::regression::{Decay, schedule};
use crate::fingerprint::fingerprint;
use crate::promotion;
use crate::settings::{Objective, Promote, Settings};
use crate::stats::{ALPHA, ComparisonVerdict, fewest_groups, most_pairs};
use crate::study::{Composition, StudyRun, StudyVerdict};
use crate::trials::cases::{self, Cases};
use crate::trials::{Compared, JobEvent, PairedComparison, PairedEvidence, TrialRunner, TrialSetup};

/// The job's kind.
pub const KIND: &str = "retest";
/// With this many signals since the promotion, which is enough for a proof, the tasks that proved it are left out.
const ENOUGH_SIGNALS: usize = 40;
const FEWEST_PAIRS: usize = 12;

/// What was called into question, and what became of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The study that was promoted.
    pub study: String,
    pub why: String,
    pub rolled_back: bool,
}

/// It has the fields of a study's line. Its job stores it, so a field can be added, with a default, and none removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RetestResult {
    pub id: String,
    /// Proven: the generation before is better.
    pub verdict: StudyVerdict,
    pub promoted: bool,
    pub trials: usize,
    /// The generation before.
    pub best: Composition,
    pub holdout: Option<PairedEvidence>,
    pub reason: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub usage: Usage,
    pub retest: Question,
}

impl RetestResult {
    /// `None` for one that has not finished.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        let read = || Self::deserialize(&job.result).doing(&format!("read the result of {KIND} {}", job.id));
        (job.state == JobState::Finished).then(read).transpose()
    }
}

#[derive(Serialize, Deserialize)]
struct RetestPlan {
    setup: TrialSetup,
    question: Question,
    /// The harness of the generation before.
    before: Hash,
    /// Of the harness in effect.
    fingerprint: Hash,
    pairs: usize,
    max_pass_drop: f64,
    rolls_back: bool,
}

/// A re-test that this process has.
pub struct Retest {
    pub id: String,
    runner: Runner,
    plan: RetestPlan,
}

impl Retest {
    pub(super) fn start(runner: &Runner, harness: &Harness, study: &str, why: &str, jobs: usize) -> Result<Self> {
        let (settings, before) =
            (Settings::of(harness)?, lock::load_generation_before(&harness.file, harness.registry())?);
        let cases = recent_cases(runner, harness, &settings)?;
        runner.validate(&before, cases.all.iter().map(|case| &case.task))?;
        runner.gather(&before)?;
        let groups = cases::units(&cases.all, &cases::side(&cases.all, true)).len();
        let plan = RetestPlan {
            setup: TrialSetup::freeze(runner, harness, harness, &cases, rand::random(), jobs)?,
            question: Question { study: study.to_owned(), why: why.to_owned(), rolled_back: false },
            before: runner.store_harness(&before)?,
            fingerprint: fingerprint(harness),
            pairs: most_pairs((settings.confirm as usize).max(FEWEST_PAIRS), groups, cases.all.len()),
            max_pass_drop: settings.max_pass_drop,
            // Only a person changes the user's own files.
            rolls_back: settings.promote == Promote::Auto && before.edits().is_empty(),
        };
        plan.setup.reach_workers(runner)?;
        Ok(Self { id: runner.record().jobs().start(KIND, &plan)?.id, runner: runner.clone(), plan })
    }

    /// Takes over one that no process has, and that has not finished.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        let plan = job.plan()?;
        runner.record().jobs().claim(job)?;
        Ok(Self { id: job.id.clone(), runner: runner.clone(), plan })
    }

    pub fn run(&self, watch: &mut dyn FnMut(JobEvent<'_>)) -> Result<RetestResult, Halt> {
        TrialRunner::conduct(&self.runner, &self.id, &self.plan.setup, watch, |trial_runner| self.conduct(trial_runner))
    }

    fn conduct(&self, trial_runner: &mut TrialRunner<'_>) -> Result<RetestResult, Halt> {
        let RetestPlan { setup, question, before, pairs, .. } = &self.plan;
        trial_runner.tell(JobEvent::Note(&question.why));
        let comparison = PairedComparison {
            name: KIND.into(),
            incumbent: trial_runner.side(setup.yardstick),
            challenger: trial_runner.side(*before),
        };
        let (all, design) =
            (cases::side(&trial_runner.cases, true), setup.design(*pairs, ALPHA, self.plan.max_pass_drop));
        let found = PairedComparison::run(trial_runner, &[comparison], &all, design, "pairs")?.remove(0);
        let (verdict, reason) = evaluate(&found, setup.objective, self.plan.max_pass_drop);
        let holdout = found.evidence;
        let blocks = self.runner.load_harness(*before)?.blocks_on();
        let account = StudyRun {
            task: Some(KIND),
            signal: question.why.clone(),
            question: format!("Is the generation before study {} better than the one in effect?", question.study),
            challenger: format!("The generation before, with these blocks on: {}", blocks.join(", ")),
            blocks: &blocks,
            confirmation: holdout.as_ref(),
            patch: Default::default(),
            status: if verdict == StudyVerdict::Proven { Status::Verified } else { Status::Rejected },
            reason: &reason,
        };
        account.file(trial_runner)?;
        let rolled_back =
            verdict == StudyVerdict::Proven && self.plan.rolls_back && self.roll_back(&trial_runner.yardstick)?;
        Ok(RetestResult {
            id: self.id.clone(),
            verdict,
            promoted: false,
            trials: 0,
            best: Composition { blocks, settings: Map::new(), texts: Default::default() },
            holdout,
            reason,
            objective: setup.objective,
            usage: trial_runner.usage(),
            retest: Question { rolled_back, ..question.clone() },
        })
    }

    /// Undoes the promotion if the harness is still the one that was tested, and tells whether it is undone.
    fn roll_back(&self, tested: &Harness) -> Result<bool> {
        let (lock, study) = (Lock::read(&tested.file)?, &self.plan.question.study);
        if lock.generations().iter().all(|generation| generation.study != *study) {
            return Ok(true);
        }
        let now = Harness::load(&tested.file, &Default::default(), tested.registry());
        let is_latest = lock.generations().last().is_some_and(|latest| latest.study == *study);
        if !is_latest || now.ok().as_ref().map(fingerprint) != Some(self.plan.fingerprint) {
            self.runner.warn("not rolled back: the harness has changed since the re-test began");
            return Ok(false);
        }
        promotion::rollback(self.runner.record(), &tested.file, &format!("{KIND} {}", self.id))
            .unless_refused()
            .map(|it| it.flatten().is_some())
    }
}

/// The signals since the promotion, as it is on those that it is in doubt. Where they are few, the tasks join them.
fn recent_cases(runner: &Runner, harness: &Harness, settings: &Settings) -> Result<Cases> {
    let since = regression::runs_since_promotion(runner.record(), harness)?;
    let signals = BTreeSet::from_iter(since.iter().map(|run| run.inputs.task)).len();
    let past = Cases::load(runner, harness, &Settings { tasks: None, ..settings.clone() });
    // Signals that nothing could judge are no obstacle where there is a tasks file.
    let mut cases = past.or_else(|_| Cases::load(runner, harness, settings))?;
    if cases.file.is_none() {
        cases.all.drain(..cases.all.len().saturating_sub(signals));
    }
    if cases.all.len() < ENOUGH_SIGNALS {
        let others = Cases::load(runner, harness, settings)?;
        let (known, wanted) = (BTreeSet::from_iter(cases.all.iter().map(|case| case.key.clone())), settings.confirm);
        let mut more = Vec::from_iter(others.all.into_iter().rev().filter(|case| !known.contains(&case.key)));
        more.sort_by_key(|case| !case.held_out);
        cases.all.extend(more.into_iter().take((wanted as usize).max(FEWEST_PAIRS).saturating_sub(known.len())));
        cases.closed.extend(others.closed);
    }
    // So that neither side is served what was learned from any of them.
    cases.all.iter_mut().for_each(|case| case.held_out = true);
    let (units, fewest) = (cases::units(&cases.all, &cases::side(&cases.all, true)).len(), fewest_groups(ALPHA));
    if units < fewest {
        let advice = "name a tasks file in evolve.tasks, or decide yourself with `pipe rollback`";
        return Err(Error::input(format!("a re-test needs {fewest} different tasks, and there are {units}: {advice}")));
    }
    Ok(cases)
}

fn evaluate(
    Compared { verdict, evidence, .. }: &Compared,
    objective: Objective,
    max_pass_drop: f64,
) -> (StudyVerdict, String) {
    let Some(found) = evidence else {
        return (StudyVerdict::NotProven, "No pair could be run to its end, so the promotion stands.".into());
    };
    let reason =
        format!("The generation before {}, {}.", found.summary(objective), found.grounds(*verdict, max_pass_drop));
    match verdict {
        ComparisonVerdict::Better => (StudyVerdict::Proven, reason),
        _ => (StudyVerdict::NotProven, reason + " So the promotion stands."),
    }
}

/// For `pipe gc`.
pub(crate) fn mark(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    let RetestPlan { setup, before, .. } = job.plan()?;
    marks.blobs([before]);
    setup.mark(marks)
}
