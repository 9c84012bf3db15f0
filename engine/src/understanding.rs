//! Understanding: a person's explanation before G3, the notes and gaps that come with it, and what their absence says.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Halt, Result};
use crate::gate::{self, Check, Decision, Gate, Passage, Review};
use crate::harness::{Harness, settings};
use crate::memory::{Version, Writer};
use crate::record::{Kind, Record, Report, Status, StepKind, StoredRun, json_column};
use crate::run::Runner;
use crate::run::steps::{self, GateResult};
use crate::summary::median;
use crate::tasks::Task;
use crate::time::Moment;

/// Topics of the record's entries, each by run.
const EXPLANATIONS: &str = "explanation";
const GAPS: &str = "gap";
const NOTES: &str = "note";
/// With fewer reviews than this in either half of the runs, no climb is told.
const REVIEWS_A_HALF: usize = 2;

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
            let typed = crate::text::headline(typed, 60);
            return Err(Error::input(format!(
                "the note `{typed}` is not BLOCK=TEXT: name a block, then what it should know"
            )));
        };
        let kinds = harness.registry().blocks.iter().filter(|kind| !kind.family).map(|kind| kind.name);
        let known = std::collections::BTreeSet::from_iter(kinds.chain(harness.blocks.iter().map(|slot| &*slot.name)));
        let block = known.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        let block = block.ok_or_else(|| Error::input(settings::unknown("block", name, known.iter().copied())))?;
        Ok(Self { block: (*block).to_owned(), text: harness.secrets().strike(text.trim()).into_owned() })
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
    let explanation = runner.revisit(run, |scope| {
        let steps = record.steps(scope.id())?;
        // Past every recorded step, so that a try that was cut off lends its verdict to no other.
        let begun =
            steps.iter().filter_map(|step| step.key.strip_prefix("g3.")?.split('.').next()?.parse::<u32>().ok());
        let tried = record.explanations(scope.id())?.into_iter().map(|earlier| earlier.attempt);
        let attempt = begun.chain(tried).max().unwrap_or(0) + 1;
        let asked = steps::calls(&steps)?.into_iter().rfind(|(call, _)| call.stage == "question");
        let question = asked.as_ref().map_or(scope.task().signal.as_str(), |(call, _)| call.output.trim());
        let checks = scope.run_gate(&Review { gate: Gate::G3, attempt, question, text, patch: &run.artifact })?;
        let held = scope.harness().on().find_map(|slot| slot.block.hold(Gate::G3, &checks));
        let (grade, reason) = match held.filter(|_| gate::is_undecided_at_worst(&checks)) {
            Some(reason) => (Grade::Waiting, Some(reason)),
            None => grade(&checks, None),
        };
        let (by, text) = (by.to_owned(), scope.strike(text));
        Ok(Explanation { attempt, by, at, text, notes, checks, grade, reason, decision: None })
    })?;
    Ok(conclude(record, run, explanation)?)
}

/// Records a person's decision on the explanation that waits. `None` where none does.
pub fn decide(record: &Record, run: &StoredRun, decision: Decision) -> Result<Option<Explanation>> {
    let Some(waiting) = record.waiting_explanation(&run.report.id)? else { return Ok(None) };
    let (grade, reason) = grade(&waiting.checks, Some(&decision));
    conclude(record, run, Explanation { grade, reason, decision: Some(decision), ..waiting }).map(Some)
}

fn grade(checks: &[Check], decision: Option<&Decision>) -> (Grade, Option<String>) {
    match gate::weigh(Gate::G3, checks, decision) {
        Passage::Open(proof) => (proof.map_or(Grade::Unjudged, |_| Grade::Passed), None),
        Passage::Shut(objection) => (Grade::Rejected, Some(objection.summary)),
    }
}

fn conclude(record: &Record, run: &StoredRun, explanation: Explanation) -> Result<Explanation> {
    let mut run = record.run(&run.report.id)?;
    record.add_entry(EXPLANATIONS, &run.report.id, Moment::now(), &explanation)?;
    run.report.usage = record.totals(&run.report.id)?.usage;
    if explanation.grade.is_understood() {
        run.report.ttu_s.get_or_insert(explanation.at.seconds_since(run.ended.unwrap_or(run.started)));
        explanation.notes.iter().try_for_each(|note| add_note(record, &run, &explanation.by, note).map(drop))?;
    }
    record.end_run(&run)?;
    Ok(explanation)
}

