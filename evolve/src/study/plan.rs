//! Planning a study: all that can be known, and refused, before anything is spent.

use pipe_engine::harness::Harness;
use pipe_engine::record::{Kind, Record, StoredRun};
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::text::{self, percent};
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};

use super::StudyOptions;
use super::earlier::{self, EarlierTrial};
use super::priors::{self, Diagnosis};
use super::space::{ATTEMPTS, Dimensions, refusal};
use super::space_builder::SpaceBuilder;
use super::understanding::Penalties;
use crate::fingerprint::fingerprint;
use crate::phoenix::RebuildComparison;
use crate::search::{Observation, Problem, Search};
use crate::settings::{Objective, Promote, Settings};
use crate::stats::{ALPHA, MOST_REPEATS, Noise, alpha_for_look, fewest_groups};
use crate::switches;
use crate::trials::budget::MOST_RESERVED;
use crate::trials::cases::{self, Cases};
use crate::trials::{SpendEstimate, TrialSetup};

const MOST_WIPE_PAIRS: usize = 20;
/// How many real runs are read.
const REAL_RUNS: u32 = 200;

/// What a study will do and take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StudyPreflight {
    pub objective: Objective,
    /// `None`: the tasks are the signals of past runs.
    pub tasks_file: Option<String>,
    pub search_tasks: usize,
    pub holdout_tasks: usize,
    /// The blocks and settings that it varies.
    pub searched: Vec<String>,
    /// Those that the budget is too small for.
    pub left_out: Vec<String>,
    pub trials: usize,
    /// Held-out pairs.
    pub pairs: usize,
    /// Pairs that compare the challenger with and without its memory.
    pub wipe_pairs: usize,
    /// Rebuilds from the Seed before a promotion, on both sides together.
    #[serde(default)]
    pub rebuilds: usize,
    pub jobs: usize,
    /// For all its runs together.
    #[serde(flatten)]
    pub estimate: SpendEstimate,
    pub max_cost_usd: f64,
    pub max_tokens: u64,
    /// Which study this is to look at these held-out tasks, counted from 1, and the level that it tests at.
    pub look: u32,
    pub alpha: f64,
    /// The smallest gain that it would prove four times in five, with an agent of typical noise.
    pub smallest_gain: Option<f64>,
    /// How many trials of earlier studies it starts from.
    pub earlier_trials: usize,
    /// What it read in the record, in sentences.
    pub read: Vec<String>,
    pub warnings: Vec<String>,
}

/// A study's job keeps this.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct StudyPlan {
    pub setup: TrialSetup,
    #[serde(rename = "outline")]
    pub preflight: StudyPreflight,
    /// Of the incumbent.
    pub fingerprint: Hash,
    pub dimensions: Dimensions,
    /// The answer stage's attempts, where they are not searched.
    pub attempts: u32,
    /// A list of [`EarlierTrial`] trials.
    pub earlier: Hash,
    pub penalties: Penalties,
    pub search_tasks: usize,
    pub trials: usize,
    pub pairs: usize,
    pub wipe_pairs: usize,
    pub max_pass_drop: f64,
    /// Who has asked for a proven challenger to be promoted at once.
    pub approver: Option<String>,
}

