//! `pipe gc`: freeing what old runs no longer need.
//!
//! A *trimmed* run keeps its report, artifact, verdicts, times and costs. It loses its starting files, its prompts and
//! tool calls, its earlier attempts' patches and the middle of its long outputs.
//!
//! A blob stays only if a typed field refers to it, so a new stored `Hash`, `Patch` or `Check` must be marked here.

use std::collections::{BTreeMap, BTreeSet};

use pipe_host::{Result, text};
use serde_json::json;

use crate::gate::Check;
use crate::record::{Job, JobState, Kind, Marks, Record, RunInputs, Status, Step, StepKind, Sweeper};
use crate::run::replay::REPLAYS;
use crate::run::steps::{AgentCall, BASELINES, Baseline, GateResult, Hold, Race};
use crate::time::Moment;

/// How far back a study with no tasks file takes the signals of real runs.
pub const PAST_RUNS: u32 = 1000;
/// How much of a trimmed call's reply stays. The report has the last reply whole.
const REPLY_BYTES: usize = 8000;
/// Runs to a transaction, so that a kill loses little work and the journal stays small.
const BATCH: usize = 200;

pub struct GcOptions<'a> {
    /// Runs and jobs that ended later stay whole.
    pub before: Moment,
    /// So do these studies, which a lock file names.
    pub studies: &'a [String],
    /// Only count.
    pub dry_run: bool,
    /// Marks what a job refers to. The engine does not know every kind of job.
    pub mark_job: fn(&Job, &mut Marks<'_>) -> Result<()>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Trimmed {
    pub runs: usize,
    pub bytes: u64,
}

/// `None` while another process is at work in the record.
pub fn collect(record: &Record, options: &GcOptions<'_>) -> Result<Option<Trimmed>> {
    let Some(sweeper) = Sweeper::lock(record, options.dry_run)? else { return Ok(None) };
    let whole = staying_whole(record, options)?;
    let mut marks = Marks::new(record);
    let mut freed = Trimmed::default();
    let mut batch = Vec::new();
    for run in record.runs().all()? {
        let run = run?;
        let was_trimmed = record.runs().trimmed(&run.report.id)?.is_some();
        marks.whole = whole.contains(&run.report.id) && !was_trimmed;
        let mut steps = record.steps().of(&run.report.id)?;
        if !marks.whole && !was_trimmed {
            let mut calls =
                Vec::from_iter(steps.extract_if(.., |step| matches!(step.kind, StepKind::Call | StepKind::Outage)));
            freed.runs += 1;
            freed.bytes += calls.iter_mut().map(trim_call).sum::<u64>();
            batch.push((run.report.id, calls));
        }
        let RunInputs { harness, yardstick, task, source, overlay, draft, .. } = run.inputs;
        marks.blobs([harness, task].into_iter().chain(yardstick));
        marks.tree(source)?;
        marks.patch(&overlay);
        draft.iter().for_each(|draft| marks.patch(&draft.patch));
        marks.patch(&run.artifact);
        steps.iter().try_for_each(|step| mark_step(step, &mut marks))?;
        if batch.len() == BATCH {
            sweeper.trim(&std::mem::take(&mut batch))?;
        }
    }
    sweeper.trim(&batch)?;
    for job in record.jobs().all()? {
        marks.whole = whole.contains(&job.id);
        (options.mark_job)(&job, &mut marks)?;
    }
    marks.blobs(record.entries(BASELINES).recent(u32::MAX)?.into_iter().map(|entry| entry.value));
    mark_task_sources(&mut marks)?;
    freed.bytes += sweeper.sweep(&marks)?;
    Ok(Some(freed))
}

/// The ids of the runs and jobs that are recent, can go on, or lie below one of those.
fn staying_whole(record: &Record, options: &GcOptions<'_>) -> Result<BTreeSet<String>> {
    let mut pending = options.studies.to_vec();
    // A job that was stopped can be resumed too.
    let stays = |job: &Job| job.state != JobState::Finished || job.ended > Some(options.before);
    pending.extend(record.jobs().all()?.into_iter().filter(stays).map(|job| job.id));
    let mut children: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for run in record.runs().all()? {
        let run = run?;
        let is_final = run.report.status.is_final();
        if run.kind == Kind::Replay && !is_final {
            pending.extend(record.entries(REPLAYS).get(&run.report.id)?.map(|replay| replay.of));
        }
        if !is_final || run.ended.unwrap_or(run.started) > options.before {
            pending.push(run.report.id.clone());
        }
        if let Some(parent) = run.parent {
            children.entry(parent.id).or_default().push(run.report.id);
        }
    }
    let mut whole = BTreeSet::new();
    while let Some(id) = pending.pop() {
        pending.extend(children.remove(&id).unwrap_or_default());
        whole.insert(id);
    }
    Ok(whole)
}

fn mark_step(step: &Step, marks: &mut Marks<'_>) -> Result<()> {
    let checks: Vec<Check> = match step.kind {
        StepKind::Call | StepKind::Outage => {
            step.body().map(|call: AgentCall| marks.patch(&call.patch)).map(|()| vec![])?
        }
        StepKind::Baseline => {
            marks.blobs([step.body()?]);
            if marks.whole { marks.record.get_json::<Baseline>(step.body()?)?.checks } else { vec![] }
        }
        StepKind::Gate => step.body::<GateResult>()?.checks,
        StepKind::Race => step.body().inspect(|race: &Race| marks.patch(&race.attempt.answer.patch))?.attempt.checks,
        StepKind::Hold => step.body().inspect(|hold: &Hold| marks.patch(&hold.patch))?.checks,
        StepKind::Decision | StepKind::Learn => vec![],
    };
    if marks.whole {
        marks.blobs(checks.iter().filter_map(|check| check.log));
    }
    Ok(())
}

/// Keeps the starting files of each recent signal's latest run, which a later study may take as its tasks.
fn mark_task_sources(marks: &mut Marks<'_>) -> Result<()> {
    marks.whole = true;
    let mut seen = BTreeSet::new();
    let mut runs = marks.record.runs().latest(Kind::Real, PAST_RUNS)?;
    runs.retain(|run| run.report.status != Status::Skipped && seen.insert((run.inputs.task, run.inputs.from.clone())));
    runs.iter().try_for_each(|run| marks.tree(run.inputs.source))
}

/// Gives the bytes saved. It edits the JSON, so that all other fields stay exactly as they were stored.
fn trim_call(Step { body, .. }: &mut Step) -> u64 {
    let length = body.to_string().len();
    body["output"] = json!(text::excerpt(body["output"].as_str().unwrap_or_default(), REPLY_BYTES));
    body["prompt"] = json!("");
    body["events"] = json!([]);
    body["patch"] = json!({});
    length.saturating_sub(body.to_string().len()) as u64
}