/// Gives a block what the person `by` has learned from a run.
pub fn add_note(record: &Record, run: &StoredRun, by: &str, note: &Note) -> Result<Version> {
    let (id, task) = (&run.report.id, record.sealed::<Task>(run.terms.task)?);
    let version = Writer::person(record, by, "noted").about(id, &task).note(&note.block, &note.text, &task.signal)?;
    record.add_entry(NOTES, id, Moment::now(), note)?;
    Ok(version)
}

/// The gap's text must have had its secrets struck.
pub fn report_gap(record: &Record, run: &StoredRun, gap: &Gap) -> Result<()> {
    record.add_entry(GAPS, &run.report.id, Moment::now(), gap)
}

impl Record {
    /// A run's tries at G3 as they stand, oldest first.
    pub fn explanations(&self, run: &str) -> Result<Vec<Explanation>> {
        let entries = self.entries_for::<Explanation>(EXPLANATIONS, run, u32::MAX)?;
        let by_attempt = entries.into_iter().rev().map(|entry| (entry.body.attempt, entry.body));
        Ok(std::collections::BTreeMap::from_iter(by_attempt).into_values().collect())
    }

    /// A run's last explanation, if it waits for a decision.
    pub fn waiting_explanation(&self, run: &str) -> Result<Option<Explanation>> {
        Ok(self.explanations(run)?.pop().filter(|last| last.grade == Grade::Waiting))
    }

    /// Newest first.
    pub fn gaps(&self, run: &str) -> Result<Vec<Gap>> {
        Ok(self.entries_for(GAPS, run, u32::MAX)?.into_iter().map(|entry| entry.body).collect())
    }
}

/// How often a gate rejects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Rejections {
    pub reviews: usize,
    pub rate: Option<f64>,
    /// The rate in the later half of the reviews less that in the earlier half.
    pub climb: Option<f64>,
}

impl Rejections {
    fn of(rejected: &[bool]) -> Self {
        let rate = |part: &[bool]| part.iter().filter(|rejected| **rejected).count() as f64 / part.len() as f64;
        let (earlier, later) = rejected.split_at(rejected.len() / 2);
        Self {
            reviews: rejected.len(),
            rate: (!rejected.is_empty()).then(|| rate(rejected)),
            climb: (earlier.len() >= REVIEWS_A_HALF).then(|| rate(later) - rate(earlier)),
        }
    }

    pub fn is_climbing(&self) -> bool {
        self.climb.is_some_and(|climb| climb > 0.1)
    }
}

/// The marks that a lack of understanding leaves on real runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Signature {
    pub g1: Rejections,
    pub g3: Rejections,
    pub verified: usize,
    /// The verified runs with no explanation that passed.
    pub unexplained: usize,
    pub notes: usize,
    pub gaps: usize,
    /// The median.
    pub ttu_s: Option<f64>,
}

impl Signature {
    fn unexplained_share(&self) -> f64 {
        self.share(self.unexplained)
    }

    /// From 0, where people keep up with what the harness makes, to 1. The weights are a choice, not a fit.
    pub fn decay(&self) -> f64 {
        let climb = |gate: Rejections| gate.climb.unwrap_or(0.0).max(0.0);
        let silence = if self.notes == 0 && self.verified > 0 { 1.0 } else { 0.0 };
        let marks = [
            (0.35, self.unexplained_share()),
            (0.2, self.share(self.gaps)),
            (0.15, self.g3.rate.unwrap_or(0.0)),
            (0.1, climb(self.g3)),
            (0.1, climb(self.g1)),
            (0.1, silence),
        ];
        marks.iter().map(|(weight, mark)| weight * mark).sum::<f64>().clamp(0.0, 1.0)
    }

    fn share(&self, count: usize) -> f64 {
        (count as f64 / self.verified.max(1) as f64).min(1.0)
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (verified, count) = (crate::text::count(self.verified, "verified artifact"), crate::text::count);
        let (notes, gaps) = (count(self.notes, "note"), count(self.gaps, "gap"));
        write!(formatter, "{} of {verified} unexplained, {notes}, {gaps}", self.unexplained)?;
        for (name, gate) in [("G1", self.g1), ("G3", self.g3)] {
            if let Some(rate) = gate.rate.filter(|rate| *rate > 0.0) {
                let climbing = if gate.is_climbing() { " and climbing" } else { "" };
                write!(formatter, ", {name} rejects {:.0}%{climbing}", rate * 100.0)?;
            }
        }
        self.ttu_s.map_or(Ok(()), |ttu| write!(formatter, ", median TTU {}", crate::text::seconds(ttu)))
    }
}

