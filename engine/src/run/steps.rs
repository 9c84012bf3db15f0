//! The bodies of recorded steps. They are a stored format: a field can be added, with a default, and none removed.

use std::collections::{BTreeMap, BTreeSet};

use pipe_host::Result;
use pipe_host::files::{Blobs, Hash, Patch};
use serde::{Deserialize, Serialize};

use crate::agent::{Event, Usage};
use crate::criteria::results::TestResults;
use crate::gate::{Check, Decision, Gate};
use crate::pipe::Attempt;
use crate::record::{Step, StepKind, Topic};

/// The stored [`Baseline`]s that the runs of a job share.
pub(crate) const BASELINES: Topic<Hash> = Topic::new("baseline");

/// One call of an agent, in any stage.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentCall {
    pub stage: String,
    pub attempt: u32,
    /// Which of the candidates that ran side by side, counted from 1.
    pub candidate: Option<u32>,
    pub prompt: String,
    /// What the prompt was made of, in order.
    pub sections: Vec<Part>,
    pub events: Vec<Event>,
    pub output: String,
    /// Why it left nothing for a gate to judge.
    pub failure: Option<String>,
    /// What it asks a person, in place of an artifact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// It was ended from outside, and is made again if the run is resumed.
    pub cut_off: bool,
    #[serde(flatten)]
    pub usage: Usage,
    /// It was made under a subscription, so its dollars were not billed.
    pub cost_estimated: bool,
    /// From the starting files, so earlier attempts' changes are in it.
    pub patch: Patch,
    pub discarded: Vec<String>,
    /// On new files that the patch leaves out, and on converted line ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub notes: BTreeMap<String, String>,
}

/// A stretch of a prompt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// `None` for what the engine adds: the task, the protected paths and the feedback.
    pub block: Option<String>,
    pub title: String,
    /// Where it lies in the prompt, in bytes.
    pub start: usize,
    pub end: usize,
    /// An estimate.
    pub tokens: usize,
    pub sources: Vec<String>,
}

impl Part {
    /// A part goes by its title, and by its block's name.
    pub fn is_named(&self, name: &str) -> bool {
        self.block.iter().chain([&self.title]).any(|own| own.to_lowercase() == name.to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: Gate,
    pub attempt: u32,
    pub candidate: Option<u32>,
    pub checks: Vec<Check>,
}

/// What G2's commands did on the starting files.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub checks: Vec<Check>,
    /// By the hash of the command.
    pub scores: BTreeMap<String, f64>,
    /// By the hash of the command.
    pub results: BTreeMap<String, TestResults>,
    /// The checks that failed only for want of any test.
    pub untested: BTreeSet<String>,
}

impl Baseline {
    /// Whether it has no failure that a change could mend.
    pub fn is_green(&self) -> bool {
        self.checks.iter().all(|check| check.passed || self.untested.contains(&check.name))
    }
}

/// The candidate that a run went on with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Race {
    pub candidate: u32,
    #[serde(rename = "tried")]
    pub attempt: Attempt,
    pub notes: BTreeMap<String, String>,
}

/// What a person is asked to decide on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold {
    pub gate: Gate,
    pub attempt: u32,
    pub reason: String,
    pub text: String,
    pub patch: Patch,
    pub checks: Vec<Check>,
    /// `text` is the agent's question, and the decision's reason is the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_question: bool,
    /// No attempt is left, so a rejection ends the run.
    #[serde(default)]
    pub is_last: bool,
}

impl Hold {
    /// Names exactly what is shown, so that an approval cannot land on anything else.
    pub fn fingerprint(&self) -> String {
        Hash::of_json(&(self.gate, self.attempt, &self.text, &self.patch)).short()
    }

    /// The patch in two parts: the changed checks that the run waits on, and the rest.
    pub fn patches(&self) -> [Patch; 2] {
        let first =
            Vec::from_iter(self.checks.iter().flat_map(|check| &check.changed).flat_map(|changed| &changed.paths));
        let (checks, rest) = self.patch.0.clone().into_iter().partition(|(path, _)| first.contains(&&path.to_string()));
        [Patch(checks), Patch(rest)]
    }

    pub fn diff(&self, blobs: &dyn Blobs) -> Result<Vec<u8>> {
        let [checks, rest] = self.patches().map(|patch| pipe_host::files::diff(&patch, blobs));
        Ok([checks?, rest?].concat())
    }

    pub(super) fn decision_key(&self) -> String {
        format!("decision.{}", self.fingerprint())
    }
}

/// A run's agent calls in order, each with the checks that judged it.
pub fn calls(steps: &[Step]) -> Result<Vec<(AgentCall, Vec<Check>)>> {
    let mut calls: Vec<(AgentCall, Vec<Check>, Option<Gate>)> = Vec::new();
    for step in steps {
        match step.kind {
            StepKind::Call => {
                let call: AgentCall = step.body()?;
                let gate = if step.attempt.is_some() {
                    Some(Gate::G2)
                } else {
                    (call.stage == "question").then_some(Gate::G1)
                };
                calls.push((call, Vec::new(), gate));
            }
            StepKind::Gate => {
                let result: GateResult = step.body()?;
                let judged = calls.iter_mut().rfind(|(call, _, gate)| {
                    (*gate, call.attempt, call.candidate) == (Some(result.gate), result.attempt, result.candidate)
                });
                if let Some((_, checks, _)) = judged {
                    *checks = result.checks;
                }
            }
            _ => {}
        }
    }
    Ok(calls.into_iter().map(|(call, checks, _)| (call, checks)).collect())
}

/// What the latest answer has changed, even if it was cut off. Candidates that have lost a race do not count.
pub fn latest_patch(steps: &[Step]) -> Result<Option<Patch>> {
    let since_race = steps.iter().rev().take_while(|step| step.kind != StepKind::Race);
    let answers = since_race.filter(|step| step.kind == StepKind::Call && step.attempt.is_some());
    let mut patches = answers.map(|step| step.body().map(|call: AgentCall| call.patch));
    patches.find(|patch| !patch.as_ref().is_ok_and(Patch::is_empty)).transpose()
}

/// A run's gate results, in order.
pub fn gates(steps: &[Step]) -> Result<Vec<GateResult>> {
    steps.iter().filter(|step| step.kind == StepKind::Gate).map(Step::body).collect()
}

/// What people decided in a run, in order, each with what it was about.
pub fn decisions(steps: &[Step]) -> Result<Vec<(Hold, Decision)>> {
    let (mut held, mut decided) = (None, Vec::new());
    for step in steps {
        match step.kind {
            StepKind::Hold => held = Some(step.body()?),
            StepKind::Decision => decided.extend(held.take().zip(Some(step.body()?))),
            _ => {}
        }
    }
    Ok(decided)
}
