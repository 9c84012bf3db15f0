//! Studies as runs of the outer loop's own harness, so that whatever reads runs can read them.

use pipe_engine::gate::{Check, Gate};
use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::{Kind, Record, Report, RunInputs, Status, Step, StepKind, StoredRun};
use pipe_engine::run::steps::{self, AgentCall, GateResult};
use pipe_engine::summary::Summary;
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::Result;
use pipe_host::files::{Patch, Tree};
use pipe_host::text::{self, count, percent};

use super::retune::Yield;
use crate::lab::{Evidence, Lab};
use crate::promotion;
use crate::study::{StudyResult, Verdict};

const HARNESS: &str = include_str!("outer-loop.yaml");
/// A challenger that chance would match less often than this is worth a closer look.
const PROMISING: f64 = 0.25;
/// How many studies the loop reads.
const STUDIES: u32 = 8;

/// A study or a re-test, in the words of the pipe.
pub(super) struct Account<'a> {
    /// `None` for a study that searched.
    pub task: Option<&'a str>,
    pub signal: String,
    pub question: String,
    pub challenger: String,
    /// Those that the challenger has on.
    pub blocks: &'a [String],
    pub confirmation: Option<&'a Evidence>,
    pub status: Status,
    pub reason: &'a str,
}

pub(crate) fn file_study(lab: &Lab<'_>, result: &StudyResult) -> Result<()> {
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
        Verdict::Proven => Status::Verified,
        Verdict::NotProven if result.holdout.is_none() && !result.changes.is_empty() => Status::Unverified,
        Verdict::NotProven => Status::Rejected,
    };
    let account = Account {
        task: None,
        signal: [&[record], &plan.read[..]].concat().join("\n"),
        question: format!("Is this composition ({in_effect}) the best for {}?", result.objective.noun()),
        challenger: format!("The best of {}: {found}", count(result.trials, "trial")),
        blocks: &result.best.blocks,
        confirmation: result.holdout.as_ref(),
        status,
        reason: &result.reason,
    };
    account.file(lab)
}

impl Account<'_> {
    /// Records it under its job's id. A job that is cut off here files it again when it is resumed.
    pub fn file(&self, lab: &Lab<'_>) -> Result<()> {
        let (record, run) = (lab.runner.record(), self.run(lab)?);
        if record.find_run(lab.job)?.is_none() {
            record.start_run(&run)?;
        }
        let redact = |words: &str| lab.yardstick.secrets().redact(words).into_owned();
        let call = |stage: &str, prompt: &str, output: &str| {
            let (prompt, output) = (redact(prompt), redact(output));
            let call = AgentCall { stage: stage.into(), attempt: 1, prompt, output, ..AgentCall::default() };
            Step::new(StepKind::Call, &format!("{stage}.1"), &call)
        };
        record.add_step(lab.job, &call("question", &self.signal, &self.question)?)?;
        record.add_step(lab.job, &Step { attempt: Some(1), ..call("answer", &self.question, &self.challenger)? })?;
        if let Some(found) = self.confirmation {
            let result = GateResult { gate: Gate::G2, attempt: 1, candidate: None, checks: self.checks(found) };
            record.add_step(lab.job, &Step::new(StepKind::Gate, "g2.1", &result)?)?;
        }
        record.end_run(&run)
    }

    fn checks(&self, found: &Evidence) -> Vec<Check> {
        let (gain, interval) = (text::gain(found.gain), text::interval(found.interval));
        let name = format!("confirmation: a gain of {gain} in {}", count(found.pairs, "pair"));
        let (after, before) = (percent(found.pass_challenger), percent(found.pass_incumbent));
        let output = format!("{interval}, p = {:.4}; passes {after} against {before}", found.p);
        let unsure = found.gain > 0.0 && found.p > found.alpha && found.p <= PROMISING;
        vec![Check {
            name,
            passed: self.status == Status::Verified,
            output,
            unsure,
            verifies: true,
            ..Check::default()
        }]
    }

    fn run(&self, lab: &Lab<'_>) -> Result<StoredRun> {
        let (runner, record, user) = (lab.runner, lab.runner.record(), &lab.yardstick);
        let started = record.find_job(lab.job)?.map_or_else(Moment::now, |job| job.started);
        let inputs = RunInputs {
            harness: runner.store_harness(&Harness::from_text(&user.file, HARNESS, user.registry())?)?,
            yardstick: Some(lab.setup.yardstick),
            task: runner.seal(user, &Task::from_signal(&*self.signal))?,
            source: Tree::default().store(record)?,
            base: None,
            overlay: Patch::default(),
            from: None,
            closed: Vec::new(),
            seed: lab.setup.seed as u32,
            memory: View::Wiped,
            memory_then: None,
            attended: false,
            apply: false,
        };
        let trial = record.select_runs("parent = ? LIMIT 1", [lab.job])?.pop();
        let report = Report {
            id: lab.job.to_owned(),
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
            tta_s: Some(lab.results.values().map(|trial| trial.work_s).sum()),
            ttu_s: None,
            wait_s: Some(lab.results.values().map(|trial| trial.wait_s).sum()),
            usage: lab.usage(),
            login: trial.as_ref().and_then(|trial| trial.report.login.clone()),
            cost_estimated: trial.as_ref().is_some_and(|trial| trial.report.cost_estimated),
            changed: Vec::new(),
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
        run.ended = Some(Moment::now());
        Ok(run)
    }
}

/// How the latest studies ended, newest first, and that in words.
pub(super) fn yields(record: &Record) -> Result<(Vec<Yield>, String)> {
    let mut reports = Vec::from_iter(record.runs(Kind::Study, STUDIES)?.into_iter().map(|run| run.report));
    reports.retain(|report| report.task.is_none() && report.status.is_final());
    let read = |report: &Report| {
        let gates = steps::gates(&record.steps(&report.id)?)?;
        Ok(match report.status {
            Status::Verified => Some(Yield::Gain { adopted: promotion::stands(record, &report.id)? }),
            _ if gates.iter().flat_map(|result| &result.checks).any(|check| check.unsure) => Some(Yield::Promise),
            Status::Rejected => Some(Yield::Nothing),
            _ => None,
        })
    };
    let Summary { verified, judged, .. } = Summary::of(&reports);
    let latest = reports.first().map(|report| format!("study {}; ", report.id)).unwrap_or_default();
    // One that was never confirmed says nothing, and hides those before it.
    let yields = reports.iter().map(read).map_while(Result::transpose).collect::<Result<_>>()?;
    Ok((yields, format!("{latest}{verified} of the last {judged} proved a gain")))
}
