//! All that stays fixed while a job runs trials.

use std::path::PathBuf;

use pipe_engine::harness::{ConfigError, Harness};
use pipe_engine::memory::{self, View};
use pipe_engine::record::Marks;
use pipe_engine::run::{Runner, workers};
use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};

use super::budget::Caps;
use super::cases::{Case, Cases};
use crate::search;
use crate::settings::{self, Objective, Settings};
use crate::stats::Design;

/// The part of a job's plan that a [`TrialRunner`](super::TrialRunner) works from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TrialSetup {
    /// The user's harness.
    pub yardstick: Hash,
    /// A sealed list of cases.
    pub cases: Hash,
    /// The project's files when the job began.
    pub source: Hash,
    pub closed: Vec<PathBuf>,
    pub memory: View,
    pub objective: Objective,
    pub failure_penalty: f64,
    pub caps: Caps,
    pub seed: u64,
    pub jobs: usize,
    /// Of the scripts that `source` does not hold. Format 1 has none.
    #[serde(default)]
    pub loose_scripts: Option<Hash>,
}

impl TrialSetup {
    /// For `pipe gc`.
    pub(crate) fn mark(&self, marks: &mut Marks<'_>) -> Result<()> {
        marks.blobs([self.yardstick, self.cases]);
        let cases: Vec<Case> = if marks.whole { marks.record.sealed().unseal(self.cases)? } else { Vec::new() };
        cases.iter().filter_map(|case| case.source).chain([self.source]).try_for_each(|source| marks.tree(source))
    }

    /// Freezes the harness, the files and the adaptive state. `widest` has every block on that any trial will.
    pub fn freeze(
        runner: &Runner,
        harness: &Harness,
        widest: &Harness,
        cases: &Cases,
        seed: u64,
        jobs: usize,
    ) -> Result<Self> {
        let (settings, limits, record) = (Settings::of(harness)?, harness.spec.limits, runner.record());
        check_measurable(harness, settings.objective)?;
        runner.validate(harness, cases.all.iter().map(|case| &case.task))?;
        runner.gather(widest)?;
        let limit = match settings.objective {
            Objective::Time | Objective::Pass => limits.run.0.as_secs_f64(),
            Objective::Cost => limits.cost,
            Objective::Tokens => limits.tokens as f64,
        };
        let today = runner.today(harness, &cases.closed)?;
        Ok(Self {
            loose_scripts: Some(crate::fingerprint::of_loose_scripts(harness, &today)),
            yardstick: runner.store_harness(harness)?,
            cases: runner.seal(harness, &cases.all)?,
            source: today.store(record)?,
            closed: cases.closed.iter().map(|path| runner.portable(path)).collect(),
            memory: memory::freeze(record, cases.all.iter().filter(|case| case.held_out).map(|case| &case.task))?,
            objective: settings.objective,
            failure_penalty: settings.failure_penalty.unwrap_or((2.0 * limit).min(f64::MAX)),
            caps: Caps {
                most: [settings.max_cost, settings.max_tokens as f64],
                first_guess: [limits.cost.min(f64::MAX), limits.tokens as f64],
            },
            seed,
            jobs,
        })
    }

    /// Finds what would keep the trials from the workers that the harness names, if it names any.
    pub fn reach_workers(&self, runner: &Runner) -> Result<()> {
        workers::reach_workers(
            runner,
            &*runner.load_harness(self.yardstick)?,
            &self.closed_paths(runner),
            Some(self.jobs),
        )
    }

    /// What no command of a trial may read.
    pub(crate) fn closed_paths(&self, runner: &Runner) -> Vec<PathBuf> {
        self.closed.iter().map(|path| runner.project().join(path)).collect()
    }

    /// For a test of one challenger, one way.
    pub fn design(&self, pairs: usize, alpha: f64, max_pass_drop: f64) -> Design {
        let passes_only = self.objective == Objective::Pass;
        Design { pairs, alpha, max_pass_drop, passes_only, both_ways: false, measures_only: false, seed: self.seed }
    }

    /// The objective, as the search takes it.
    pub fn loss(&self) -> search::Objective {
        match self.objective {
            Objective::Pass => search::Objective::Pass,
            _ => search::Objective::Spend { failure_penalty: self.failure_penalty },
        }
    }

    /// Whether the blocks had learned anything when the state was frozen.
    pub fn has_memory(&self) -> bool {
        matches!(self.memory, View::Frozen { until: 1.., .. })
    }
}

/// Refuses a cost objective where an agent is known to report none.
pub(crate) fn check_measurable(harness: &Harness, objective: Objective) -> Result<()> {
    let mut stages = harness.question.iter().chain([&harness.answer]);
    if objective == Objective::Cost && stages.any(|stage| stage.agent.reports_cost() == Some(false)) {
        let advice = "the agent reports no cost, so none can be lowered: choose `time`, `tokens` or `pass`";
        return Err(settings::locate(harness, ConfigError::at("objective", advice)));
    }
    Ok(())
}

pub(super) fn unmeasured(objective: Objective) -> Error {
    let noun = objective.noun();
    Error::input(format!(
        "evolve.objective is `{noun}`, but the agent has reported no {noun}: have it write $PIPE_USAGE_FILE, \
         or choose `time` or `pass`"
    ))
}
