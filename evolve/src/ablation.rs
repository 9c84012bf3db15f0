//! Does each block help? Paired trials with it on and off, corrected for asking several questions at once.

use pipe_engine::agent::Usage;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::{Job, Marks};
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result, text};
use serde::{Deserialize, Serialize};

use crate::settings::{Objective, Settings};
use crate::stats::{ALPHA, GAIN_FLOOR, Noise, fewest_groups, holm};
use crate::switches;
use crate::trials::cases::{self, Cases};
use crate::trials::{JobEvent, PairResult, PairedComparison, PairedEvidence, SpendEstimate, TrialRunner, TrialSetup};

/// The job's kind.
pub const KIND: &str = "ablation";

#[derive(Debug, Clone)]
pub struct AblationOptions {
    /// Empty: those that a study would switch.
    pub blocks: Vec<String>,
    /// For each block.
    pub pairs: usize,
    pub seed: u64,
    pub jobs: usize,
}

/// What an ablation will do and take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AblationPreflight {
    pub objective: Objective,
    pub blocks: Vec<String>,
    pub tasks: usize,
    /// For each block.
    pub pairs: usize,
    pub jobs: usize,
    #[serde(flatten)]
    pub estimate: SpendEstimate,
    pub max_cost_usd: f64,
    pub max_tokens: u64,
    /// The smallest gain that it would prove four times in five, with an agent of typical noise.
    pub smallest_gain: Option<f64>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AblationVerdict {
    Helps,
    Hurts,
    Unknown,
}

/// What one block does. Without a pair, its figures are `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlockEffect {
    pub block: String,
    pub verdict: AblationVerdict,
    pub pairs: usize,
    pub pass_on: Option<f64>,
    pub pass_off: Option<f64>,
    /// The share of the loss without it that it saves.
    pub gain: Option<f64>,
    pub interval: [f64; 2],
    /// Two-sided, after Holm's correction.
    pub p: f64,
    pub pairs_needed: Option<usize>,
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

#[derive(Serialize, Deserialize)]
struct AblationPlan {
    setup: TrialSetup,
    #[serde(rename = "outline")]
    preflight: AblationPreflight,
    /// For each block, the harness without it and with it.
    harnesses: Vec<[Hash; 2]>,
}

/// An ablation that has been planned and not begun.
pub struct PreparedAblation {
    runner: Runner,
    plan: AblationPlan,
}

impl PreparedAblation {
    pub fn new(runner: &Runner, harness: &Harness, options: &AblationOptions) -> Result<Self> {
        let settings = Settings::of(harness)?;
        let blocks = blocks(harness, &settings, &options.blocks)?;
        let cases = Cases::load(runner, harness, &settings)?;
        let groups = cases::units(&cases.all, &Vec::from_iter(0..cases.all.len())).len();
        if groups < fewest_groups(ALPHA) {
            return Err(Error::input(format!(
                "too few tasks to tell whether a block helps: {}; a verdict takes at least {}, with a group or copies \
                 counted once. Add tasks (`pipe tasks mine` finds some in your commits)",
                cases.origin(),
                fewest_groups(ALPHA / 2.0)
            )));
        }
        let mut harnesses = Vec::new();
        for block in &blocks {
            // Naming a block that the harness never mentions makes it take out what would act in its place.
            let off = harness.with(&Overrides { without: vec![block.clone()], ..Overrides::default() })?;
            let on = switches::widened(harness, std::slice::from_ref(block))?;
            harnesses.push([runner.store_harness(&off)?, runner.store_harness(&on)?]);
        }
        let widest = switches::widened(harness, &blocks)?;
        let setup = TrialSetup::freeze(runner, harness, &widest, &cases, options.seed, options.jobs)?;
        let preflight = preflight(&setup, SpendEstimate::of_one_trial(runner)?, blocks, options.pairs, groups);
        let preflight = AblationPreflight { tasks: cases.all.len(), ..preflight };
        Ok(Self { runner: runner.clone(), plan: AblationPlan { setup, preflight, harnesses } })
    }

    pub fn preflight(&self) -> &AblationPreflight {
        &self.plan.preflight
    }

    pub fn start(self) -> Result<Ablation> {
        self.plan.setup.reach_workers(&self.runner)?;
        Ok(Ablation {
            id: self.runner.record().jobs().start(KIND, &self.plan)?.id,
            runner: self.runner,
            plan: self.plan,
        })
    }
}

/// An ablation that this process has.
pub struct Ablation {
    pub id: String,
    runner: Runner,
    plan: AblationPlan,
}

