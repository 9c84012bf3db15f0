//! The rebuild before promotion: does the challenger lose what the incumbent can bring back?

use std::sync::Arc;

use pipe_engine::agent::Usage;
use pipe_engine::harness::Harness;
use pipe_engine::run::{Runner, pool};
use pipe_host::cancel::Cancel;
use pipe_host::{Error, Halt};
use serde::{Deserialize, Serialize};

use super::REBUILDS;
use super::inputs::RebuildInputs;
use super::rebuild::{Rebuilder, Rebuilt};
use super::result::ArtifactOutcome;

const SIDES: [&str; 2] = ["incumbent", "challenger"];
/// "Every time" and "never" say nothing of a single rebuild.
const FEWEST: u32 = 2;

pub struct RebuildComparison<'a> {
    pub runner: &'a Runner,
    /// The job whose runs the rebuilds are. Given again, they are not repeated.
    pub parent: &'a str,
    /// Its artifacts and checks judge both.
    pub incumbent: &'a Arc<Harness>,
    pub challenger: &'a Arc<Harness>,
    pub jobs: usize,
    pub seed: u64,
    pub cancel: &'a Cancel,
    /// Asked before each rebuild, with what the rebuilds may have used once it has ended.
    pub affords: &'a dyn Fn(Usage) -> bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RebuildTally {
    /// On each side.
    pub rebuilds: u32,
    pub artifacts: Vec<ArtifactComparison>,
    /// The artifacts that the incumbent brought back every time, and the challenger never.
    pub vetoed: Vec<String>,
    /// False: the budget ended first.
    pub complete: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What became of one artifact in each side's rebuilds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArtifactComparison {
    pub name: String,
    pub incumbent: Vec<ArtifactOutcome>,
    pub challenger: Vec<ArtifactOutcome>,
}

impl RebuildComparison<'_> {
    /// How many runs a contest under this harness takes.
    pub fn runs(harness: &Harness) -> usize {
        let blueprint = harness.blueprint();
        if blueprint.seed.is_some() && !blueprint.artifacts.is_empty() { SIDES.len() * REBUILDS as usize } else { 0 }
    }

    /// `None` where the harness has no Seed, or no artifacts that can be checked.
    pub fn run(&self) -> Result<Option<RebuildTally>, Halt> {
        if Self::runs(self.incumbent) == 0 {
            return Ok(None);
        }
        let inputs = match RebuildInputs::new(self.runner, self.incumbent, None, self.cancel) {
            Err(Error::Input(error)) => {
                self.runner.warn(&format!("no rebuild comes before this promotion, as {error}"));
                return Ok(None);
            }
            inputs => Arc::new(inputs?),
        };
        let mut done = self.rebuild(&inputs)?;
        if let Some((_, broken)) = done.iter().find(|(_, rebuilt)| rebuilt.fatal) {
            return Err(Error::machine(broken.report.reason.clone().unwrap_or_default()).into());
        }
        done.sort_by_key(|(_, rebuilt)| rebuilt.number);
        let standing = |(index, name)| {
            let outcomes =
                |side| done.iter().filter(move |done| done.0 == side).map(|done| done.1.outcomes[index]).collect();
            ArtifactComparison { name, incumbent: outcomes(SIDES[0]), challenger: outcomes(SIDES[1]) }
        };
        let artifacts: Vec<ArtifactComparison> =
            inputs.parts.iter().map(|part| part.artifact.name.clone()).enumerate().map(standing).collect();
        let vetoed = artifacts.iter().filter(|it| it.is_clear_loss()).map(|it| it.name.clone()).collect();
        let complete = done.len() == Self::runs(self.incumbent);
        Ok(Some(RebuildTally { rebuilds: REBUILDS, artifacts, vetoed, complete, usage: used(&done) }))
    }

    /// In pairs that share a seed.
    fn rebuild(&self, inputs: &Arc<RebuildInputs>) -> Result<Vec<(&'static str, Rebuilt)>, Halt> {
        let sets_up = inputs.can_set_up()?;
        let rebuilders = [(SIDES[0], self.incumbent), (SIDES[1], self.challenger)].map(|(side, harness)| {
            let name = format!("rebuild.{side}");
            let job = self.parent.to_owned();
            (side, Rebuilder { inputs: inputs.clone(), harness: harness.clone(), job, name, seed: self.seed, sets_up })
        });
        let mut started = 0;
        let next = |done: &mut Vec<(&str, Rebuilt)>| {
            let goes_on = started < Self::runs(self.incumbent)
                && done.iter().all(|(_, rebuilt)| !rebuilt.fatal)
                && (self.affords)(foreseen(done, started - done.len() + 1));
            started += usize::from(goes_on);
            Ok(goes_on.then(|| started - 1))
        };
        let work = |index: usize| {
            let (side, rebuilder) = &rebuilders[index % 2];
            rebuilder.rebuild(index as u32 / 2 + 1).map(|rebuilt| (*side, rebuilt))
        };
        let mut done = Vec::new();
        pool::run(self.jobs, &mut done, next, work, |done, rebuilt| {
            done.push(rebuilt);
            Ok(())
        })?;
        Ok(done)
    }
}

