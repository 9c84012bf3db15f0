//! Two harnesses against each other, in interleaved pairs on the same tasks.

use std::collections::{BTreeMap, VecDeque};

use pipe_engine::memory::View;
use pipe_engine::run::{RunRequest, seed_for};
use pipe_host::files::Hash;
use pipe_host::{Halt, Result};
use serde::{Deserialize, Serialize};

use super::{JobEvent, Phase, TrialResult, TrialRunner, TrialSetup};
use crate::search::Objective;
use crate::stats::{self, Pair, Score};

/// A lead that chance would match less often than this is promising.
const PROMISING: f64 = 0.25;

/// A stored harness, and the adaptive state that it sees.
#[derive(Debug, Clone)]
pub struct Side {
    pub harness: Hash,
    pub memory: View,
}

/// One question: is `challenger` better than `incumbent`?
#[derive(Debug, Clone)]
pub struct PairedComparison {
    /// Tells its trials from the job's others, and is the same on a resume.
    pub name: String,
    pub incumbent: Side,
    pub challenger: Side,
}

/// One side of a pair.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SideResult {
    pub run: String,
    pub passed: bool,
    /// Seconds, dollars or tokens, as the objective has it. Seconds for `pass`.
    pub spent: f64,
}

/// Two trials of one task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairResult {
    pub task: Option<String>,
    /// Pairs of one unit are averaged, and count once.
    pub unit: String,
    pub incumbent: SideResult,
    pub challenger: SideResult,
}

/// What the pairs of a comparison show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairedEvidence {
    pub pairs: usize,
    /// The tasks or groups among them.
    pub groups: usize,
    /// The share of the incumbent's loss that the challenger saves.
    pub gain: f64,
    /// Each end is a one-sided bound at `alpha`.
    pub interval: [f64; 2],
    /// Against "the challenger is no better".
    pub p: f64,
    /// Against "the challenger is no worse".
    pub p_worse: f64,
    pub alpha: f64,
    pub pass_incumbent: f64,
    pub pass_challenger: f64,
    /// The pairs, each on a task of its own, that would prove a difference of this size four times in five.
    pub pairs_needed: Option<usize>,
}

impl PairedEvidence {
    /// `None` without pairs.
    pub fn of(results: &[PairResult], setup: &TrialSetup, alpha: f64) -> Option<Self> {
        let mut groups = BTreeMap::new();
        let score = |side: &SideResult| Score { passed: side.passed, spent: side.spent };
        let pairs = results.iter().map(|result| {
            let next = groups.len();
            let group = *groups.entry(&result.unit).or_insert(next);
            Pair { group, incumbent: score(&result.incumbent), challenger: score(&result.challenger) }
        });
        let found = stats::compare(&pairs.collect::<Vec<_>>(), setup.loss(), alpha, setup.seed)?;
        // A loss is as hard to prove as the gain that undoes it. Failures are counted on the incumbent's scale.
        let size = match setup.loss() {
            Objective::Spend { .. } if found.gain < 0.0 => 1.0 - 1.0 / (1.0 - found.gain),
            _ => found.gain.abs(),
        };
        let at_least = if found.p.min(found.p_worse) > alpha { found.pairs + 1 } else { 0 };
        Some(Self {
            pairs: found.pairs,
            groups: found.groups,
            gain: found.gain,
            interval: found.interval,
            p: found.p,
            p_worse: found.p_worse,
            alpha,
            pass_incumbent: found.incumbent_pass_rate,
            pass_challenger: found.challenger_pass_rate,
            pairs_needed: found.noise.pairs_needed(size, alpha).map(|needed| needed.max(at_least)),
        })
    }

    /// Whether the challenger is ahead by too little to prove, but by enough to be worth a closer look.
    pub(crate) fn is_promising(&self) -> bool {
        self.gain > 0.0 && self.p > self.alpha && self.p <= PROMISING
    }

    /// Whether the challenger's pass rate is lower by more than `allowed`, rounding aside.
    pub fn drops_passes(&self, allowed: f64) -> bool {
        self.pass_incumbent - self.pass_challenger > allowed + 1e-9
    }
}

