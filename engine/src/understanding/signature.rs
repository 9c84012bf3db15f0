//! The TTU signature: what the lack of explanations and notes says about a stretch of runs.

use pipe_host::Result;
use serde::Serialize;

use super::{EXPLANATIONS, GAPS, Grade, NOTES, explanations};
use crate::gate::{Decision, Gate};
use crate::record::{Kind, Record, Report, Status, StepKind, StoredRun};
use crate::run::steps::GateResult;
use crate::summary::median;

/// With fewer reviews than this in either half of the runs, no climb is told.
const REVIEWS_A_HALF: usize = 2;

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
        let (verified, count) = (pipe_host::text::count(self.verified, "verified artifact"), pipe_host::text::count);
        let (notes, gaps) = (count(self.notes, "note"), count(self.gaps, "gap"));
        write!(formatter, "{} of {verified} unexplained, {notes}, {gaps}", self.unexplained)?;
        for (name, gate) in [("G1", self.g1), ("G3", self.g3)] {
            if let Some(rate) = gate.rate.filter(|rate| *rate > 0.0) {
                let climbing = if gate.is_climbing() { " and climbing" } else { "" };
                write!(formatter, ", {name} rejects {:.0}%{climbing}", rate * 100.0)?;
            }
        }
        self.ttu_s.map_or(Ok(()), |ttu| write!(formatter, ", median TTU {}", pipe_host::text::seconds(ttu)))
    }
}

/// The signature of the real ones among `runs`, in any order. `None` where nobody has used G3 on them, or before the
/// last of them: to stop explaining is decay, and never to have begun is unknown.
pub fn signature(record: &Record, runs: &[StoredRun]) -> Result<Option<Signature>> {
    let mut runs: Vec<&StoredRun> = runs.iter().filter(|run| run.kind == Kind::Real).collect();
    runs.sort_by_key(|run| run.started);
    let first_explanation = record.entries(EXPLANATIONS).oldest()?.map(|entry| entry.at);
    let began = first_explanation.into_iter().chain(record.entries(GAPS).oldest()?.map(|entry| entry.at)).min();
    let Some((began, last)) = began.zip(runs.last()) else { return Ok(None) };
    let (mut signature, mut g1, mut g3) = (Signature::default(), Vec::new(), Vec::new());
    let mut used = began <= last.started;
    for Report { id, status, ttu_s, .. } in runs.iter().map(|run| &run.report) {
        let grades: Vec<Grade> = explanations(record, id)?.iter().map(|explanation| explanation.grade).collect();
        used |= !grades.is_empty();
        g3.extend(grades.into_iter().filter(|grade| *grade != Grade::Waiting).map(|grade| grade == Grade::Rejected));
        g1.extend(g1_rejections(record, id)?);
        signature.verified += usize::from(*status == Status::Verified);
        signature.unexplained += usize::from(*status == Status::Verified && ttu_s.is_none());
        signature.notes += record.entries(NOTES).values(id)?.len();
        signature.gaps += record.entries(GAPS).values(id)?.len();
    }
    (signature.g1, signature.g3) = (Rejections::of(&g1), Rejections::of(&g3));
    signature.ttu_s = median(runs.iter().filter_map(|run| run.report.ttu_s));
    Ok((used || signature.gaps > 0).then_some(signature))
}

/// For each review of a run at G1, whether criteria or a person rejected the question.
fn g1_rejections(record: &Record, run: &str) -> Result<Vec<bool>> {
    let (mut rejected, mut held) = (std::collections::BTreeMap::new(), None);
    for step in record.steps().without_calls(run)? {
        match step.kind {
            StepKind::Decision => {
                let decision = step.body::<Decision>().ok();
                rejected.extend(held.take().zip(decision.map(|decision| !decision.approved)));
            }
            // A hold has a gate's fields too.
            StepKind::Gate | StepKind::Hold => {
                let result = step.body::<GateResult>().ok().filter(|result| result.gate == Gate::G1);
                held = result.as_ref().map(|result| result.attempt);
                rejected.extend(held.zip(result.map(|result| result.checks.iter().any(|check| !check.passed))));
            }
            _ => {}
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