fn used(done: &[(&str, Rebuilt)]) -> Usage {
    done.iter().map(|(_, rebuilt)| rebuilt.report.usage).sum()
}

/// What is used so far, and by `more` rebuilds that are each as dear as the dearest yet.
fn foreseen(done: &[(&str, Rebuilt)], more: usize) -> Usage {
    let size = |usage: &Usage| usage.cost_usd.or(usage.tokens().map(|tokens| tokens as f64)).unwrap_or(0.0);
    let dearest = done.iter().map(|done| done.1.report.usage).max_by(|left, right| size(left).total_cmp(&size(right)));
    std::iter::repeat_n(dearest.unwrap_or_default(), more).chain([used(done)]).sum()
}

impl ArtifactComparison {
    fn is_clear_loss(&self) -> bool {
        matches!(
            (ArtifactOutcome::tally(&self.incumbent), ArtifactOutcome::tally(&self.challenger)),
            ((FEWEST.., 0), (0, FEWEST..))
        )
    }
}

impl RebuildTally {
    pub fn runs(&self) -> usize {
        self.artifacts.first().map_or(0, |standing| standing.incumbent.len() + standing.challenger.len())
    }

    /// Why the challenger may not be promoted, and what it would take.
    pub fn objection(&self) -> Option<(String, &'static str)> {
        if !self.vetoed.is_empty() {
            let names = self.vetoed.join(", ");
            return Some((
                format!("The incumbent rebuilt {names} from the Seed every time, and the challenger never."),
                "Put into the Seed what the challenger lacks: `pipe phoenix` with its changes shows what that is.",
            ));
        }
        let reason = "The budget ended before both compositions were rebuilt from the Seed.";
        (!self.complete).then(|| (reason.into(), "Raise evolve.max_cost or evolve.max_tokens."))
    }
}

#[cfg(test)]
mod tests {
    use super::ArtifactOutcome::{CameBack, Error, Missing, Regenerated};
    use super::*;

    #[test]
    fn only_always_against_never_is_a_clear_loss() {
        let cases = [
            ([CameBack, Regenerated, CameBack], [Missing; 3], true),
            ([CameBack, Error, CameBack], [Missing, Missing, Error], true),
            ([CameBack, Missing, CameBack], [Missing; 3], false),
            ([CameBack; 3], [Missing, Regenerated, Missing], false),
            ([CameBack; 3], [Missing, Error, Error], false),
            ([Error; 3], [Missing; 3], false),
        ];
        for (incumbent, challenger, expected) in cases {
            let standing =
                ArtifactComparison { name: String::new(), incumbent: incumbent.into(), challenger: challenger.into() };
            assert_eq!(standing.is_clear_loss(), expected, "{standing:?}");
        }
    }
}
