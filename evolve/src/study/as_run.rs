//! Studies as runs of the outer loop's own harness, so that whatever reads runs can read them.

use pipe_engine::gate::{Check, Gate};
use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::{Kind, Report, RunInputs, Status, Step, StepKind, StoredRun};
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::Result;
use pipe_host::files::{Patch, Tree};
use pipe_host::text::{self, count, percent};

use super::{StudyResult, StudyVerdict};
use crate::trials::{PairedEvidence, TrialRunner};

const HARNESS: &str = include_str!("outer-loop.yaml");

/// A study or a re-test, in the words of the pipe.
pub(crate) struct StudyRun<'a> {
    /// `None` for a study that searched.
    pub task: Option<&'a str>,
    pub signal: String,
    pub question: String,
    pub challenger: String,
    /// Those that the challenger has on.
    pub blocks: &'a [String],
    pub confirmation: Option<&'a PairedEvidence>,
    /// The change to the texts, which `pipe diff` prints.
    pub patch: Patch,
    pub status: Status,
    pub reason: &'a str,
}

pub(super) fn file_study(trial_runner: &TrialRunner<'_>, result: &StudyResult, patch: Patch) -> Result<()> {
    let (plan, blocks) = (&result.plan, &result.incumbent.blocks);
    let record = format!(
        "The record, with {} to search on and {} held out, from {}.",
        count(plan.search_tasks, "task"),
        plan.holdout_tasks,
        plan.tasks_file.as_deref().unwrap_or("past runs")
    );
    let in_effect = if blocks.is_empty() { "no block on".to_owned() } else { blocks.join(", ") };
    let found = if result.changes.is_empty() { "the composition in effect".into() } else { result.changes.join(", ") };
    let status = match result.verdict {
        StudyVerdict::Proven => Status::Verified,
        StudyVerdict::NotProven if result.holdout.is_none() && !result.changes.is_empty() => Status::Unverified,
        StudyVerdict::NotProven => Status::Rejected,
    };
    let account = StudyRun {
        task: None,
        signal: [&[record], &plan.read[..]].concat().join("\n"),
        question: format!("Is this composition ({in_effect}) the best for {}?", result.objective.noun()),
        challenger: format!("The best of {}: {found}", count(result.trials, "trial")),
        blocks: &result.best.blocks,
        confirmation: result.holdout.as_ref(),
        patch,
        status,
        reason: &result.reason,
    };
    account.file(trial_runner)
}

impl StudyRun<'_> {
    /// Records it under its job's id. A job that is cut off here files it again when it is resumed.
    pub fn file(&self, trial_runner: &TrialRunner<'_>) -> Result<()> {
        let (record, run) = (trial_runner.runner.record(), self.run(trial_runner)?);
        if record.runs().find(trial_runner.job)?.is_none() {
            record.runs().start(&run)?;
        }
        let redact = |words: &str| trial_runner.yardstick.secrets().redact(words).into_owned();
        let call = |stage: &str, prompt: &str, output: &str| {
            let (prompt, output) = (redact(prompt), redact(output));
            let call = AgentCall { stage: stage.into(), attempt: 1, prompt, output, ..AgentCall::default() };
            Step::new(StepKind::Call, &format!("{stage}.1"), &call)
        };
        record.steps().add(trial_runner.job, &call("question", &self.signal, &self.question)?)?;
        record
            .steps()
            .add(trial_runner.job, &Step { attempt: Some(1), ..call("answer", &self.question, &self.challenger)? })?;
        if let Some(found) = self.confirmation {
            let result = GateResult { gate: Gate::G2, attempt: 1, candidate: None, checks: self.checks(found) };
            record.steps().add(trial_runner.job, &Step::new(StepKind::Gate, "g2.1", &result)?)?;
        }
        record.runs().end(&run)
    }

    fn checks(&self, found: &PairedEvidence) -> Vec<Check> {
        let (gain, interval) = (text::gain(found.gain), text::interval(found.interval));
        let name = format!("confirmation: a gain of {gain} in {}", count(found.pairs, "pair"));
        let (after, before) = (percent(found.pass_challenger), percent(found.pass_incumbent));
        let output = format!("{interval}, p = {:.4}; passes {after} against {before}", found.p);

        vec![Check {
            name,
            passed: self.status == Status::Verified,
            output,
            unsure: self.status != Status::Verified && found.is_promising(),
            verifies: true,
            ..Check::default()
        }]
    }

    fn run(&self, trial_runner: &TrialRunner<'_>) -> Result<StoredRun> {
        let (runner, record, user) = (trial_runner.runner, trial_runner.runner.record(), &trial_runner.yardstick);
        let started = record.jobs().find(trial_runner.job)?.map_or_else(Moment::now, |job| job.started);
        let inputs = RunInputs {
            draft: None,
            harness: runner.store_harness(&Harness::from_text(&user.file, HARNESS, user.registry())?)?,
            yardstick: Some(trial_runner.setup.yardstick),
            task: runner.seal(user, &Task::from_signal(&*self.signal))?,
            source: Tree::default().store(record)?,
            base: None,
            overlay: Patch::default(),
            from: None,
            closed: Vec::new(),
            seed: trial_runner.setup.seed as u32,
            memory: View::Wiped,
            memory_then: None,
            attended: false,
            apply: false,
        };
        let trial = record.runs().first_children(trial_runner.job, 1)?.pop();
        let report = Report {
            branch: None,
            pull_request: None,
            undelivered: None,
            replaces: None,
            question: None,
            id: trial_runner.job.to_owned(),
            task: self.task.map(String::from),
            status: self.status,
            reason: Some(self.reason.to_owned()),
            attempts: 1,
            blocks: self.blocks.to_vec(),
            failed_before: None,
            fixed: Vec::new(),
            evidence: None,
            warnings: Vec::new(),
            ttq_s: None,
            tta_s: Some(trial_runner.results.values().map(|trial| trial.work_s).sum()),
            ttu_s: None,
            wait_s: Some(trial_runner.results.values().map(|trial| trial.wait_s).sum()),
            usage: trial_runner.usage(),
            login: trial.as_ref().and_then(|trial| trial.report.login.clone()),
            cost_estimated: trial.as_ref().is_some_and(|trial| trial.report.cost_estimated),
            changed: self.patch.paths(),
            discarded: Vec::new(),
            output: Some(user.secrets().redact(&self.challenger).into_owned()),
            title: text::headline(&self.question, 200),
            started: started.timestamp().to_string(),
            sandboxed: trial.is_some_and(|trial| trial.report.sandboxed),
            refused: Vec::new(),
            applied: None,
            base: None,
        };
        let mut run = StoredRun::new(Kind::Study, started, inputs, report);
        run.artifact = self.patch.clone();
        run.ended = Some(Moment::now());
        Ok(run)
    }
}
