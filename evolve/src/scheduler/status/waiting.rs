//! What waits for a person.

use pipe_engine::delivery::Inbox;
use pipe_engine::harness::Harness;
use pipe_engine::harness::lock::Lock;
use pipe_engine::record::{JobState, Record, Status, StoredRun};
use pipe_engine::understanding;
use pipe_host::{Result, text};
use serde::Serialize;

use super::SuspectedRegression;
use crate::fingerprint::fingerprint;
use crate::promotion;
use crate::study::{StudyResult, StudyVerdict};

/// The most runs that are listed, and the most studies that are looked at.
const RUNS: u32 = 100;
const STUDIES: u32 = 5;

#[derive(Debug, Clone, Serialize)]
pub struct PendingAction {
    /// Such as `run`, `explanation`, `study`, `rollback`, `interrupted` or `proposal`.
    pub kind: &'static str,
    pub id: String,
    pub summary: String,
    /// The commands that answer it, less `pipe`.
    pub next: Vec<String>,
}

impl PendingAction {
    /// `ID` in a command stands for `id`.
    pub fn new(kind: &'static str, id: &str, summary: &str, next: &[&str]) -> Self {
        let next = next.iter().map(|command| command.replace("ID", id)).collect();
        Self { kind, id: id.to_owned(), summary: text::headline(summary, 300), next }
    }
}

/// `recent` are the latest real runs.
pub(super) fn read(
    record: &Record,
    harness: &Harness,
    inbox: &Inbox,
    recent: &[StoredRun],
    regression: Option<&SuspectedRegression>,
) -> Result<Vec<PendingAction>> {
    const DECIDE: [&str; 3] = ["show ID", "approve ID", "reject ID --reason TEXT"];

    let (runs, jobs, mut all) = (record.runs().unfinished(RUNS)?, record.jobs().unfinished()?, Vec::new());
    let about = |run: &StoredRun, what: &str| format!("\"{}\": {what}", text::headline(&run.report.title, 60));
    for item in inbox.waiting.iter().rev() {
        let summary = format!("\"{}\": {}", text::headline(&item.title, 60), item.summary);
        all.push(PendingAction { next: item.next.clone(), ..PendingAction::new("run", &item.id, &summary, &[]) });
    }
    for run in recent.iter().rev().filter(|run| run.report.ttu_s.is_none()) {
        if let Some(explanation) = understanding::waiting_explanation(record, &run.report.id)? {
            let why = format!("{}'s explanation needs a decision", explanation.by);
            all.push(PendingAction::new("explanation", &run.report.id, &about(run, &why), &DECIDE));
        }
    }
    all.extend(proven_study(record, harness)?);
    if let Some((regression, retest)) =
        regression.and_then(|regression| Some((regression, regression.upheld()?.id.as_deref()?)))
    {
        let summary = format!("a re-test found the generation before study {} better", regression.study);
        all.push(PendingAction::new("rollback", retest, &summary, &["show ID", "rollback"]));
    }
    let cut_off = |id: &str, what: &str| PendingAction::new("interrupted", id, what, &["resume ID", "stop ID"]);
    let in_a_job = |run: &&StoredRun| jobs.iter().any(|job| run.parent.as_ref().is_some_and(|it| it.id == job.id));
    let alone = runs.iter().rev().filter(|run| run.report.status == Status::Interrupted && !in_a_job(run));
    all.extend(alone.map(|run| cut_off(&run.report.id, &about(run, "the run was cut off"))));
    let paused = jobs.iter().filter(|job| job.state == JobState::Interrupted);
    all.extend(paused.map(|job| cut_off(&job.id, &format!("the {} has not finished", job.kind))));
    Ok(all)
}

/// The latest that `pipe promote` would take, and that nobody has taken or undone.
fn proven_study(record: &Record, harness: &Harness) -> Result<Option<PendingAction>> {
    let (in_effect, lock) = (fingerprint(harness), Lock::read(&harness.file)?);
    for StudyResult { id, verdict, subject, changes, reason, .. } in StudyResult::latest(record, STUDIES)? {
        let is_taken = lock.generations().iter().any(|generation| generation.study == id)
            || record.entries(promotion::TOPIC).get(&id)?.is_some();
        if verdict == StudyVerdict::Proven && subject.incumbent == in_effect && !is_taken {
            let summary = format!("proven: {}. {reason}", changes.join(", "));
            return Ok(Some(PendingAction::new("study", &id, &summary, &["show ID", "promote ID"])));
        }
    }
    Ok(None)
}
