//! Running command criteria on one tree.

use std::fmt;
use std::time::Duration;

use pipe_host::files::{Patch, overwrite};
use pipe_host::process::{Command, Finished, Shell};
use pipe_host::sandbox::Refusal;
use pipe_host::workspace::Side;
use pipe_host::{Error, Halt, Result, text};

use super::workspace_handle::SETUP;
use super::{RunContext, shell};
use crate::checks::Reach;
use crate::criteria::assess::{self, Expected, Failure, FailureKind};
use crate::criteria::results::{self, Outcome, TestResults};
use crate::criteria::{self, Better, Criterion, Test, missing};
use crate::gate::{Check, Gate, Review};
use crate::progress::Activity;
use crate::time::Span;

/// What one command did on one tree.
pub struct Measured {
    pub check: Check,
    pub score: Option<f64>,
    pub results: Option<TestResults>,
    /// `None` where it passed, or is a score.
    pub failure: Option<FailureKind>,
    pub obstacle: Option<Obstacle>,
}

impl Measured {
    fn new(check: Check) -> Self {
        Self { check, score: None, results: None, failure: None, obstacle: None }
    }

    /// For a runner whose results cannot be read to their end, also where nothing is wrong.
    pub fn pass_on_exit_code(&mut self) {
        (self.check.passed, self.check.cause, self.results, self.failure) = (true, None, None, None);
    }

    pub fn has_passed_every_test(&self) -> bool {
        let all_passed = |results: &TestResults| results.tests.iter().all(|test| test.outcome == Outcome::Passed);
        self.results.as_ref().is_some_and(|results| !results.tests.is_empty() && all_passed(results))
    }
}

/// Why a command could not run.
#[derive(Debug, Clone)]
pub enum Obstacle {
    /// This program was not found.
    Missing(String),
    Refused(Refusal),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(name) => {
                write!(formatter, "`{name}` was not found. Install it, or have `workspace.setup` do so")
            }
            Self::Refused(refusal) => refusal.fmt(formatter),
        }
    }
}

/// What a command is compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Against {
    Nothing,
    Baseline,
    /// The baseline, whose tests need not all be there any more.
    BaselineLessRemovedTests,
}

/// Runs `criteria` in order on a fresh checkout of `files`, so that one can test what the one before it built.
/// `label` says which tree that is, where the review has several.
pub(super) fn run_on(
    context: &RunContext<'_>,
    files: &Patch,
    criteria: &[&Criterion],
    review: &Review<'_>,
    against: Against,
    label: &str,
) -> Result<Vec<Measured>, Halt> {
    if let Some(output) = context.install(files)? {
        let check = Check { cause: Some(results::cause(&output)), ..Check::new(SETUP, Err(output)) };
        return Ok(vec![Measured::new(check)]);
    }
    let shell = gate_shell(context, review, files)?;
    let run = |(number, criterion): (usize, &&Criterion)| {
        context.say(Activity::Doing(&format!("{}: {}{label}", review.gate, context.redact(&criterion.name))));
        let measured = measure(context, criterion, &shell, context.time_for(timeout(context, criterion))?, against)?;
        context.end_criterion(number < criteria.len())?;
        if !measured.check.passed {
            // One that the run's own limit cut short says nothing about the artifact.
            context.check_time()?;
        }
        Ok(measured)
    };
    (1..).zip(criteria).map(run).collect()
}

/// Checks out the starting files and `files`, and the inputs that criteria are given.
pub(super) fn gate_shell(context: &RunContext<'_>, review: &Review<'_>, files: &Patch) -> Result<Shell, Halt> {
    let stage = match review.gate {
        Gate::Admit | Gate::G1 => "question",
        Gate::G2 | Gate::Final => context.answer_stage(),
        Gate::G3 => "understand",
    };
    let (mut shell, inputs) =
        context.enter(files, Side::Gate, stage, review.attempt, |workspace| Ok(workspace.inputs().to_owned()))?;
    let (diff, task) = (pipe_host::files::diff(review.patch, context.record())?, context.task().visible().to_string());
    let given = [
        ("PIPE_SIGNAL_FILE", "signal.txt", context.task().signal.as_bytes()),
        ("PIPE_OUTPUT_FILE", "output.txt", review.text.as_bytes()),
        ("PIPE_DIFF_FILE", "artifact.diff", &diff),
        ("PIPE_TASK_FILE", "task.json", task.as_bytes()),
    ];
    for (variable, name, content) in given {
        let path = inputs.join(name);
        overwrite(&path, content)?;
        shell.set(variable, path);
    }
    if let Some(policy) = &mut shell.sandbox {
        policy.readable.push(inputs);
    }
    Ok(shell)
}

pub(super) fn timeout(context: &RunContext<'_>, criterion: &Criterion) -> Span {
    criterion.timeout.unwrap_or(context.harness().spec.limits.gate)
}

