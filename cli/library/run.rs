use pipe_engine::record::{self, Report};
use pipe_host::files::{Blobs, Patch};

/// How a run ended, or where it paused. The fields are named as in `pipe run --json`; what was not measured is `None`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// Names it to `pipe show` and to [`Harness::apply`](crate::Harness::apply).
    pub id: String,
    /// What came of it.
    pub status: Status,
    /// Why it is not verified.
    pub reason: Option<String>,
    /// Those of the answer stage.
    pub attempts: u32,
    /// The blocks that were on.
    pub blocks: Vec<String>,
    /// Whether G2 failed on the starting files. Where it did not, a pass shows only that nothing broke.
    pub failed_before: Option<bool>,
    /// The tests, or else the criteria, that fail without the change and pass with it.
    pub fixed: Vec<String>,
    /// Seconds of work from the signal to the question.
    pub ttq_s: Option<f64>,
    /// Seconds of work from the question to the last artifact.
    pub tta_s: Option<f64>,
    /// Seconds of waiting: for a workspace, the baseline, a provider or a person.
    pub wait_s: Option<f64>,
    /// In US dollars, sub-pipes and candidates included.
    pub cost_usd: Option<f64>,
    /// Read by the agents.
    pub input_tokens: Option<u64>,
    /// Written by the agents.
    pub output_tokens: Option<u64>,
    /// Whether its commands ran in the sandbox.
    pub sandboxed: bool,
    /// The paths that the artifact changes.
    pub changed: Vec<String>,
    /// The protected paths whose changes were dropped.
    pub discarded: Vec<String>,
    /// The agent's last reply or, while the run waits, the text to decide on.
    pub output: Option<String>,
    /// The artifact's patch or, while the run waits, the one to decide on. It is in git's format, for reading.
    pub diff: String,
}

/// What came of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// A criterion or a person passed it at G2.
    Verified,
    /// It finished, but nothing judged it.
    Unverified,
    /// It ran out of attempts at a gate.
    Rejected,
    /// The Seed did not admit the signal.
    Skipped,
    /// It reached a limit, or `pipe stop` ended it.
    Stopped,
    /// It waits for [`Harness::approve`](crate::Harness::approve) or [`Harness::reject`](crate::Harness::reject).
    Waiting,
    /// The agent, its provider, a block or this machine failed.
    Error,
    /// It was cut off before its end.
    Interrupted,
}

pub fn diff(patch: &Patch, blobs: &dyn Blobs) -> pipe_host::Result<String> {
    Ok(String::from_utf8_lossy(&pipe_host::files::diff(patch, blobs)?).into_owned())
}

impl Run {
    pub(crate) fn new(report: Report, patch: &Patch, blobs: &dyn Blobs) -> pipe_host::Result<Self> {
        let status = match report.status {
            record::Status::Verified => Status::Verified,
            record::Status::Unverified => Status::Unverified,
            record::Status::Rejected => Status::Rejected,
            record::Status::Skipped => Status::Skipped,
            record::Status::Stopped => Status::Stopped,
            record::Status::Waiting => Status::Waiting,
            record::Status::Error => Status::Error,
            record::Status::Interrupted | record::Status::Running => Status::Interrupted,
        };
        Ok(Self {
            id: report.id,
            status,
            reason: report.reason,
            attempts: report.attempts,
            blocks: report.blocks,
            failed_before: report.failed_before,
            fixed: report.fixed,
            ttq_s: report.ttq_s,
            tta_s: report.tta_s,
            wait_s: report.wait_s,
            sandboxed: report.sandboxed,
            cost_usd: report.usage.cost_usd,
            input_tokens: report.usage.input_tokens,
            output_tokens: report.usage.output_tokens,
            changed: patch.paths(),
            discarded: report.discarded,
            output: report.output,
            diff: diff(patch, blobs)?,
        })
    }
}
