//! Where a harness stands, as a value. It reads a window of the record, so it does not slow as that grows.

mod agenda;
mod maturity;
mod waiting;

use pipe_engine::delivery::Inbox;
use pipe_engine::harness::Harness;
use pipe_engine::harness::lock::{Generation, Lock};
use pipe_engine::record::{Kind, Record, Report, Status, StoredRun};
use pipe_engine::summary::{Summary, median};
use pipe_engine::time::Moment;
use pipe_engine::understanding::Signature;
use pipe_host::Result;
use serde::{Serialize, Serializer};

pub use self::agenda::{ExecutionSummary, ScheduleStatus, SuspectedRegression};
pub use self::maturity::{Advice, Level, Maturity, Move};
pub use self::waiting::PendingAction;
use super::audit;
pub use super::audit::{AuditFinding, Finding};
use super::execution::ExecutionStatus;
use super::retest::Decay;
use super::reviews::Reviews;
pub use super::trend::Trend;

/// How many of the latest real runs are read.
const WINDOW: u32 = 200;
/// How many of those tell whether people keep up now.
const RECENT: usize = 40;
const IDLE_S: f64 = 0.01;

#[derive(Debug, Clone, Serialize)]
pub struct HarnessStatus {
    pub name: Option<String>,
    pub composition: CompositionStatus,
    pub runs: RunCounts,
    pub ttq: TimeSummary,
    pub tta: TimeSummary,
    pub ttu: TimeSummary,
    /// `None` where nobody uses G3.
    pub understanding: Option<Understanding>,
    /// The ids of the inbox's runs that are ready for review.
    pub ready: Vec<String>,
    pub inbox: Inbox,
    /// For a person.
    pub waiting: Vec<PendingAction>,
    /// The soonest first.
    pub schedules: Vec<ScheduleStatus>,
    /// The last execution of each schedule, where it failed.
    #[serde(rename = "failed_turns")]
    pub failed_jobs: Vec<ExecutionSummary>,
    #[serde(rename = "yardstick")]
    pub audit: Vec<Finding>,
    pub maturity: Maturity,
    pub advice: Vec<Advice>,
}

#[derive(Debug, Clone, Serialize)]
pub struct CompositionStatus {
    /// Those that are on.
    pub blocks: Vec<String>,
    /// 0 is the harness file alone.
    pub generation: usize,
    /// Each with its evidence, the earliest first.
    pub promotions: Vec<Generation>,
    /// Set where real runs have called the latest into question.
    pub retest: Option<SuspectedRegression>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RunCounts {
    pub count: usize,
    /// Verified, rejected or stopped.
    pub judged: usize,
    pub verified: usize,
    pub pass_rate: Option<f64>,
    pub interval: Option<(f64, f64)>,
}

/// One of the three times, as medians over the verified runs.
#[derive(Debug, Clone, Serialize)]
pub struct TimeSummary {
    pub median_s: Option<f64>,
    pub runs: usize,
    /// Of the earlier half of those runs, and of the later.
    pub earlier_s: Option<f64>,
    pub later_s: Option<f64>,
    pub trend: Trend,
}

#[derive(Debug, Clone, Serialize)]
pub struct Understanding {
    /// From 0, where people keep up, to 1.
    pub decay: f64,
    pub decaying: bool,
    pub summary: String,
    pub signature: Signature,
}

/// A moment that JSON shows in RFC 3339, to the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Moment);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Moment(self.0.0 / 1000 * 1000).timestamp())
    }
}

impl HarnessStatus {
    pub fn read(record: &Record, harness: &Harness, now: Moment) -> Result<Self> {
        let runs = record.runs().latest(Kind::Real, WINDOW)?;
        let (summary, reviews) = (Summary::of(runs.iter().map(|run| &run.report)), Reviews::read(record, &runs)?);
        let (promotions, schedules) =
            (Lock::read(&harness.file)?.generations().to_vec(), agenda::read(record, harness, now)?);
        let (retest, ttu) =
            (SuspectedRegression::read(record, harness)?, TimeSummary::of(&runs, |report| report.ttu_s));
        let understanding = Decay::of(record, &runs[..runs.len().min(RECENT)])?.map(|decay| Understanding {
            decay: decay.level(),
            decaying: decay.is_clear() || ttu.trend == Trend::Rising,
            summary: decay.0.to_string(),
            signature: decay.0,
        });
        let last_executions = schedules.iter().map(|it| &it.last).chain(retest.iter().map(|it| &it.last)).flatten();
        let inbox = Inbox::read(record, &harness.dir, now)?;
        let mut waiting = waiting::read(record, harness, &inbox, &runs, retest.as_ref())?;
        let refusals = last_executions.clone().filter(|last| last.is_refused).filter_map(|last| last.reason.as_deref());
        waiting.extend(refusals.map(|reason| PendingAction::new("schedule", "evolve", reason, &["evolve --dry-run"])));
        let facts =
            maturity::Facts { record, harness, runs: &runs, reviews: &reviews, understanding: understanding.as_ref() };
        Ok(Self {
            name: harness.spec.name.clone(),
            runs: RunCounts {
                count: summary.runs,
                judged: summary.judged,
                verified: summary.verified,
                pass_rate: summary.pass_rate(),
                interval: summary.interval(),
            },
            ttq: TimeSummary::of(&runs, |report| report.ttq_s),
            tta: TimeSummary::of(&runs, |report| report.tta_s),
            ttu,
            ready: inbox.ready.iter().map(|item| item.id.clone()).collect(),
            inbox,
            waiting,
            failed_jobs: last_executions
                .filter(|execution| execution.status == ExecutionStatus::Failed)
                .cloned()
                .collect(),
            audit: audit::watch(record, harness, &runs, &reviews)?,
            maturity: facts.maturity()?,
            advice: retest.iter().filter_map(SuspectedRegression::advice).chain(facts.advice()).collect(),
            composition: CompositionStatus {
                blocks: harness.blocks_on(),
                generation: promotions.len(),
                promotions,
                retest,
            },
            understanding,
            schedules,
        })
    }
}

impl TimeSummary {
    /// `runs` are newest first.
    fn of(runs: &[StoredRun], time: fn(&Report) -> Option<f64>) -> Self {
        let verified = runs.iter().map(|run| &run.report).filter(|report| report.status == Status::Verified);
        let times = Vec::from_iter(verified.rev().filter_map(time));
        let (earlier, later) = times.split_at(times.len() / 2);
        let [median_s, earlier_s, later_s] = [&times[..], earlier, later].map(|times| median(times.iter().copied()));
        // Where a stage does no work, its time is the machine's noise.
        let is_idle = [earlier_s, later_s].into_iter().flatten().all(|time| time < IDLE_S);
        let trend = match Trend::of(earlier, later) {
            Trend::Rising | Trend::Falling if is_idle => Trend::Steady,
            trend => trend,
        };
        Self { median_s, runs: times.len(), earlier_s, later_s, trend }
    }
}
