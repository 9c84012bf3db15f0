//! Where the person stands, and whether to move.

use pipe_engine::block::rebuild::Durability;
use pipe_engine::gate::Gate;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Record, Status, StoredRun};
use pipe_host::Result;
use pipe_host::text::count;
use serde::Serialize;

use super::{RECENT, Understanding};
use crate::scheduler::reviews::Reviews;
use crate::scheduler::schedule::{JobKind, Schedule};
use crate::settings::{Promote, Settings};
use crate::study::StudyResult;

/// The verified runs that leave the early level behind, and those that the late one takes.
const VERIFIED: [usize; 2] = [5, 20];
/// A person who is asked in more than this share of runs is still at the gates.
const ASKED: f64 = 0.2;
/// A person who approves this share of the latest decisions, and at least of the fewest, adds little there.
const APPROVED: f64 = 0.975;
const DECISIONS: std::ops::RangeInclusive<usize> = 20..=100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Early,
    Middle,
    Late,
    Mature,
}

impl Level {
    /// Its name, and the person's place.
    pub fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Early => ("early", "you do the stages"),
            Self::Middle => ("middle", "you stand at the gates"),
            Self::Late => ("late", "you steer the outer loop"),
            Self::Mature => ("mature", "you tend the Seed"),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Maturity {
    pub level: Level,
    /// What places it there.
    pub reasons: Vec<String>,
    /// The level after it, and what that still takes.
    pub next: Option<Level>,
    pub missing: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Move {
    MoveOut,
    MoveIn,
    RollBack,
}

#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    pub kind: Move,
    pub summary: String,
}

/// A condition of a level: the fact where it is met, and else what is missing.
type Condition = std::result::Result<String, String>;

fn condition(is_met: bool, fact: impl Into<String>, missing: impl Into<String>) -> Condition {
    if is_met { Ok(fact.into()) } else { Err(missing.into()) }
}

pub(super) struct Facts<'a> {
    pub record: &'a Record,
    pub harness: &'a Harness,
    /// Newest first.
    pub runs: &'a [StoredRun],
    pub reviews: &'a Reviews,
    pub understanding: Option<&'a Understanding>,
}

