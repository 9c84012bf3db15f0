//! What earlier studies leave to a new one: trials to learn from, and wear on the held-out tasks.

use std::collections::{BTreeSet, HashMap};

use pipe_engine::harness::Harness;
use pipe_engine::record::{Record, Topic};
use pipe_host::Result;
use serde::{Deserialize, Serialize};

use super::explore::choices;
use super::plan::StudyPlan;
use super::{KIND, StudyResult};
use crate::fingerprint::fingerprint;
use crate::texts::{EditKind, TextEdit};
use crate::trials::cases::{self, Case};
use crate::trials::{results, score};

const LOOKS: Topic<BTreeSet<String>> = Topic::new("holdout look");
const STUDIES: u32 = 50;
const MOST_TRIALS: usize = 2000;

/// An earlier trial, in the terms of the new study.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct EarlierTrial {
    pub levels: Vec<usize>,
    pub task: usize,
    pub passed: bool,
    pub attempts: u32,
    pub spent: f64,
}

/// The latest search trials whose harness is one of today's candidates, and whose task is one of today's search tasks.
pub(super) fn trials(record: &Record, harness: &Harness, own: &StudyPlan, all: &[Case]) -> Result<Vec<EarlierTrial>> {
    let (dimensions, objective) = (&own.dimensions, own.setup.objective);
    let searched = cases::side(all, false).into_iter().enumerate();
    let tasks: HashMap<&str, usize> = searched.map(|(task, case)| (all[case].key.as_str(), task)).collect();
    let (space, mut prints, mut found) = (dimensions.space(&own.texts)?, HashMap::new(), Vec::new());
    for job in record.jobs().latest(KIND, STUDIES)? {
        let (plan, results) = (job.plan::<StudyPlan>()?, results(record, &job.id)?);
        let mut recast = |choice: super::explore::Choice| {
            let (task, result) = (*tasks.get(choice.case.as_str())?, results.get(&choice.name)?);
            let score = score(result, objective, Default::default())?;
            let levels = dimensions.translate(&space, &plan.dimensions, &choice.levels)?.levels().to_vec();
            let today = || harness.with(&dimensions.overrides(&levels)).ok().as_ref().map(fingerprint);
            let is_same = *prints.entry(levels.clone()).or_insert_with(today) == Some(choice.fingerprint);
            let (passed, attempts, spent) = (score.passed, result.attempts.max(1), score.spent);
            is_same.then_some(EarlierTrial { levels, task, passed, attempts, spent })
        };
        let room = MOST_TRIALS - found.len();
        found.extend(choices(record, &job.id)?.into_iter().rev().filter_map(&mut recast).take(room));
    }
    Ok(found)
}

/// The edits to texts that did harm in the latest studies.
pub(super) fn failed_edits(record: &Record) -> Result<Vec<String>> {
    let edits = StudyResult::latest(record, STUDIES)?.into_iter().flat_map(|study| study.edits);
    // Three quarters of the interval lie below zero.
    let did_harm = |edit: &TextEdit| edit.kind != EditKind::Remove && edit.interval[0] + 3.0 * edit.interval[1] < 0.0;
    Ok(edits.filter(did_harm).map(|edit| edit.text).collect())
}

/// Which look at these held-out units this one is, counted from 1. Looks by `study` itself are not counted.
pub(super) fn look(record: &Record, units: &BTreeSet<String>, study: &str) -> Result<u32> {
    let looks = record.entries(LOOKS).recent(u32::MAX)?.into_iter();
    // Where two studies run at once, the one that looked first keeps its number.
    let earlier: Vec<_> = looks.rev().take_while(|look| look.key != study).map(|look| look.value).collect();
    Ok(nth_look(&earlier, units))
}

/// Records that `study` is about to look, whether or not it gets to the end.
pub(super) fn take_look(record: &Record, units: &BTreeSet<String>, study: &str) -> Result<u32> {
    if record.entries(LOOKS).get(study)?.is_none() {
        record.entries(LOOKS).add(study, units)?;
    }
    look(record, units, study)
}

/// One more than the looks that the median unit has had, so it starts again once half of them are new.
fn nth_look(earlier: &[BTreeSet<String>], units: &BTreeSet<String>) -> u32 {
    let mut worn: Vec<usize> =
        units.iter().map(|unit| earlier.iter().filter(|look| look.contains(unit)).count()).collect();
    worn.sort_unstable();
    1 + worn.get(worn.len().saturating_sub(1) / 2).map_or(0, |looks| *looks as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn held_out_tasks_wear_until_half_of_them_are_new() {
        let units = |range: std::ops::Range<u32>| range.map(|unit| unit.to_string()).collect::<BTreeSet<_>>();
        let earlier = [units(0..10), units(0..10), units(100..110)];
        let looks = [0..10, 0..19, 0..20, 100..110, 50..60].map(|range| nth_look(&earlier, &units(range)));
        assert_eq!(looks, [3, 3, 1, 2, 1]);
    }
}
