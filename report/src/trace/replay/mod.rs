//! Replays as a person asks for them: from a numbered step, with a change, several times, against the original.

mod plan;
pub mod task;

use std::collections::BTreeSet;

use pipe_engine::agent::Usage;
use pipe_engine::record::{Record, Report, Status, StoredRun, Topic};
use pipe_engine::run::replay::{FORGED, Replay};
use pipe_engine::run::{Runner, pool, seed_for};
use pipe_engine::summary::Summary;
use pipe_host::Result;
use serde::Serialize;

pub use plan::{Change, ReplayPlan};

/// The topic of the entries that name a fragile step, by the original's id.
const FRAGILE: Topic<usize> = Topic::new("fragile");

/// What the replays of one plan came to.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub times: usize,
    pub verified: usize,
    pub runs: Vec<String>,
    pub statuses: Vec<Status>,
    pub of: String,
    /// The original's status.
    pub original: Status,
    /// The step that they really started at.
    pub from: usize,
    /// Why that is not the step that was asked for.
    pub note: Option<String>,
    /// Those that would be verified, had a made-up gate result been real.
    pub forged: usize,
    /// Those that passed where the original failed, or failed where it passed.
    pub flipped: usize,
    pub fragile: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

/// Whether a run passed. `None` where it says nothing about that.
fn passed(report: &Report) -> Option<bool> {
    match report.status {
        Status::Unverified
            if report.lacks_evidence() && report.reason.as_deref() != Some(pipe_engine::run::replay::FORGED) =>
        {
            Some(false)
        }
        Status::Verified | Status::Unverified => Some(true),
        Status::Rejected | Status::Stopped | Status::Skipped => Some(false),
        _ => None,
    }
}

impl Comparison {
    /// Also marks the step in the record, if it has proved fragile.
    pub fn conclude(record: &Record, original: &StoredRun, plan: &ReplayPlan, reports: &[Report]) -> Result<Self> {
        let flips =
            |report: &&Report| passed(report).zip(passed(&original.report)).is_some_and(|(now, then)| now != then);
        let (flipped, summary) = (reports.iter().filter(flips).count(), Summary::of(reports));
        if flipped > 0 {
            record.entries(FRAGILE).add(&original.report.id, &plan.from)?;
        }
        Ok(Self {
            times: reports.len(),
            verified: summary.verified,
            runs: reports.iter().map(|report| report.id.clone()).collect(),
            statuses: reports.iter().map(|report| report.status).collect(),
            of: original.report.id.clone(),
            original: original.report.status,
            from: plan.from,
            note: plan.note.clone(),
            forged: reports.iter().filter(|report| report.reason.as_deref() == Some(FORGED)).count(),
            flipped,
            fragile: flipped > 0,
            usage: summary.usage,
        })
    }
}

/// The steps of a run from which a replay has ended otherwise.
pub fn fragile_steps(record: &Record, run: &str) -> Result<BTreeSet<usize>> {
    record.entries(FRAGILE).values(run).map(BTreeSet::from_iter)
}

/// Runs each of `replays` so many `times`, `jobs` at once, and gives the reports of each. They take turns, so that a
/// provider's drift meets all alike, and share their seeds, the first being the original's. Ctrl-C or a hard failure
/// leaves the rest unstarted.
pub fn run(
    runner: &Runner,
    original: &StoredRun,
    replays: &[Replay],
    (times, jobs): (usize, usize),
    seen: &mut dyn FnMut(&Report),
) -> Result<Vec<Vec<Report>>> {
    let seed = |turn: usize| {
        if turn == 0 { original.inputs.seed } else { seed_for(original.inputs.seed.into(), &format!("replay {turn}")) }
    };
    let mut pending = (0..times).flat_map(|turn| (0..replays.len()).map(move |arm| (arm, seed(turn))));
    let mut reports = vec![Vec::new(); replays.len()];
    let next = |broken: &mut bool| Ok(pending.next().filter(|_| !*broken && runner.cancel().check().is_ok()));
    let work = |(arm, seed): (usize, u32)| replays[arm].run(runner, seed).map(|outcome| (arm, outcome));
    pool::run(jobs, &mut false, next, work, |broken, (arm, outcome)| {
        *broken |= outcome.fatal;
        seen(&outcome.report);
        reports[arm].push(outcome.report);
        Ok(())
    })?;
    Ok(reports)
}