impl StudyPlan {
    pub fn make(runner: &Runner, harness: &Harness, options: &StudyOptions) -> Result<Self> {
        let (settings, record) = (Settings::of(harness)?, runner.record());
        let space_builder = SpaceBuilder::new(harness, &settings)?;
        let mut dimensions = space_builder.dimensions()?;
        let cases = Cases::load(runner, harness, &settings)?;
        let confirm = options.confirm.unwrap_or(settings.confirm) as usize;
        check_enough(&cases, confirm)?;
        space_builder.validate(runner, &dimensions, &cases.all[0].task)?;
        dimensions.space()?;
        let setup = TrialSetup::freeze(runner, harness, &space_builder.widest, &cases, options.seed, options.jobs)?;

        let runs = record.runs().latest(Kind::Real, REAL_RUNS)?;
        let mut read = Vec::from_iter(priors::from_harness(harness, &settings, &mut dimensions)?);
        read.extend(Diagnosis::of(record, &runs, &cases.all)?.advise(&space_builder.widest, &mut dimensions));
        let trials = options.trials.unwrap_or(settings.trials) as usize;
        let preflight = StudyPreflight { read, ..preflight(runner, harness, &setup, &cases, trials, confirm)? };
        let automatic = (settings.promote == Promote::Auto).then(|| "evolve.promote: auto".to_owned());
        let mut plan = Self {
            fingerprint: fingerprint(harness),
            attempts: harness.spec.stages.answer.attempts,
            earlier: record.put_json(&Vec::<EarlierTrial>::new())?,
            penalties: Penalties::default(),
            search_tasks: preflight.search_tasks,
            trials,
            pairs: (preflight.holdout_tasks * MOST_REPEATS).min(confirm),
            wipe_pairs: preflight.wipe_pairs,
            max_pass_drop: settings.max_pass_drop,
            approver: options.promote.then(pipe_host::user_name).or(automatic),
            setup,
            preflight,
            dimensions,
        };
        let mut said = plan.recall(runner, harness, &cases, &runs)?;
        if plan.narrow(record)? {
            said = plan.recall(runner, harness, &cases, &runs)?;
        }
        plan.preflight.read.extend(said);
        Ok(plan)
    }

    /// Takes in what the record has on the candidates, and says what that was.
    fn recall(&mut self, runner: &Runner, harness: &Harness, cases: &Cases, runs: &[StoredRun]) -> Result<Vec<String>> {
        let earlier = earlier::trials(runner.record(), harness, &self.dimensions, &cases.all, self.setup.objective)?;
        let (penalties, mut said) = Penalties::read(runner, &self.dimensions, runs)?;
        if !earlier.is_empty() {
            said.push(format!("It starts from {} of this harness.", text::count(earlier.len(), "earlier trial")));
        }
        self.preflight.earlier_trials = earlier.len();
        (self.earlier, self.penalties) = (runner.record().put_json(&earlier)?, penalties);
        Ok(said)
    }

    /// Holds still what the expected trials are too few for, and tells whether there was any.
    fn narrow(&mut self, record: &Record) -> Result<bool> {
        for index in self.search(record, self.preflight.trials + self.preflight.earlier_trials)?.narrow() {
            self.dimensions.0[index].hold();
            self.preflight.left_out.push(self.dimensions.0[index].name.clone());
        }
        let open = self.dimensions.0.iter().filter(|dimension| dimension.values.len() > 1);
        self.preflight.searched = open.map(|dimension| dimension.name.clone()).collect();
        let StudyPreflight { left_out, trials, warnings, .. } = &mut self.preflight;
        if !left_out.is_empty() {
            let (trials, names) = (text::count(*trials, "trial"), switches::list(left_out));
            warnings.push(format!("with {trials} only the likeliest changes are searched, and these are not: {names}"));
        }
        Ok(!left_out.is_empty())
    }

    /// A search that knows all that was known before the study's first trial.
    pub fn search(&self, record: &Record, trials: usize) -> Result<Search> {
        let problem = Problem::new(self.dimensions.space()?, self.setup.loss(), self.search_tasks).map_err(refusal)?;
        let (fixed, penalties) = (self.attempts, self.penalties.clone());
        let searched = self.dimensions.0.iter().enumerate().find(|(_, dimension)| dimension.path == ATTEMPTS);
        let attempts: Option<(usize, Vec<u32>)> = searched.map(|(index, dimension)| {
            (index, dimension.values.iter().map(|value| value.as_f64().map_or(fixed, |count| count as u32)).collect())
        });
        let problem = problem
            .with_attempts(move |it| attempts.as_ref().map_or(fixed, |(index, counts)| counts[it.levels()[*index]]))
            .with_penalty(move |candidate| penalties.of(candidate.levels()));
        let mut search = Search::new(problem, trials, self.setup.seed);
        for EarlierTrial { levels, task, passed, attempts, spent } in
            record.get_json::<Vec<EarlierTrial>>(self.earlier)?
        {
            let candidate = search.space().candidate(levels).map_err(refusal)?;
            search.warm(Observation { candidate, task, passed, attempts, spent }).map_err(refusal)?;
        }
        Ok(search)
    }
}

