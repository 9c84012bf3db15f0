//! A study: search for a better composition, confirm one challenger on held-out tasks, and give a verdict.
//!
//! [`PreparedStudy::new`] plans it and spends nothing. [`PreparedStudy::start`] or [`Study::resume`] gives a [`Study`] to run.

mod earlier;
mod explore;

mod as_run;
mod plan;
mod priors;
mod proposals;
mod result;
mod space;
mod space_builder;
mod understanding;
mod verdict;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_engine::harness::Harness;
use pipe_engine::harness::lock::TextChange;
use pipe_engine::memory::View;
use pipe_engine::record::{Job, Marks, Topic};
use pipe_engine::run::Runner;
use pipe_host::files::Hash;
use pipe_host::text::{self, GAIN_FLOOR};
use pipe_host::{Halt, OrRefused, Result};
use serde::{Deserialize, Serialize};

use self::explore::Exploration;
use self::plan::StudyPlan;
use self::verdict::StudyDecision;
use crate::fingerprint::fingerprint;
use crate::phoenix::{RebuildComparison, RebuildTally};
use crate::promotion::{PromotionOutcome, Subject};
use crate::settings::Objective;
use crate::stats::{ALPHA, Design, alpha_for_look};
use crate::texts::{Form, TextEdit};
use crate::trials::budget::amounts;
use crate::trials::{Compared, JobEvent, PairResult, PairedComparison, PairedEvidence, Side, TrialRunner, cases};
pub(crate) use as_run::StudyRun;
pub use plan::StudyPreflight;
pub use result::{Composition, DimensionEffect, MemoryShare, StudyResult, StudyVerdict};

/// The job's kind.
pub const KIND: &str = "study";
const FINDINGS: Topic<Finding> = Topic::new("study finding");

/// What a caller may choose beyond the harness's `evolve` section.
#[derive(Debug, Clone)]
pub struct StudyOptions {
    pub trials: Option<u32>,
    pub confirm: Option<u32>,
    /// Promotes a proven challenger, as `evolve.promote: auto` does.
    pub promote: bool,
    /// In place of `evolve.texts`, unless it is empty.
    pub texts: Vec<String>,
    pub seed: u64,
    pub jobs: usize,
}

impl Default for StudyOptions {
    fn default() -> Self {
        Self { trials: None, confirm: None, promote: false, texts: Vec::new(), seed: rand::random(), jobs: 1 }
    }
}

/// A study that has been planned and not begun.
pub struct PreparedStudy {
    runner: Runner,
    plan: StudyPlan,
}

impl PreparedStudy {
    /// Refuses, with the reason, a study that could prove nothing.
    pub fn new(runner: &Runner, harness: &Harness, options: &StudyOptions) -> Result<Self, OrRefused<String>> {
        Ok(Self { runner: runner.clone(), plan: StudyPlan::make(runner, harness, options)? })
    }

    pub fn preflight(&self) -> &StudyPreflight {
        &self.plan.preflight
    }

    pub fn start(self) -> Result<Study> {
        self.plan.setup.reach_workers(&self.runner)?;
        Ok(Study { id: self.runner.record().jobs().start(KIND, &self.plan)?.id, runner: self.runner, plan: self.plan })
    }
}

/// A study that this process has.
pub struct Study {
    pub id: String,
    runner: Runner,
    plan: StudyPlan,
}

/// What the search found. Once stored it stands, so that the held-out tasks only ever see one challenger.
#[derive(Serialize, Deserialize)]
struct Finding {
    levels: Vec<usize>,
    /// The challenger, stored, and its fingerprint.
    harness: Hash,
    fingerprint: Hash,
    trials: usize,
    #[serde(default)]
    passed: Option<usize>,
    dropped: usize,
    effects: Vec<DimensionEffect>,
    #[serde(default)]
    proposer_calls: usize,
    #[serde(default)]
    edits: Vec<TextEdit>,
    capped: Option<String>,
}

/// What the held-out tasks showed.
struct Confirmation {
    decision: StudyDecision,
    holdout: Option<PairedEvidence>,
    pairs: Vec<PairResult>,
}

