//! What a command's pass shows, given how it did without the change.

use pipe_host::text;

use super::commands::Measured;
use super::steps::Baseline;
use crate::criteria::assess::FailureKind;
use crate::criteria::results::{self, KnownFailures, Outcome, TestResults};
use crate::criteria::{Criterion, Test};
use crate::gate::Check;

#[derive(Debug, Clone, PartialEq)]
pub enum Found {
    /// These fail without the change.
    Tests { names: Vec<String>, are_new: bool },
    /// The command fails without the change, and no test is known to be why.
    Command,
    /// The run began with no files.
    FromNothing,
    /// What there is to say of a score that beat the baseline's, or that did not.
    Score(Result<String, String>),
    /// It passes without the change too.
    Green,
    /// It does so with the agent's new checks.
    GreenWithNewChecks,
    /// It failed once without the change, and not a second time.
    Flaky,
    /// What failed is gone or skipped, and no test passes in its place.
    Vanished,
    /// Only its exit code is known, and the change adds this line.
    Shortcut { path: String, line: String },
}

/// `baselines` are the first run on the starting files, in which the criterion failed, and the second.
pub fn since_baseline(criterion: &Criterion, baselines: [&Baseline; 2], now: &Measured) -> Found {
    let key = criterion.key();
    let known_failures = match &criterion.test {
        Test::Run { known_failures, .. } => known_failures,
        Test::Score { better, .. } => {
            let judged = baselines.iter().filter_map(|baseline| baseline.scores.get(&key));
            let mut judged = Vec::from_iter(judged.map(|before| better.judge(now.score, Some(*before))));
            judged.sort_by_key(Result::is_ok);
            return Found::Score(judged.into_iter().next().unwrap_or_else(|| better.judge(now.score, None)));
        }
        _ => return Found::Green,
    };
    if baselines[1].checks.iter().any(|check| check.name == criterion.name && check.passed) {
        return Found::Flaky;
    }
    let [first, second] = baselines.map(|baseline| gone(baseline.results.get(&key), now, known_failures));
    first.confirmed_by(&second)
}

/// What has become of a failure with these results.
fn gone(before: Option<&TestResults>, now: &Measured, known_failures: &KnownFailures) -> Found {
    let (Some(before), Some(now)) = (before, &now.results) else { return Found::Command };
    let failed = results::compare(None, before, known_failures).failed;
    let mut names = results::compare(Some(before), now, known_failures).fixed;
    let known = results::compare(None, before, known_failures).known;
    names.retain(|name| !known.contains(name));
    let skipped = |results: &TestResults| results.tests.iter().filter(|test| test.outcome == Outcome::Skipped).count();
    if !names.is_empty() {
        Found::Tests { names, are_new: false }
    } else if failed.is_empty() || failed.iter().all(|test| test.is_synthetic) && skipped(now) <= skipped(before) {
        Found::Command
    } else {
        Found::Vanished
    }
}

/// One criterion's runs.
pub struct Runs<'a> {
    /// On the starting files.
    pub before: Option<&'a TestResults>,
    /// With the agent's checks alone, where those were run.
    pub alone: Option<&'a Measured>,
    pub now: &'a Measured,
    pub known_failures: &'a KnownFailures,
    /// See [`crate::checks::Layers::tests_new_code`].
    pub tests_new_code: bool,
}

pub fn of_new_checks(&Runs { before, alone, now, known_failures, tests_new_code }: &Runs<'_>) -> Found {
    let new_since = |earlier| now.results.as_ref().map(|now| results::compare(earlier, now, known_failures).new);
    let new = new_since(before).unwrap_or_default();
    let Some(failed) = alone.filter(|alone| alone.failure == Some(FailureKind::Other)) else {
        let unseen = new_since(alone.map_or(before, |alone| alone.results.as_ref())).unwrap_or_default();
        return match Vec::from_iter(unseen.into_iter().filter(|name| tests_new_code && new.contains(name))) {
            names if !names.is_empty() => Found::Tests { names, are_new: true },
            _ if alone.is_some() => Found::GreenWithNewChecks,
            _ => Found::Green,
        };
    };
    let has_tests = failed.results.iter().flat_map(|results| &results.tests).any(|test| !test.is_synthetic);
    match gone(failed.results.as_ref(), now, known_failures) {
        // Where a file did not load or build, its old tests failed too, but the new ones are why.
        Found::Tests { names, .. } if names.iter().any(|name| new.contains(name)) => {
            Found::Tests { names: names.into_iter().filter(|name| new.contains(name)).collect(), are_new: true }
        }
        Found::Command if !has_tests && !new.is_empty() => Found::Tests { names: new, are_new: true },
        found => found,
    }
}

