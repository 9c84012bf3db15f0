//! What is believed before any trial: the leanings in the harness, and what real runs suggest.
//!
//! Real runs were not randomised, so they only say where to look first. Trials soon outweigh all of it.

use std::collections::{BTreeMap, BTreeSet};

use pipe_engine::block::Role;
use pipe_engine::gate::Gate;
use pipe_engine::harness::{ConfigError, Harness};
use pipe_engine::memory::lineage;
use pipe_engine::record::{Record, Status, StoredRun};
use pipe_engine::run::steps;
use pipe_host::Result;
use pipe_host::text::{self, percent};
use serde_json::Value;

use super::space::{ATTEMPTS, Dimension, Dimensions};
use crate::settings::{self, Prior, Settings};
use crate::switches;
use crate::trials::cases::Case;

/// The log loss that a leaning of 1 stands for: a gain of about a quarter.
const FULL_LEANING: f64 = 0.3;
/// Fewer runs than this suggest nothing.
const FEWEST_RUNS: usize = 3;

impl Dimension {
    /// Expects the last value to do better than the first, with the others in between.
    fn lean(&mut self, leaning: f64) {
        let steps = (self.prior.len() - 1).max(1) as f64;
        for (level, prior) in self.prior.iter_mut().enumerate() {
            *prior -= FULL_LEANING * leaning * level as f64 / steps;
        }
    }
}

/// Applies `evolve.priors`, and says which of them count here. One for something that is not searched does not.
pub(super) fn from_harness(harness: &Harness, settings: &Settings, all: &mut Dimensions) -> Result<Option<String>> {
    let mut used = Vec::new();
    for (name, leaning) in settings.leanings().map_err(|error| settings::locate(harness, error))? {
        let refuse = |cause| settings::locate(harness, ConfigError::at("", cause).under(name).under("priors"));
        let names =
            if name.contains('.') { vec![name.into()] } else { switches::named(harness, name).map_err(refuse)? };
        for dimension in all.0.iter_mut().filter(|dimension| names.contains(&dimension.name)) {
            match &leaning {
                Prior::Upward(leaning) => dimension.lean(*leaning),
                Prior::ByValue(leanings) => {
                    let written = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                    for (value, prior) in dimension.values.iter().zip(&mut dimension.prior) {
                        *prior -= FULL_LEANING * leanings.get(&written(value)).unwrap_or(&0.0);
                    }
                }
            }
            used.push(dimension.name.clone());
        }
    }
    Ok((!used.is_empty())
        .then(|| format!("It starts from the leanings in evolve.priors for {}.", switches::list(&used))))
}

/// What real runs add up to.
#[derive(Default)]
pub(super) struct Diagnosis {
    runs: usize,
    verified: usize,
    /// Verified, but not at the first attempt.
    rescued: usize,
    ttq_s: f64,
    tta_s: f64,
    /// By gate and name: how often it failed, and how its latest failure ended.
    failures: BTreeMap<String, (usize, String)>,
    prompt_tokens: usize,
    /// The part of those that each block added.
    block_tokens: BTreeMap<String, usize>,
    /// Each run's blocks, and whether it passed at the first attempt.
    outcomes: Vec<(Vec<String>, bool)>,
}

impl Diagnosis {
    /// `runs` are newest first. Those of a held-out task have no say in which composition looks better.
    pub fn of(record: &Record, runs: &[StoredRun], cases: &[Case]) -> Result<Self> {
        let mut found = Self::default();
        let barred =
            BTreeSet::from_iter(cases.iter().filter(|case| case.held_out).flat_map(|case| lineage(&case.task)));
        for StoredRun { report, inputs, .. } in runs {
            if !matches!(report.status, Status::Verified | Status::Rejected | Status::Stopped) {
                continue;
            }
            let passed = report.status == Status::Verified;
            found.runs += 1;
            found.verified += usize::from(passed);
            found.rescued += usize::from(passed && report.attempts > 1);
            found.ttq_s += report.ttq_s.unwrap_or(0.0);
            found.tta_s += report.tta_s.unwrap_or(0.0);
            if !lineage(&record.sealed().unseal(inputs.task)?).iter().any(|name| barred.contains(name)) {
                found.outcomes.push((report.blocks.clone(), passed && report.attempts <= 1));
            }
            found.read_steps(record, &report.id)?;
        }
        Ok(found)
    }

