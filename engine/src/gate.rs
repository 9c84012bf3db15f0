//! Gates, and what their checks add up to.

use std::fmt;

use pipe_host::files::{Hash, Patch};
use pipe_host::process::Exit;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    /// Is the signal worth spending on?
    Admit,
    /// Is the question testable and relevant?
    G1,
    /// Is the artifact grounded and sound?
    G2,
    /// A task's hidden check, and a trial's yardstick. What it prints must never reach an agent.
    Final,
    /// Did understanding happen?
    G3,
}

impl fmt::Display for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Admit => "admission",
            Self::G1 => "G1",
            Self::G2 => "G2",
            Self::Final => "the final check",
            Self::G3 => "G3",
        })
    }
}

/// What is before a gate.
#[derive(Debug, Clone, Copy)]
pub struct Review<'a> {
    pub gate: Gate,
    pub attempt: u32,
    pub question: &'a str,
    /// The signal, the question, the agent's reply or the person's explanation.
    pub text: &'a str,
    pub patch: &'a Patch,
}

impl Review<'_> {
    /// Tells this review's steps from those of the run's other reviews.
    pub(crate) fn name(&self) -> String {
        format!("{:?}.{}", self.gate, self.attempt).to_lowercase()
    }
}

/// The result of one criterion, or of one check by a block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    /// Its head and tail, where it is long.
    pub output: String,
    /// How its command ended, where it ran one in this process.
    #[serde(skip)]
    pub exit: Option<Exit>,
    /// No program could tell. It has not passed, but a person may overrule it.
    pub unsure: bool,
    /// Its passing is evidence.
    pub verifies: bool,
    /// Up to two mebibytes of a long output, in the record.
    pub log: Option<Hash>,
    /// Why it failed, in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What its pass shows or, where it does not verify, why that is too little.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shows: Option<String>,
    /// The tests, or else its own name, that fail without the change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<String>,
    /// It failed without the artifact's changes to these paths, which are taken for checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<ChangedChecks>,
}

/// An artifact has rewritten or removed checks that were green. That is a change of behaviour or cheating, and only a
/// person can tell which.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedChecks {
    pub paths: Vec<String>,
    /// Its source fails the checks as they stood.
    pub breaks_old_tests: bool,
}

impl Check {
    /// `outcome` holds what there is to say, either way.
    pub fn new(name: impl Into<String>, outcome: Result<String, String>) -> Self {
        let passed = outcome.is_ok();
        let (Ok(output) | Err(output)) = outcome;
        Self { name: name.into(), passed, output, ..Self::default() }
    }

    /// Why it failed, in one line.
    pub fn cause(&self) -> &str {
        self.cause.as_deref().unwrap_or_else(|| last_words(&self.output))
    }
}

/// Whether a line of a check's output is the engine's remark on it, which stands in brackets.
pub fn is_remark(line: &str) -> bool {
    line.starts_with('[') && line.ends_with(']')
}

/// The last line that a check printed itself, or else the engine's first remark on it.
pub fn last_words(output: &str) -> &str {
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    lines().rfind(|line| !is_remark(line)).or_else(|| lines().next()).unwrap_or_default()
}

/// A person's word at a gate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub reason: Option<String>,
    /// Who gave it.
    pub by: String,
}

impl Decision {
    /// An approval, unless there is an `objection`.
    pub fn by_this_user(objection: Option<String>) -> Self {
        Self { approved: objection.is_none(), reason: objection, by: pipe_host::user_name() }
    }
}

/// Proof that there is evidence for an artifact. Only [`evaluate`] makes one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verified(());

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GateOutcome {
    /// With no proof where no check or person gave evidence.
    Open(Option<Verified>),
    Shut(Objection),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Objection {
    /// One line, for a run's `reason`.
    pub summary: String,
    /// All of it, for the next attempt.
    pub feedback: String,
    /// What the first failed check, the person or the agent said, without the engine's words around it.
    pub output: String,
}

/// Whether nothing has failed but for judges that were unsure.
pub fn is_undecided_at_worst(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.passed || check.unsure)
}

pub fn evaluate(gate: Gate, checks: &[Check], decision: Option<&Decision>) -> GateOutcome {
    let approved = decision.is_some_and(|decision| decision.approved);
    let failed: Vec<&Check> = checks.iter().filter(|check| !(check.passed || check.unsure && approved)).collect();
    if let Some(Decision { approved: false, reason, .. }) = decision {
        let reason = reason.as_deref().unwrap_or("no reason given");
        let summary = format!("a person rejected it at {gate}: {}", pipe_host::text::headline(reason, 200));
        return GateOutcome::Shut(Objection {
            summary,
            feedback: format!("A person rejected it:\n{reason}"),
            output: reason.to_owned(),
        });
    }
    if failed.is_empty() {
        return GateOutcome::Open((approved || checks.iter().any(|check| check.verifies)).then_some(Verified(())));
    }
    let names: Vec<&str> = failed.iter().map(|check| check.name.as_str()).collect();
    let told: Vec<String> =
        failed.iter().map(|check| format!("`{}` failed:\n{}", check.name, check.output.trim_end())).collect();
    // A run's reason can be recalled for a later agent, which must learn nothing of a hidden check.
    let cause = failed.iter().find_map(|check| check.cause.as_ref()).filter(|_| gate != Gate::Final);
    let mut summary = format!("{gate} failed: {}", names.join(", "));
    summary.extend(cause.map(|cause| format!(": {cause}")));
    if let Some(path) = failed.iter().flat_map(|check| &check.left_out).find(|path| !pipe_host::files::is_test(path)) {
        summary += &format!("\n{path} was taken for a check. If it is the program under test, run with --allow {path}");
    }
    GateOutcome::Shut(Objection { summary, feedback: told.join("\n\n"), output: failed[0].output.clone() })
}

/// Why checks that have all passed are no evidence, where a command ran.
pub fn lack_of_evidence(checks: &[Check]) -> Option<&str> {
    // Of several reasons, the longest says most.
    checks.iter().filter(|check| !check.verifies).filter_map(|check| check.shows.as_deref()).max_by_key(|it| it.len())
}

/// What passed checks and an approval show, in a sentence.
pub fn evidence(checks: &[Check], is_approved: bool) -> Option<String> {
    let mut shown =
        Vec::from_iter(checks.iter().filter(|check| check.verifies).filter_map(|check| check.shows.clone()));
    shown.dedup();
    shown.extend(is_approved.then(|| "a person approved it".to_owned()));
    (!shown.is_empty()).then(|| shown.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runners_own_brackets_are_no_remark() {
        for last in ["[ERROR] CalcTest.adds:9 expected 5", "[  FAILED  ] Calc.Adds", "1 failed"] {
            assert_eq!(last_words(&format!("Building\n{last}\n\n[the command exited with code 1]")), last);
        }
        assert_eq!([last_words("[it timed out]\n[a hint]"), last_words("\n")], ["[it timed out]", ""]);
    }
}
