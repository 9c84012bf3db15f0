//! Planning a study: all that can be known, and refused, before anything is spent.

use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::{Kind, Record, StoredRun};
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::text;
use pipe_host::{Error, OrRefused, Result};
use serde::{Deserialize, Serialize};

use super::StudyOptions;
use super::earlier::{self, EarlierTrial};
use super::priors::{self, Diagnosis};
use super::space::{ATTEMPTS, Dimension, Dimensions, refusal};
use super::space_builder::SpaceBuilder;
use super::understanding::Penalties;
use crate::fingerprint::fingerprint;
use crate::phoenix::RebuildComparison;
use crate::search::{Observation, Problem, Search};
use crate::settings::{Objective, Promote, Settings};
use crate::stats::{alpha_for_look, most_pairs};
use crate::switches;
use crate::texts::{self, Texts};
use crate::trials::budget::MOST_RESERVED;
use crate::trials::cases::{self, Cases};
use crate::trials::pricing::Pricing;
use crate::trials::{Sensitivity, SpendEstimate, TrialSetup};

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
    /// The texts that it may rewrite, and the most calls of their proposer.
    #[serde(default)]
    pub texts: Vec<String>,
    #[serde(default)]
    pub proposer_calls: usize,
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
    #[serde(flatten)]
    pub sensitivity: Sensitivity,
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
    /// Of its scripts. Format 1 has none.
    #[serde(default)]
    pub scripts: Option<Hash>,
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
    /// As the user has them.
    #[serde(default)]
    pub texts: Texts,
    /// For the proposer: what people have said, and the edits that did harm before.
    #[serde(default)]
    pub feedback: Vec<String>,
    #[serde(default)]
    pub failed_edits: Vec<String>,
}

impl StudyPlan {
    pub fn make(runner: &Runner, harness: &Harness, options: &StudyOptions) -> Result<Self, OrRefused<String>> {
        let (mut settings, record) = (Settings::of(harness)?, runner.record());
        let names = if options.texts.is_empty() { &settings.texts } else { &options.texts };
        let texts = Texts::read(harness, names, settings.max_text_growth)?;
        if !names.is_empty() {
            settings.blocks.get_or_insert_default();
            settings.settings.get_or_insert_default();
            let proposer = texts::proposer::harness(harness, settings.proposer.as_ref());
            proposer.map_err(|error| Error::input(format!("evolve.proposer: {error}")))?;
        }
        let space_builder = SpaceBuilder::new(harness, &settings)?;
        let mut dimensions = space_builder.dimensions()?;
        let cases = Cases::load(runner, harness, &settings)?;
        let confirm = options.confirm.unwrap_or(settings.confirm) as usize;
        check_enough(&cases)?;
        space_builder.validate(runner, &dimensions, &cases.all[0].task)?;
        dimensions.space(&texts)?;
        let setup = TrialSetup::freeze(runner, harness, &space_builder.widest, &cases, options.seed, options.jobs)?;

        let runs = record.runs().latest(Kind::Real, REAL_RUNS)?;
        let mut read = Vec::from_iter(priors::from_harness(harness, &settings, &mut dimensions)?);
        read.extend(Diagnosis::of(record, &runs, &cases.all)?.advise(&space_builder.widest, &mut dimensions));
        let trials = options.trials.unwrap_or(settings.trials) as usize;
        let pricing = Pricing::read(record, harness, setup.objective, setup.caps)?;
        let preflight =
            StudyPreflight { read, ..preflight(runner, harness, &setup, &pricing, &cases, trials, confirm)? };
        let automatic = (settings.promote == Promote::Auto).then(|| "evolve.promote: auto".to_owned());
        let mut plan = Self {
            fingerprint: fingerprint(harness),
            scripts: Some(crate::fingerprint::of_scripts(harness)),
            attempts: harness.spec.stages.answer.attempts,
            earlier: record.put_json(&Vec::<EarlierTrial>::new())?,
            penalties: Penalties::default(),
            search_tasks: preflight.search_tasks,
            trials,
            pairs: preflight.pairs,
            wipe_pairs: preflight.wipe_pairs,
            max_pass_drop: settings.max_pass_drop,
            approver: options.promote.then(pipe_host::user_name).or(automatic),
            feedback: if texts.is_empty() { Vec::new() } else { texts::feedback_of_people(record, &runs, &cases.all)? },
            failed_edits: if texts.is_empty() { Vec::new() } else { earlier::failed_edits(record)? },
            texts,
            setup,
            preflight,
            dimensions,
        };
        plan.price_proposer(&pricing);
        let mut said = plan.recall(runner, harness, &cases, &runs)?;
        if plan.narrow(record)? {
            said = plan.recall(runner, harness, &cases, &runs)?;
        }
        plan.preflight.read.extend(said);
        plan.warn(record, &pricing, &cases)?;
        Ok(plan)
    }

