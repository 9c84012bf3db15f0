//! The baseline: G2's commands on the starting files, once for all the runs that start alike.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::commands::{Against, Measured, cannot_run};
use super::review::TASK_CHECK;
use super::session::{Inheritance, Session};
use super::steps::{BASELINES, Baseline};
use super::{RunContext, RunRequest, Runner};
use crate::checks::read_text;
use crate::criteria::assess::FailureKind;
use crate::criteria::scripts::{Script, scripts};
use crate::criteria::{Criterion, Test};
use crate::gate::{Check, Gate, Review};
use crate::progress::Activity;
use crate::record::{Kind, StepKind};
use pipe_host::files::{Blobs, Hash, Patch};
use pipe_host::{Halt, Result, lock};

/// The name of the baseline's step.
pub const BASELINE: &str = "baseline";

/// What the runs of one process share.
#[derive(Default)]
pub struct Baselines {
    /// Where each baseline is stored, by all that it depends on. A run that needs one in the making waits at its lock.
    stored: Mutex<HashMap<Hash, Arc<Mutex<Option<Hash>>>>>,
    /// What each tree and file reads.
    reads: Mutex<HashMap<Hash, Reads>>,
}

/// Which inputs of a run some text mentions.
#[derive(Debug, Clone, Copy, Default)]
struct Reads {
    task: bool,
    vars: bool,
}

impl Reads {
    fn of(text: &str) -> Self {
        Self { task: text.contains("PIPE_TASK") || text.contains("PIPE_SIGNAL"), vars: text.contains("PIPE_VAR") }
    }

    fn or(self, other: Self) -> Self {
        Self { task: self.task || other.task, vars: self.vars || other.vars }
    }
}

impl Runner {
    /// Runs `setup` and the baseline, with no agent and no record of a run. Halts where they cannot run.
    pub fn try_baseline(&self, request: RunRequest) -> Result<Vec<Check>, Halt> {
        let session = Session::open(self, request, Inheritance::default())?;
        let context = RunContext::new(&session);
        context.require_programs()?;
        let checks = context.run_baseline(&context.baseline_criteria(), "")?.checks;
        context.say(Activity::Done);
        Ok(checks)
    }
}