fn check_enough(cases: &Cases, confirm: usize) -> Result<()> {
    let groups = cases::units(&cases.all, &cases::side(&cases.all, true)).len();
    let more = "add tasks (`pipe tasks mine` finds some in your commits)";
    let error = if cases.all.is_empty() {
        format!("name a tasks file in evolve.tasks, make some real runs first, or {more}")
    } else if cases::side(&cases.all, false).is_empty() {
        format!("all are held out, which leaves none to search on: {more}, or lower evolve.holdout")
    } else if confirm > 0 && groups < fewest_groups(ALPHA) {
        format!(
            "a proof needs at least {} held out, and there are {groups}, with a group or copies counted once: {more}, \
             raise evolve.holdout, or search without proof with --confirm 0",
            fewest_groups(ALPHA)
        )
    } else {
        return Ok(());
    };
    Err(Error::input(format!("too few tasks for a study: {}; {error}", cases.origin())))
}

/// The sizes that the caps are expected to allow, and what they can prove.
fn preflight(
    runner: &Runner,
    harness: &Harness,
    setup: &TrialSetup,
    cases: &Cases,
    wanted: usize,
    confirm: usize,
) -> Result<StudyPreflight> {
    let held_out = cases::side(&cases.all, true);
    let units = cases::units(&cases.all, &held_out);
    let mut pairs = confirm.min(held_out.len() * MOST_REPEATS);
    let wipe_pairs = if setup.has_memory() { pairs.div_ceil(2).min(units.len()).min(MOST_WIPE_PAIRS) } else { 0 };
    let rebuilds = if pairs > 0 { RebuildComparison::runs(harness) } else { 0 };
    let (each, mut trials, mut warnings) = (SpendEstimate::of_one_trial(runner)?, wanted, Vec::new());
    warnings.extend(each.doubt(setup.objective));
    let affordable = each.affordable(setup.caps);
    if affordable < wanted + 2 * (pairs + wipe_pairs) + rebuilds {
        let reserved = (2 * (pairs + wipe_pairs) + rebuilds).min((affordable as f64 * MOST_RESERVED) as usize);
        trials = wanted.min(affordable - reserved).max(1);
        pairs = pairs.min(affordable.saturating_sub(trials + rebuilds) / 2);
        let runs = text::count(affordable, "run");
        warnings.push(format!("evolve.max_cost and evolve.max_tokens pay for about {runs}, fewer than were asked for"));
    }
    let look = earlier::look(runner.record(), &units, "")?;
    let alpha = alpha_for_look(look);
    let can_prove = units.len().min(pairs) >= fewest_groups(alpha);
    if confirm > 0 && !can_prove {
        let (level, fewest) = (percent(alpha), fewest_groups(alpha));
        warnings.push(format!("this study can prove nothing: at {level} that takes pairs on {fewest} held-out tasks"));
    }
    Ok(StudyPreflight {
        objective: setup.objective,
        tasks_file: cases.file.clone(),
        search_tasks: cases.all.len() - held_out.len(),
        holdout_tasks: held_out.len(),
        searched: Vec::new(),
        left_out: Vec::new(),
        trials,
        pairs,
        wipe_pairs,
        rebuilds,
        jobs: setup.jobs,
        estimate: each.times((trials + 2 * (pairs + wipe_pairs) + rebuilds).min(affordable.max(1)), setup.jobs),
        max_cost_usd: setup.caps.most[0],
        max_tokens: setup.caps.most[1] as u64,
        look,
        alpha,
        smallest_gain: Noise::typical(setup.loss()).smallest_provable_gain(pairs, alpha).filter(|_| can_prove),
        earlier_trials: 0,
        read: Vec::new(),
        warnings,
    })
}
