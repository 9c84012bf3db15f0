//! All that stays fixed while a job runs trials.

use std::path::PathBuf;

use pipe_engine::agent::Usage;
use pipe_engine::harness::{ConfigError, Harness};
use pipe_engine::memory::{self, View};
use pipe_engine::record::{Kind, Marks, Status, StoredRun};
use pipe_engine::run::{Runner, workers};
use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};

use super::budget::{Caps, amounts};
use super::cases::{Case, Cases};
use crate::search;
use crate::settings::{self, Objective, Settings};

/// How many recent runs an estimate rests on.
const SAMPLE: u32 = 100;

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
        Ok(Self {
            yardstick: runner.store_harness(harness)?,
            cases: runner.seal(harness, &cases.all)?,
            source: runner.today(harness, &cases.closed)?.store(record)?,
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
    pub(super) fn closed_paths(&self, runner: &Runner) -> Vec<PathBuf> {
        self.closed.iter().map(|path| runner.project().join(path)).collect()
    }

    /// The objective, as the search and the statistics take it.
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

/// What some trials are expected to take. `None` where the record cannot tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SpendEstimate {
    /// On the clock.
    pub time_s: Option<f64>,
    pub cost_usd: Option<f64>,
    pub tokens: Option<f64>,
}

impl SpendEstimate {
    /// The mean of this project's latest trials or, where it has none, of its latest real runs.
    pub fn of_one_trial(runner: &Runner) -> Result<Self> {
        let mut runs = Vec::new();
        for kind in [Kind::Trial, Kind::Real] {
            if runs.is_empty() {
                runs = runner.record().runs().latest(kind, SAMPLE)?;
                runs.retain(|run| {
                    matches!(run.report.status, Status::Verified | Status::Rejected | Status::Unverified)
                });
            }
        }
        let mean = |values: Vec<f64>| (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        let usages: Vec<Usage> = runs.iter().map(|run| run.report.usage).collect();
        let [cost_usd, tokens] = [0, 1].map(|kind| mean(usages.iter().filter_map(|it| amounts(*it)[kind]).collect()));
        // A real run may have waited days for a person, which no trial does.
        let waited = |run: &StoredRun| run.report.wait_s.filter(|_| run.kind == Kind::Trial);
        let time_s = mean(runs.iter().map(|run| run.report.work_s() + waited(run).unwrap_or(0.0)).collect());
        Ok(Self { time_s, cost_usd, tokens })
    }

    /// A warning where the latest runs did not report the objective. The agent may have changed since.
    pub fn doubt(self, objective: Objective) -> Option<String> {
        let reported = match objective {
            Objective::Cost => self.cost_usd,
            Objective::Tokens => self.tokens,
            Objective::Time | Objective::Pass => return None,
        };
        (self.time_s.is_some() && reported.is_none()).then(|| {
            format!(
                "the latest runs reported no {}, and unless the trials do, the first few end this",
                objective.noun()
            )
        })
    }

    /// For this many such trials, `jobs` at a time.
    pub fn times(self, trials: usize, jobs: usize) -> Self {
        let all = |each: f64| each * trials as f64;
        let time_s = self.time_s.map(|each| each * trials.div_ceil(jobs.max(1)) as f64);
        Self { time_s, cost_usd: self.cost_usd.map(all), tokens: self.tokens.map(all) }
    }

    /// How many such trials the caps pay for.
    pub fn affordable(self, caps: Caps) -> usize {
        let each = [self.cost_usd, self.tokens].into_iter().zip(caps.most);
        each.filter_map(|(each, most)| Some((most / each?) as usize)).min().unwrap_or(usize::MAX)
    }
}
