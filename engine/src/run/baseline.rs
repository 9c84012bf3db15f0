//! The baseline: G2's commands on the starting files, once for all the runs that start alike.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pipe_host::files::{Blobs, Hash, Patch};
use pipe_host::{Error, Halt, Refusable, Result, lock};

use super::commands::{self, Against, Measured, cannot_run};
use super::review::{self, TASK_CHECK};
use super::steps::{BASELINES, Baseline};
use super::{RunContext, memo};
use crate::checks::read_text;
use crate::criteria::assess::FailureKind;
use crate::criteria::scripts::{Script, scripts};
use crate::criteria::{Criterion, Test};
use crate::gate::{Check, Gate, Review};
use crate::progress::Activity;
use crate::record::{Kind, StepKind};
use crate::tasks::Task;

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

pub(super) fn all_criteria<'a>(context: &RunContext<'a>) -> Vec<&'a Criterion> {
    let criteria =
        context.harness().on().chain(review::yardstick(context)).flat_map(|slot| slot.block.criteria(Gate::G2));
    let has_files = context.session.environment.recipe.from.is_some() && !context.rebuilds();
    criteria.filter(|criterion| criterion.command().is_some() && has_files).collect()
}

/// How a criterion did on the starting files.
pub(super) fn starting_check<'a>(context: &'a RunContext<'_>, criterion: &Criterion) -> Option<&'a Check> {
    let place = all_criteria(context).iter().position(|own| std::ptr::eq(*own, criterion))?;
    context.baseline.as_deref()?.checks.get(place)
}

/// Halts for the missing program of any command that the baseline does not try.
pub(super) fn require_programs(context: &RunContext<'_>) -> Result<(), Halt> {
    let untried: &[Gate] = if all_criteria(context).is_empty() { &[Gate::G1, Gate::G2] } else { &[Gate::G1] };
    let slots = context.harness().on().chain(review::yardstick(context)).filter(|_| !context.rebuilds());
    let criteria = slots.flat_map(|slot| untried.iter().flat_map(|gate| slot.block.criteria(*gate)));
    let lines = criteria.filter_map(|criterion| Some((criterion.name.as_str(), criterion.command()?)));
    let mut lines = lines.chain(context.task().check.as_deref().map(|line| (TASK_CHECK, line)));
    lines.try_for_each(|(name, line)| commands::require_program(context, name, line))
}

/// Halts where the task's hidden tests could not be laid over its starting files.
pub(super) fn require_hidden_tests(context: &RunContext<'_>) -> Result<(), Halt> {
    let patch = Task { test_patch: context.task().test_patch.clone(), ..Task::default() };
    let laid = patch.with_hidden(context.start(), context.start(), context.record());
    laid.map(drop).on_refusal(|cause| Err(Error::input(cause).into()))
}

/// `None` where G2 runs no command on files.
pub(super) fn find(context: &RunContext<'_>) -> Result<Option<Arc<Baseline>>, Halt> {
    let criteria = all_criteria(context);
    if criteria.is_empty() {
        return Ok(None);
    }
    let stored = memo::step(context, StepKind::Baseline, BASELINE, || find_shared(context, &criteria, ""))?;
    Ok(Some(Arc::new(context.record().get_json(stored)?)))
}

/// Runs the baseline ahead of its step.
pub(super) fn run_ahead(context: &RunContext<'_>) -> Result<(), Halt> {
    let criteria = all_criteria(context);
    if criteria.is_empty() { Ok(()) } else { find_shared(context, &criteria, "").map(drop) }
}

/// What failed in the baseline, run a second time. That happens once for all the runs that share the baseline.
pub(super) fn repeat(context: &RunContext<'_>) -> Result<Baseline, Halt> {
    let mut failed = all_criteria(context);
    failed.retain(|criterion| starting_check(context, criterion).is_some_and(|check| !check.passed));
    Ok(context.record().get_json(find_shared(context, &failed, ", a second time")?)?)
}

/// Gives the build caches of a workspace that never ran the baseline what that would have left in them.
pub(super) fn warm_caches(context: &RunContext<'_>) -> Result<(), Halt> {
    let criteria = all_criteria(context);
    if !criteria.is_empty() && context.has_cold_caches()? {
        context.clock.waiting(|| measure_all(context, &criteria, ""))?;
    }
    Ok(())
}

/// The one that this process or the run's batch or study already has, or else a new one.
/// `label` tells the first run on the starting files from the second.
fn find_shared(context: &RunContext<'_>, criteria: &[&Criterion], label: &str) -> Result<Hash, Halt> {
    context.clock.waiting(|| {
        let key = Hash::of_json(&(cache_key(context, criteria)?, label));
        let place = lock(&context.session.runner.0.baselines.stored).entry(key).or_default().clone();
        let mut place = lock(&place);
        if let Some(stored) = *place {
            return Ok(stored);
        }
        let (record, parent) = (context.record(), context.session.request.parent.as_ref());
        let name = parent.map(|parent| format!("{} {key}", parent.id));
        if let Some(name) = &name
            && let Some(earlier) = record.entries(BASELINES).get(name)?
        {
            return Ok(*place.insert(earlier));
        }
        let stored = record.put_json(&measure_all(context, criteria, label)?)?;
        name.iter().try_for_each(|name| record.entries(BASELINES).add(name, &stored))?;
        Ok(*place.insert(stored))
    })
}

