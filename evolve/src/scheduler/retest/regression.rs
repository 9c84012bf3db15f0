//! Noticing that real runs have worsened since the latest promotion. That schedules a re-test, and decides nothing.

use pipe_engine::harness::Harness;
use pipe_engine::harness::lock::{Generation, Lock};
use pipe_engine::record::{Kind, Record, Report, Status, StoredRun};
use pipe_engine::summary::median;
use pipe_engine::time::Moment;
use pipe_engine::understanding::{self, Signature};
use pipe_host::Result;
use pipe_host::text::{self, percent};

use crate::promotion;
use crate::scheduler::calendar::Timing;
use crate::scheduler::execution::ScheduleState;
use crate::scheduler::schedule::{JobKind, Schedule};
use crate::scheduler::trend::{FEWEST, Trend};
use crate::settings::{Objective, Settings};

/// How many runs are read on each side of the promotion.
const RUNS: usize = 40;
/// A signature's decay from which people are no longer keeping up. Half the artifacts unexplained is just below.
const DECAYED: f64 = 0.3;
/// How much a signature's decay must have grown to be blamed on a promotion.
const GROWN: f64 = 0.15;

/// The re-test of the promotion in effect, if it is in doubt or its re-test has begun. Each has one at most.
pub(in crate::scheduler) fn schedule(record: &Record, harness: &Harness) -> Result<Option<Schedule>> {
    let Some(promoted) = Promoted::latest(record, harness)? else { return Ok(None) };
    let study = &promoted.generation.study;
    let retest = |why| Schedule { job_kind: JobKind::Retest { study: study.clone(), why }, timing: Timing::Once };
    let earlier = retest(format!("Real runs called the promotion of study {study} into question."));
    let begun = ScheduleState::read(record, harness, &earlier, &[])?.last.map(|_| earlier);
    let why = promoted.regression(record, Settings::of(harness)?.objective)?;
    Ok(why.map(|why| retest(format!("Since study {study} was promoted, {why}."))).or(begun))
}

/// The latest of them, newest first.
pub(super) fn runs_since_promotion(record: &Record, harness: &Harness) -> Result<Vec<StoredRun>> {
    Promoted::latest(record, harness)?.map_or(Ok(Vec::new()), |promoted| promoted.since(record))
}

struct Promoted {
    generation: Generation,
    at: Moment,
}

impl Promoted {
    /// `None` also where the latest generation is a person's own choice, and no study's.
    fn latest(record: &Record, harness: &Harness) -> Result<Option<Self>> {
        let latest = Lock::read(&harness.file)?.pop().filter(|latest| latest.evidence["holdout"].is_object());
        let Some(generation) = latest else { return Ok(None) };
        // The lock travels with the project, and the record does not.
        let written = || Moment::parse(&generation.time);
        let recorded = record.entries(promotion::TOPIC).latest(&generation.study)?;
        Ok(recorded.map(|change| change.at).or_else(written).map(|at| Self { generation, at }))
    }

    /// Runs under a later generation, which has been rolled back, say nothing about this one.
    fn since(&self, record: &Record) -> Result<Vec<StoredRun>> {
        let changed = record.entries(promotion::TOPIC).recent(1)?.pop();
        let from = changed.map_or(self.at, |change| change.at.max(self.at));
        Ok(record.runs().latest(Kind::Real, RUNS as u32)?.into_iter().filter(|run| run.started >= from).collect())
    }

    fn regression(&self, record: &Record, objective: Objective) -> Result<Option<String>> {
        let after = self.since(record)?;
        if after.len() < FEWEST {
            return Ok(None);
        }
        let before = record.runs().before(self.at, RUNS as u32)?;
        if let Some(why) = self.fewer_pass(&before, &after).or_else(|| dearer(&before, &after, objective)) {
            return Ok(Some(why));
        }
        let (then, now) = (Decay::of(record, &before)?, Decay::of(record, &after)?);
        let has_grown = |now: &Decay| now.is_clear() && now.level() >= then.as_ref().map_or(0.0, Decay::level) + GROWN;
        let slower = || grown("median TTU", &before, &after, |report| report.ttu_s, text::seconds);
        Ok(now.filter(has_grown).map(|now| format!("understanding has decayed: {}", now.0)).or_else(slower))
    }

    /// Where few real runs came before, the study's own held-out trials stand in for them.
    fn fewer_pass(&self, before: &[StoredRun], after: &[StoredRun]) -> Option<String> {
        let (mut earlier, later, mut whose) = (passes(before), passes(after), "before");
        if earlier.len() < FEWEST {
            let holdout = &self.generation.evidence["holdout"];
            let (pairs, rate) = (holdout["pairs"].as_u64()?.min(RUNS as u64), holdout["pass_challenger"].as_f64()?);
            (earlier, whose) =
                ((0..pairs).map(|pair| pair as f64 + 0.5 < rate * pairs as f64).collect(), "in the study");
        }
        let rate = |all: &[bool]| percent(all.iter().filter(|passed| **passed).count() as f64 / all.len() as f64);
        (Trend::of_shares(&earlier, &later) == Trend::Falling)
            .then(|| format!("{} of real runs pass, against {} {whose}", rate(&later), rate(&earlier)))
    }
}

/// For each run that says something about the harness, whether it passed.
fn passes(runs: &[StoredRun]) -> Vec<bool> {
    let judged = |status: &Status| matches!(status, Status::Verified | Status::Rejected | Status::Stopped);
    runs.iter().map(|run| run.report.status).filter(judged).map(|status| status == Status::Verified).collect()
}

fn dearer(before: &[StoredRun], after: &[StoredRun], objective: Objective) -> Option<String> {
    let tokens = |report: &Report| report.usage.tokens().map(|tokens| tokens as f64);
    match objective {
        Objective::Time => grown("median time", before, after, |report| Some(report.work_s()), text::seconds),
        Objective::Cost => {
            grown("median cost", before, after, |report| report.usage.cost_usd, |usd| format!("${usd:.2}"))
        }
        Objective::Tokens => grown("median of tokens", before, after, tokens, |tokens| format!("{tokens:.0}")),
        Objective::Pass => None,
    }
}

/// Says so, if an amount has risen in the verified runs.
fn grown(
    name: &str,
    before: &[StoredRun],
    after: &[StoredRun],
    amount: fn(&Report) -> Option<f64>,
    show: fn(f64) -> String,
) -> Option<String> {
    let [earlier, later] = [before, after].map(|runs| {
        Vec::from_iter(runs.iter().map(|run| &run.report).filter(|it| it.status == Status::Verified).filter_map(amount))
    });
    if Trend::of(&earlier, &later) != Trend::Rising {
        return None;
    }
    Some(format!("the {name} of real runs has gone from {} to {}", show(median(earlier)?), show(median(later)?)))
}

/// The TTU signature of some runs.
pub(in crate::scheduler) struct Decay(pub Signature);

impl Decay {
    /// `None` where nobody uses G3.
    pub fn of(record: &Record, runs: &[StoredRun]) -> Result<Option<Self>> {
        Ok(understanding::signature(record, runs)?.map(Self))
    }

    pub fn level(&self) -> f64 {
        self.0.decay()
    }

    pub fn is_clear(&self) -> bool {
        self.0.verified >= FEWEST && self.level() >= DECAYED
    }
}
