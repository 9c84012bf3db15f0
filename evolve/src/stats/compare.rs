//! The sign-flip test, and the interval that inverts it.
//!
//! Flipping a subset of the differences lowers their sum just when that subset shows a gain. So the p-value is the
//! share of subsets that show none, and the quantiles of the subsets' gains are the interval (Hartigan, 1969).

use std::collections::BTreeMap;

use pipe_host::text::GAIN_FLOOR;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::Noise;
use crate::search::{FREE_SHARE, Objective};

/// Up to this many groups every subset is counted. Beyond, as many subsets are drawn at random.
const MOST_EXACT: usize = 16;
/// Gains this small are rounding.
const ROUNDING: f64 = 1e-12;

/// How one trial ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score {
    pub passed: bool,
    /// Read only where the trial passed and the objective is [`Objective::Spend`].
    pub spent: f64,
}

/// Two trials on the same task. For an ablation, the incumbent is "off" and the challenger "on".
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    /// Pairs with the same number are averaged and count once: repeats of a task, or tasks of one `group`.
    pub group: usize,
    pub incumbent: Score,
    pub challenger: Score,
}

/// What paired trials show. Each group weighs the same in every figure.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    pub pairs: usize,
    pub groups: usize,
    /// The share of the incumbent's loss saved: of its geometric mean, or for [`Objective::Pass`] of its failures.
    pub gain: f64,
    /// Each end is a one-sided bound at `alpha`: the low end is above zero just when `p <= alpha`.
    pub interval: [f64; 2],
    /// One-sided, against "the challenger is no better".
    pub p: f64,
    /// One-sided, against "the challenger is no worse".
    pub p_worse: f64,
    pub incumbent_pass_rate: f64,
    pub challenger_pass_rate: f64,
    /// As measured here, to plan a larger comparison with as many repeats in each group.
    pub noise: Noise,
}

/// A value for the incumbent, then for the challenger.
type Sides = [f64; 2];

/// Tests whether the challenger's loss is lower. `None` without pairs. `seed` matters only beyond 16 groups.
pub fn compare(pairs: &[Pair], objective: Objective, alpha: f64, seed: u64) -> Option<Comparison> {
    let losses = group_means(pairs, loss(pairs, objective));
    let whole = gain(objective, losses.iter());
    let passes = group_means(pairs, |score| f64::from(score.passed));
    let pass_rate = |side: usize| passes.iter().map(|sides| sides[side]).sum::<f64>() / passes.len() as f64;
    (!pairs.is_empty()).then(|| {
        let subsets = subset_gains(&losses, objective, seed);
        let (p, low) = one_side(subsets.iter().copied(), alpha);
        let (p_worse, high) = one_side(subsets.iter().map(|gain| gain.map(|gain| -gain)), alpha);
        Comparison {
            pairs: pairs.len(),
            groups: losses.len(),
            gain: whole.unwrap_or(0.0),
            interval: [low.min(surest_gain(objective, &losses, alpha)), -high]
                .map(|end| end.clamp(GAIN_FLOOR, 1.0) + 0.0),
            p,
            p_worse,
            incumbent_pass_rate: pass_rate(0),
            challenger_pass_rate: pass_rate(1),
            noise: Noise::measured(objective, &losses, pairs.len()),
        }
    })
}

/// A challenger that never fails saves everything in every subset, which would make a few groups look like certainty.
/// No lower bound can be above the exact binomial one for mending each group that the incumbent failed.
fn surest_gain(objective: Objective, losses: &[Sides], alpha: f64) -> f64 {
    match objective {
        Objective::Pass => alpha.powf(1.0 / losses.iter().filter(|[incumbent, _]| *incumbent > 0.0).count() as f64),
        Objective::Spend { .. } => 1.0,
    }
}

/// A trial's log loss, or for [`Objective::Pass`] 1 if it failed.
fn loss(pairs: &[Pair], objective: Objective) -> impl Fn(Score) -> f64 {
    let scores = pairs.iter().flat_map(|pair| [pair.incumbent, pair.challenger]);
    let cheapest = scores.filter(|score| score.passed && score.spent > 0.0).map(|score| score.spent).reduce(f64::min);
    move |score| match objective {
        Objective::Pass => f64::from(!score.passed),
        Objective::Spend { failure_penalty } => {
            let free = FREE_SHARE * cheapest.unwrap_or(failure_penalty);
            let loss = if score.passed && score.spent.is_finite() { score.spent.max(free) } else { failure_penalty };
            loss.max(f64::MIN_POSITIVE).ln()
        }
    }
}

fn group_means(pairs: &[Pair], value: impl Fn(Score) -> f64) -> Vec<Sides> {
    let mut groups: BTreeMap<usize, (Sides, f64)> = BTreeMap::new();
    for pair in pairs {
        let (sums, count) = groups.entry(pair.group).or_default();
        sums[0] += value(pair.incumbent);
        sums[1] += value(pair.challenger);
        *count += 1.0;
    }
    groups.into_values().map(|(sums, count)| sums.map(|sum| sum / count)).collect()
}

/// `None` where these groups say nothing: there are none, or neither side ever failed.
fn gain<'a>(objective: Objective, losses: impl Iterator<Item = &'a Sides>) -> Option<f64> {
    let (mut incumbent, mut saved, mut count) = (0.0, 0.0, 0.0);
    for [before, after] in losses {
        incumbent += before;
        saved += before - after;
        count += 1.0;
    }
    let gain: f64 = match objective {
        Objective::Pass => saved / incumbent,
        Objective::Spend { .. } => 1.0 - f64::exp(-saved / count),
    };
    (!gain.is_nan()).then(|| if gain.abs() < ROUNDING { 0.0 } else { gain.max(GAIN_FLOOR) })
}

/// The first subset is the empty one, which stands for the data as observed and so keeps a sampled test valid.
fn subset_gains(losses: &[Sides], objective: Objective, seed: u64) -> Vec<Option<f64>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let subset = |index: u64| {
        let chosen = losses.chunks(64).flat_map(|chunk| {
            let bits = if losses.len() <= MOST_EXACT || index == 0 { index } else { rng.random() };
            chunk.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1).map(|(_, sides)| sides)
        });
        gain(objective, chosen)
    };
    (0..1 << losses.len().min(MOST_EXACT)).map(subset).collect()
}

/// The p-value for a gain above zero, and the gain's lower bound. A subset that says nothing counts against.
fn one_side(gains: impl Iterator<Item = Option<f64>>, alpha: f64) -> (f64, f64) {
    let mut gains: Vec<f64> = gains.map(|gain| gain.unwrap_or(f64::NEG_INFINITY)).collect();
    let count = gains.len();
    let p = gains.iter().filter(|&&gain| gain <= 0.0).count() as f64 / count as f64;
    let rank = ((alpha * count as f64) as usize).min(count - 1);
    (p, *gains.select_nth_unstable_by(rank, f64::total_cmp).1)
}
