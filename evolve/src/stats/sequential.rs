//! One test on passes and spend, which looks after every few pairs and stops as soon as it can.

use serde::{Deserialize, Serialize};

use super::GAIN_FLOOR;
use super::estimates::{Saving, Sums, log_ratio};
use super::flips::{self, FLIPS, Looks};

const FIRST_LOOK: usize = 10;
const LOOK_EVERY: usize = 5;
const MOST_LOOKS: usize = 40;
/// ln 3. No pair counts for more, so that one runaway trial decides nothing.
pub(super) const CLIP: f64 = 1.098_612_288_668_109_8;
/// What a pass is worth, in log spend.
pub(super) const PASS_WEIGHT: f64 = 12.0;
/// How many standard errors more it takes to win on spend alone.
pub(super) const SPEND_HANDICAP: f64 = 0.9;
/// The standard errors that rule out a drop in passes, at the last look.
pub(super) const SAFE: f64 = 2.0;
/// Spend within this share counts as the same.
const SAME_SPEND: f64 = 0.1;

/// All that is fixed before the first pair.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Design {
    /// The most.
    pub pairs: usize,
    pub alpha: f64,
    /// The drop in passes that the evidence must rule out.
    pub max_pass_drop: f64,
    /// Whether spend has no say.
    pub passes_only: bool,
    /// Whether it also asks if the challenger is worse, or the same.
    pub both_ways: bool,
    /// Whether it looks only once, after all its pairs.
    pub measures_only: bool,
    pub seed: u64,
}

/// Two trials of one task: the incumbent's, then the challenger's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    /// Pairs of one task or `group` count together. Groups are numbered from 0, as they first appear.
    pub group: usize,
    pub passed: [bool; 2],
    pub spent: [f64; 2],
}

/// What the challenger is, beside the incumbent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ComparisonVerdict {
    Better,
    Worse,
    Same,
    Unknown,
}

/// One statistic: its sums by group, and its total under each flip.
struct Statistic {
    sums: Sums,
    totals: Vec<f64>,
}

pub struct SequentialTest {
    design: Design,
    passes: Sums,
    incumbent_failures: f64,
    spend: Sums,
    /// Passes and spend together, and spend alone.
    statistics: [Statistic; 2],
    /// For a better challenger, and for a worse one.
    looks: [Looks; 2],
    /// The share of the most pairs that the last look had.
    progress: f64,
}

impl Design {
    /// How many pairs the first look after `seen` pairs takes in.
    pub fn look_after(&self, seen: usize) -> usize {
        let step = LOOK_EVERY * self.pairs.div_ceil(LOOK_EVERY * MOST_LOOKS).max(1);
        if self.measures_only { self.pairs } else { (seen + step).max(FIRST_LOOK).min(self.pairs) }
    }
}

impl SequentialTest {
    pub fn new(design: Design) -> Self {
        Self {
            design,
            passes: Sums::default(),
            incumbent_failures: 0.0,
            spend: Sums::default(),
            statistics: [(); 2].map(|()| Statistic { sums: Sums::default(), totals: vec![0.0; FLIPS] }),
            looks: Default::default(),
            progress: 1.0,
        }
    }

    pub fn add(&mut self, Pair { group, passed, spent }: Pair) {
        let (won, saved) = (f64::from(passed[1]) - f64::from(passed[0]), log_ratio(spent));
        self.passes.add(group, won);
        self.incumbent_failures += f64::from(!passed[0]);
        self.spend.add(group, saved);
        let saved = if self.design.passes_only { 0.0 } else { saved.clamp(-CLIP, CLIP) };
        for (statistic, value) in self.statistics.iter_mut().zip([saved + PASS_WEIGHT * won, saved]) {
            statistic.sums.add(group, value);
            if value != 0.0 {
                let signs = flips::signs(group, self.design.seed);
                statistic.totals.iter_mut().zip(signs).for_each(|(total, sign)| *total += sign * value);
            }
        }
    }

