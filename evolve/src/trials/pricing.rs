//! What trials are expected to take, and what they could prove, by earlier runs of the same agent.

use std::collections::HashMap;

use pipe_engine::harness::{Frozen, Harness};
use pipe_engine::record::{Kind, Record, Status, StoredRun};
use pipe_host::Result;
use pipe_host::text::{self, count};
use serde::{Deserialize, Serialize};

use super::budget::{Caps, amounts};
use super::evidence::Measures;
use crate::settings::Objective;
use crate::stats::{Design, Noise, Pair, fewest_groups};

/// How many recent runs of each kind are read.
const SAMPLE: u32 = 200;
const MORE_TASKS: &str = "Add tasks (`pipe tasks mutate` makes them from your source)";

/// What some trials are expected to take. `None` where the record cannot tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SpendEstimate {
    /// On the clock.
    pub time_s: Option<f64>,
    pub cost_usd: Option<f64>,
    pub tokens: Option<f64>,
}

impl SpendEstimate {
    /// For this many such trials, `jobs` at a time.
    pub fn times(self, trials: usize, jobs: usize) -> Self {
        let all = |each: f64| each * trials as f64;
        let time_s = self.time_s.map(|each| each * trials.div_ceil(jobs.max(1)) as f64);
        Self { time_s, cost_usd: self.cost_usd.map(all), tokens: self.tokens.map(all) }
    }
}

/// The smallest differences that a plan would prove four times in five.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sensitivity {
    /// A share of the spend where both sides pass alike, or of the failures for `objective: pass`. 1 where none would do.
    pub smallest_gain: Option<f64>,
    /// A rise in the pass rate. `None` where none would do.
    #[serde(default)]
    pub smallest_pass_gain: Option<f64>,
}

pub struct Pricing {
    /// For one trial.
    pub each: SpendEstimate,
    noise: Noise,
    caps: Caps,
    objective: Objective,
}