impl Study {
    /// Takes over a study that no process has, and that has not finished.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        let plan = job.plan()?;
        runner.record().jobs().claim(job)?;
        Ok(Self { id: job.id.clone(), runner: runner.clone(), plan })
    }

    /// Runs what is left. After an interruption or a failure of the machine it can be resumed.
    pub fn run(&self, watch: &mut dyn FnMut(JobEvent<'_>)) -> Result<StudyResult, Halt> {
        TrialRunner::conduct(&self.runner, &self.id, &self.plan.setup, watch, |trial_runner| {
            let result = self.conduct(trial_runner)?;
            as_run::file_study(
                trial_runner,
                &result,
                crate::text_files::patch_of(&result.text_changes(), self.runner.record())?,
            )?;
            Ok(result)
        })
    }

    fn conduct(&self, trial_runner: &mut TrialRunner<'_>) -> Result<StudyResult, Halt> {
        let (finding, dimensions) = (self.search(trial_runner)?, &self.plan.dimensions);
        let texts = proposals::texts(self.runner.record(), &self.plan, &self.id)?;
        let units = self.plan.unit_levels(&finding.levels);
        let overrides = self.plan.overrides(&texts, &finding.levels);
        let (mut changes, mut files) = (dimensions.changes(&finding.levels), BTreeMap::new());
        for (text, after) in texts.changed(units) {
            let edits = finding.edits.iter().filter(|edit| edit.kept && edit.path == text.path).count();
            changes.push(format!("{} to {}", text::count(edits, "edit"), text.path));
            let change = TextChange { before: text.original.clone(), after };
            files.extend((text.form != Form::Prompt).then(|| (text.path.clone(), change)));
        }
        let (stored, challenger) = (finding.harness, self.runner.load_harness(finding.harness)?);
        let Confirmation { mut decision, holdout, pairs } = self.confirm(trial_runner, &finding, &changes)?;
        let rebuild =
            if decision.verdict == StudyVerdict::Proven { self.rebuild(trial_runner, &challenger)? } else { None };
        if let Some((reason, needed)) = rebuild.as_ref().and_then(RebuildTally::objection) {
            decision = StudyDecision::against(&reason, Some(needed.into()));
        }
        let memory = match &holdout {
            Some(found) if decision.verdict == StudyVerdict::Proven => self.wipe(trial_runner, stored, found)?,
            _ => None,
        };
        let incumbent: Vec<usize> = dimensions.0.iter().map(|dimension| dimension.current).collect();
        let mut result = StudyResult {
            id: self.id.clone(),
            verdict: decision.verdict,
            promoted: false,
            trials: finding.trials,
            passed: finding.passed,
            best: Composition {
                blocks: challenger.blocks_on(),
                settings: dimensions.settings(&finding.levels),
                texts: texts.render_all(units),
            },
            holdout,
            reason: decision.reason,
            needed: decision.needed,
            objective: self.plan.setup.objective,
            incumbent: Composition {
                blocks: trial_runner.yardstick.blocks_on(),
                settings: dimensions.settings(&incumbent),
                texts: texts.render_all(&[]),
            },
            changes,
            effects: finding.effects,
            proposer_calls: finding.proposer_calls,
            edits: finding.edits,
            refused_edits: texts.refused,
            memory,
            rebuild,
            dropped: finding.dropped,
            capped: trial_runner.capped.map(String::from).or(finding.capped),
            usage: trial_runner.usage(),
            plan: self.plan.preflight.clone(),
            pairs,
            subject: Subject {
                overrides,
                incumbent: self.plan.fingerprint,
                challenger: finding.fingerprint,
                scripts: self.plan.scripts,
                texts: files,
            },
        };
        result.promoted = self.promote(trial_runner, &result);
        Ok(result)
    }

    fn search(&self, trial_runner: &mut TrialRunner<'_>) -> Result<Finding, Halt> {
        let record = self.runner.record();
        if let Some(stored) = record.entries(FINDINGS).get(&self.id)? {
            return Ok(stored);
        }
        let mut exploration = Exploration::restore(trial_runner, &self.plan)?;
        exploration.run(trial_runner)?;
        let named = |effect: &crate::search::Effect| {
            let dimension = self.plan.dimensions.0.get(effect.factor)?;
            let [value, against] = [effect.level, effect.against].map(|level| dimension.values[level].clone());
            let (gain, interval) = (effect.gain.max(GAIN_FLOOR), effect.interval.map(|end| end.max(GAIN_FLOOR)));
            Some(DimensionEffect { name: dimension.name.clone(), value, against, gain, interval })
        };
        let mut effects = exploration.search.effects();
        effects.retain(|effect| effect.interval.iter().all(|end| end.is_finite()));
        let levels = exploration.search.recommend().candidate.levels().to_vec();
        let challenger = trial_runner.yardstick.with(&self.plan.overrides(&exploration.proposals.texts, &levels))?;
        let finding = Finding {
            edits: exploration.edits(&effects, &levels),
            levels,
            harness: self.runner.store_harness(&challenger)?,
            fingerprint: fingerprint(&challenger),
            trials: exploration.finished,
            passed: Some(exploration.passed),
            dropped: exploration.dropped,
            effects: effects.iter().filter_map(named).collect(),
            proposer_calls: exploration.proposals.taken,
            capped: trial_runner.capped.map(String::from),
        };
        record.entries(FINDINGS).add(&self.id, &finding)?;
        Ok(finding)
    }

    fn confirm(
        &self,
        trial_runner: &mut TrialRunner<'_>,
        finding: &Finding,
        changes: &[String],
    ) -> Result<Confirmation, Halt> {
        let StudyPlan { setup, pairs, max_pass_drop, .. } = &self.plan;
        let untested = |reason: &str, needed: &str| {
            Ok(Confirmation {
                decision: StudyDecision::against(reason, Some(needed.into())),
                holdout: None,
                pairs: Vec::new(),
            })
        };
        if finding.passed == Some(0) && finding.trials > 0 {
            let needed = "`pipe run` on one of the tasks shows why. Try easier tasks, or a stronger agent.";
            return untested(
                &format!("None of {} passed, so there was nothing to compare.", text::count(finding.trials, "trial")),
                needed,
            );
        }
        if changes.is_empty() {
            let needed = "More trials, harder tasks or other things to search may find a gain.";
            return untested("The search found nothing that looks better than the composition in effect.", needed);
        }
        if *pairs == 0 {
            let needed = "A study with --confirm above 0 starts from these trials, and tests on held-out tasks.";
            return untested("No confirmation was asked for, and a search alone proves nothing.", needed);
        }
        trial_runner.tell(JobEvent::Note(&format!("challenger: {}", text::headline(&changes.join(", "), 400))));
        let held_out = cases::side(&trial_runner.cases, true);
        let look = earlier::take_look(self.runner.record(), &cases::units(&trial_runner.cases, &held_out), &self.id)?;
        let comparison = PairedComparison {
            name: "confirm".into(),
            incumbent: trial_runner.side(setup.yardstick),
            challenger: trial_runner.side(finding.harness),
        };
        let design = setup.design(*pairs, alpha_for_look(look), *max_pass_drop);
        let Compared { verdict, evidence, pairs } =
            PairedComparison::run(trial_runner, &[comparison], &held_out, design, "held-out pairs")?.remove(0);
        let Some(found) = evidence else {
            let needed = trial_runner
                .capped
                .map_or("`pipe show RUN` tells how a trial ended.".into(), |cap| format!("Raise {cap}."));
            return untested("No held-out pair could be run to its end, and a search alone proves nothing.", &needed);
        };
        let mut decision = StudyDecision::of(verdict, &found, setup.objective, *max_pass_drop);
        if let Some(cap) = trial_runner.capped.filter(|_| decision.needed.is_some() && found.pairs < design.pairs) {
            decision.needed =
                Some(format!("Raise {cap}. {}", found.needed().unwrap_or_default()).trim_end().to_owned());
        }
        Ok(Confirmation { decision, holdout: Some(found), pairs })
    }

    /// Rebuilds the project from its Seed under both compositions.
    fn rebuild(
        &self,
        trial_runner: &mut TrialRunner<'_>,
        challenger: &Arc<Harness>,
    ) -> Result<Option<RebuildTally>, Halt> {
        if self.plan.preflight.rebuilds == 0 {
            return Ok(None);
        }
        trial_runner.tell(JobEvent::Note("confirmed; rebuilding from the Seed under both compositions"));
        let (jobs, seed, capped) = (self.plan.setup.jobs, self.plan.setup.seed, Cell::new(None));
        let affords = |usage| {
            let obstacle = trial_runner.budget.obstacle(0, amounts(usage).map(Option::unwrap_or_default));
            capped.set(obstacle);
            obstacle.is_none()
        };
        let (runner, incumbent, cancel) = (&self.runner, &trial_runner.yardstick, &trial_runner.cancel);
        let found = RebuildComparison {
            runner,
            parent: &self.id,
            incumbent,
            challenger,
            jobs,
            seed,
            cancel,
            affords: &affords,
        }
        .run()?;
        if let Some(found) = &found {
            trial_runner.charge(found.usage);
            trial_runner.capped = capped.get().filter(|_| !found.complete).or(trial_runner.capped);
        }
        Ok(found)
    }

    /// Runs the challenger against itself with its adaptive state wiped.
    fn wipe(
        &self,
        trial_runner: &mut TrialRunner<'_>,
        challenger: Hash,
        whole: &PairedEvidence,
    ) -> Result<Option<MemoryShare>, Halt> {
        let StudyPlan { setup, wipe_pairs, .. } = &self.plan;
        if *wipe_pairs == 0 {
            return Ok(None);
        }
        let incumbent = Side { harness: challenger, memory: View::Wiped };
        let comparison = PairedComparison { name: "wipe".into(), incumbent, challenger: trial_runner.side(challenger) };
        // It only measures, so it takes all its pairs.
        let design = Design { measures_only: true, ..setup.design(*wipe_pairs, ALPHA, self.plan.max_pass_drop) };
        let held_out = cases::side(&trial_runner.cases, true);
        let found =
            PairedComparison::run(trial_runner, &[comparison], &held_out, design, "pairs with and without memory")?
                .remove(0);
        // Gains in spending multiply, and gains in passing add up. The larger of the two is what was proven.
        let sizes = |found: &PairedEvidence| {
            let saved =
                if setup.objective == Objective::Pass { 0.0 } else { -(1.0 - found.gain).max(f64::MIN_POSITIVE).ln() };
            [saved, found.pass_challenger - found.pass_incumbent]
        };
        let larger = usize::from(sizes(whole)[1] > sizes(whole)[0]);
        let size = |found: &PairedEvidence| sizes(found)[larger];
        let share = |evidence: PairedEvidence| MemoryShare {
            share: (size(&evidence) / size(whole)).clamp(0.0, 1.0) + 0.0,
            evidence,
        };
        Ok(found.evidence.map(share))
    }

    /// A promotion that fails takes nothing from the result: `pipe promote` can be tried again.
    fn promote(&self, trial_runner: &TrialRunner<'_>, result: &StudyResult) -> bool {
        let Some(approver) = self.plan.approver.as_ref().filter(|_| result.verdict == StudyVerdict::Proven) else {
            return false;
        };
        if result.best.texts != result.incumbent.texts {
            self.runner
                .warn(&format!("not promoted, as only a person adopts a text: read `pipe diff {}` first", self.id));
            return false;
        }
        let (file, registry) = (&trial_runner.yardstick.file, trial_runner.yardstick.registry());
        let refusal = match result.promote(self.runner.record(), file, registry, approver) {
            Ok(PromotionOutcome::Now(_) | PromotionOutcome::Already(_)) => return true,
            Ok(PromotionOutcome::Refused(reason)) => reason,
            Err(error) => error.to_string(),
        };
        self.runner.warn(&format!("not promoted: {refusal}"));
        false
    }
}

/// For `pipe gc`.
pub(crate) fn mark(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    let StudyPlan { setup, earlier, .. } = job.plan()?;
    let challenger = marks.record.entries(FINDINGS).get(&job.id)?.map(|finding| finding.harness);
    marks.blobs(challenger.into_iter().chain([earlier]));
    setup.mark(marks)
}