    /// Looks at the pairs so far, which are this share of the most. `None`: go on. A share of 1 always decides.
    pub fn look(&mut self, progress: f64) -> Option<ComparisonVerdict> {
        self.progress = progress;
        let [better, worse] = [0, 1].map(|way| self.look_one_way(way));
        let (is_same, can_be_same) = self.sameness();
        let both_ways = self.design.both_ways;
        if better == Some(true) {
            Some(ComparisonVerdict::Better)
        } else if both_ways && worse == Some(true) {
            Some(ComparisonVerdict::Worse)
        } else if both_ways && is_same {
            Some(ComparisonVerdict::Same)
        } else {
            let goes_on = better.is_none() || both_ways && (worse.is_none() || can_be_same);
            (progress >= 1.0 || !goes_on).then_some(ComparisonVerdict::Unknown)
        }
    }

    /// Whether one side is proven better, or that is out of reach. Way 0 is the challenger's.
    fn look_one_way(&mut self, way: usize) -> Option<bool> {
        let sign = [1.0, -1.0][way];
        let [both, spend] = &self.statistics;
        let scales = [both, spend].map(|it| sign / it.sums.squares_about(0.0).sqrt().max(f64::MIN_POSITIVE));
        let handicap = if self.design.passes_only { f64::INFINITY } else { SPEND_HANDICAP };
        let statistic = |flip: usize| (both.totals[flip] * scales[0]).max(spend.totals[flip] * scales[1] - handicap);
        self.looks[way].add(self.progress.powi(2), (0..FLIPS).map(statistic));
        let is_ahead = self.looks[way].is_significant(self.design.alpha);
        let is_hopeless = !is_ahead && statistic(0) < -1.2 + 2.7 * self.progress;
        match self.is_safe(way) {
            Some(true) if is_ahead => Some(true),
            safe => (is_hopeless || safe == Some(false)).then_some(false),
        }
    }

    /// Whether a drop in one side's passes is ruled out, or that is out of reach.
    fn is_safe(&self, way: usize) -> Option<bool> {
        let (sign, drop) = ([1.0, -1.0][way], self.design.max_pass_drop);
        let distance = sign * self.passes.distance_above(-sign * drop);
        let is_safe = drop >= 1.0 || distance >= SAFE / self.progress.sqrt();
        (is_safe || distance < -0.8 + 2.2 * self.progress).then_some(is_safe)
    }

    /// Whether the sides are shown to be the same, and whether they still can be.
    fn sameness(&self) -> (bool, bool) {
        let safe = [0, 1].map(|way| self.is_safe(way));
        let [low, high] = self.spend.saving(self.level()).interval;
        let last_margin = self.spend.margin(self.design.alpha / 2.0) * self.progress.sqrt();
        let is_within = low >= -SAME_SPEND && high <= SAME_SPEND;
        let can_be_within = low < SAME_SPEND && high > -SAME_SPEND && last_margin < SAME_SPEND;
        let or_free = |holds: bool| holds || self.design.passes_only;
        (safe == [Some(true); 2] && or_free(is_within), !safe.contains(&Some(false)) && or_free(can_be_within))
    }

    /// The chance that an end of an interval is wrong at this look. Over all looks these add up to about the level.
    fn level(&self) -> f64 {
        self.design.alpha / 2.0 * self.progress.powi(2)
    }

    pub fn groups(&self) -> usize {
        self.passes.groups()
    }

    /// Against "the challenger is no better", and against "it is no worse".
    pub fn p_values(&self) -> [f64; 2] {
        self.looks.each_ref().map(|looks| looks.p(self.design.alpha))
    }

    /// Of the challenger's pass rate less the incumbent's.
    pub fn pass_interval(&self) -> [f64; 2] {
        self.passes.pass_interval(SAFE / self.progress.sqrt())
    }

    /// Of spend or, where that has no say, of the incumbent's failures.
    pub fn saving(&self) -> Saving {
        if !self.design.passes_only {
            return self.spend.saving(self.level());
        }
        let share = |won: f64| if won == 0.0 { 0.0 } else { (won / self.incumbent_failures).clamp(GAIN_FLOOR, 1.0) };
        Saving {
            gain: share(self.passes.total()),
            interval: self.pass_interval().map(|end| share(end * self.passes.pairs())),
        }
    }

    /// The same for any other amount that the pairs have, by group. `None` where none has it.
    pub fn saving_of(&self, amounts: impl Iterator<Item = (usize, [f64; 2])>) -> Option<Saving> {
        let mut sums = Sums::default();
        amounts.for_each(|(group, amounts)| sums.add(group, log_ratio(amounts)));
        (sums.groups() > 0).then(|| sums.saving(self.level()))
    }
}
