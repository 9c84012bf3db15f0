//! All that a page shows of one run.

use pipe_engine::delivery;
use pipe_engine::gate::{Check, Gate};
use pipe_engine::record::{Kind, Record, Status, StoredRun};
use pipe_engine::run::Pending;
use pipe_engine::run::replay::REPLAYS;
use pipe_engine::tasks::Task;
use pipe_engine::understanding::{self, Explanation, Note};
use pipe_host::Result;
use serde::Serialize;

use super::diff::Diff;
use super::list::Row;
use super::timeline::{self, Item};
use crate::trace::{self, Inspection};

/// The most runs below one that its page lists.
const CHILDREN: u32 = 50;

#[derive(Debug, Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub row: Row,
    kind: Kind,
    /// The run that this is a sub-pipe or a replay of.
    origin: Option<String>,
    signal: String,
    reply: Option<String>,
    timeline: Vec<Item>,
    failure: Option<Failure>,
    /// Left out where a page has no place for it.
    inspection: Option<Inspection>,
    diff: Diff,
    children: Vec<Child>,
    decision: Option<Question>,
    /// Commands, less `pipe`.
    next: Vec<String>,
    takes_reply: bool,
    replaced_by: Option<String>,
    trimmed: bool,
    explainable: bool,
    explanations: Vec<Explanation>,
}

/// The step at which a run that failed last went wrong.
#[derive(Debug, Serialize)]
struct Failure {
    title: String,
    checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
struct Child {
    kind: Kind,
    name: Option<String>,
    #[serde(flatten)]
    row: Row,
}

/// What a person is asked to decide on.
#[derive(Debug, Serialize)]
pub struct Question {
    /// Names exactly this.
    pub fingerprint: String,
    reason: String,
    /// What `text` is.
    subject: &'static str,
    text: String,
    checks: Vec<Check>,
    notes: Vec<Note>,
    diff: Diff,
    /// Whether a rejection ends the run.
    is_last: bool,
}

impl Detail {
    pub fn read(record: &Record, run: &StoredRun) -> Result<Self> {
        let id = &run.report.id;
        let timeline = timeline::of(record, &record.steps().of(id)?, &run.artifact)?;
        let failed = matches!(run.report.status, Status::Rejected | Status::Skipped | Status::Stopped | Status::Error);
        let below = record.runs().first_children(id, CHILDREN)?;
        let child = |run: &StoredRun| Child {
            kind: run.kind,
            name: run.parent.as_ref().map(|parent| parent.name.clone()),
            row: Row::of(run),
        };
        let origin = match run.kind {
            Kind::Replay => record.entries(REPLAYS).get(id)?.map(|plan| plan.of),
            Kind::Child => run.parent.as_ref().map(|parent| parent.id.clone()),
            _ => None,
        };
        let replaced_by = record.runs().replacement_of(id)?;
        let trimmed = record.runs().trimmed(id)?.is_some();
        Ok(Self {
            row: Row::of(run),
            kind: run.kind,
            origin,
            signal: signal(record, run)?,
            reply: run.report.output.clone(),
            failure: Failure::last_in(&timeline).filter(|_| failed),
            timeline,
            inspection: None,
            diff: Diff::of([&run.artifact], record)?,
            children: below.iter().map(child).collect(),
            decision: Question::of(record, run)?,
            next: delivery::next_steps(&run.report),
            takes_reply: run.kind == Kind::Real && run.report.status.is_final() && replaced_by.is_none(),
            replaced_by,
            trimmed,
            explainable: !trimmed && understanding::check_explainable(run).is_ok(),
            explanations: understanding::explanations(record, id)?,
        })
    }

    /// With its episodes, and the step that most likely made it fail.
    pub fn inspected(record: &Record, run: &StoredRun) -> Result<Self> {
        let detail = Self::read(record, run)?;
        if detail.trimmed {
            return Ok(detail);
        }
        let mut inspection = trace::inspect(&trace::of_run(record, run)?);
        inspection.steps.retain(|line| Some(line.step) == inspection.failure_step);
        Ok(Self { inspection: Some(inspection), ..detail })
    }

    /// Less the steps and the patch, which a report that is passed around has no room for.
    pub fn brief(self) -> Self {
        Self { timeline: Vec::new(), diff: Diff::default(), decision: None, ..self }
    }
}

pub fn signal(record: &Record, run: &StoredRun) -> Result<String> {
    Ok(record.sealed().redacted::<Task>(run.inputs.task)?.signal)
}

impl Failure {
    /// A failure that a later gate passed over is not why the run ended.
    fn last_in(timeline: &[Item]) -> Option<Self> {
        let item = timeline.iter().rfind(|item| matches!(item.mood, "failed" | "passed"))?;
        let of_call = item.call.iter().filter_map(|call| call.failure.clone());
        let checks = item.checks.iter().filter(|check| !check.passed).cloned();
        let checks: Vec<Check> = checks.chain(of_call.map(|failure| Check::new("the attempt", Err(failure)))).collect();
        (!checks.is_empty()).then(|| Self { title: item.title.clone(), checks })
    }
}

impl Question {
    fn of(record: &Record, run: &StoredRun) -> Result<Option<Self>> {
        if let Some(pending) = Pending::of(record, run)? {
            let (fingerprint, hold) = (pending.hold.fingerprint(), pending.hold);
            let subject = match hold.gate {
                Gate::Admit => "Signal",
                Gate::G1 => "Question",
                _ => "Reply",
            };
            let diff = Diff::of(&hold.patches(), record)?;
            // The rest of the reason is in the checks.
            let reason = hold.reason.lines().next().unwrap_or_default().to_owned();
            let (text, checks) = (hold.text, hold.checks);
            return Ok(Some(Self {
                fingerprint,
                reason,
                subject,
                text,
                checks,
                notes: Vec::new(),
                diff,
                is_last: hold.is_last,
            }));
        }
        Ok(understanding::waiting_explanation(record, &run.report.id)?.map(Self::on_explanation))
    }

    pub fn on_explanation(explanation: Explanation) -> Self {
        let Explanation { attempt, reason, text, checks, notes, .. } = explanation;
        let (fingerprint, reason) = (format!("g3-{attempt}"), reason.unwrap_or_default());
        Self { fingerprint, reason, subject: "Explanation", text, checks, notes, diff: Diff::default(), is_last: false }
    }
}