impl Pricing {
    /// From the latest trials of the harness's agent or, where it has none, from its latest real runs.
    pub fn read(record: &Record, harness: &Harness, objective: Objective, caps: Caps) -> Result<Self> {
        let (own, mut known, mut runs) = (harness.freeze(), HashMap::new(), Vec::new());
        for kind in [Kind::Trial, Kind::Real] {
            if runs.is_empty() {
                runs = record.runs().latest(kind, SAMPLE)?;
                runs.retain(|run| {
                    let is_same =
                        || record.sealed().redacted(run.inputs.harness).is_ok_and(|it: Frozen| it.has_agents_of(&own));
                    matches!(run.report.status, Status::Verified | Status::Rejected | Status::Unverified)
                        && *known.entry(run.inputs.harness).or_insert_with(is_same)
                });
            }
        }
        let mean = |values: Vec<f64>| (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        let [cost_usd, tokens] =
            [0, 1].map(|kind| mean(runs.iter().filter_map(|it| amounts(it.report.usage)[kind]).collect()));
        // A real run may have waited days for a person, which no trial does.
        let waited = |run: &StoredRun| run.report.wait_s.filter(|_| run.kind == Kind::Trial);
        let time_s = mean(runs.iter().map(|run| run.report.work_s() + waited(run).unwrap_or(0.0)).collect());
        Ok(Self { each: SpendEstimate { time_s, cost_usd, tokens }, noise: noise(&runs, objective), caps, objective })
    }

    /// How many trials the caps pay for.
    pub fn affordable(&self) -> usize {
        let each = [self.each.cost_usd, self.each.tokens].into_iter().zip(self.caps.most);
        each.filter_map(|(each, most)| Some((most / each?) as usize)).min().unwrap_or(usize::MAX)
    }

    /// The caps that pay for this many trials, such as "evolve.max_cost to $120".
    pub fn caps_for(&self, trials: usize) -> String {
        let SpendEstimate { cost_usd, tokens, .. } = self.each.times(trials, 1);
        let cost = cost_usd
            .filter(|cost| *cost > self.caps.most[0])
            .map(|cost| format!("evolve.max_cost to {}", text::dollars(cost)));
        let tokens = tokens
            .filter(|tokens| *tokens > self.caps.most[1])
            .map(|tokens| format!("evolve.max_tokens to {tokens:.0}"));
        Vec::from_iter(cost.into_iter().chain(tokens)).join(" and ")
    }

    /// Why no proof is possible on these groups, where none is. `runs_for` gives all the runs of a job with so many pairs.
    pub fn obstacle(&self, design: &Design, groups: usize, runs_for: impl Fn(usize) -> usize) -> Option<String> {
        let fewest = fewest_groups(design.alpha);
        let useful = self.noise.pairs_needed(design, 0.5, 0.0).unwrap_or(fewest);
        if groups < fewest {
            Some(format!(
                "a proof takes at least {fewest} different tasks, and usually about {useful}, but there are {groups}. {MORE_TASKS}"
            ))
        } else if self.affordable() < runs_for(fewest) {
            let (runs, least, enough) =
                (count(self.affordable(), "run"), self.caps_for(runs_for(fewest)), self.caps_for(runs_for(useful)));
            Some(format!(
                "the caps pay for about {runs}. Raise {least} for the smallest proof, or {enough} for a usual one"
            ))
        } else {
            (design.pairs < fewest).then(|| {
                format!("a proof takes at least {fewest} pairs, and usually about {useful}. Raise evolve.confirm")
            })
        }
    }

    pub fn sensitivity(&self, design: &Design, groups: usize) -> Sensitivity {
        let smallest_pass_gain = self.noise.smallest_pass_gain(design, groups);
        let of_failures =
            smallest_pass_gain.map(|points| points / self.noise.failure_rate).filter(|share| *share <= 1.0);
        let smallest_gain = if design.passes_only { of_failures } else { self.noise.smallest_saving(design, groups) };
        Sensitivity { smallest_gain: smallest_gain.or(Some(1.0)), smallest_pass_gain }
    }

    /// What a person should know of a plan with this design. `changed` are the paths of settings that no run has tried.
    pub fn warnings<'a>(&self, design: &Design, groups: usize, changed: impl Iterator<Item = &'a str>) -> Vec<String> {
        let (SpendEstimate { time_s, cost_usd, tokens }, noun) = (self.each, self.objective.noun());
        let mut warnings = Vec::new();
        if time_s.is_some() && self.objective.of(Measures { cost_usd, seconds: time_s, tokens }).is_none() {
            warnings
                .push(format!("the latest runs reported no {noun}, and unless the trials do, the first few end this"));
        }
        let can_pick_a_model = |path: &&str| path.split('.').any(|key| ["agent", "vars", "env"].contains(&key));
        let unpriced = Vec::from_iter(changed.filter(can_pick_a_model).filter(|_| time_s.is_some()));
        if !unpriced.is_empty() {
            warnings.push(format!(
                "no run has priced the other values of {}, so the estimate may be far off",
                unpriced.join(", ")
            ));
        }
        let best_chance = self.noise.power(design, groups, 0.99, 0.0);
        if !design.passes_only && design.pairs > 0 && best_chance < 0.5 {
            let enough = self.noise.pairs_needed(design, 0.5, 0.0).map(|pairs| format!(" That takes about {pairs}."));
            warnings.push(format!(
                "a saving is unlikely to be proven unless it also passes more: {} on {} are too few to rule out a drop in passes.{}",
                count(design.pairs, "pair"), count(groups.min(design.pairs), "task"), enough.unwrap_or_default()
            ));
        }
        warnings
    }
}

/// Runs of one task, taken two at a time.
fn noise(runs: &[StoredRun], objective: Objective) -> Noise {
    let (mut waiting, mut pairs) = (HashMap::new(), Vec::new());
    for run in runs {
        let [cost_usd, tokens] = amounts(run.report.usage);
        let Some(spent) = objective.of(Measures { cost_usd, seconds: Some(run.report.work_s()), tokens }) else {
            continue;
        };
        let passed = run.report.status == Status::Verified;
        match waiting.remove(&run.inputs.task) {
            Some((other_passed, other_spent)) => {
                pairs.push(Pair { group: 0, passed: [passed, other_passed], spent: [spent, other_spent] })
            }
            None => drop(waiting.insert(run.inputs.task, (passed, spent))),
        }
    }
    Noise::of(&pairs)
}
