//! Running a gate: its criteria, the blocks' own checks, and last its judges.

use pipe_host::files::Blobs;
use pipe_host::{Halt, OrRefused, Result, text};

use super::commands::{self, Against, Obstacle, cannot_run};
use super::evidence::Found;
use super::steps::{Baseline, GateResult};
use super::{RunContext, baseline, judging, memo, trees};
use crate::criteria::{self, Criterion, Test};
use crate::gate::{self, Check, Gate, Review};
use crate::harness::Slot;
use crate::progress::Activity;
use crate::record::StepKind;

/// How much of a check's output goes to the next prompt. More is kept in the record, as the check's log.
const OUTPUT_BYTES: usize = 8000;
/// What a task's own check is called.
pub const TASK_CHECK: &str = "check";

/// The blocks of a trial's yardstick that guard the user, and that the trial has off.
pub(super) fn yardstick<'a>(context: &RunContext<'a>) -> impl Iterator<Item = &'a Slot> {
    let harness = context.harness();
    let slots = context.session.request.yardstick.iter().flat_map(|yardstick| yardstick.on());
    slots.filter(move |slot| slot.block.guards() && harness.on().all(|own| own.name != slot.name))
}

/// One recorded step, which is left out where nothing looked.
pub fn run_gate(context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
    if let Some(result) = memo::recall::<GateResult>(context, &review.name())? {
        return Ok(result.checks);
    }
    let began = context.clock.read();
    let checks = if review.gate == Gate::Final {
        last_checks(context, review)?
    } else {
        checks_of(context, context.harness().on().collect(), review, review.gate)?
    };
    let result = GateResult { gate: review.gate, attempt: review.attempt, candidate: context.candidate, checks };
    if !result.checks.is_empty() {
        memo::write(context, memo::ended(context, StepKind::Gate, &review.name(), began, &result)?)?;
    }
    Ok(result.checks)
}

fn last_checks(context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
    let mut checks = checks_of(context, yardstick(context).collect(), review, Gate::G2)?;
    for criterion in hidden_criteria(context) {
        if checks.iter().all(|check| check.passed) {
            checks.push(conclude(context, task_check(context, &criterion, review)?)?);
        }
    }
    Ok(checks)
}

/// The task's `check`, or for a `test_patch` alone the tests of G2.
pub(super) fn hidden_criteria(context: &RunContext<'_>) -> Vec<Criterion> {
    match &context.task().check {
        Some(command) => vec![Criterion::run(TASK_CHECK, command)],
        None if context.task().has_check() => {
            let tests = baseline::all_criteria(context).into_iter().filter(|it| matches!(it.test, Test::Run { .. }));
            tests.map(|criterion| Criterion { name: TASK_CHECK.into(), ..criterion.clone() }).collect()
        }
        None => Vec::new(),
    }
}

/// It runs on the agent's source, with the checks as they stood and the task's hidden files over them. The files
/// that it runs are found only now, since to protect them openly would name the check.
pub(super) fn task_check(context: &RunContext<'_>, criterion: &Criterion, review: &Review<'_>) -> Result<Check, Halt> {
    let (command, hidden) = (criterion.command().unwrap_or_default(), context.task().hidden_paths());
    let checks = context.session.environment.checks.with_command(command, context.record())?;
    let layers = checks.split(review.patch, context.record())?;
    let is_green = context.baseline.as_deref().is_some_and(Baseline::is_green);
    let is_approved = is_green && context.session.request.attended && !layers.altered.is_empty();
    let is_whole = is_approved
        && context.session.environment.checks.split(review.patch, context.record())?.altered == layers.altered
        || context.start().is_empty() && hidden.is_empty();
    let source = if is_whole { review.patch } else { &layers.source };
    let files = match context.task().with_hidden(context.start(), &context.start().patched(source), context.record()) {
        Ok(files) => context.start().diff(&files),
        Err(OrRefused::Refused(cause)) => return Ok(Check::new(TASK_CHECK, Err(cause))),
        Err(OrRefused::Failed(error)) => return Err(error.into()),
    };

    let measured = commands::run_on(context, &files, &[criterion], review, Against::Nothing, "")?.remove(0);
    if let Some(obstacle @ Obstacle::Missing(program)) = &measured.obstacle
        && !program.contains(['/', '.'])
    {
        return Err(cannot_run(TASK_CHECK, obstacle));
    }
    if !measured.check.passed {
        let left_out = layers.edited.into_iter().filter(|_| !is_whole).collect();
        return Ok(Check { left_out, ..measured.check });
    }
    let mut source = source.clone();
    source.0.retain(|path, _| !context.task().hidden.contains_key(path));
    let shortcut =
        if measured.has_passed_every_test() { None } else { checks.shortcut(&source, command, context.record())? };
    Ok(match shortcut {
        Some((path, line)) => Found::Shortcut { path, line }.into_check(measured.check, false),
        None => Check { verifies: true, shows: Some("the task's check passes".into()), ..measured.check },
    })
}