impl TrialRunner<'_> {
    /// A harness with the job's frozen adaptive state.
    pub fn side(&self, harness: Hash) -> Side {
        Side { harness, memory: self.setup.memory.clone() }
    }

    /// Runs a pair of each comparison on each case of `order`, as far as the caps allow, and gives each comparison's pairs.
    ///
    /// `order` holds positions in [`Self::cases`]: see [`rounds`](super::cases::rounds). A pair of which a side says
    /// nothing about its harness is left out. `noun` names the pairs to whoever watches.
    pub fn compare(
        &mut self,
        comparisons: &[PairedComparison],
        order: &[usize],
        noun: &str,
    ) -> Result<Vec<Vec<PairResult>>, Halt> {
        let all = (0..order.len()).flat_map(|index| (0..comparisons.len()).map(move |comparison| (comparison, index)));
        let is_paid = |(comparison, index): &(usize, usize)| self.pair(&comparisons[*comparison], *index).is_some();
        let waiting: VecDeque<_> = all.filter(|place| !is_paid(place)).collect();
        let total = comparisons.len() * order.len();
        self.tell(JobEvent::Phase { noun, done: total - waiting.len(), total });
        let mut pairing = Pairing { comparisons, order, waiting };
        self.run(&mut pairing)?;
        if !pairing.waiting.is_empty() {
            self.capped = self.obstacle(2);
        }
        let pairs_of = |comparison| {
            order.iter().enumerate().filter_map(|(index, &case)| self.scored(comparison, index, case)).collect()
        };
        Ok(comparisons.iter().map(pairs_of).collect())
    }

    fn pair(&self, comparison: &PairedComparison, index: usize) -> Option<(&TrialResult, &TrialResult)> {
        let [incumbent, challenger] = comparison.names(index).map(|name| self.results.get(&name));
        incumbent.zip(challenger)
    }

    fn scored(&self, comparison: &PairedComparison, index: usize, case: usize) -> Option<PairResult> {
        let ((incumbent, challenger), case) = (self.pair(comparison, index)?, &self.cases[case]);
        let side = |result: &TrialResult| {
            self.score(result).map(|Score { passed, spent }| SideResult { run: result.run.clone(), passed, spent })
        };
        let task = case.task.id.as_deref().map(|id| self.yardstick.secrets().redact(id).into_owned());
        Some(PairResult { task, unit: case.unit.clone(), incumbent: side(incumbent)?, challenger: side(challenger)? })
    }
}

impl PairedComparison {
    fn names(&self, index: usize) -> [String; 2] {
        ["incumbent", "challenger"].map(|side| format!("{}.{index}.{side}", self.name))
    }
}

struct Pairing<'a> {
    comparisons: &'a [PairedComparison],
    order: &'a [usize],
    /// Each a comparison and an index.
    waiting: VecDeque<(usize, usize)>,
}

impl Phase for Pairing<'_> {
    type Tag = ();

    fn next(&mut self, trial_runner: &mut TrialRunner<'_>) -> Result<Option<((), Vec<RunRequest>)>> {
        // The caps do not know which side was dearer, so ending at one favours neither.
        let Some((comparison, index)) = self.waiting.pop_front_if(|_| trial_runner.obstacle(2).is_none()) else {
            return Ok(None);
        };
        let (comparison, mut trials) = (&self.comparisons[comparison], Vec::new());
        let draw = format!("{}.{index}", comparison.name);
        for (name, side) in comparison.names(index).into_iter().zip([&comparison.incumbent, &comparison.challenger]) {
            trials.push(trial_runner.request(&name, &draw, side, self.order[index])?);
        }
        // Whichever runs second may find caches warm. A coin decides, which is just what the sign-flip test assumes.
        if seed_for(trial_runner.setup.seed, &format!("{draw} order")) % 2 == 1 {
            trials.reverse();
        }
        Ok(Some(((), trials)))
    }

    fn done(&mut self, trial_runner: &mut TrialRunner<'_>, (): (), _: &[TrialResult]) -> Result<()> {
        trial_runner.tell(JobEvent::Advanced);
        Ok(())
    }
}
