//! A run's failures, as far as an agent may be told of them.

use std::sync::LazyLock;

use pipe_engine::gate::{Decision, Gate};
use pipe_engine::record::{Record, Status, StepKind, StoredRun};
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_engine::{Result, text};
use regex::Regex;
use serde::Serialize;

/// Who found a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    G1,
    G2,
    /// A task's hidden check, of which nothing is told but that it failed.
    Final,
    Person,
    /// The attempt left nothing to judge.
    Agent,
    Limit,
}

impl Origin {
    /// `name` is that of the check, where there is one.
    pub fn told(self, name: &str) -> String {
        match self {
            Self::G1 => format!("The question failed `{name}`"),
            Self::G2 => format!("`{name}` failed"),
            Self::Final => "The final check failed".into(),
            Self::Person => "A person rejected it".into(),
            Self::Agent => "The attempt failed".into(),
            Self::Limit => "The run was stopped".into(),
        }
    }
}

pub struct Failure {
    pub origin: Origin,
    pub name: String,
    pub output: String,
}

impl Failure {
    pub fn unnamed(origin: Origin, output: String) -> Self {
        Self { origin, name: String::new(), output }
    }
}

/// In order. The final check is never among them.
pub fn of(record: &Record, run: &StoredRun) -> Result<Vec<Failure>> {
    let (mut failures, report) = (Vec::new(), &run.report);
    if report.status == Status::Skipped {
        return Ok(failures);
    }
    for step in record.steps(&report.id)? {
        match step.kind {
            StepKind::Gate => {
                let GateResult { gate, checks, .. } = step.body()?;
                let origin = match gate {
                    Gate::G1 => Origin::G1,
                    Gate::G2 => Origin::G2,
                    Gate::Admit | Gate::Final | Gate::G3 => continue,
                };
                // What a judge was unsure of is for a person's decision to settle.
                let failed = checks.into_iter().filter(|check| !check.passed);
                let failed = failed.filter(|check| !check.unsure || report.status != Status::Verified);
                failures.extend(failed.map(|check| Failure { origin, name: check.name, output: check.output }));
            }
            StepKind::Call if step.attempt.is_some() && !step.body["failure"].is_null() => {
                let AgentCall { failure, cut_off, .. } = step.body()?;
                failures.extend(failure.filter(|_| !cut_off).map(|failure| Failure::unnamed(Origin::Agent, failure)));
            }
            StepKind::Decision => {
                let Decision { approved, reason, .. } = step.body()?;
                failures.extend(reason.filter(|_| !approved).map(|reason| Failure::unnamed(Origin::Person, reason)));
            }
            _ => {}
        }
    }
    Ok(failures)
}

/// The line of an output that best says what went wrong.
pub fn telling_line(output: &str) -> String {
    static SIGNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"(?i)^(E\s+)?[\w.]*(error|exception)(\s?\[\w+\])?:|^assertion.*failed|^E\s+(assert|failed:)",
            // A runner's line for one failed test: pytest, Cargo, Go, TAP, and Jest or Node.
            r"^FAILED \w|^test \S+ \.\.\. FAILED|^--- FAIL: |^not ok |^[●✕✖] ",
            r"(?i)error|exception|assert|panic|fail|expected",
        ]
        .map(|sign| Regex::new(sign).expect("a valid pattern"))
    });
    // These end every failure of their runner alike, so they would make all of them one cause.
    static GENERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[=_!]{3,} [A-Z]+ [=_!]{3,}$|^error: (\w+ )?(test|run|target|doctest)s? (run )?failed|^failures:$")
            .expect("a valid pattern")
    });
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| line.contains(char::is_alphabetic)).collect();
    // A judge's last line is only its ruling.
    let is_aside = |line: &str| pipe_engine::gate::is_remark(line) || matches!(line, "FAIL" | "UNSURE");
    let said =
        || lines.iter().filter(|line| !is_aside(line) && !line.ends_with("` failed:") && !GENERAL.is_match(line));
    let telling = SIGNS.iter().find_map(|sign| said().find(|line| sign.is_match(line)));
    text::headline(telling.or_else(|| said().next_back()).or(lines.last()).unwrap_or(&""), 160)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_line_is_the_error_and_not_its_summary() {
        for (output, line) in [
            ("Traceback:\n  assert add(2, 3) == 5\nAssertionError: sum\n[the command exited 1]", "AssertionError: sum"),
            ("Compiling\nerror[E0425]: no `x`\nerror: could not compile", "error[E0425]: no `x`"),
            ("==== FAILURES ====\n>   assert add(2, 3) == 5\nE   assert -1 == 5\n1 failed", "E assert -1 == 5"),
            ("==== FAILURES ====\nFAILED test_add.py::test_sum\n1 failed", "FAILED test_add.py::test_sum"),
            ("test sum ... FAILED\nfailures:\nerror: test failed, to rerun pass `--lib`", "test sum ... FAILED"),
            ("ok 1 - reports an error\nnot ok 2 - sums\n# fail 1", "not ok 2 - sums"),
            ("`tests` failed:\nwrong rows\n[the command exited 1]", "wrong rows"),
            ("[the command exited 1]", "[the command exited 1]"),
            ("", ""),
        ] {
            assert_eq!(telling_line(output), line);
        }
    }
}