    /// A call of the proposer is taken to cost as much as a trial.
    fn price_proposer(&mut self, pricing: &Pricing) {
        if self.texts.is_empty() {
            return;
        }
        let preflight = &mut self.preflight;
        preflight.texts = self.texts.texts.iter().map(|text| text.path.clone()).collect();
        preflight.proposer_calls = super::proposals::schedule(preflight.trials).count();
        let runs = preflight.trials
            + preflight.proposer_calls
            + 2 * (preflight.pairs + preflight.wipe_pairs)
            + preflight.rebuilds;
        preflight.estimate = pricing.each.times(runs.min(pricing.affordable().max(1)), preflight.jobs);
    }

    fn warn(&mut self, record: &Record, pricing: &Pricing, cases: &Cases) -> Result<()> {
        let earlier: Vec<EarlierTrial> = record.get_json(self.earlier)?;
        let is_unpriced = |(index, dimension): &(usize, &Dimension)| {
            (0..dimension.values.len())
                .any(|level| level != dimension.current && earlier.iter().all(|it| it.levels[*index] != level))
        };
        let unpriced =
            self.dimensions.0.iter().enumerate().filter(is_unpriced).map(|(_, dimension)| dimension.path.as_str());
        let groups = cases::units(&cases.all, &cases::side(&cases.all, true)).len();
        let design = self.setup.design(self.pairs, self.preflight.alpha, self.max_pass_drop);
        self.preflight.warnings.extend(pricing.warnings(&design, groups, unpriced));
        Ok(())
    }

    /// Takes in what the record has on the candidates, and says what that was.
    fn recall(&mut self, runner: &Runner, harness: &Harness, cases: &Cases, runs: &[StoredRun]) -> Result<Vec<String>> {
        let earlier = earlier::trials(runner.record(), harness, self, &cases.all)?;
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
        for index in self.search(record, &self.texts, self.preflight.trials + self.preflight.earlier_trials)?.narrow() {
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

    pub fn problem(&self, texts: &Texts) -> Result<Problem> {
        let problem =
            Problem::new(self.dimensions.space(texts)?, self.setup.loss(), self.search_tasks).map_err(refusal)?;
        let (fixed, penalties) = (self.attempts, self.penalties.clone());
        let searched = self.dimensions.0.iter().enumerate().find(|(_, dimension)| dimension.path == ATTEMPTS);
        let attempts: Option<(usize, Vec<u32>)> = searched.map(|(index, dimension)| {
            (index, dimension.values.iter().map(|value| value.as_f64().map_or(fixed, |count| count as u32)).collect())
        });
        Ok(problem
            .with_attempts(move |it| attempts.as_ref().map_or(fixed, |(index, counts)| counts[it.levels()[*index]]))
            .with_penalty(move |candidate| penalties.of(candidate.levels())))
    }

    /// The levels of the units, which follow those of the dimensions.
    pub fn unit_levels<'a>(&self, levels: &'a [usize]) -> &'a [usize] {
        &levels[self.dimensions.0.len()..]
    }

    /// What leads from the incumbent to a candidate.
    pub fn overrides(&self, texts: &Texts, levels: &[usize]) -> Overrides {
        let mut overrides = self.dimensions.overrides(levels);
        texts.extend_overrides(self.unit_levels(levels), &mut overrides);
        overrides
    }