/// What `slots` have for the gate `like`.
fn checks_of(context: &RunContext<'_>, slots: Vec<&Slot>, review: &Review<'_>, like: Gate) -> Result<Vec<Check>, Halt> {
    // A rebuild is judged afterwards: here the tests are missing, and feedback would give the checks away.
    let criteria: Vec<&Criterion> =
        slots.iter().flat_map(|slot| slot.block.criteria(like)).filter(|_| !context.rebuilds()).collect();
    let _span = (!criteria.is_empty())
        .then(|| tracing::info_span!("gate", name = %review.gate, attempt = review.attempt).entered());
    let commands = Vec::from_iter(criteria.iter().copied().filter(|criterion| criterion.command().is_some()));
    let mut of_commands = command_checks(context, &commands, review, like)?.into_iter();
    let mut checks = Vec::new();
    for criterion in &criteria {
        let of_reply = |outcome| {
            let shows = Some(format!("the reply passes `{}`", criterion.name));
            Some(Check { verifies: true, shows, ..Check::new(&criterion.name, outcome) })
        };
        let check = match &criterion.test {
            Test::Matches(pattern) => of_reply(criteria::matches(pattern, review.text)),
            Test::Schema(schema) => of_reply(criteria::fits(schema, review.text)),
            Test::Run { .. } | Test::Score { .. } => of_commands.next(),
            Test::Judge { .. } => None,
        };
        checks.extend(check.map(|check| conclude(context, check)).transpose()?);
    }
    for check in of_commands {
        checks.push(conclude(context, check)?);
    }
    for slot in slots {
        for check in slot.block.check(context, &Review { gate: like, ..*review })? {
            checks.push(conclude(context, Check { verifies: false, ..check })?);
        }
    }
    for (index, criterion) in criteria.iter().enumerate() {
        // A judge costs money, and cannot save what has already failed.
        if let Test::Judge { rubric, agent } = &criterion.test
            && gate::is_undecided_at_worst(&checks)
        {
            let agent = &**agent.as_ref().unwrap_or(&context.harness().agent);
            checks.push(conclude(context, judging::ask_judge(context, criterion, index, rubric, agent, review)?)?);
        }
    }
    Ok(checks)
}

fn command_checks(
    context: &RunContext<'_>,
    commands: &[&Criterion],
    review: &Review<'_>,
    like: Gate,
) -> Result<Vec<Check>, Halt> {
    if commands.is_empty() {
        return Ok(Vec::new());
    } else if like == Gate::G2 {
        return trees::judge_trees(context, commands, review);
    }
    let measured = commands::run_on(context, review.patch, commands, review, Against::Nothing, "")?;
    let check = |measured: super::commands::Measured| match &measured.obstacle {
        Some(obstacle) => Err(cannot_run(&measured.check.name, obstacle)),
        None => Ok(Check { verifies: true, ..measured.check }),
    };
    measured.into_iter().map(check).collect()
}

/// Redacts secrets, and moves a long output to the record.
pub(super) fn tidy(context: &RunContext<'_>, mut check: Check) -> Result<Check> {
    (check.name, check.output) = (context.redact(&check.name), context.redact(&check.output));
    check.cause = check.cause.map(|cause| context.redact(&cause));
    if check.output.len() > OUTPUT_BYTES {
        check.log = Some(context.record().put(check.output.as_bytes())?);
        check.output = text::excerpt(&check.output, OUTPUT_BYTES).into_owned();
    }
    Ok(check)
}

fn conclude(context: &RunContext<'_>, check: Check) -> Result<Check> {
    let check = tidy(context, check)?;
    context.say(Activity::Checked { name: &check.name, passed: check.passed, output: check.cause() });
    Ok(check)
}
