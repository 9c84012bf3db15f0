//! Chooses the next trial: breed candidates, keep those that some draw from the posterior finds best, and run the
//! one that best tells them apart. Only the final recommendation counts, so a trial is worth what it teaches.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::Trial;
use super::model::{Forecast, allowed, mean};
use super::regression::{Regression, add_scaled, inner};
use super::space::{Candidate, Space};
use super::terms::Sparse;

const OFFSPRING: usize = 80;
/// Factors drawn afresh in a typical child.
const MUTATIONS: f64 = 2.0;

/// Offspring of the last contenders, and a few strangers. Only the factors in `open` leave the incumbent's level.
pub(super) fn breed(space: &Space, open: &[usize], parents: &[Candidate], rng: &mut ChaCha8Rng) -> Vec<Candidate> {
    let incumbent = space.incumbent();
    let mut pool = parents.to_vec();
    for child in 0..OFFSPRING {
        let couple = [(); 2].map(|()| parents.choose(rng).unwrap_or(&incumbent));
        let is_stranger = parents.is_empty() || child % 10 == 0;
        let mutation = if is_stranger { 1.0 } else { (MUTATIONS / open.len() as f64).min(0.5) };
        let mut levels = incumbent.levels().to_vec();
        for &factor in open {
            levels[factor] = if rng.random_bool(mutation) {
                rng.random_range(0..space.factors()[factor].levels)
            } else {
                couple[usize::from(rng.random::<bool>())].levels()[factor]
            };
        }
        pool.push(space.settle(levels));
    }
    pool.push(incumbent);
    pool.sort_unstable();
    pool.dedup();
    pool
}

/// The leader (the best on average) and then each draw's best, repeats included. A draw that the leader wins
/// names its runner-up too, so there is always something left to compare.
pub(super) fn contenders(forecast: &mut Forecast, pool: &[Candidate]) -> Vec<Candidate> {
    let fitness: Vec<Vec<f64>> = pool.iter().map(|candidate| forecast.fitness(candidate)).collect();
    let Some(leader) = least(0..pool.len(), |index| mean(&fitness[index])) else { return Vec::new() };
    let mut chosen = vec![leader];
    for (draw, &leaders) in fitness[leader].iter().enumerate() {
        let others = (0..pool.len()).filter(|&index| index != leader);
        let Some(rival) = least(others, |index| fitness[index][draw]) else { break };
        chosen.push(rival);
        if leaders <= fitness[rival][draw] {
            chosen.push(leader);
        }
    }
    chosen.into_iter().map(|index| pool[index].clone()).collect()
}

/// `candidate` with each unit at the level that one draw from the posterior finds best. So every trial tells
/// something of every unit. Where that is too long, the changes that promise least are left out.
pub(super) fn draw_units(forecast: &mut Forecast, mut candidate: Candidate) -> Candidate {
    let (space, slopes) = (&forecast.problem.space, forecast.slopes(&candidate));
    let mut changes = Vec::new();
    for (index, factor) in space.factors().iter().enumerate().filter(|(_, factor)| factor.is_unit()) {
        let losses = Vec::from_iter(forecast.drawn_losses(index, slopes));
        let level = least(0..factor.levels, |level| losses[level]).unwrap_or(factor.incumbent);
        changes.push((
            factor.sizes[level] > factor.sizes[factor.incumbent],
            losses[level] - losses[factor.incumbent],
            index,
            level,
        ));
    }
    changes.sort_by(|left, right| left.0.cmp(&right.0).then(left.1.total_cmp(&right.1)));
    for (_, _, index, level) in changes {
        candidate =
            Some(space.with_level(&candidate, index, level)).filter(|next| space.fits(next)).unwrap_or(candidate);
    }
    candidate
}

/// The first item with the least value.
pub(super) fn least<T: Clone>(items: impl IntoIterator<Item = T>, mut value: impl FnMut(T) -> f64) -> Option<T> {
    let valued = items.into_iter().map(|item| (value(item.clone()), item));
    valued.min_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, item)| item)
}

/// The contender and task whose trial is expected to remove the most variance from the contenders' differences in fitness.
pub(super) fn most_informative(forecast: &mut Forecast, contenders: &[Candidate], tasks: &[usize]) -> Option<Trial> {
    let slopes = forecast.slopes(contenders.first()?);
    let (problem, model) = (forecast.problem, forecast.model);
    let terms: Vec<Sparse> = contenders.iter().map(|candidate| model.terms(problem, candidate)).collect();
    let uncertainties = [&model.success, &model.cost].map(|regression| Uncertainty::new(regression, &terms, tasks));
    let options = (0..tasks.len()).flat_map(|task| (0..contenders.len()).map(move |contender| (contender, task)));
    let (contender, task) = least(options, |(contender, task)| {
        let information = model.information(&terms[contender], allowed(problem, &contenders[contender]), tasks[task]);
        -(0..2)
            .map(|part| slopes[part].powi(2) * uncertainties[part].removed(contender, task, information[part]))
            .sum::<f64>()
    })?;
    Some(Trial { candidate: contenders[contender].clone(), task: tasks[task] })
}

/// A whitened point, and its covariance with each contender's difference from their mean.
struct Point {
    whitened: Vec<f64>,
    covariances: Vec<f64>,
}

/// What one regression does not yet know about how the contenders differ.
struct Uncertainty {
    contenders: Vec<Point>,
    baselines: Vec<(Point, f64)>,
}

impl Uncertainty {
    fn new(regression: &Regression, contenders: &[Sparse], tasks: &[usize]) -> Self {
        let whitened: Vec<Vec<f64>> = contenders.iter().map(|terms| regression.whiten(terms.iter().copied())).collect();
        let mut centre = vec![0.0; regression.weights.len()];
        for contender in &whitened {
            add_scaled(&mut centre, 1.0 / whitened.len() as f64, contender);
        }
        let point = |own: Vec<f64>| {
            let shared = inner(&own, &centre);
            Point { covariances: whitened.iter().map(|other| inner(&own, other) - shared).collect(), whitened: own }
        };
        let baselines = tasks.iter().map(|&task| regression.baseline(task));
        Self {
            contenders: whitened.iter().cloned().map(point).collect(),
            baselines: baselines.map(|(baseline, variance)| (point(baseline), variance)).collect(),
        }
    }

    /// The variance that one trial with this much information would remove.
    fn removed(&self, contender: usize, task: usize, information: f64) -> f64 {
        let (point, (baseline, unknown)) = (&self.contenders[contender], &self.baselines[task]);
        let variance = squared_distance(&point.whitened, &baseline.whitened) + unknown;
        squared_distance(&point.covariances, &baseline.covariances) * information / (1.0 + information * variance)
    }
}

fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| (left - right) * (left - right)).sum()
}
