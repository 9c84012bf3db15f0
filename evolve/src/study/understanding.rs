//! TTU in the fitness: a composition whose artifacts people could not explain counts as worse than its trials show.

use std::collections::{BTreeMap, HashMap};

use pipe_engine::record::StoredRun;
use pipe_engine::run::Runner;
use pipe_engine::understanding;
use pipe_host::Result;
use pipe_host::text::{self, percent};
use serde::{Deserialize, Serialize};

use super::space::Dimensions;

/// The log loss that complete decay adds. Artifacts that nobody explains, a third of it, then cost nearly threefold.
const FULL_DECAY: f64 = 3.0;
/// With this many runs, a signature counts half.
const HALF_WEIGHT_RUNS: f64 = 2.0;
/// With fewer explained runs than this, there is no habit whose decay could show.
const FEWEST_EXPLAINED: usize = 5;

/// A composition's level in each dimension; `None` for a value that is not searched.
type Levels = Vec<Option<usize>>;

/// The log loss that real runs add to the compositions that they ran under.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Penalties(Vec<(Levels, f64)>);

impl Penalties {
    /// With a sentence for each composition that has a signature.
    pub fn read(runner: &Runner, dimensions: &Dimensions, runs: &[StoredRun]) -> Result<(Self, Vec<String>)> {
        let explained = runs.iter().filter(|run| run.report.ttu_s.is_some()).count();
        if (1..FEWEST_EXPLAINED).contains(&explained) {
            let too_few = format!(
                "TTU weighs nothing yet: it takes {FEWEST_EXPLAINED} explained runs to show a trend, and there are {explained}."
            );
            return Ok((Self::default(), vec![too_few]));
        }
        let (mut places, mut grouped) = (HashMap::new(), BTreeMap::<Levels, Vec<StoredRun>>::new());
        for run in runs.iter().filter(|_| explained > 0) {
            // A harness that no longer loads is no candidate either.
            let place = || runner.load_harness(run.inputs.harness).ok().map(|harness| dimensions.place(&harness));
            if let Some(place) = places.entry(run.inputs.harness).or_insert_with(place) {
                grouped.entry(place.clone()).or_default().push(run.clone());
            }
        }
        let (mut known, mut said) = (BTreeMap::new(), Vec::new());
        for (place, runs) in grouped {
            let Some(signature) = understanding::signature(runner.record(), &runs)? else { continue };
            let penalty = FULL_DECAY * signature.decay() * runs.len() as f64 / (runs.len() as f64 + HALF_WEIGHT_RUNS);
            let (which, worse) = (name(dimensions, &place), percent(penalty.exp_m1()));
            said.push(format!("Real runs {which} left {signature}, so the search counts that as {worse} worse."));
            known.insert(place, penalty);
        }
        if known.is_empty() {
            let unknown = "Nobody has explained a run at G3, so TTU is unknown and weighs nothing.";
            return Ok((Self::default(), Vec::from_iter((!runs.is_empty()).then(|| unknown.to_owned()))));
        }
        known.entry(dimensions.0.iter().map(|dimension| Some(dimension.current)).collect()).or_insert(0.0);
        Ok((Self(known.into_iter().collect()), said))
    }

    /// That of the nearest compositions, so that no candidate escapes it by a change that makes no difference.
    pub fn of(&self, levels: &[usize]) -> f64 {
        let distance =
            |place: &Levels| place.iter().zip(levels).filter(|(known, level)| **known != Some(**level)).count();
        let Some(least) = self.0.iter().map(|(place, _)| distance(place)).min() else { return 0.0 };
        let nearest = self.0.iter().filter(|(place, _)| distance(place) == least);
        let (sum, count) = nearest.fold((0.0, 0.0), |(sum, count), (_, penalty)| (sum + penalty, count + 1.0));
        // With nothing to compare it with, all that can be said is that less like it is less suspect.
        if self.0.len() == 1 { sum / (1.0 + least as f64) } else { sum / count }
    }
}

fn name(dimensions: &Dimensions, place: &Levels) -> String {
    let changes = place.iter().copied().collect::<Option<Vec<usize>>>().map(|levels| dimensions.changes(&levels));
    match changes {
        Some(changes) if changes.is_empty() => "of today's composition".into(),
        Some(changes) => format!("with {}", text::headline(&changes.join(", "), 200)),
        None => "of another composition".into(),
    }
}
