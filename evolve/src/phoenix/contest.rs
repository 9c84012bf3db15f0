//! The rebuild before promotion: does the challenger lose what the incumbent can bring back?

use std::sync::Arc;

use pipe_engine::agent::Usage;
use pipe_engine::harness::Harness;
use pipe_engine::run::Runner;
use pipe_host::cancel::Cancel;
use pipe_host::{Error, Halt};
use serde::{Deserialize, Serialize};

use super::REBUILDS;
use super::ashes::Ashes;
use super::findings::Fate;
use super::rebuild::{Rebuilder, Rebuilt, Work, side_by_side};

const SIDES: [&str; 2] = ["incumbent", "challenger"];
/// "Every time" and "never" say nothing of a single rebuild.
const FEWEST: u32 = 2;

pub struct Contest<'a> {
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
pub struct Comparison {
    /// On each side.
    pub rebuilds: u32,
    pub artifacts: Vec<Standing>,
    /// The artifacts that the incumbent brought back every time, and the challenger never.
    pub vetoed: Vec<String>,
    /// False: the budget ended first.
    pub complete: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What became of one artifact in each side's rebuilds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub name: String,
    pub incumbent: Vec<Fate>,
    pub challenger: Vec<Fate>,
}

impl Contest<'_> {
    /// How many runs a contest under this harness takes.
    pub fn runs(harness: &Harness) -> usize {
        let blueprint = harness.blueprint();
        if blueprint.seed.is_some() && !blueprint.artifacts.is_empty() { SIDES.len() * REBUILDS as usize } else { 0 }
    }

    /// `None` where the harness has no Seed, or no artifacts that can be checked.
    pub fn run(&self) -> Result<Option<Comparison>, Halt> {
        if Self::runs(self.incumbent) == 0 {
            return Ok(None);
        }
        let ashes = match Ashes::new(self.runner, self.incumbent, None, self.cancel) {
            Err(Error::Input(error)) => {
                self.runner.warn(&format!("no rebuild comes before this promotion, as {error}"));
                return Ok(None);
            }
            ashes => Arc::new(ashes?),
        };
        let mut done = self.rebuild(&ashes)?;
        if let Some((_, broken)) = done.iter().find(|(_, rebuilt)| rebuilt.fatal) {
            return Err(Error::machine(broken.report.reason.clone().unwrap_or_default()).into());
        }
        done.sort_by_key(|(_, rebuilt)| rebuilt.number);
        let standing = |(index, name)| {
            let fates = |side| done.iter().filter(move |done| done.0 == side).map(|done| done.1.fates[index]).collect();
            Standing { name, incumbent: fates(SIDES[0]), challenger: fates(SIDES[1]) }
        };
        let artifacts: Vec<Standing> =
            ashes.parts.iter().map(|part| part.artifact.name.clone()).enumerate().map(standing).collect();
        let vetoed = artifacts.iter().filter(|it| it.is_clear_loss()).map(|it| it.name.clone()).collect();
        let complete = done.len() == Self::runs(self.incumbent);
        Ok(Some(Comparison { rebuilds: REBUILDS, artifacts, vetoed, complete, usage: used(&done) }))
    }

    /// In pairs that share a seed.
    fn rebuild(&self, ashes: &Arc<Ashes>) -> Result<Vec<(&'static str, Rebuilt)>, Halt> {
        let (sets_up, mut work) = (ashes.can_set_up()?, Vec::<Work<_>>::new());
        for number in 1..=REBUILDS {
            for (side, harness) in SIDES.into_iter().zip([self.incumbent, self.challenger]) {
                let (ashes, harness, job) = (ashes.clone(), harness.clone(), self.parent.to_owned());
                let rebuilder =
                    Rebuilder { ashes, harness, job, name: format!("rebuild.{side}"), seed: self.seed, sets_up };
                work.push(Box::new(move || Ok((side, rebuilder.rebuild(number)?))));
            }
        }
        let goes_on = |done: &[(&str, Rebuilt)], flying| {
            done.iter().all(|done| !done.1.fatal) && (self.affords)(foreseen(done, flying + 1))
        };
        side_by_side(self.jobs, work, &goes_on, &mut || {})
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

impl Standing {
    fn is_clear_loss(&self) -> bool {
        matches!((Fate::tally(&self.incumbent), Fate::tally(&self.challenger)), ((FEWEST.., 0), (0, FEWEST..)))
    }
}

impl Comparison {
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
    use super::Fate::{CameBack, Error, Missing, Regenerated};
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
            let standing = Standing { name: String::new(), incumbent: incumbent.into(), challenger: challenger.into() };
            assert_eq!(standing.is_clear_loss(), expected, "{standing:?}");
        }
    }
}
