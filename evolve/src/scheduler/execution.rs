//! A schedule's executions, as the record keeps them: an entry when the work begins, and one when it ends.

use pipe_engine::harness::Harness;
use pipe_engine::record::{Record, Topic};
use pipe_engine::time::Moment;
use pipe_host::Result;
use pipe_host::files::Hash;
use serde::{Deserialize, Serialize};

use super::calendar::{Call, Timing};
use super::retune::Tuning;
use super::schedule::{JobKind, Schedule};
use crate::settings;

const TOPIC: Topic<Execution> = Topic::new("turn");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutionStatus {
    /// It is running, or its process has died.
    Begun,
    Done,
    /// There was nothing to do.
    Skipped,
    Failed,
    /// For a person.
    Waiting,
    Promoted,
    RolledBack,
}

impl ExecutionStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Begun => "begun",
            Self::Done => "done",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Promoted => "promoted",
            Self::RolledBack => "rolled_back",
        }
    }

    /// Whether a person is told.
    pub(super) fn is_news(self) -> bool {
        !matches!(self, Self::Begun | Self::Done | Self::Skipped)
    }
}

/// A stored format: a field can be added, with a default, and none removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    #[serde(rename = "do")]
    pub job_kind: String,
    /// The schedule's timing, as it was written.
    pub when: String,
    /// It was skipped because it could prove nothing.
    #[serde(default)]
    pub is_refused: bool,
    /// The time that the next execution is counted from.
    pub(super) slot: Moment,
    pub started: Moment,
    pub ended: Option<Moment>,
    pub outcome: ExecutionStatus,
    /// Of the run, study or phoenix test.
    pub id: Option<String>,
    pub reason: Option<String>,
    /// Why `notify` did not take the news.
    pub unsent: Option<String>,
    /// The tries in a row that have ended in an error.
    pub(super) errors: usize,
    /// Finds the work again: a job's id, or that of a run's parent.
    pub(super) handle: Option<String>,
    /// Of the harness that the work began with.
    pub(super) fingerprint: Option<Hash>,
    /// Of all that a finished study had to go on.
    pub(super) basis: Option<Hash>,
    pub(super) tuning: Tuning,
}

impl Execution {
    pub(super) fn begin(job_kind: &str, when: &str, slot: Moment, now: Moment) -> Self {
        Self {
            job_kind: job_kind.to_owned(),
            when: when.to_owned(),
            slot,
            started: now,
            ended: None,
            outcome: ExecutionStatus::Begun,
            id: None,
            reason: None,
            unsent: None,
            is_refused: false,
            errors: 0,
            handle: None,
            fingerprint: None,
            basis: None,
            tuning: Tuning::default(),
        }
    }
}

/// Of all in a harness that an execution's work depends on.
pub(super) fn fingerprint(harness: &Harness) -> Hash {
    Hash::of_json(&(crate::fingerprint::fingerprint(harness), harness.section(settings::SECTION.key)))
}

/// A schedule with its place in the record.
pub(super) struct ScheduleState {
    pub schedule: Schedule,
    key: String,
    pub last: Option<Execution>,
}

impl ScheduleState {
    /// Its last execution is the latest of its kind of job, less those of the `others` that do the same at other times. So it
    /// keeps its history when it is moved or its timing is edited.
    pub fn read(record: &Record, harness: &Harness, schedule: &Schedule, others: &[Schedule]) -> Result<Self> {
        let (key, own) = (schedule.job_kind.key(harness), schedule.timing.to_string());
        let akin = others.iter().filter(|other| other.is_akin(schedule)).map(|other| other.timing.to_string());
        let theirs = Vec::from_iter(akin.filter(|when| *when != own));
        let last = record.entries(TOPIC).get_if(&key, |execution| !theirs.contains(&execution.when))?;
        Ok(Self { schedule: schedule.clone(), key, last })
    }

    pub fn save(&self, record: &Record, execution: &Execution) -> Result<()> {
        record.entries(TOPIC).add_at(&self.key, execution.ended.unwrap_or(execution.started), execution)
    }

    pub fn tuning(&self) -> Tuning {
        self.last.as_ref().map(|last| last.tuning.clone()).unwrap_or_default()
    }

    /// An edit may have mended what the last execution failed on, so it brings the retry forward.
    pub fn call(&self, harness: &Harness, now: Moment) -> Option<Call> {
        let is_edited = |last: &&Execution| last.errors > 0 && last.fingerprint != Some(fingerprint(harness));
        let last = self.last.as_ref();
        self.timing().call(last, now).or_else(|| last.filter(is_edited).map(|_| Call::Retry))
    }

    /// As it has been retuned.
    pub fn timing(&self) -> Timing {
        match (&self.schedule.timing, &self.schedule.job_kind) {
            (Timing::Every(written), JobKind::Evolve(bounds)) => Timing::Every(self.tuning().every(*written, *bounds)),
            (timing, _) => timing.clone(),
        }
    }
}
