//! What to make of the posterior: the candidate to recommend, each factor's effect, and the factors worth searching.

use super::Objective;
use super::choose::least;
use super::model::{Forecast, mean};
use super::space::Candidate;

/// Differences in fitness below this, half a percent, are ties.
const TIE: f64 = 0.005;

/// How likely a change to a unit must be to help: where it is new, and where it is the user's own.
const SURE: [f64; 2] = [0.62, 0.68];

/// The candidate with the best posterior mean.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Recommendation {
    pub candidate: Candidate,
    /// The share of the incumbent's loss that the model expects it to save. It was picked for looking good,
    /// so this is for planning only: report the gain on held-out tasks.
    pub expected_gain: f64,
}

/// What one factor does at `level` rather than at `against`, with the others as recommended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Effect {
    /// An index into [`Space::factors`](super::Space::factors).
    pub factor: usize,
    pub level: usize,
    /// Level 0 ("off") for a factor with two levels, else the incumbent's.
    pub against: usize,
    /// The share of loss saved: the posterior median. Negative where the level hurts.
    pub gain: f64,
    /// A 95% credible interval for `gain`.
    pub interval: [f64; 2],
}

fn gain(objective: Objective, before: f64, after: f64) -> f64 {
    match objective {
        Objective::Pass => 1.0 - after / before,
        Objective::Spend { .. } => 1.0 - (after - before).exp(),
    }
}

pub(super) fn recommend(forecast: &mut Forecast, open: &[usize], starts: Vec<Candidate>) -> Recommendation {
    let incumbent = forecast.problem.space.incumbent();
    let peaks: Vec<Candidate> = starts.into_iter().map(|start| climb(forecast, open, start)).collect();
    let best = least(&peaks, |peak| forecast.mean_fitness(peak)).unwrap_or(&incumbent).clone();
    let best = undo_ties(forecast, best);
    let candidate = choose_units(forecast, best);
    let (before, after) = (forecast.mean_fitness(&incumbent), forecast.mean_fitness(&candidate));
    Recommendation { candidate, expected_gain: gain(forecast.problem.objective, before, after) }
}

/// Makes the changes to units that have shown their worth, the best first, while the texts stay under the cap.
fn choose_units(forecast: &mut Forecast, mut best: Candidate) -> Candidate {
    let (space, before) = (&forecast.problem.space, forecast.fitness(&best));
    let mut changes = Vec::new();
    for (index, factor) in space.factors().iter().enumerate().filter(|(_, factor)| factor.is_unit()) {
        for level in (0..factor.levels).filter(|level| *level != factor.incumbent) {
            let after = forecast.fitness(&space.with_level(&best, index, level));
            let helps =
                after.iter().zip(&before).filter(|(after, before)| after < before).count() as f64 / after.len() as f64;
            if helps >= SURE[usize::from(factor.incumbent != 0)] {
                changes.push((mean(&after), index, level));
            }
        }
    }
    changes.sort_by(|left, right| left.0.total_cmp(&right.0));
    for (_, index, level) in changes {
        let next = space.with_level(&best, index, level);
        if best.levels()[index] == space.factors()[index].incumbent && space.fits(&next) {
            best = next;
        }
    }
    best
}

/// Takes the best change of one factor until none helps.
fn climb(forecast: &mut Forecast, open: &[usize], mut best: Candidate) -> Candidate {
    let space = &forecast.problem.space;
    loop {
        let changes =
            open.iter().flat_map(|&factor| (0..space.factors()[factor].levels).map(move |level| (factor, level)));
        let neighbours = changes.map(|(factor, level)| space.with_level(&best, factor, level));
        let options = std::iter::once(best.clone()).chain(neighbours.filter(|neighbour| *neighbour != best));
        match least(options, |candidate| forecast.mean_fitness(&candidate)) {
            Some(next) if next != best => best = next,
            _ => return best,
        }
    }
}

/// Gives back to the incumbent each change that makes no difference.
fn undo_ties(forecast: &mut Forecast, mut best: Candidate) -> Candidate {
    let space = &forecast.problem.space;
    for (index, factor) in space.factors().iter().enumerate() {
        let undone = space.with_level(&best, index, factor.incumbent);
        if forecast.mean_fitness(&undone) < forecast.mean_fitness(&best) + TIE {
            best = undone;
        }
    }
    let incumbent = space.incumbent();
    if forecast.mean_fitness(&incumbent) < forecast.mean_fitness(&best) + TIE { incumbent } else { best }
}

pub(super) fn effects(forecast: &mut Forecast, open: &[usize], around: &Candidate) -> Vec<Effect> {
    let (space, objective) = (&forecast.problem.space, forecast.problem.objective);
    let mut effects = Vec::new();
    for &index in open {
        let (factor, base) = (&space.factors()[index], space.activating(around, index));
        let against = if factor.levels == 2 && !factor.is_unit() { 0 } else { factor.incumbent };
        let before = forecast.fitness(&space.with_level(&base, index, against));
        for level in (0..factor.levels).filter(|&level| level != against) {
            let after = forecast.fitness(&space.with_level(&base, index, level));
            let mut gains: Vec<f64> = before.iter().zip(after).map(|(&from, to)| gain(objective, from, to)).collect();
            gains.sort_by(f64::total_cmp);
            let [low, gain, high] = [0.025, 0.5, 0.975].map(|share| gains[(share * gains.len() as f64) as usize]);
            effects.push(Effect { factor: index, level, against, gain, interval: [low, high] });
        }
    }
    effects
}

/// At most `count` of the `open` factors: those whose change is expected to help the incumbent most.
/// Among equals the earlier comes first. A setting that could never be active takes no place.
pub(super) fn likeliest(forecast: &mut Forecast, open: &[usize], count: usize) -> Vec<usize> {
    let space = &forecast.problem.space;
    let mut promise = |index: usize| {
        let (factor, base) = (&space.factors()[index], space.activating(&space.incumbent(), index));
        let before = forecast.fitness(&base);
        let changes = (0..factor.levels).filter(|&level| level != factor.incumbent);
        let after = changes.map(|level| forecast.mean_fitness(&space.with_level(&base, index, level)));
        ((mean(&before) - after.fold(f64::INFINITY, f64::min)) / (4.0 * TIE)).round() as i64
    };
    let mut ranked: Vec<(i64, bool, usize)> =
        open.iter().map(|&index| (-promise(index), space.factors()[index].parent.is_some(), index)).collect();
    ranked.sort_unstable();
    let mut kept: Vec<usize> = Vec::new();
    while kept.len() < count {
        let is_reachable = |index: usize| {
            let parent = space.factors()[index].parent.as_ref();
            space.is_active(&space.incumbent(), index) || parent.is_some_and(|(parent, _)| kept.contains(parent))
        };
        let Some(place) = ranked.iter().position(|&(_, _, index)| is_reachable(index)) else { break };
        kept.push(ranked.remove(place).2);
    }
    kept.sort_unstable();
    kept
}