impl Ablation {
    /// Takes over an ablation that no process has, and that has not finished.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        let plan = job.plan()?;
        runner.record().jobs().claim(job)?;
        Ok(Self { id: job.id.clone(), runner: runner.clone(), plan })
    }

    /// Runs what is left. The blocks take turns, so that a cap leaves each with as many pairs.
    pub fn run(&self, watch: &mut dyn FnMut(JobEvent<'_>)) -> Result<AblationResult, Halt> {
        let AblationPlan { setup, preflight, harnesses } = &self.plan;
        TrialRunner::conduct(&self.runner, &self.id, setup, watch, |trial_runner| {
            let comparison = |(block, [off, on]): (&String, &[Hash; 2])| PairedComparison {
                name: block.clone(),
                incumbent: trial_runner.side(*off),
                challenger: trial_runner.side(*on),
            };
            let comparisons: Vec<PairedComparison> = preflight.blocks.iter().zip(harnesses).map(comparison).collect();
            let order = cases::rounds(
                &trial_runner.cases,
                &Vec::from_iter(0..trial_runner.cases.len()),
                preflight.pairs,
                setup.seed,
            );
            let pairs = trial_runner.compare(&comparisons, &order, "pairs")?;
            Ok(AblationResult {
                id: self.id.clone(),
                objective: setup.objective,
                rows: rows(&preflight.blocks, &pairs, setup),
                capped: trial_runner.capped.map(String::from),
                usage: trial_runner.usage(),
            })
        })
    }
}

fn blocks(harness: &Harness, settings: &Settings, named: &[String]) -> Result<Vec<String>> {
    let mut blocks = if named.is_empty() { switches::chosen(harness, settings)? } else { Vec::new() };
    for name in named {
        for block in switches::named(harness, name).map_err(Error::input)? {
            if !blocks.contains(&block) {
                blocks.push(block);
            }
        }
    }
    if blocks.is_empty() {
        return Err(Error::input("the harness has no block to try: name one, as in `pipe ablate BLOCK`"));
    }
    Ok(blocks)
}

fn preflight(
    setup: &TrialSetup,
    each: SpendEstimate,
    blocks: Vec<String>,
    pairs: usize,
    groups: usize,
) -> AblationPreflight {
    let (affordable, mut warnings) = (each.affordable(setup.caps), Vec::new());
    let expected = pairs.min(affordable / (2 * blocks.len()));
    if expected < pairs {
        let pairs = text::count(expected, "pair");
        warnings.push(format!("evolve.max_cost and evolve.max_tokens pay for about {pairs} for each block"));
    }
    warnings.extend(each.doubt(setup.objective));
    let alpha = ALPHA / (2 * blocks.len()) as f64;
    let can_prove = groups.min(expected) >= fewest_groups(alpha);
    if !can_prove {
        let fewest = fewest_groups(alpha);
        warnings.push(format!("every verdict will be `unknown`: any other takes pairs on {fewest} different tasks"));
    }
    AblationPreflight {
        objective: setup.objective,
        tasks: groups,
        pairs,
        jobs: setup.jobs,
        estimate: each.times(2 * expected * blocks.len(), setup.jobs),
        max_cost_usd: setup.caps.most[0],
        max_tokens: setup.caps.most[1] as u64,
        smallest_gain: Noise::typical(setup.loss()).smallest_provable_gain(expected, alpha).filter(|_| can_prove),
        blocks,
        warnings,
    }
}

fn rows(blocks: &[String], pairs: &[Vec<PairResult>], setup: &TrialSetup) -> Vec<BlockEffect> {
    let two_sided = |found: PairedEvidence| (2.0 * found.p.min(found.p_worse)).min(1.0);
    let raw: Vec<f64> =
        pairs.iter().map(|pairs| PairedEvidence::of(pairs, setup, ALPHA).map_or(1.0, two_sided)).collect();
    let row = |(index, p): (usize, f64)| {
        // Its interval is at the level that Holm's steps hold it to.
        let rivals = raw.iter().filter(|other| **other >= raw[index]).count();
        let found = PairedEvidence::of(&pairs[index], setup, ALPHA / (2 * rivals) as f64);
        let figure = |read: fn(&PairedEvidence) -> f64| found.as_ref().map(read);
        BlockEffect {
            block: blocks[index].clone(),
            verdict: match &found {
                Some(found) if p <= ALPHA && found.p < found.p_worse => AblationVerdict::Helps,
                Some(_) if p <= ALPHA => AblationVerdict::Hurts,
                _ => AblationVerdict::Unknown,
            },
            pairs: pairs[index].len(),
            pass_on: figure(|found| found.pass_challenger),
            pass_off: figure(|found| found.pass_incumbent),
            gain: figure(|found| found.gain),
            interval: found.as_ref().map_or([GAIN_FLOOR, 1.0], |found| found.interval),
            p,
            pairs_needed: found.as_ref().and_then(|found| found.pairs_needed),
        }
    };
    holm(&raw).into_iter().enumerate().map(row).collect()
}

/// For `pipe gc`.
pub(crate) fn mark(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    let AblationPlan { setup, harnesses, .. } = job.plan()?;
    marks.blobs(harnesses.concat());
    setup.mark(marks)
}
