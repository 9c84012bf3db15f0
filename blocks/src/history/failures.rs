//! A run's failures, as far as an agent may be told of them.

use std::collections::HashMap;

use pipe_engine::criteria::{judge, results};
use pipe_engine::gate::{Decision, Gate};
use pipe_engine::record::{Record, Status, StepKind, StoredRun};
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_host::Result;
use pipe_host::files::{Hash, Patch};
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
    /// One line: the failing test and its message, where there is one.
    pub cause: String,
    /// The fingerprint of the work that failed, where it was the work that did.
    pub work: Option<Hash>,
}

impl Failure {
    pub fn unnamed(origin: Origin, output: String) -> Self {
        Self { origin, name: String::new(), cause: telling_line(&output), output, work: None }
    }

    /// Work that a check has failed can pass later by luck, or once the machine is mended. That is no mend.
    pub fn is_mended_in(&self, run: &StoredRun) -> bool {
        run.report.status == Status::Verified && (self.origin != Origin::G2 || self.work != Some(last_work(run)))
    }
}

/// The patch or, where there is none, the reply.
fn fingerprint(patch: &Patch, reply: &str) -> Hash {
    if patch.is_empty() { Hash::of(reply.trim().as_bytes()) } else { Hash::of_json(patch) }
}

pub fn last_work(run: &StoredRun) -> Hash {
    fingerprint(&run.artifact, run.report.output.as_deref().unwrap_or_default())
}

/// In order. The final check is never among them, nor is an error: a check, a judge or an agent that could not run.
pub fn of(record: &Record, run: &StoredRun) -> Result<Vec<Failure>> {
    let (mut failures, report) = (Vec::new(), &run.report);
    if matches!(report.status, Status::Skipped | Status::Error) {
        return Ok(failures);
    }
    let (mut works, mut latest) = (HashMap::new(), None);
    for step in record.steps().of(&report.id)? {
        match step.kind {
            StepKind::Gate => {
                let GateResult { gate, checks, candidate, .. } = step.body()?;
                let (origin, work) = match gate {
                    Gate::G1 => (Origin::G1, None),
                    Gate::G2 => (Origin::G2, works.get(&candidate).copied()),
                    Gate::Admit | Gate::Final | Gate::G3 => continue,
                };
                // What no program could tell is for a person's decision to settle.
                let failed = checks.into_iter().filter(|check| !check.passed);
                for check in failed.filter(|check| !check.unsure || report.status != Status::Verified) {
                    let cause = check.cause.unwrap_or_else(|| telling_line(&check.output));
                    failures.push(Failure { origin, name: check.name, output: check.output, cause, work });
                }
            }
            StepKind::Call if step.attempt.is_some() => {
                let AgentCall { failure, cut_off, patch, output, candidate, .. } = step.body()?;
                latest = Some(fingerprint(&patch, &output));
                works.extend(latest.map(|work| (candidate, work)));
                failures.extend(failure.filter(|_| !cut_off).map(|failure| Failure::unnamed(Origin::Agent, failure)));
            }
            StepKind::Decision => {
                let Decision { approved, reason, .. } = step.body()?;
                let rejection = |reason| Failure { work: latest, ..Failure::unnamed(Origin::Person, reason) };
                failures.extend(reason.filter(|_| !approved).map(rejection));
            }
            _ => {}
        }
    }
    Ok(failures)
}

/// The names of the checks that the run was held to.
pub fn check_names(record: &Record, run: &StoredRun) -> Result<Vec<String>> {
    let gates = record.steps().of(&run.report.id)?.into_iter().filter(|step| step.kind == StepKind::Gate);
    let results = gates.map(|step| step.body()).collect::<Result<Vec<GateResult>>>()?;
    Ok(results.into_iter().flat_map(|result| result.checks).map(|check| check.name).collect())
}

/// The line of a check's output that best says what went wrong.
pub fn telling_line(output: &str) -> String {
    let is_said = |line: &&str| judge::ruling(line).is_none();
    results::cause(&Vec::from_iter(output.lines().filter(is_said)).join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_line_is_the_error_and_not_its_summary() {
        for (output, line) in [
            ("Traceback:\n  assert add(2, 3) == 5\nAssertionError: sum\n[the command exited 1]", "AssertionError: sum"),
            ("==== FAILURES ====\n>   assert add(2, 3) == 5\nE   assert -1 == 5\n1 failed", "assert -1 == 5"),
            ("==== FAILURES ====\nFAILED test_add.py::test_sum\n1 failed", "FAILED test_add.py::test_sum"),
            ("test sum ... FAILED\nfailures:\nerror: test failed, to rerun pass `--lib`", "test sum ... FAILED"),
            ("ok 1 - reports an error\nnot ok 2 - sums\n# fail 1", "not ok 2 - sums"),
            ("wrong rows\n[the command exited 1]", "wrong rows"),
            ("It names no source.\nVerdict: UNSURE", "It names no source."),
        ] {
            assert_eq!(telling_line(output), line);
        }
    }
}
