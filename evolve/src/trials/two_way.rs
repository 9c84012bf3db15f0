//! The plan of a job that tests both ways on all the tasks: a comparison, or an ablation.

use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::Marks;
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result, text};
use serde::{Deserialize, Serialize};

use super::cases::{self, Cases};
use super::pricing::{Pricing, Sensitivity, SpendEstimate};
use super::{Compared, PairedComparison, TrialRunner, TrialSetup};
use crate::settings::{Objective, Settings};
use crate::stats::{self, ALPHA, Design};

#[derive(Debug, Clone, Copy)]
pub struct TwoWayOptions {
    /// The most for each comparison. `None`: by `evolve.confirm`, and only if that could prove something.
    pub pairs: Option<usize>,
    pub seed: u64,
    pub jobs: usize,
}

/// What such a job will do and take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TwoWayPreflight {
    pub objective: Objective,
    /// What each comparison is about.
    #[serde(rename = "blocks")]
    pub subjects: Vec<String>,
    pub tasks: usize,
    /// The most for each comparison.
    pub pairs: usize,
    pub jobs: usize,
    #[serde(flatten)]
    pub estimate: SpendEstimate,
    pub max_cost_usd: f64,
    pub max_tokens: u64,
    #[serde(flatten)]
    pub sensitivity: Sensitivity,
    pub warnings: Vec<String>,
}

/// Its job stores this.
#[derive(Serialize, Deserialize)]
pub struct TwoWayPlan {
    pub(crate) setup: TrialSetup,
    #[serde(rename = "outline")]
    pub preflight: TwoWayPreflight,
    /// For each subject, the incumbent and the challenger.
    harnesses: Vec<[Hash; 2]>,
}

impl TwoWayPlan {
    /// Each subject has its name, and what leads from `harness` to its incumbent and to its challenger.
    pub(crate) fn new(
        runner: &Runner,
        harness: &Harness,
        subjects: &[(String, [Overrides; 2])],
        options: TwoWayOptions,
    ) -> Result<Self> {
        let settings = Settings::of(harness)?;
        let cases = Cases::load(runner, harness, &settings)?;
        let mut harnesses = Vec::new();
        for (_, sides) in subjects {
            let [incumbent, challenger] = sides.each_ref().map(|overrides| {
                let side = harness.with(overrides)?;
                super::setup::check_measurable(&side, settings.objective)?;
                runner.validate(&side, cases.all.iter().map(|case| &case.task))?;
                runner.gather(&side)?;
                runner.store_harness(&side)
            });
            harnesses.push([incumbent?, challenger?]);
        }
        let setup = TrialSetup::freeze(runner, harness, harness, &cases, options.seed, options.jobs)?;
        let pricing = Pricing::read(runner.record(), harness, setup.objective, setup.caps)?;
        let groups = cases::units(&cases.all, &Vec::from_iter(0..cases.all.len())).len();
        let runs_for = |pairs: usize| 2 * pairs * subjects.len();
        let wanted = if settings.confirm == 0 { Settings::default().confirm } else { settings.confirm } as usize;
        let affordable = pricing.affordable() / runs_for(1);
        let pairs = options.pairs.unwrap_or_else(|| stats::most_pairs(wanted.min(affordable), groups, cases.all.len()));
        let expected = design(&setup, pairs.min(affordable), subjects.len(), settings.max_pass_drop);
        let changed = subjects.iter().flat_map(|(_, sides)| &sides[1].set).map(|(path, _)| path.as_str());
        let mut warnings = pricing.warnings(&expected, groups, changed);
        match pricing.obstacle(&expected, groups, runs_for) {
            Some(obstacle) if options.pairs.is_none() || groups == 0 => {
                return Err(Error::input(format!(
                    "nothing could be proven, so nothing was spent ({}): {obstacle}",
                    cases.origin()
                )));
            }
            Some(obstacle) => warnings.push(format!("every verdict will be `unknown`: {obstacle}")),
            None if affordable < options.pairs.unwrap_or(stats::most_pairs(wanted, groups, cases.all.len())) => {
                warnings.push(format!(
                    "evolve.max_cost and evolve.max_tokens pay for about {}",
                    text::count(affordable, "pair")
                ));
            }
            None => {}
        }
        let preflight = TwoWayPreflight {
            objective: setup.objective,
            subjects: subjects.iter().map(|(name, _)| name.clone()).collect(),
            tasks: cases.all.len(),
            pairs,
            jobs: setup.jobs,
            estimate: pricing.each.times(runs_for(expected.pairs), setup.jobs),
            max_cost_usd: setup.caps.most[0],
            max_tokens: setup.caps.most[1] as u64,
            sensitivity: pricing.sensitivity(&expected, groups),
            warnings,
        };
        Ok(Self { setup, preflight, harnesses })
    }

    /// Records it as a job of this kind, and gives its id.
    pub fn start(&self, runner: &Runner, kind: &str) -> Result<String> {
        self.setup.reach_workers(runner)?;
        Ok(runner.record().jobs().start(kind, self)?.id)
    }

    /// The comparisons take turns, so that a cap leaves each with as many pairs.
    pub(crate) fn run(&self, trial_runner: &mut TrialRunner<'_>, names: &[String]) -> Result<Vec<Compared>, Halt> {
        let comparison = |(name, [incumbent, challenger]): (&String, &[Hash; 2])| PairedComparison {
            name: name.clone(),
            incumbent: trial_runner.side(*incumbent),
            challenger: trial_runner.side(*challenger),
        };
        let comparisons = Vec::from_iter(names.iter().zip(&self.harnesses).map(comparison));
        let max_pass_drop = Settings::of(&trial_runner.yardstick)?.max_pass_drop;
        let design = design(&self.setup, self.preflight.pairs, comparisons.len(), max_pass_drop);
        let all = Vec::from_iter(0..trial_runner.cases.len());
        PairedComparison::run(trial_runner, &comparisons, &all, design, "pairs")
    }

    /// For `pipe gc`.
    pub(crate) fn mark(&self, marks: &mut Marks<'_>) -> Result<()> {
        marks.blobs(self.harnesses.concat());
        self.setup.mark(marks)
    }
}

/// Several comparisons share the level equally.
fn design(setup: &TrialSetup, pairs: usize, comparisons: usize, max_pass_drop: f64) -> Design {
    Design { both_ways: true, ..setup.design(pairs, ALPHA / comparisons as f64, max_pass_drop) }
}
