//! Putting an artifact into files that may have moved on since its gates passed.

use pipe_host::files::{Applied, Patch, Tree, rebase};
use pipe_host::{Halt, OrRefused, Refusable, Result};

use super::commands::{self, Against};
use super::session::{Inheritance, Session};
use super::{RunContext, RunRequest, Runner, baseline, review};
use crate::criteria::Test;
use crate::gate::{Check, Gate, Review};
use crate::progress::Activity;
use crate::record::{Record, Report, StoredRun, Topic};
use crate::tasks::Task;

/// The runs that `pipe apply` has taken.
const APPLIED: Topic<()> = Topic::new("applied");
/// How often the gates run for files that change while they do.
const MOST_CHECKS: usize = 3;

/// Puts a run's artifact in the user's files, whole or not at all, and gives the paths that it changed. Unless `force`
/// is set, the result must be the tree that was verified, or pass the gates again.
pub fn apply(runner: &Runner, run: &StoredRun, force: bool) -> Result<Vec<String>, OrRefused<String, Halt>> {
    let paths = write_artifact(runner, run, force)?;
    runner.record().entries(APPLIED).add(&run.report.id, &())?;
    Ok(paths)
}

/// By `pipe apply`, or by the run itself.
pub fn was_applied(record: &Record, report: &Report) -> Result<bool> {
    Ok(report.applied == Some(true) || record.entries(APPLIED).latest(&report.id)?.is_some())
}

pub(super) fn write_artifact(
    runner: &Runner,
    run: &StoredRun,
    force: bool,
) -> Result<Vec<String>, OrRefused<String, Halt>> {
    let (record, id) = (runner.record(), &run.report.id);
    record.check_in_place()?;
    if !force && run.inputs.from.is_some() && !run.artifact.is_empty() {
        check_todays_files(runner, run)?;
    }
    let applied =
        pipe_host::files::apply(&run.artifact, &run.target(runner.project()), &record.apply_journal(), record);
    runner.forget_files();
    match applied? {
        Applied::Done(paths) => Ok(paths),
        Applied::Already => Ok(Vec::new()),
        Applied::Conflict(paths) => {
            Err(OrRefused::Refused(format!("run {id} conflicts with your own changes to {}", paths.join(", "))))
        }
    }
}

fn check_todays_files(runner: &Runner, run: &StoredRun) -> Result<(), OrRefused<String, Halt>> {
    let (id, request, mut checked) = (&run.report.id, runner.request_like(run)?, None);
    for _ in 0..=MOST_CHECKS {
        runner.forget_files();
        let today = runner.today(&request.harness, &request.closed)?;
        let (patch, conflicts) = rebase(&run.artifact, &today, runner.record())?;
        if checked.replace(today.hash()) == Some(today.hash()) || patch.is_empty() || !conflicts.is_empty() {
            return Ok(());
        }
        let why = |cause| format!("your files have changed, and with them run {id} does not pass: {cause}");
        recheck(runner, run, &today, &patch).on_refusal(|cause| Err(OrRefused::Refused(why(cause))))?;
    }
    Err(OrRefused::Refused("your files keep changing while the gates run".into()))
}

/// Runs the run's commands on `files` with `patch`, unless that is what they have passed. A refusal names the failure.
pub fn recheck(runner: &Runner, run: &StoredRun, files: &Tree, patch: &Patch) -> Result<(), OrRefused<String, Halt>> {
    let mut request = runner.request_like(run)?;
    if is_as_verified(runner, run, &request, files)? {
        return Ok(());
    }
    // A task's files are not delivered, and its check may rest on them.
    if !request.task.files.is_empty() {
        request.task = Task { files: Default::default(), check: None, test_patch: None, ..request.task };
    }
    let session = Session::open(runner, RunRequest { source: Some(files.clone()), ..request }, Inheritance::default())?;
    let mut context = RunContext::new(&session);
    let checks = run_commands(&mut context, run, patch);
    context.say(Activity::Done);
    match checks?.into_iter().find(|check| !check.passed) {
        Some(check) => Err(OrRefused::Refused(context.redact(&format!("`{}` failed: {}", check.name, check.cause())))),
        None => Ok(()),
    }
}

/// The harness's own files are no part of what is tested, unless a gate runs them.
fn is_as_verified(runner: &Runner, run: &StoredRun, request: &RunRequest, files: &Tree) -> Result<bool> {
    if !request.task.files.is_empty() || runner.record().runs().trimmed(&run.report.id)?.is_some() {
        return Ok(request.task.files.is_empty() && files.hash() == run.inputs.source);
    }
    let own = request.harness.own_files();
    let own = Vec::from_iter(own.iter().filter_map(|path| request.harness.in_workspace(path)));
    Ok(Tree::load(run.inputs.source, runner.record())?.diff(files).0.keys().all(|path| own.contains(path)))
}

fn run_commands(context: &mut RunContext<'_>, run: &StoredRun, patch: &Patch) -> Result<Vec<Check>, Halt> {
    let criteria = baseline::all_criteria(context);
    if criteria.iter().any(|criterion| matches!(criterion.test, Test::Score { .. })) {
        context.baseline = Some(baseline::measure_all(context, &criteria, "")?.into());
    }
    let text = run.report.output.as_deref().unwrap_or_default();
    let review = Review { gate: Gate::G2, attempt: run.report.attempts, question: &context.task().signal, text, patch };
    let against = Against::BaselineLessRemovedTests;
    let measured =
        commands::run_on(context, patch, &criteria, &review, against, ", again on the files as they will be")?;
    let mut checks = Vec::from_iter(measured.into_iter().map(|measured| measured.check));
    for criterion in
        review::hidden_criteria(context).iter().filter(|_| checks.iter().all(|check| check.passed)).collect::<Vec<_>>()
    {
        let check = review::task_check(context, criterion, &review)?;
        // What a hidden check prints must not reach the record, from which agents are told.
        checks.push(Check { passed: check.passed, ..Check::new(&criterion.name, Err("the task's own check".into())) });
    }
    Ok(checks)
}
