//! How a trial ended. Its job stores this, so a field can be added, with a default, and none removed.

use super::budget::amounts;
use super::evidence::Measures;
use pipe_engine::agent::Usage;
use pipe_engine::record::{Record, Status};
use pipe_engine::run::{Outcome, steps};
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
    /// How many of its calls were ended before they reported their dollars, and their tokens.
    #[serde(default)]
    pub unreported: [u32; 2],
    /// It is a call of the proposer, which counts toward the caps and says nothing of a harness.
    #[serde(default)]
    pub is_proposal: bool,
}

impl TrialResult {
    /// `job_has_ended` says that the whole job was stopped while the trial ran.
    pub fn new(Outcome { report, fatal, .. }: Outcome, record: &Record, job_has_ended: bool) -> Result<Self> {
        let is_stopped = report.status == Status::Stopped;
        Ok(Self {
            stopped_by_user: Some(is_stopped && (job_has_ended || record.stops().was_stopped_by_user(&report.id)?)),
            unreported: if report.status == Status::Verified && report.attempts <= 1 {
                [0; 2]
            } else {
                unreported(record, &report.id)?
            },
            is_proposal: false,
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

    /// `None` where it says nothing about the harness.
    pub(crate) fn passed(&self) -> Option<bool> {
        match self.status {
            Status::Verified => Some(true),
            Status::Rejected | Status::Unverified => Some(false),
            Status::Stopped if self.stopped_by_user == Some(false) => Some(false),
            _ => None,
        }
    }

    /// What it took. Each call that was ended before it reported counts as `dearest`.
    pub(crate) fn measures(&self, dearest: Measures<f64>) -> Measures<f64> {
        let whole = |reported: Option<f64>, dearest: Option<f64>, calls: u32| {
            let unreported = dearest.filter(|_| calls > 0).map(|dearest| dearest * f64::from(calls));
            reported
                .into_iter()
                .chain(unreported)
                .reduce(|sum, more| sum + more)
                .filter(|sum| sum.is_finite() && *sum >= 0.0)
        };
        let [cost_usd, tokens] = amounts(self.usage);
        Measures {
            cost_usd: whole(cost_usd, dearest.cost_usd, self.unreported[0]),
            seconds: Some(self.work_s),
            tokens: whole(tokens, dearest.tokens, self.unreported[1]),
        }
    }

    /// The greater of what it reported and `most`.
    pub(crate) fn or_dearer(&self, most: Measures<f64>) -> Measures<f64> {
        let own = self.measures(Measures::default()).all();
        Measures::from_fn(|kind| own[kind].into_iter().chain(most.all()[kind]).reduce(f64::max))
    }

    /// Format 1 has only the reason, in these words, to tell who stopped a trial.
    pub fn upgrade(mut self) -> Self {
        self.stopped_by_user.get_or_insert(self.reason.as_deref().is_some_and(|it| it.contains("`pipe stop`")));
        self
    }
}

fn unreported(record: &Record, run: &str) -> Result<[u32; 2]> {
    let mut counts = [0; 2];
    for (call, _) in steps::calls(&record.steps().of(run)?)?.iter().filter(|(call, _)| call.failure.is_some()) {
        counts = [0, 1].map(|kind| counts[kind] + u32::from(amounts(call.usage)[kind].is_none()));
    }
    for sub_pipe in record.runs().children(run)? {
        let more = unreported(record, &sub_pipe.report.id)?;
        counts = [0, 1].map(|kind| counts[kind] + more[kind]);
    }
    Ok(counts)
}
