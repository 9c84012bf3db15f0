//! The real runs that need a person, each with its next steps.

use std::collections::BTreeSet;
use std::path::Path;

use pipe_host::files::Hash;
use pipe_host::git::Repository;
use pipe_host::{Result, text};
use serde::Serialize;

use crate::record::{Kind, Record, Report, Status, StoredRun};
use crate::run::was_applied;
use crate::time::Moment;

/// How many of the latest runs are read.
const WINDOW: u32 = 1000;
/// For how long a failure is listed.
const WEEK_S: f64 = 7.0 * 86_400.0;

/// Each list is newest first.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Inbox {
    /// Verified changes that are not applied, on a branch or replaced.
    pub ready: Vec<InboxItem>,
    /// On a branch that is not merged.
    pub branches: Vec<InboxItem>,
    pub waiting: Vec<InboxItem>,
    /// In the last week, with no later run of the same task.
    pub failed: Vec<InboxItem>,
}

#[derive(Debug, Clone, Serialize)]
pub struct InboxItem {
    pub id: String,
    pub task: Option<String>,
    pub status: Status,
    pub title: String,
    /// The evidence, the branch, the question or the cause.
    pub summary: String,
    /// Commands, less `pipe`.
    pub next: Vec<String>,
}

impl Inbox {
    /// `project` is the harness's folder.
    pub fn read(record: &Record, project: &Path, now: Moment) -> Result<Self> {
        let runs = record.runs().latest(Kind::Real, WINDOW)?;
        let replaced = BTreeSet::from_iter(runs.iter().filter_map(|run| run.report.replaces.as_ref()));
        let branched = runs.iter().find(|run| run.report.branch.is_some());
        let unmerged =
            branched.map(|run| Repository::unmerged_branches(&run.target(project))).transpose()?.unwrap_or_default();
        let (mut inbox, mut seen) = (Self::default(), BTreeSet::new());
        for run @ StoredRun { report, .. } in &runs {
            let is_latest = seen.insert((&report.task, &report.title));
            let list = match (report.status, &report.branch) {
                _ if replaced.contains(&report.id) || was_applied(record, report)? => continue,
                (_, Some(branch)) if unmerged.contains(branch) => &mut inbox.branches,
                (_, Some(_)) => continue,
                (Status::Verified, _) if !is_in_files(run, project) => &mut inbox.ready,
                (Status::Rejected | Status::Unverified | Status::Stopped | Status::Error, _)
                    if is_latest && now.seconds_since(run.started) < WEEK_S =>
                {
                    &mut inbox.failed
                }
                _ => continue,
            };
            list.push(InboxItem::of(report));
        }
        let waiting = record.runs().unfinished(WINDOW)?.into_iter().filter(|run| run.report.status == Status::Waiting);
        inbox.waiting = waiting.map(|run| InboxItem::of(&run.report)).collect();
        Ok(inbox)
    }
}

/// Whether the user's files have all of the artifact, however it got there.
fn is_in_files(run: &StoredRun, project: &Path) -> bool {
    run.artifact.0.iter().all(|(path, change)| {
        let file = run.target(project).join(path.as_str());
        file.is_file().then(|| Hash::of_file(&file).ok()).flatten() == change.after.map(|entry| entry.hash)
    })
}

impl InboxItem {
    fn of(report: &Report) -> Self {
        let place = report.pull_request.as_ref().or(report.branch.as_ref());
        let said = [place, report.undelivered.as_ref(), report.reason.as_ref().or(report.evidence.as_ref())];
        let mut next = next_steps(report);
        if matches!(report.status, Status::Rejected | Status::Error) {
            next.insert(0, format!("show {}", report.id));
        }
        Self {
            id: report.id.clone(),
            task: report.task.clone(),
            status: report.status,
            title: report.title.clone(),
            summary: text::headline(&Vec::from_iter(said.into_iter().flatten().cloned()).join(": "), 300),
            next,
        }
    }
}

/// The commands that take a run further, less `pipe`.
pub fn next_steps(report: &Report) -> Vec<String> {
    let is_open = !report.changed.is_empty() && report.applied != Some(true);
    let commands: &[&str] = match report.status {
        _ if report.pull_request.is_some() => &["diff ID", "reply ID TEXT"],
        _ if report.branch.is_some() => &["diff ID", "apply ID --pr", "reply ID TEXT"],
        Status::Verified if is_open && report.base.is_some() => {
            &["diff ID", "apply ID", "apply ID --branch", "reply ID TEXT"]
        }
        Status::Verified if is_open => &["diff ID", "apply ID", "reply ID TEXT"],
        Status::Unverified if is_open => &["diff ID", "apply ID --force", "reply ID TEXT"],
        Status::Stopped if is_open => &["diff ID", "reply ID TEXT"],
        Status::Rejected | Status::Stopped | Status::Unverified => &["reply ID TEXT"],
        Status::Waiting if report.question.is_some() => &["reply ID TEXT"],
        Status::Waiting => &["diff ID", "approve ID", "reject ID --reason TEXT"],
        Status::Interrupted | Status::Error => &["resume ID"],
        Status::Running => &["stop ID"],
        Status::Verified | Status::Skipped => &[],
    };
    commands.iter().map(|command| command.replace("ID", &report.id)).collect()
}