impl Facts<'_> {
    /// A level takes its own conditions, and those of the levels below.
    pub fn maturity(&self) -> Result<Maturity> {
        let first = match self.runs.len() {
            0 => "nothing has run yet".to_owned(),
            runs => format!("the gates have verified {} of {}", self.verified(), count(runs, "run")),
        };
        let mut maturity = Maturity { level: Level::Early, reasons: vec![first], next: None, missing: Vec::new() };
        for (level, conditions) in
            [(Level::Middle, self.middle()), (Level::Late, self.late()?), (Level::Mature, self.mature()?)]
        {
            maturity.missing = conditions.iter().filter_map(|condition| condition.clone().err()).collect();
            if !maturity.missing.is_empty() {
                return Ok(Maturity { next: Some(level), ..maturity });
            }
            maturity.level = level;
            maturity.reasons.extend(conditions.into_iter().flatten().filter(|fact| !fact.is_empty()));
        }
        Ok(maturity)
    }

    fn verified(&self) -> usize {
        self.runs.iter().filter(|run| run.report.status == Status::Verified).count()
    }

    fn has_verified(&self, wanted: usize) -> Condition {
        condition(self.verified() >= wanted, "", count(wanted.saturating_sub(self.verified()), "more verified run"))
    }

    fn middle(&self) -> Vec<Condition> {
        let unverified = self.runs.iter().take(RECENT).filter(|run| run.report.status == Status::Unverified).count();
        let is_judged = self.harness.on().any(|slot| !slot.block.criteria(Gate::G2).is_empty())
            || self.always_holds(Gate::G2)
            || self.verified() > 0 && unverified == 0;
        vec![self.has_verified(VERIFIED[0]), condition(is_judged, "", "a criterion at G2")]
    }

    fn late(&self) -> Result<Vec<Condition>> {
        let recent = &self.runs[..self.runs.len().min(RECENT)];
        let was_asked = |run: &&StoredRun| {
            run.report.status == Status::Waiting
                || self.reviews.rulings.iter().any(|ruling| ruling.run == run.report.id)
        };
        let (asked, of) = (recent.iter().filter(was_asked).count(), recent.len());
        let is_away = asked as f64 <= ASKED * of as f64 && !self.always_holds(Gate::G1) && !self.always_holds(Gate::G2);
        let studied = !StudyResult::latest(self.record, 3)?.is_empty();
        Ok(vec![
            self.has_verified(VERIFIED[1]),
            condition(
                is_away,
                format!("a person was asked in {asked} of the last {of} runs"),
                format!("runs that pass without a person, who was asked in {asked} of the last {of}"),
            ),
            condition(studied, "a study has tested the composition", "a study (`pipe evolve`)"),
        ])
    }

    fn mature(&self) -> Result<Vec<Condition>> {
        let recomposes = Settings::of(self.harness)?.promote == Promote::Auto
            && Schedule::all(self.harness)?.iter().any(|schedule| matches!(schedule.job_kind, JobKind::Evolve(_)));
        let (blueprint, mut doubtful) = (self.harness.blueprint(), Vec::new());
        for artifact in blueprint.artifacts_or_whole() {
            let tag = blueprint.seed.as_ref().map_or(Ok(None), |seed| artifact.tag(self.record, seed))?;
            doubtful.extend(tag.is_none_or(|tag| tag.verdict == Durability::Lost).then_some(artifact.name));
        }
        let rebuild = match blueprint.seed {
            Some(_) => format!("a phoenix test that brings back {}", doubtful.join(", ")),
            None => "a Seed, and a phoenix test that loses nothing".to_owned(),
        };
        Ok(vec![
            condition(recomposes, "it recomposes on a schedule", "a schedule of studies, with `promote: auto`"),
            condition(doubtful.is_empty(), "every artifact comes back from the Seed", rebuild),
            condition(self.decay().is_none(), "", "people keeping up with what it makes"),
        ])
    }

    fn always_holds(&self, gate: Gate) -> bool {
        self.harness.on().any(|slot| slot.block.hold(gate, &[]).is_some())
    }

    fn decay(&self) -> Option<&Understanding> {
        self.understanding.filter(|understanding| understanding.decaying)
    }

    /// Nobody is advised out of a gate while understanding decays.
    pub fn advice(&self) -> Vec<Advice> {
        let Some(Understanding { summary, .. }) = self.decay() else {
            return [Gate::Admit, Gate::G1, Gate::G2].into_iter().filter_map(|gate| self.move_out(gate)).collect();
        };
        let place = if self.always_holds(Gate::G2) { "" } else { "Have a person approve at G2, and " };
        let explain = if place.is_empty() { "Explain" } else { "explain" };
        let summary =
            format!("Move back in: TTU is decaying ({summary}). {place}{explain} artifacts with `pipe understand`.");
        vec![Advice { kind: Move::MoveIn, summary }]
    }

    fn move_out(&self, gate: Gate) -> Option<Advice> {
        let decisions = Vec::from_iter(self.reviews.at(gate).take(*DECISIONS.end()));
        let (approved, of) = (decisions.iter().filter(|ruling| ruling.decision.approved).count(), decisions.len());
        let step = if self.harness.on().any(|slot| !slot.block.criteria(gate).is_empty()) {
            "Ask a person only when a judge is unsure, or not at all."
        } else {
            "Put what they look for into a criterion, and stop asking."
        };
        let summary = format!("Move out of {gate}: people approved {approved} of the last {of} there. {step}");
        (self.always_holds(gate) && DECISIONS.contains(&of) && approved as f64 >= APPROVED * of as f64)
            .then_some(Advice { kind: Move::MoveOut, summary })
    }
}
