//! Does each block, skill or file help? Paired trials with it and without it.

use pipe_engine::agent::Usage;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::run::Runner;
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use crate::settings::{Objective, Settings};
use crate::stats::{ComparisonVerdict, GAIN_FLOOR};
use crate::switches;
use crate::trials::{Breakdown, Compared, JobEvent, PairedEvidence, TrialRunner, TwoWayOptions, TwoWayPlan};
use crate::variants;

/// The job's kind.
pub const KIND: &str = "ablation";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AblationVerdict {
    Helps,
    Hurts,
    Same,
    Unknown,
}

/// What one block, skill or file does. Without a pair, its figures are `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlockEffect {
    pub block: String,
    pub verdict: AblationVerdict,
    pub pairs: usize,
    pub pass_on: Option<f64>,
    pub pass_off: Option<f64>,
    /// The share of the spend without it that it saves, or of the failures.
    pub gain: Option<f64>,
    pub interval: [f64; 2],
    /// The lower of the two ways, times the number of subjects.
    pub p: f64,
    pub pairs_needed: Option<usize>,
    /// The incumbent is without it.
    #[serde(flatten)]
    pub breakdown: Option<Breakdown>,
}

/// What an ablation found. Its job stores this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AblationResult {
    pub id: String,
    pub objective: Objective,
    pub rows: Vec<BlockEffect>,
    /// The key of the cap that cut it short.
    pub capped: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// `named` are blocks, or paths of skills and files. With none, it tries the blocks that a study would switch.
pub fn plan(runner: &Runner, harness: &Harness, named: &[String], options: TwoWayOptions) -> Result<TwoWayPlan> {
    // Naming a block that the harness never mentions makes it take out what would act in its place.
    let of_block = |block: String| {
        let off = Overrides { without: vec![block.clone()], ..Overrides::default() };
        (block.clone(), [off, Overrides { with: vec![block], ..Overrides::default() }])
    };
    let mut subjects = Vec::new();
    if named.is_empty() {
        subjects.extend(switches::chosen(harness, &Settings::of(harness)?)?.into_iter().map(of_block));
    }
    for name in named {
        let found = match switches::named(harness, name) {
            Ok(blocks) => blocks.into_iter().map(of_block).collect(),
            Err(_) if harness.dir.join(name).exists() => {
                let without = Overrides { files: variants::dropped(harness, name)?, ..Overrides::default() };
                vec![(name.clone(), [without, Overrides::default()])]
            }
            Err(unknown) => return Err(Error::input(format!("{unknown}. No skill or file has that name either"))),
        };
        subjects.extend(Vec::from_iter(found.into_iter().filter(|subject| !subjects.contains(subject))));
    }
    if subjects.is_empty() {
        return Err(Error::input("the harness has no block to try: name one, as in `pipe ablate BLOCK`"));
    }
    TwoWayPlan::new(runner, harness, &subjects, options)
}

/// Runs what is left of the job `id`, which this process has.
pub fn run(
    runner: &Runner,
    id: &str,
    plan: &TwoWayPlan,
    watch: &mut dyn FnMut(JobEvent<'_>),
) -> Result<AblationResult, Halt> {
    let subjects = &plan.preflight.subjects;
    TrialRunner::conduct(runner, id, &plan.setup, watch, |trial_runner| {
        let found = plan.run(trial_runner, subjects)?;
        Ok(AblationResult {
            id: id.to_owned(),
            objective: plan.setup.objective,
            rows: subjects.iter().zip(found).map(|(name, found)| row(name, found, subjects.len())).collect(),
            capped: trial_runner.capped.map(String::from),
            usage: trial_runner.usage(),
        })
    })
}

fn row(name: &str, Compared { verdict, evidence, pairs }: Compared, subjects: usize) -> BlockEffect {
    let figure = |read: fn(&PairedEvidence) -> f64| evidence.as_ref().map(read);
    BlockEffect {
        block: name.to_owned(),
        verdict: match verdict {
            ComparisonVerdict::Better => AblationVerdict::Helps,
            ComparisonVerdict::Worse => AblationVerdict::Hurts,
            ComparisonVerdict::Same => AblationVerdict::Same,
            ComparisonVerdict::Unknown => AblationVerdict::Unknown,
        },
        pairs: pairs.len(),
        pass_on: figure(|found| found.pass_challenger),
        pass_off: figure(|found| found.pass_incumbent),
        gain: figure(|found| found.gain),
        interval: evidence.as_ref().map_or([GAIN_FLOOR, 1.0], |found| found.interval),
        p: figure(|found| found.p.min(found.p_worse)).map_or(1.0, |p| (p * subjects as f64).min(1.0)),
        pairs_needed: evidence.as_ref().and_then(|found| found.pairs_needed),
        breakdown: evidence.and_then(|found| found.breakdown),
    }
}
