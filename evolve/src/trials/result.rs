//! How a trial ended. Its job stores this, so a field can be added, with a default, and none removed.

use pipe_engine::agent::Usage;
use pipe_engine::record::Status;
use pipe_engine::run::Outcome;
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
}

impl From<Outcome> for TrialResult {
    fn from(Outcome { report, fatal, .. }: Outcome) -> Self {
        Self {
            work_s: report.work_s(),
            wait_s: report.wait_s.unwrap_or(0.0),
            run: report.id,
            status: report.status,
            reason: report.reason,
            fatal,
            attempts: report.attempts,
            usage: report.usage,
        }
    }
}
