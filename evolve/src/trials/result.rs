//! How a trial ended. Its job stores this, so a field can be added, with a default, and none removed.

use pipe_engine::agent::Usage;
use pipe_engine::record::{Record, Status};
use pipe_engine::run::Outcome;
use pipe_host::Result;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    pub run: String,
    pub status: Status,
    pub reason: Option<String>,
    /// It met a failure that the next trial would meet too.
    pub fatal: bool,
    pub attempts: u32,
    pub work_s: f64,
    pub wait_s: f64,
    pub usage: Usage,
    /// Whether `pipe stop` ended it, and no limit. Format 1 lacks this, and [`Self::upgrade`] fills it in.
    #[serde(default)]
    pub stopped_by_user: Option<bool>,
}

impl TrialResult {
    /// `job_has_ended` says that the whole job was stopped while the trial ran.
    pub fn new(Outcome { report, fatal, .. }: Outcome, record: &Record, job_has_ended: bool) -> Result<Self> {
        let is_stopped = report.status == Status::Stopped;
        Ok(Self {
            stopped_by_user: Some(is_stopped && (job_has_ended || record.stops().was_stopped_by_user(&report.id)?)),
            work_s: report.work_s(),
            wait_s: report.wait_s.unwrap_or(0.0),
            run: report.id,
            status: report.status,
            reason: report.reason,
            fatal,
            attempts: report.attempts,
            usage: report.usage,
        })
    }

    /// Format 1 has only the reason, in these words, to tell who stopped a trial.
    pub fn upgrade(mut self) -> Self {
        self.stopped_by_user.get_or_insert(self.reason.as_deref().is_some_and(|it| it.contains("`pipe stop`")));
        self
    }
}