/// Runs a `run` or `score` criterion.
pub(super) fn measure(
    context: &RunContext<'_>,
    criterion: &Criterion,
    shell: &Shell,
    limit: Duration,
    against: Against,
) -> Result<Measured, Halt> {
    let (line, key) = (criterion.command().unwrap_or_default(), criterion.key());
    let baseline = context.baseline.as_deref().filter(|_| against != Against::Nothing);
    let (mut measured, finished) = match &criterion.test {
        Test::Run { junit, known_failures, .. } => {
            let before = baseline.and_then(|baseline| baseline.results.get(&key));
            let may_lose_tests = against == Against::BaselineLessRemovedTests;
            let expected = Expected { line, known_failures, has_report: junit.is_some(), before, may_lose_tests };
            let mut observed = results::run(shell, line, junit.as_deref(), limit)?;
            for test in observed.results.iter_mut().flat_map(|results| &mut results.tests) {
                test.name = context.redact(&test.name);
                test.message = test.message.as_deref().map(|message| context.redact(message));
            }
            let outcome = assess::assess(&observed, expected);
            (of_run(context, criterion, &observed.finished, outcome, observed.results), observed.finished)
        }
        Test::Score { better, .. } => {
            let finished = shell.run_check(Command::shell(line), limit)?;
            let before = baseline.and_then(|baseline| baseline.scores.get(&key).copied());
            (of_score(context, criterion, &finished, *better, before), finished)
        }
        _ => return Err(Error::machine(format!("`{}` runs no command", criterion.name)).into()),
    };
    if !finished.exit.succeeded() {
        measured.obstacle = obstacle(context, line, &finished, measured.results.as_ref())?;
    }
    Ok(measured)
}

fn of_run(
    context: &RunContext<'_>,
    criterion: &Criterion,
    finished: &Finished,
    outcome: Result<String, Failure>,
    results: Option<TestResults>,
) -> Measured {
    let failure = outcome.as_ref().err().map(|failure| failure.kind);
    let check = match outcome {
        Ok(remark) => check_of(context, criterion, finished, vec![remark], None),
        Err(Failure { cause, remarks, .. }) => check_of(context, criterion, finished, remarks, Some(cause)),
    };
    Measured { results, failure, ..Measured::new(check) }
}

fn of_score(
    context: &RunContext<'_>,
    criterion: &Criterion,
    finished: &Finished,
    better: Better,
    before: Option<f64>,
) -> Measured {
    let read = criteria::score_in(&finished.stdout);
    let score = read.clone().ok().filter(|_| finished.exit.succeeded());
    let outcome = if finished.exit.succeeded() {
        read.and_then(|_| better.judge(score, before))
    } else {
        Err(format!("the command {}", finished.exit))
    };
    let check = match outcome {
        Ok(remark) => check_of(context, criterion, finished, vec![remark], None),
        Err(remark) => check_of(context, criterion, finished, vec![remark.clone()], Some(remark)),
    };
    Measured { score, ..Measured::new(check) }
}

/// It has passed unless it has a `cause`.
fn check_of(
    context: &RunContext<'_>,
    criterion: &Criterion,
    done: &Finished,
    mut remarks: Vec<String>,
    cause: Option<String>,
) -> Check {
    let printed = [&done.stderr, &done.stdout].map(|printed| text::plain(printed).trim_end().to_owned());
    if cause.is_some() {
        remarks.extend(printed.iter().find_map(|printed| shell::hint_at_sandbox(context, printed)));
    }
    let remarks = remarks.into_iter().filter(|remark| !remark.is_empty()).map(|remark| format!("[{remark}]"));
    let output = Vec::from_iter(printed.into_iter().filter(|printed| !printed.is_empty()).chain(remarks)).join("\n");
    let outcome = if cause.is_some() { Err(output) } else { Ok(output) };
    Check {
        cause: cause.map(|cause| text::headline(&text::plain(&cause), 300)),
        exit: Some(done.exit.clone()),
        ..Check::new(&criterion.name, outcome)
    }
}

fn obstacle(
    context: &RunContext<'_>,
    line: &str,
    finished: &Finished,
    results: Option<&TestResults>,
) -> Result<Option<Obstacle>> {
    if let Some(refusal) = finished.blocked_by() {
        return Ok(Some(Obstacle::Refused(refusal.clone())));
    }
    // A test that cannot start a program has failed like any other.
    if results.is_some_and(|results| results.tests.iter().any(|test| test.outcome == Outcome::Failed)) {
        return Ok(None);
    }
    let output = format!("{}\n{}", finished.stderr, finished.stdout);
    let reach = Reach::of([line], context.start(), context.record())?;
    Ok(missing::missing_program(&text::plain(&text::excerpt(&output, 20_000)), &reach).map(Obstacle::Missing))
}

/// Refuses a command whose program is nowhere to be found, where no baseline would show that in time.
pub(super) fn require_program(context: &RunContext<'_>, name: &str, line: &str) -> Result<(), Halt> {
    let Some(program) = missing::first_program(line) else { return Ok(()) };
    let mut outside = Shell::trusted(&context.harness().dir);
    outside.env.clone_from(&context.session.environment.env);
    // `setup` may bring it.
    if outside.which(&program).is_none()
        && context
            .enter(&Patch::default(), Side::Gate, context.answer_stage(), 0, |_| Ok(()))?
            .0
            .which(&program)
            .is_none()
    {
        return Err(cannot_run(name, &Obstacle::Missing(program)));
    }
    Ok(())
}

/// A check that cannot run is no verdict.
pub fn cannot_run(name: &str, cause: &dyn fmt::Display) -> Halt {
    Error::machine(format!("the check `{name}` cannot run: {cause}")).into()
}
