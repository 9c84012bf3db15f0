//! What is due next, and how the last turns went.

use pipe_engine::harness::Harness;
use pipe_engine::record::Record;
use pipe_engine::time::Moment;
use pipe_host::{Result, text};
use serde::Serialize;

use super::{Advice, Move, Time};
use crate::scheduler::calendar::Timing;
use crate::scheduler::retest::{self, RetestResult};
use crate::scheduler::retune::Stated;
use crate::scheduler::schedule::{Chore, Schedule};
use crate::scheduler::turn::{Outcome, Standing, Turn};
use crate::settings::Settings;

#[derive(Debug, Clone, Serialize)]
pub struct Scheduled {
    #[serde(rename = "do")]
    pub chore: &'static str,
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
    pub last: Option<PastTurn>,
}

#[derive(Debug, Clone, Serialize)]
pub struct PastTurn {
    #[serde(rename = "do")]
    pub chore: String,
    pub time: Time,
    pub status: Outcome,
    pub id: Option<String>,
    pub reason: Option<String>,
    /// Why `notify` did not take the news.
    pub unsent: Option<String>,
}

impl From<Turn> for PastTurn {
    fn from(Turn { chore, started, outcome, id, reason, unsent, .. }: Turn) -> Self {
        Self { chore, time: Time(started), status: outcome, id, reason, unsent }
    }
}

pub(super) fn read(record: &Record, harness: &Harness, now: Moment) -> Result<Vec<Scheduled>> {
    let (written, trials) = (Schedule::all(harness)?, Settings::of(harness)?.trials);
    let mut all = Vec::new();
    for schedule in &written {
        let standing = Standing::read(record, harness, schedule, &written)?;
        let (timing, chore) = (standing.timing(), &schedule.chore);
        let bounds = if let Chore::Evolve(bounds) = chore { Some(*bounds) } else { None };
        let every = if let Timing::Every(every) = schedule.timing { Some(every) } else { None };
        let tuning = standing.tuning().under(Stated { every, trials, bounds: bounds.unwrap_or_default() });
        let due = standing.call(harness, now).map(|_| now).or_else(|| timing.next(standing.last.as_ref(), now));
        all.push(Scheduled {
            chore: chore.word(),
            signal: chore.subject().map(|signal| text::headline(&harness.secrets().redact(signal), 200)),
            when: timing.to_string(),
            trials: bounds.map(|bounds| tuning.trials(trials, bounds)),
            due: due.map(Time),
            is_due: due == Some(now),
            retuned: tuning.every.map(|it| it.reason).into_iter().chain(tuning.trials.map(|it| it.reason)).collect(),
            last: standing.last.map(PastTurn::from),
        });
    }
    all.sort_by_key(|scheduled| (scheduled.due.is_none(), scheduled.due));
    Ok(all)
}

/// A promotion that real runs have called into question.
#[derive(Debug, Clone, Serialize)]
pub struct Doubt {
    pub study: String,
    pub why: String,
    /// The re-test. `None`: the next tick begins it.
    pub last: Option<PastTurn>,
}

impl Doubt {
    pub(super) fn read(record: &Record, harness: &Harness) -> Result<Option<Self>> {
        let Some(order) = retest::order(record, harness)? else { return Ok(None) };
        let mut last = Standing::read(record, harness, &order, &[])?.last.map(PastTurn::from);
        let Chore::Retest { study, mut why } = order.chore else { return Ok(None) };
        let job = last.as_ref().and_then(|last| last.id.as_deref()).map_or(Ok(None), |id| record.find_job(id))?;
        // It may have been resumed by hand, and the runs that ordered it may have left the window.
        if let Some((result, last)) = job.map_or(Ok(None), |job| RetestResult::of(&job))?.zip(last.as_mut()) {
            why.clone_from(&result.retest.why);
            (last.status, last.reason) = crate::scheduler::Made::Retest(Box::new(result)).outcome();
        }
        Ok(Some(Self { study, why, last }))
    }

    /// The re-test, where it found the generation before better and left the rollback to a person.
    pub(super) fn upheld(&self) -> Option<&PastTurn> {
        self.last.as_ref().filter(|last| last.status == Outcome::Waiting)
    }

    pub(super) fn advice(&self) -> Option<Advice> {
        let reason = self.upheld()?.reason.as_deref().unwrap_or_default();
        Some(Advice { kind: Move::RollBack, summary: format!("Roll back study {}. {reason}", self.study) })
    }
}
