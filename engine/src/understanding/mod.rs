//! Understanding: a person's explanation before G3, and the notes and gaps that come with it.

mod signature;

use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use crate::config::settings;
use crate::gate::{self, Check, Decision, Gate, GateOutcome, Review};
use crate::harness::Harness;
use crate::memory::{Version, Writer};
use crate::record::{Kind, Record, Report, Status, StoredRun, Topic};
use crate::run::{Runner, run_gate, steps};
use crate::tasks::Task;
use crate::time::Moment;
pub use signature::{Rejections, Signature, signature};

/// Topics of the record's entries, each by run.
const EXPLANATIONS: Topic<Explanation> = Topic::new("explanation");
const GAPS: Topic<Gap> = Topic::new("gap");
const NOTES: Topic<Note> = Topic::new("note");

/// What a person wants a block to know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub block: String,
    pub text: String,
}

impl Note {
    /// Reads `BLOCK=TEXT`. The block may be off, or not yet in the harness.
    pub fn parse(typed: &str, harness: &Harness) -> Result<Self> {
        let Some((name, text)) = typed.split_once('=').filter(|(_, text)| !text.trim().is_empty()) else {
            let typed = pipe_host::text::headline(typed, 60);
            return Err(Error::input(format!(
                "the note `{typed}` is not BLOCK=TEXT: name a block, then what it should know"
            )));
        };
        let kinds = harness.registry().blocks.iter().filter(|kind| !kind.family).map(|kind| kind.name);
        let known = std::collections::BTreeSet::from_iter(kinds.chain(harness.blocks.iter().map(|slot| &*slot.name)));
        let block = known.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        let block = block.ok_or_else(|| Error::input(settings::unknown("block", name, known.iter().copied())))?;
        Ok(Self { block: (*block).to_owned(), text: harness.secrets().redact(text.trim()).into_owned() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Passed,
    /// G3 has no criteria, so it is taken at the person's word.
    Unjudged,
    Rejected,
    /// For a person's decision.
    Waiting,
}

impl Grade {
    pub fn is_understood(self) -> bool {
        matches!(self, Self::Passed | Self::Unjudged)
    }
}

/// One try at G3. A decision on one that waits is recorded as the same `attempt` again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub attempt: u32,
    pub by: String,
    pub at: Moment,
    pub text: String,
    /// They reach their blocks once it has passed.
    pub notes: Vec<Note>,
    pub checks: Vec<Check>,
    pub grade: Grade,
    /// Why it was rejected, or waits.
    pub reason: Option<String>,
    pub decision: Option<Decision>,
}

/// Something about a run that a person says they do not understand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub by: String,
    pub text: String,
}

/// Fails unless the run has an artifact to understand.
pub fn check_explainable(run: &StoredRun) -> Result<()> {
    let Report { id, status, .. } = &run.report;
    match status {
        _ if run.kind != Kind::Real => Err(Error::input(format!("run {id} is a trial or a part of another run"))),
        Status::Verified | Status::Unverified => Ok(()),
        _ => Err(Error::input(format!("run {id} is {status}: only an artifact that got through G2 can be explained"))),
    }
}

/// Judges what the person `by` says of a run's artifact, by the G3 that the run had, and records the try.
/// The first explanation to pass sets the run's TTU.
pub fn explain(runner: &Runner, run: &StoredRun, by: &str, text: &str, notes: Vec<Note>) -> Result<Explanation, Halt> {
    check_explainable(run)?;
    if text.trim().is_empty() {
        return Err(Error::input("the explanation is empty: say what was wrong and what the change does").into());
    }
    let (record, at) = (runner.record(), Moment::now());
    let explanation = runner.revisit(run, |context| {
        let steps = record.steps().of(context.id())?;
        // Past every recorded step, so that a try that was cut off lends its verdict to no other.
        let begun =
            steps.iter().filter_map(|step| step.key.strip_prefix("g3.")?.split('.').next()?.parse::<u32>().ok());
        let tried = explanations(record, context.id())?.into_iter().map(|earlier| earlier.attempt);
        let attempt = begun.chain(tried).max().unwrap_or(0) + 1;
        let asked = steps::calls(&steps)?.into_iter().rfind(|(call, _)| call.stage == "question");
        let question = asked.as_ref().map_or(context.task().signal.as_str(), |(call, _)| call.output.trim());
        let checks = run_gate(context, &Review { gate: Gate::G3, attempt, question, text, patch: &run.artifact })?;
        let held = context.harness().on().find_map(|slot| slot.block.hold(Gate::G3, &checks));
        let (grade, reason) = match held.filter(|_| gate::is_undecided_at_worst(&checks)) {
            Some(reason) => (Grade::Waiting, Some(reason)),
            None => grade(&checks, None),
        };
        let (by, text) = (by.to_owned(), context.redact(text));
        Ok(Explanation { attempt, by, at, text, notes, checks, grade, reason, decision: None })
    })?;
    Ok(conclude(record, run, explanation)?)
}

/// Records a person's decision on the explanation that waits. `None` where none does.
pub fn decide(record: &Record, run: &StoredRun, decision: Decision) -> Result<Option<Explanation>> {
    let Some(waiting) = waiting_explanation(record, &run.report.id)? else { return Ok(None) };
    let (grade, reason) = grade(&waiting.checks, Some(&decision));
    conclude(record, run, Explanation { grade, reason, decision: Some(decision), ..waiting }).map(Some)
}

fn grade(checks: &[Check], decision: Option<&Decision>) -> (Grade, Option<String>) {
    match gate::evaluate(Gate::G3, checks, decision) {
        GateOutcome::Open(proof) => (proof.map_or(Grade::Unjudged, |_| Grade::Passed), None),
        GateOutcome::Shut(objection) => (Grade::Rejected, Some(objection.summary)),
    }
}

fn conclude(record: &Record, run: &StoredRun, explanation: Explanation) -> Result<Explanation> {
    let mut run = record.runs().get(&run.report.id)?;
    run.report.usage = record.steps().totals(&run.report.id)?.usage;
    if explanation.grade.is_understood() {
        run.report.ttu_s.get_or_insert(explanation.at.seconds_since(run.ended.unwrap_or(run.started)));
        // First, as a note that is given again after a kill adds nothing to its block.
        explanation.notes.iter().try_for_each(|note| add_note(record, &run, &explanation.by, note).map(drop))?;
    }
    record.runs().amend(&run, EXPLANATIONS, &explanation)?;
    Ok(explanation)
}

/// Gives a block what the person `by` has learned from a run.
pub fn add_note(record: &Record, run: &StoredRun, by: &str, note: &Note) -> Result<Version> {
    let (id, task) = (&run.report.id, record.sealed().redacted::<Task>(run.inputs.task)?);
    let version = Writer::person(record, by, "noted").about(id, &task).note(&note.block, &note.text, &task.signal)?;
    record.entries(NOTES).add(id, note)?;
    Ok(version)
}

/// The texts of the notes on a run.
pub fn notes(record: &Record, run: &str) -> Result<Vec<String>> {
    Ok(record.entries(NOTES).values(run)?.into_iter().map(|note| note.text).collect())
}

/// The gap's text must have had its secrets redacted.
pub fn report_gap(record: &Record, run: &StoredRun, gap: &Gap) -> Result<()> {
    record.entries(GAPS).add(&run.report.id, gap)
}

/// A run's attempts at G3 as they stand, oldest first.
pub fn explanations(record: &Record, run: &str) -> Result<Vec<Explanation>> {
    let by_attempt = record.entries(EXPLANATIONS).values(run)?.into_iter().map(|it| (it.attempt, it));
    Ok(std::collections::BTreeMap::from_iter(by_attempt).into_values().collect())
}

/// A run's last explanation, if it waits for a decision.
pub fn waiting_explanation(record: &Record, run: &str) -> Result<Option<Explanation>> {
    Ok(explanations(record, run)?.pop().filter(|last| last.grade == Grade::Waiting))
}

/// Newest first.
pub fn gaps(record: &Record, run: &str) -> Result<Vec<Gap>> {
    Ok(record.entries(GAPS).values(run)?.into_iter().rev().collect())
}