/// The signature of the real ones among `runs`, in any order. `None` where nobody has used G3 on them, or before the
/// last of them: to stop explaining is decay, and never to have begun is unknown.
pub fn signature(record: &Record, runs: &[StoredRun]) -> Result<Option<Signature>> {
    let mut runs: Vec<&StoredRun> = runs.iter().filter(|run| run.kind == Kind::Real).collect();
    runs.sort_by_key(|run| run.started);
    let first = |topic| {
        record
            .rows("SELECT at_ms FROM entries WHERE topic = ? ORDER BY seq LIMIT 1", [topic], |row| row.get::<_, i64>(0))
    };
    let began = [first(EXPLANATIONS)?, first(GAPS)?].concat().into_iter().min();
    let Some((began, last)) = began.zip(runs.last()) else { return Ok(None) };
    let (mut signature, mut g1, mut g3) = (Signature::default(), Vec::new(), Vec::new());
    let mut used = Moment(began) <= last.started;
    for Report { id, status, ttu_s, .. } in runs.iter().map(|run| &run.report) {
        let grades: Vec<Grade> = record.explanations(id)?.iter().map(|explanation| explanation.grade).collect();
        used |= !grades.is_empty();
        g3.extend(grades.into_iter().filter(|grade| *grade != Grade::Waiting).map(|grade| grade == Grade::Rejected));
        g1.extend(g1_rejections(record, id)?);
        signature.verified += usize::from(*status == Status::Verified);
        signature.unexplained += usize::from(*status == Status::Verified && ttu_s.is_none());
        signature.notes += record.entries_for::<Note>(NOTES, id, u32::MAX)?.len();
        signature.gaps += record.gaps(id)?.len();
    }
    (signature.g1, signature.g3) = (Rejections::of(&g1), Rejections::of(&g3));
    signature.ttu_s = median(runs.iter().filter_map(|run| run.report.ttu_s));
    Ok((used || signature.gaps > 0).then_some(signature))
}

/// For each review of a run at G1, whether criteria or a person rejected the question.
fn g1_rejections(record: &Record, run: &str) -> Result<Vec<bool>> {
    let sql = "SELECT kind, body FROM steps WHERE run = ? AND kind IN ('gate', 'hold', 'decision') ORDER BY seq";
    let steps = record.rows(sql, [run], |row| Ok((row.get::<_, String>("kind")?, json_column(row, "body")?)))?;
    let (mut rejected, mut held) = (std::collections::BTreeMap::new(), None);
    for (kind, body) in steps {
        match serde_json::from_value(kind.into()) {
            Ok(StepKind::Decision) => {
                let decision = serde_json::from_value::<Decision>(body).ok();
                rejected.extend(held.take().zip(decision.map(|decision| !decision.approved)));
            }
            // A hold has a gate's fields too.
            _ => {
                let result = serde_json::from_value::<GateResult>(body).ok().filter(|result| result.gate == Gate::G1);
                held = result.as_ref().map(|result| result.attempt);
                rejected.extend(held.zip(result.map(|result| result.checks.iter().any(|check| !check.passed))));
            }
        }
    }
    Ok(rejected.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejections_climb_only_on_enough_reviews() {
        assert_eq!(Rejections::of(&[]), Rejections::default());
        assert!(!Rejections::of(&[false, true, true]).is_climbing());
        let climbing = Rejections::of(&[false, false, true, false]);
        assert_eq!((climbing.rate, climbing.climb, climbing.is_climbing()), (Some(0.25), Some(0.5), true));
    }

    #[test]
    fn decay_runs_from_all_understood_to_nothing_understood() {
        assert_eq!(Signature { verified: 4, notes: 1, ..Signature::default() }.decay(), 0.0);
        let worst = Rejections { reviews: 8, rate: Some(1.0), climb: Some(1.0) };
        let lost = Signature { g1: worst, g3: worst, verified: 4, unexplained: 4, notes: 0, gaps: 9, ttu_s: None };
        assert!((lost.decay() - 1.0).abs() < 1e-9);
    }
}