impl Found {
    pub fn is_evidence(&self) -> bool {
        matches!(self, Self::Tests { .. } | Self::Command | Self::FromNothing | Self::Score(Ok(_)))
    }

    pub fn names_new_tests(&self) -> bool {
        matches!(self, Self::Tests { are_new: true, .. })
    }

    /// What is left of it after a second run without the change.
    pub fn confirmed_by(self, second: &Self) -> Self {
        match (self, second) {
            (Self::Tests { mut names, are_new }, Self::Tests { names: again, .. }) => {
                names.retain(|name| again.contains(name));
                if names.is_empty() { Self::Flaky } else { Self::Tests { names, are_new } }
            }
            (first, second) if first.is_evidence() && !second.is_evidence() => Self::Flaky,
            (first, _) => first,
        }
    }

    /// Whether it would verify, with nothing but the command's exit code to show that the checks ran.
    pub fn rests_on_exit_code(&self, now: &Measured, allows_green: bool) -> bool {
        match self {
            Self::Command => true,
            // Rustdoc, which names a test `FILE - ITEM`, takes an exit code of 0 for its pass.
            Self::Tests { names, .. } => names.iter().all(|name| name.contains(".rs - ")),
            Self::FromNothing => now.score.is_none() && !now.has_passed_every_test(),
            Self::Green | Self::GreenWithNewChecks | Self::Flaky => allows_green && now.results.is_none(),
            _ => false,
        }
    }

    /// `check`, which has passed, with what that shows.
    pub fn into_check(self, check: Check, allows_green: bool) -> Check {
        let name = &check.name;
        let is_enough = allows_green && matches!(self, Self::Green | Self::GreenWithNewChecks | Self::Flaky);
        let verifies = self.is_evidence() || is_enough;
        let (shows, fixed) = match self {
            _ if is_enough => {
                ("the gates pass before and after this change, which shows only that nothing broke".into(), vec![])
            }
            Self::Tests { names, are_new } => {
                let tests = text::count(names.len(), if are_new { "new test" } else { "test" });
                let (fail, pass) = if names.len() == 1 { ("fails", "passes") } else { ("fail", "pass") };
                (format!("{tests} {fail} without this change and {pass} with it"), names)
            }
            Self::Command => (format!("`{name}` fails without this change and passes with it"), vec![name.clone()]),
            Self::FromNothing => (format!("`{name}` passes"), vec![name.clone()]),
            Self::Score(Ok(remark)) => (format!("`{name}` {remark}"), vec![name.clone()]),
            Self::Score(Err(cause)) => {
                let output = format!("{}\n[the baseline was measured a second time: {cause}]", check.output);
                return Check { passed: false, cause: Some(cause), output, ..check };
            }
            Self::Green => ("the gates pass without this change too".into(), vec![]),
            Self::GreenWithNewChecks => ("the new tests pass without this change too".into(), vec![]),
            Self::Flaky => {
                (format!("`{name}` is flaky: without this change it failed once, and then not again"), vec![])
            }
            Self::Vanished => (format!("the tests that failed in `{name}` are gone or skipped"), vec![]),
            Self::Shortcut { path, line } => {
                let line = text::headline(&line, 80);
                (
                    format!(
                        "`{name}` gives only an exit code, and `{line}` in {path} could make that 0 with nothing mended"
                    ),
                    vec![],
                )
            }
        };
        Check { verifies, shows: Some(shows), fixed, ..check }
    }
}
