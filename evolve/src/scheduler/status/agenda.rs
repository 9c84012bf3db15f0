//! What is due next, and how the last executions went.

use pipe_engine::harness::Harness;
use pipe_engine::record::Record;
use pipe_engine::time::Moment;
use pipe_host::{Result, text};
use serde::Serialize;

use super::{Advice, Move, Time};
use crate::scheduler::calendar::Timing;
use crate::scheduler::execution::{Execution, ExecutionStatus, ScheduleState};
use crate::scheduler::retest::{self, RetestResult};
use crate::scheduler::retune::Stated;
use crate::scheduler::schedule::{JobKind, Schedule};
use crate::settings::Settings;

#[derive(Debug, Clone, Serialize)]
pub struct ScheduleStatus {
    #[serde(rename = "do")]
    pub job_kind: &'static str,
    pub signal: Option<String>,
    /// As it is in effect.
    pub when: String,
    /// For studies: as they are in effect.
    pub trials: Option<u32>,
    /// `None`: never again.
    pub due: Option<Time>,
    pub is_due: bool,
    /// What the loop has last moved, and why.
    pub retuned: Vec<String>,
    pub last: Option<ExecutionSummary>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ExecutionSummary {
    #[serde(rename = "do")]
    pub job_kind: String,
    pub time: Time,
    pub status: ExecutionStatus,
    pub id: Option<String>,
    pub reason: Option<String>,
    /// Why `notify` did not take the news.
    pub unsent: Option<String>,
    /// It was skipped because it could prove nothing.
    #[serde(skip)]
    pub is_refused: bool,
}

impl From<Execution> for ExecutionSummary {
    fn from(Execution { job_kind, started, outcome, id, reason, unsent, is_refused, .. }: Execution) -> Self {
        Self { job_kind, time: Time(started), status: outcome, id, reason, unsent, is_refused }
    }
}

pub(super) fn read(record: &Record, harness: &Harness, now: Moment) -> Result<Vec<ScheduleStatus>> {
    let (written, trials) = (Schedule::all(harness)?, Settings::of(harness)?.trials);
    let mut all = Vec::new();
    for schedule in &written {
        let state = ScheduleState::read(record, harness, schedule, &written)?;
        let (timing, job_kind) = (state.timing(), &schedule.job_kind);
        let bounds = if let JobKind::Evolve(bounds) = job_kind { Some(*bounds) } else { None };
        let every = if let Timing::Every(every) = schedule.timing { Some(every) } else { None };
        let tuning = state.tuning().under(Stated { every, trials, bounds: bounds.unwrap_or_default() });
        let due = state.call(harness, now).map(|_| now).or_else(|| timing.next(state.last.as_ref(), now));
        all.push(ScheduleStatus {
            job_kind: job_kind.word(),
            signal: job_kind.subject().map(|signal| text::headline(&harness.secrets().redact(signal), 200)),
            when: timing.to_string(),
            trials: bounds.map(|bounds| tuning.trials(trials, bounds)),
            due: due.map(Time),
            is_due: due == Some(now),
            retuned: tuning.every.map(|it| it.reason).into_iter().chain(tuning.trials.map(|it| it.reason)).collect(),
            last: state.last.map(ExecutionSummary::from),
        });
    }
    all.sort_by_key(|scheduled| (scheduled.due.is_none(), scheduled.due));
    Ok(all)
}

/// A promotion that real runs have called into question.
#[derive(Debug, Clone, Serialize)]
pub struct SuspectedRegression {
    pub study: String,
    pub why: String,
    /// The re-test. `None`: the next tick begins it.
    pub last: Option<ExecutionSummary>,
}

impl SuspectedRegression {
    pub(super) fn read(record: &Record, harness: &Harness) -> Result<Option<Self>> {
        let Some(schedule) = retest::schedule(record, harness)? else { return Ok(None) };
        let mut last = ScheduleState::read(record, harness, &schedule, &[])?.last.map(ExecutionSummary::from);
        let JobKind::Retest { study, mut why } = schedule.job_kind else { return Ok(None) };
        let job = last.as_ref().and_then(|last| last.id.as_deref()).map_or(Ok(None), |id| record.jobs().find(id))?;
        // It may have been resumed by hand, and the runs that ordered it may have left the window.
        if let Some((result, last)) = job.map_or(Ok(None), |job| RetestResult::of(&job))?.zip(last.as_mut()) {
            why.clone_from(&result.retest.why);
            (last.status, last.reason) = crate::scheduler::JobResult::Retest(Box::new(result)).outcome();
        }
        Ok(Some(Self { study, why, last }))
    }

    /// The re-test, where it found the generation before better and left the rollback to a person.
    pub(super) fn upheld(&self) -> Option<&ExecutionSummary> {
        self.last.as_ref().filter(|last| last.status == ExecutionStatus::Waiting)
    }

    pub(super) fn advice(&self) -> Option<Advice> {
        let reason = self.upheld()?.reason.as_deref().unwrap_or_default();
        Some(Advice { kind: Move::RollBack, summary: format!("Roll back study {}. {reason}", self.study) })
    }
}