    fn read_steps(&mut self, record: &Record, run: &str) -> Result<()> {
        let steps = record.steps().of(run)?;
        for result in steps::gates(&steps)?.into_iter().filter(|result| matches!(result.gate, Gate::G1 | Gate::G2)) {
            for check in result.checks.iter().filter(|check| !check.passed) {
                let why = text::headline(check.cause(), 100);
                let name = format!("`{}` at {}", text::headline(&check.name, 60), result.gate);
                self.failures.entry(name).or_insert((0, why)).0 += 1;
            }
        }
        for part in steps::calls(&steps)?.into_iter().flat_map(|(call, _)| call.sections) {
            self.prompt_tokens += part.tokens;
            if let Some(block) = part.block {
                *self.block_tokens.entry(block).or_default() += part.tokens;
            }
        }
        Ok(())
    }

    /// Sets priors, and says in words what it read and what it made of that.
    pub fn advise(&self, widest: &Harness, all: &mut Dimensions) -> Vec<String> {
        if self.runs == 0 {
            return Vec::new();
        }
        let mut said = self.describe();
        if self.runs < FEWEST_RUNS {
            return said;
        }
        for dimension in all.0.iter_mut().filter(|dimension| dimension.values.len() > 1) {
            let role = widest.blocks.iter().find(|slot| dimension.is_block && slot.name == dimension.name);
            let hint = match role.map(|slot| slot.role) {
                Some(role) => self.contrast(&dimension.name).or_else(|| self.hint_for(&dimension.name, role)),
                None => self.hint_for_attempts().filter(|_| dimension.path == ATTEMPTS),
            };
            if let Some((leaning, reason)) = hint {
                dimension.lean(leaning);
                let way = if leaning > 0.0 { "toward" } else { "away from" };
                let what = if dimension.is_block { format!("`{}`", dimension.name) } else { "more attempts".into() };
                said.push(format!("The search leans {way} {what}, as {reason}."));
            }
        }
        said
    }

    fn describe(&self) -> Vec<String> {
        let (runs, verified, rescued) = (text::count(self.runs, "real run"), self.verified, self.rescued);
        let mut said = vec![format!("Of {runs}, {verified} passed, {rescued} of them only after a failed attempt.")];
        if self.ttq_s + self.tta_s > 0.0 {
            let share = percent(self.tta_s / (self.ttq_s + self.tta_s));
            let mean = text::seconds((self.ttq_s + self.tta_s) / self.runs as f64);
            said.push(format!("A run took {mean} on average: {share} for the answer, the rest for the question."));
        }
        if let Some((name, (count, why))) = self.failures.iter().max_by_key(|(_, (count, _))| *count) {
            let why = if why.is_empty() { String::new() } else { format!(", lately with \"{why}\"") };
            said.push(format!("The check that failed most is {name}: {}{why}.", text::count(*count, "time")));
        }
        said
    }

    fn stumbled(&self) -> f64 {
        1.0 - (self.verified - self.rescued) as f64 / self.runs as f64
    }

    /// Where runs were made both with a block and without it.
    fn contrast(&self, block: &str) -> Option<(f64, String)> {
        let rate = |on: bool| {
            let runs = self.outcomes.iter().filter(|(blocks, _)| blocks.iter().any(|name| name == block) == on);
            let passes: Vec<f64> = runs.map(|(_, passed)| f64::from(*passed)).collect();
            (passes.len() >= FEWEST_RUNS).then(|| passes.iter().sum::<f64>() / passes.len() as f64)
        };
        let (with, without) = rate(true).zip(rate(false)).filter(|(with, without)| (with - without).abs() >= 0.1)?;
        let reason = format!("{} of first attempts passed with it and {} without", percent(with), percent(without));
        Some(((with - without) / 2.0, reason))
    }

    fn hint_for(&self, block: &str, role: Role) -> Option<(f64, String)> {
        let bulk = *self.block_tokens.get(block).unwrap_or(&0) as f64 / self.prompt_tokens.max(1) as f64;
        if self.stumbled() >= 0.25 && role == Role::Persist && bulk == 0.0 {
            let reason =
                format!("{} of first attempts failed, and it has told the agent nothing yet", percent(self.stumbled()));
            return Some((self.stumbled() / 2.0, reason));
        }
        let reason = format!("it fills {} of the prompts while first attempts seldom fail", percent(bulk));
        (self.stumbled() <= 0.1 && bulk >= 0.25).then_some((-bulk / 3.0, reason))
    }

    fn hint_for_attempts(&self) -> Option<(f64, String)> {
        let retried = self.runs - self.verified + self.rescued;
        let share = self.rescued as f64 / retried.max(1) as f64;
        let reason = format!("retries rescued {} of the {retried} runs that began badly", self.rescued);
        (retried >= FEWEST_RUNS && !(0.1..0.3).contains(&share)).then_some(((share - 0.2).min(0.5), reason))
    }
}
