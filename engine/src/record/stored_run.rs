//! A run as it is stored: what it started from, and how it ended.

use std::fmt;
use std::path::{Path, PathBuf};

use pipe_host::files::{Hash, Patch};
use pipe_host::git::Base;
use serde::{Deserialize, Serialize};

use super::{View, variant_name};
use crate::agent::Usage;
use crate::time::Moment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Verified,
    Skipped,
    Rejected,
    Stopped,
    Error,
    Waiting,
    Unverified,
    Interrupted,
    Running,
}

impl Status {
    /// Whether nothing more can come of the run.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Verified | Self::Skipped | Self::Rejected | Self::Stopped | Self::Unverified)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&variant_name(self))
    }
}

/// Why a run was made. Only a real run is listed, or teaches the blocks anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Real,
    /// A sub-pipe of another run.
    Child,
    Trial,
    /// From the Seed. Its answer stage is called `rebuild`, and its workspace shares no cache.
    Rebuild,
    Replay,
    /// A call of the agent that proposes edits to a study's texts.
    Proposal,
    /// A study, as a run of the outer loop's own harness.
    Study,
}

/// The job or run that started a run, and the run's name among that one's runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub id: String,
    pub name: String,
}

/// All that a run started from. The hashes name blobs of the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunInputs {
    /// A sealed `Frozen` harness.
    pub harness: Hash,
    /// The harness whose G2 has the last word on a trial.
    pub yardstick: Option<Hash>,
    /// A sealed `Task`.
    pub task: Hash,
    /// The `Tree` of the project's files, or of the task's `base`.
    pub source: Hash,
    #[serde(default)]
    pub base: Option<Base>,
    /// From `source` to the files that the agent started with.
    pub overlay: Patch,
    /// The harness's `workspace.from`, from the project's folder: where the artifact applies.
    pub from: Option<PathBuf>,
    /// More paths that commands cannot read, from the project's folder.
    pub closed: Vec<PathBuf>,
    pub seed: u32,
    pub memory: View,
    /// Where `memory` is live: that state as it stood when the run began, for replays.
    #[serde(default)]
    pub memory_then: Option<View>,
    /// Whether a person can be asked.
    pub attended: bool,
    /// Whether a verified artifact is applied at once.
    pub apply: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Draft>,
}

/// An earlier run's work, which a person has sent back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// That run's id.
    pub of: String,
    /// Its artifact, from the files that this run starts with.
    pub patch: Patch,
    /// The part of it that conflicts with those files, as a unified diff.
    pub conflicts: String,
    /// What people have asked for, the latest last.
    pub requests: Vec<String>,
}

/// A run as it is reported. What was not measured is `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub id: String,
    pub task: Option<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub attempts: u32,
    pub blocks: Vec<String>,
    pub failed_before: Option<bool>,
    /// The tests, or else the criteria, that fail without the change and pass with it.
    #[serde(default)]
    pub fixed: Vec<String>,
    /// What shows that the artifact is right, in a sentence.
    #[serde(default)]
    pub evidence: Option<String>,
    /// The working time of each stage that was reached, whatever its end.
    pub ttq_s: Option<f64>,
    pub tta_s: Option<f64>,
    pub ttu_s: Option<f64>,
    pub wait_s: Option<f64>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The account that its agent used, where that is known.
    #[serde(default)]
    pub login: Option<String>,
    /// Whether an agent ran under a subscription, whose dollars are not billed.
    #[serde(default)]
    pub cost_estimated: bool,
    pub changed: Vec<String>,
    pub discarded: Vec<String>,
    /// On new files that the artifact leaves out, and on converted line ends.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub output: Option<String>,
    /// The signal's start, on one line.
    pub title: String,
    pub started: String,
    pub sandboxed: bool,
    /// What the sandbox refused its commands, each with the key that allows it.
    #[serde(default)]
    pub refused: Vec<String>,
    /// Whether `--apply` put the artifact in the user's files; `None` where it was not tried.
    pub applied: Option<bool>,
    /// The commit that it started from; `None` outside git.
    #[serde(default)]
    pub base: Option<String>,
    #[serde(default)]
    pub branch: Option<String>,
    /// Its address.
    #[serde(default)]
    pub pull_request: Option<String>,
    /// Why it did not get the branch or the pull request that was asked for.
    #[serde(default)]
    pub undelivered: Option<String>,
    /// The run that it went on from, after a reply.
    #[serde(default)]
    pub replaces: Option<String>,
    /// What the agent asks, while the run waits for the answer.
    #[serde(default)]
    pub question: Option<String>,
}

impl Report {
    /// Whether its gates ran and passed, and showed nothing.
    pub fn lacks_evidence(&self) -> bool {
        self.status == Status::Unverified && self.failed_before.is_some()
    }

    /// TTQ and TTA together.
    pub fn work_s(&self) -> f64 {
        self.ttq_s.unwrap_or(0.0) + self.tta_s.unwrap_or(0.0)
    }
}

#[derive(Debug, Clone)]
pub struct StoredRun {
    pub kind: Kind,
    pub parent: Option<Parent>,
    pub started: Moment,
    pub ended: Option<Moment>,
    pub inputs: RunInputs,
    /// The last attempt's, verified or not.
    pub artifact: Patch,
    pub report: Report,
    pub(crate) owner: String,
}

impl StoredRun {
    /// A run that no process has yet, with no parent and no artifact.
    pub fn new(kind: Kind, started: Moment, inputs: RunInputs, report: Report) -> Self {
        let (artifact, owner) = Default::default();
        Self { kind, parent: None, started, ended: None, inputs, artifact, report, owner }
    }

    /// The folder that its artifact applies to. `project` is the harness's.
    pub fn target(&self, project: &Path) -> PathBuf {
        project.join(self.inputs.from.as_deref().unwrap_or(Path::new(".")))
    }

    /// Why its artifact should not reach the user's files, if there is a reason.
    pub fn objection_to_applying(&self) -> Option<String> {
        let Report { id, status, .. } = &self.report;
        match (self.kind, &self.parent) {
            (Kind::Study, _) => Some(format!("{id} is a study, which `pipe promote` puts in effect")),
            _ if *status != Status::Verified => Some(format!("run {id} is {status}, not verified")),
            (Kind::Replay, _) => Some(format!("run {id} is a replay, and no person was asked in it")),
            (Kind::Child, Some(parent)) => {
                Some(format!("run {id} is only a pipe of run {}, whose gates judge the whole", parent.id))
            }
            _ => None,
        }
    }
}