impl RunContext<'_> {
    fn baseline_criteria(&self) -> Vec<&Criterion> {
        let criteria = self.harness().on().chain(self.yardstick()).flat_map(|slot| slot.block.criteria(Gate::G2));
        let has_files = self.session.environment.recipe.from.is_some() && !self.rebuilds();
        criteria.filter(|criterion| criterion.command().is_some() && has_files).collect()
    }

    /// How a criterion did on the starting files.
    pub(super) fn baseline_check(&self, criterion: &Criterion) -> Option<&Check> {
        let place = self.baseline_criteria().iter().position(|own| std::ptr::eq(*own, criterion))?;
        self.session.baseline.get()?.checks.get(place)
    }

    /// Halts for the missing program of any command that the baseline does not try.
    pub(super) fn require_programs(&self) -> Result<(), Halt> {
        let untried: &[Gate] = if self.baseline_criteria().is_empty() { &[Gate::G1, Gate::G2] } else { &[Gate::G1] };
        let slots = self.harness().on().chain(self.yardstick()).filter(|_| !self.rebuilds());
        let criteria = slots.flat_map(|slot| untried.iter().flat_map(|gate| slot.block.criteria(*gate)));
        let lines = criteria.filter_map(|criterion| Some((criterion.name.as_str(), criterion.command()?)));
        let mut lines = lines.chain(self.task().check.as_deref().map(|line| (TASK_CHECK, line)));
        lines.try_for_each(|(name, line)| self.require_program(name, line))
    }

    pub(super) fn find_baseline(&self) -> Result<(), Halt> {
        if !self.baseline_criteria().is_empty() {
            let stored =
                self.step(StepKind::Baseline, BASELINE, || self.shared_baseline(&self.baseline_criteria(), ""))?;
            let baseline = Arc::new(self.record().get_json(stored)?);
            self.session.baseline.get_or_init(|| baseline);
        }
        Ok(())
    }

    /// Runs the baseline ahead of its step.
    pub(super) fn stored_baseline(&self) -> Result<(), Halt> {
        let criteria = self.baseline_criteria();
        if criteria.is_empty() { Ok(()) } else { self.shared_baseline(&criteria, "").map(drop) }
    }

    /// What failed in the baseline, run a second time. That happens once for all the runs that share the baseline.
    pub(super) fn repeat_baseline(&self) -> Result<Baseline, Halt> {
        let mut failed = self.baseline_criteria();
        failed.retain(|criterion| self.baseline_check(criterion).is_some_and(|check| !check.passed));
        Ok(self.record().get_json(self.shared_baseline(&failed, ", a second time")?)?)
    }

    /// Gives the build caches of a workspace that never ran the baseline what that would have left in them.
    pub(super) fn warm_caches(&self) -> Result<(), Halt> {
        let criteria = self.baseline_criteria();
        if !criteria.is_empty() && self.has_cold_caches()? {
            self.clock.waiting(|| self.run_baseline(&criteria, ""))?;
        }
        Ok(())
    }

    /// The one that this process or the run's batch or study already has, or else a new one.
    /// `label` tells the first run on the starting files from the second.
    fn shared_baseline(&self, criteria: &[&Criterion], label: &str) -> Result<Hash, Halt> {
        self.clock.waiting(|| {
            let key = Hash::of_json(&(self.baseline_key(criteria)?, label));
            let place = lock(&self.session.runner.0.baselines.stored).entry(key).or_default().clone();
            let mut place = lock(&place);
            if let Some(stored) = *place {
                return Ok(stored);
            }
            let (record, parent) = (self.record(), self.session.request.parent.as_ref());
            let name = parent.map(|parent| format!("{} {key}", parent.id));
            if let Some(name) = &name
                && let Some(earlier) = record.entries(BASELINES).get(name)?
            {
                return Ok(*place.insert(earlier));
            }
            let stored = record.put_json(&self.run_baseline(criteria, label)?)?;
            name.iter().try_for_each(|name| record.entries(BASELINES).add(name, &stored))?;
            Ok(*place.insert(stored))
        })
    }

    /// A preview runs no gate.
    pub(super) fn stand_in_for_baseline(&self) {
        let checks = vec![Check::new("", Err("<what G2 prints on the starting files>".into()))];
        self.session.baseline.get_or_init(|| Arc::new(Baseline { checks, ..Baseline::default() }));
    }

    /// The task and the variables count only where something can be seen to read them, and for every score.
    fn baseline_key(&self, criteria: &[&Criterion]) -> Result<Hash> {
        let (spec, request) = (&self.harness().spec, &self.session.request);
        let lines = Vec::from_iter(criteria.iter().filter_map(|criterion| criterion.command()));
        let read = |script| match script {
            Script::InWorkspace(path) => self.record().get(self.start().get(path.as_str())?.hash).ok(),
            Script::BesideHarness(path) => std::fs::read(self.harness().dir.join(path)).ok(),
        };
        let sources = lines.iter().flat_map(|line| scripts(line)).filter_map(read);
        let mut reads =
            sources.fold(Reads::of(&lines.join("\n")), |all, it| all.or(Reads::of(&String::from_utf8_lossy(&it))));
        // Only a batch or study is worth a search of every file. Another run shares with its own sub-pipes alone.
        let family = match &request.parent {
            Some(parent) if request.kind == Kind::Child => Some(parent.id.as_str()),
            Some(_) => None,
            None => Some(self.id()),
        };
        if family.is_none() {
            reads = reads.or(self.reads_of_starting_files()?);
        }
        let has_score = criteria.iter().any(|criterion| matches!(criterion.test, Test::Score { .. }));
        let kinds = Vec::from_iter(criteria.iter().map(|criterion| match &criterion.test {
            Test::Run { junit, known_failures, .. } => format!("{} {junit:?} {known_failures:?}", criterion.name),
            _ => criterion.name.clone(),
        }));
        let (task, vars) = ((reads.task || has_score).then(|| self.task()), reads.vars.then_some(&spec.vars));
        Ok(Hash::of_json(&(self.start().hash(), &lines, kinds, &spec.env, &spec.workspace, family, task, vars)))
    }

    fn reads_of_starting_files(&self) -> Result<Reads> {
        let mut known = lock(&self.session.runner.0.baselines.reads);
        if let Some(reads) = known.get(&self.start().hash()) {
            return Ok(*reads);
        }
        let mut all = Reads::default();
        for (_, entry) in self.start().iter().filter(|(path, _)| !self.session.environment.checks.is_own(path.as_str()))
        {
            let reads = match known.get(&entry.hash) {
                Some(reads) => *reads,
                None => Reads::of(&read_text(Some(*entry), self.record())?.unwrap_or_default()),
            };
            known.insert(entry.hash, reads);
            all = all.or(reads);
        }
        known.insert(self.start().hash(), all);
        Ok(all)
    }

    fn run_baseline(&self, criteria: &[&Criterion], label: &str) -> Result<Baseline, Halt> {
        let _span = tracing::info_span!("gate", name = %"baseline").entered();
        let (nothing, mut baseline) = (Patch::default(), Baseline::default());
        let shell =
            self.gate_shell(&Review { gate: Gate::G2, attempt: 0, question: "", text: "", patch: &nothing }, &nothing)?;
        self.say(Activity::Doing(&format!("baseline: G2 on the starting files{label}")));
        for (number, criterion) in (1..).zip(criteria) {
            let mut measured = self.measure(criterion, &shell, self.timeout(criterion).0, Against::Nothing)?;
            if label.is_empty() {
                self.require_ability_to_run(&measured)?;
            }
            self.end_criterion(number < criteria.len())?;
            // The agent may be meant to mend that, so the run goes on.
            if matches!(criterion.test, Test::Run { junit: Some(_), .. }) && measured.results.is_none() {
                self.warn(&format!(
                    "G2 could run no test on the starting files: {}",
                    self.redact(measured.check.cause())
                ));
            }
            match measured.failure {
                Some(FailureKind::EndedEarly) => measured.pass_on_exit_code(),
                Some(FailureKind::NoTests) => drop(baseline.untested.insert(criterion.name.clone())),
                _ => {}
            }
            // A score is there to be beaten, so the starting files have not passed it.
            measured.check.passed &= !matches!(criterion.test, Test::Score { .. });
            baseline.scores.extend(measured.score.map(|score| (criterion.key(), score)));
            baseline.results.extend(measured.results.map(|results| (criterion.key(), results)));
            baseline.checks.push(self.tidy(measured.check)?);
        }
        if label.is_empty() {
            self.keep_caches()?;
        }
        Ok(baseline)
    }

    /// Every attempt would be paid in vain for a check that fails whatever the agent does.
    fn require_ability_to_run(&self, measured: &Measured) -> Result<(), Halt> {
        let Check { name, passed, output, .. } = &measured.check;
        let cause = match &measured.obstacle {
            _ if *passed => None,
            Some(obstacle) => Some(obstacle.to_string()),
            None => self.missing_file(output)?,
        };
        let said = |cause: String| format!("{cause}\nOn the starting files it said: {}", measured.check.cause());
        cause.map_or(Ok(()), |cause| Err(cannot_run(name, &self.redact(&said(cause)))))
    }
}