/// The task and the variables count only where something can be seen to read them, and for every score.
fn cache_key(context: &RunContext<'_>, criteria: &[&Criterion]) -> Result<Hash> {
    let (spec, request) = (&context.harness().spec, &context.session.request);
    let lines = Vec::from_iter(criteria.iter().filter_map(|criterion| criterion.command()));
    let read = |script| match script {
        Script::InWorkspace(path) => context.record().get(context.start().get(path.as_str())?.hash).ok(),
        Script::BesideHarness(path) => std::fs::read(context.harness().dir.join(path)).ok(),
    };
    let sources = lines.iter().flat_map(|line| scripts(line)).filter_map(read);
    let mut reads =
        sources.fold(Reads::of(&lines.join("\n")), |all, it| all.or(Reads::of(&String::from_utf8_lossy(&it))));
    // Only a batch or study is worth a search of every file. Another run shares with its own sub-pipes alone.
    let family = match &request.parent {
        Some(parent) if request.kind == Kind::Child => Some(parent.id.as_str()),
        Some(_) => None,
        None => Some(context.id()),
    };
    if family.is_none() {
        reads = reads.or(reads_of_starting_files(context)?);
    }
    let has_score = criteria.iter().any(|criterion| matches!(criterion.test, Test::Score { .. }));
    let kinds = Vec::from_iter(criteria.iter().map(|criterion| match &criterion.test {
        Test::Run { junit, known_failures, .. } => format!("{} {junit:?} {known_failures:?}", criterion.name),
        _ => criterion.name.clone(),
    }));
    let (task, vars) = ((reads.task || has_score).then(|| context.task()), reads.vars.then_some(&spec.vars));
    Ok(Hash::of_json(&(context.start().hash(), &lines, kinds, &spec.env, &spec.workspace, family, task, vars)))
}

fn reads_of_starting_files(context: &RunContext<'_>) -> Result<Reads> {
    let mut known = lock(&context.session.runner.0.baselines.reads);
    if let Some(reads) = known.get(&context.start().hash()) {
        return Ok(*reads);
    }
    let mut all = Reads::default();
    for (_, entry) in
        context.start().iter().filter(|(path, _)| !context.session.environment.checks.is_own(path.as_str()))
    {
        let reads = match known.get(&entry.hash) {
            Some(reads) => *reads,
            None => Reads::of(&read_text(Some(*entry), context.record())?.unwrap_or_default()),
        };
        known.insert(entry.hash, reads);
        all = all.or(reads);
    }
    known.insert(context.start().hash(), all);
    Ok(all)
}

pub(super) fn measure_all(context: &RunContext<'_>, criteria: &[&Criterion], label: &str) -> Result<Baseline, Halt> {
    let _span = tracing::info_span!("gate", name = %"baseline").entered();
    let (nothing, mut baseline) = (Patch::default(), Baseline::default());
    let shell = commands::gate_shell(
        context,
        &Review { gate: Gate::G2, attempt: 0, question: "", text: "", patch: &nothing },
        &nothing,
    )?;
    context.say(Activity::Doing(&format!("baseline: G2 on the starting files{label}")));
    for (number, criterion) in (1..).zip(criteria) {
        let mut measured =
            commands::measure(context, criterion, &shell, commands::timeout(context, criterion).0, Against::Nothing)?;
        if label.is_empty() {
            require_ability_to_run(context, &measured)?;
        }
        context.end_criterion(number < criteria.len())?;
        // The agent may be meant to mend that, so the run goes on.
        if matches!(criterion.test, Test::Run { junit: Some(_), .. }) && measured.results.is_none() {
            context.warn(&format!(
                "G2 could run no test on the starting files: {}",
                context.redact(measured.check.cause())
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
        baseline.checks.push(review::tidy(context, measured.check)?);
    }
    if label.is_empty() {
        context.keep_caches()?;
    }
    Ok(baseline)
}

/// Every attempt would be paid in vain for a check that fails whatever the agent does.
fn require_ability_to_run(context: &RunContext<'_>, measured: &Measured) -> Result<(), Halt> {
    let Check { name, passed, output, .. } = &measured.check;
    let cause = match &measured.obstacle {
        _ if *passed => None,
        Some(obstacle) => Some(obstacle.to_string()),
        None => context.missing_file(output)?,
    };
    let said = |cause: String| format!("{cause}\nOn the starting files it said: {}", measured.check.cause());
    cause.map_or(Ok(()), |cause| Err(cannot_run(name, &context.redact(&said(cause)))))
}