    /// A search that knows all that was known before the study's first trial.
    pub fn search(&self, record: &Record, texts: &Texts, trials: usize) -> Result<Search> {
        let mut search = Search::new(self.problem(texts)?, trials, self.setup.seed);
        for EarlierTrial { levels, task, passed, attempts, spent } in
            record.get_json::<Vec<EarlierTrial>>(self.earlier)?
        {
            let candidate = search.space().candidate(levels).map_err(refusal)?;
            search.warm(Observation { candidate, task, passed, attempts, spent }).map_err(refusal)?;
        }
        Ok(search)
    }
}

fn check_enough(cases: &Cases) -> Result<(), OrRefused<String>> {
    let more = "add tasks (`pipe tasks mutate` makes them from your source)";
    let advice = if cases.all.is_empty() {
        format!("name a tasks file in evolve.tasks, make some real runs first, or {more}")
    } else if cases::side(&cases.all, false).is_empty() {
        format!("all are held out, which leaves none to search on: {more}, or lower evolve.holdout")
    } else {
        return Ok(());
    };
    Err(OrRefused::Refused(format!("too few tasks for a study: {}; {advice}", cases.origin())))
}

/// The sizes that the caps are expected to allow, and what they can prove. The proof is paid for first.
fn preflight(
    runner: &Runner,
    harness: &Harness,
    setup: &TrialSetup,
    pricing: &Pricing,
    cases: &Cases,
    wanted: usize,
    confirm: usize,
) -> Result<StudyPreflight, OrRefused<String>> {
    let held_out = cases::side(&cases.all, true);
    let units = cases::units(&cases.all, &held_out);
    let rebuilds = if confirm > 0 { RebuildComparison::runs(harness) } else { 0 };
    let affordable = pricing.affordable();
    let least_trials = |runs: usize| wanted.min((runs as f64 * (1.0 - MOST_RESERVED)).round().max(1.0) as usize);
    let asked = most_pairs(confirm, units.len(), held_out.len());
    let pairs = most_pairs(
        confirm.min(affordable.saturating_sub(least_trials(affordable) + rebuilds) / 2),
        units.len(),
        held_out.len(),
    );
    let wipe_pairs = if setup.has_memory() { pairs.div_ceil(2).min(units.len()).min(MOST_WIPE_PAIRS) } else { 0 };
    let after_search = 2 * (pairs + wipe_pairs) + rebuilds;
    let trials = affordable.saturating_sub(after_search).clamp(least_trials(affordable), wanted);
    let look = earlier::look(runner.record(), &units, "")?;
    let design = setup.design(pairs, alpha_for_look(look), Settings::of(harness)?.max_pass_drop);
    let runs_for = |pairs: usize| 2 * pairs + rebuilds + wanted.min((2 * pairs + rebuilds).div_ceil(4));
    if let Some(obstacle) = pricing.obstacle(&design, units.len(), runs_for).filter(|_| confirm > 0) {
        return Err(OrRefused::Refused(format!(
            "this study could prove nothing, so nothing was spent ({}, {} held out): {obstacle}. With --confirm 0 it searches without a proof",
            cases.origin(),
            held_out.len()
        )));
    }
    let is_cut = trials < wanted || pairs < asked;
    let cut = format!(
        "the caps pay for about {}; to run all that was asked for, raise {}",
        text::count(affordable, "run"),
        pricing.caps_for(wanted + 2 * (asked + wipe_pairs) + rebuilds)
    );
    Ok(StudyPreflight {
        objective: setup.objective,
        tasks_file: cases.file.clone(),
        search_tasks: cases.all.len() - held_out.len(),
        holdout_tasks: held_out.len(),
        searched: Vec::new(),
        texts: Vec::new(),
        proposer_calls: 0,
        left_out: Vec::new(),
        trials,
        pairs,
        wipe_pairs,
        rebuilds,
        jobs: setup.jobs,
        estimate: pricing.each.times((trials + after_search).min(affordable.max(1)), setup.jobs),
        max_cost_usd: setup.caps.most[0],
        max_tokens: setup.caps.most[1] as u64,
        look,
        alpha: design.alpha,
        sensitivity: pricing.sensitivity(&design, units.len()),
        earlier_trials: 0,
        read: Vec::new(),
        warnings: Vec::from_iter(is_cut.then_some(cut)),
    })
}
