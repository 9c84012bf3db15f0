//! Whether one run of a `run` criterion passed, from its exit code and each test's result.

use pipe_host::process::Exit;
use pipe_host::text;

use super::results::{self, Comparison, KnownFailures, Observed, Outcome, TestResults};

const NAMED: usize = 10;
/// What runners say, with a failing exit code, of a project that has no tests yet.
const NO_TESTS: [&str; 4] = ["no tests ran", "no tests found", "no tests to run", "no test files found"];
const LOW_COVERAGE: [&str; 5] =
    ["required test coverage", "fail-under", "fail_under", "coverage threshold", "does not meet global threshold"];

/// What a run is held to.
#[derive(Debug, Clone, Copy)]
pub struct Expected<'a> {
    pub line: &'a str,
    pub known_failures: &'a KnownFailures,
    /// The criterion names a report, which must show tests.
    pub has_report: bool,
    /// The baseline's results.
    pub before: Option<&'a TestResults>,
    /// Tests have been removed or renamed, and a person or the harness decides on that.
    pub may_lose_tests: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// One line: the failing test and its message, where there is one.
    pub cause: String,
    /// What the engine has to add to the command's own output.
    pub remarks: Vec<String>,
    pub kind: FailureKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The runner found nothing to run.
    NoTests,
    /// Every test passed, and too little code was covered.
    LowCoverage,
    /// The command exited 0 though its runner did not reach the end.
    EndedEarly,
    Other,
}

/// Gives what there is to say of a pass.
pub fn assess(observed: &Observed, expected: Expected<'_>) -> Result<String, Failure> {
    let Observed { finished, results, report_error } = observed;
    let nothing = TestResults::default();
    let now = results.as_ref().unwrap_or(&nothing);
    let mut comparison = results::compare(expected.before, now, expected.known_failures);
    let ran = now.tests.iter().filter(|test| test.outcome != Outcome::Skipped && !test.is_synthetic).count();
    if expected.may_lose_tests && now.is_complete && ran > 0 {
        comparison.lost.clear();
    }
    if finished.exit.succeeded() && expects_failures(expected.line) {
        let passed_before = |name: &str| {
            expected
                .before
                .iter()
                .flat_map(|before| &before.tests)
                .any(|it| it.name == name && it.outcome == Outcome::Passed)
        };
        comparison.failed.retain(|test| passed_before(&test.name));
    }
    let is_clean = now.is_complete && comparison.failed.is_empty() && comparison.lost.is_empty();
    let is_excused = is_clean && !comparison.known.is_empty() && matches!(finished.exit, Exit::Code(_));
    let exit = (!finished.exit.succeeded() && !is_excused).then(|| format!("the command {}", finished.exit));
    let fail = |cause: String, kind| {
        let remarks = remarks(&comparison).into_iter().chain(exit.clone()).collect::<Vec<_>>();
        Err(Failure { remarks: if remarks.is_empty() { vec![cause.clone()] } else { remarks }, cause, kind })
    };
    if let Some(test) = comparison
        .failed
        .iter()
        .find(|it| !comparison.failed_before_too.contains(&it.name))
        .or(comparison.failed.first())
    {
        let message = test.message.as_deref().map(|message| format!(": {message}")).unwrap_or_default();
        let again = if comparison.failed_before_too.contains(&test.name) { " (failed before too)" } else { "" };
        let others = (comparison.failed.len() > 1).then(|| format!(" (and {} more)", comparison.failed.len() - 1));
        return fail(format!("{}{again}{message}{}", test.name, others.unwrap_or_default()), FailureKind::Other);
    }
    if let Some(exit) = &exit {
        let tail = text::excerpt(&finished.stdout, 4000).to_lowercase();
        let says =
            |signs: &[&str]| matches!(finished.exit, Exit::Code(_)) && signs.iter().any(|sign| tail.contains(sign));
        let kind = match () {
            () if ran == 0 && says(&NO_TESTS) => FailureKind::NoTests,
            () if ran > 0 && is_clean && says(&LOW_COVERAGE) => FailureKind::LowCoverage,
            () => FailureKind::Other,
        };
        let cause = matches!(finished.exit, Exit::Code(_)).then(|| results::cause(&finished.stdout));
        // Tests that never ran, as the build failed, are no news.
        let cause = cause.filter(|cause| !cause.is_empty()).unwrap_or_else(|| exit.clone());
        return Err(Failure { cause, remarks: vec![exit.clone()], kind });
    }
    match (report_error, comparison.lost.first()) {
        (Some(error), _) => fail(error.clone(), FailureKind::Other),
        (_, Some(test)) => fail(format!("{test} ran before the change, and now does not"), FailureKind::Other),
        _ if results.is_some() && !now.is_complete => {
            fail("the process ended before its tests did".into(), FailureKind::EndedEarly)
        }
        _ if expected.has_report && ran == 0 => fail("the report shows no test that ran".into(), FailureKind::Other),
        _ if results.is_none() => Ok(String::new()),
        _ if comparison.known.is_empty() => Ok(format!("{} ran", text::count(ran, "test"))),
        _ => Ok(format!("{} ran; known failures: {}", text::count(ran, "test"), list(&comparison.known))),
    }
}

/// Whether the line turns its runner's failure into a success on purpose.
fn expects_failures(line: &str) -> bool {
    line.contains("||") || super::shell::invocations(line).iter().any(|invocation| invocation.words[0] == "!")
}

fn remarks(Comparison { failed, failed_before_too, lost, .. }: &Comparison) -> Vec<String> {
    let new = Vec::from_iter(failed.iter().map(|test| test.name.clone()).filter(|it| !failed_before_too.contains(it)));
    let lost = if failed.is_empty() { &lost[..] } else { &[] };
    let told = [
        ("failing", &new[..]),
        ("failing, as before the change", failed_before_too),
        ("each test that ran before the change must run again, but these were skipped or are gone", lost),
    ];
    told.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what}: {}", list(names))).collect()
}

/// The first few of `names`.
pub fn list(names: &[String]) -> String {
    let more = (names.len() > NAMED).then(|| format!(" and {} more", names.len() - NAMED));
    names[..names.len().min(NAMED)].join(", ") + &more.unwrap_or_default()
}
