//! Runs: what each started from, and how it ended.

use std::fmt;
use std::path::PathBuf;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Record, Step, entries, json_column, json_text, only, steps, to_json, word, word_column, words};
use crate::agent::Usage;
use crate::memory::View;
use crate::time::Moment;
use pipe_host::files::{Hash, Patch};
use pipe_host::git::Base;
use pipe_host::{Error, Result};

pub(super) const UNFINISHED: &str = "status IN ('running', 'interrupted', 'waiting') AND +kind = 'real' ORDER BY seq";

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
        formatter.pad(&word(self))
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
    /// A study, as a run of the outer loop's own harness.
    Study,
}

/// The job or run that started a run, and the run's name among that one's runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub id: String,
    pub name: String,
}

/// All that a run started from. The hashes name contents of the record.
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
    /// Whether `--apply` put the artifact in the user's tree; `None` where it was not tried.
    pub applied: Option<bool>,
    /// The commit that it started from; `None` outside git.
    #[serde(default)]
    pub base: Option<String>,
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

    /// Why its artifact should not reach the user's files, if there is a reason.
    pub fn objection_to_applying(&self) -> Option<String> {
        let Report { id, status, .. } = &self.report;
        match (self.kind, &self.parent) {
            _ if *status != Status::Verified => Some(format!("run {id} is {status}, not verified")),
            (Kind::Replay, _) => Some(format!("run {id} is a replay, and no person was asked in it")),
            (Kind::Child, Some(parent)) => {
                Some(format!("run {id} is only a pipe of run {}, whose gates judge the whole", parent.id))
            }
            _ => None,
        }
    }
}

/// False unless the run is still as it was read, and no process has it.
fn claim(db: &Connection, run: &StoredRun, owner: &str) -> rusqlite::Result<bool> {
    let sql = "UPDATE runs SET owner = ?1, status = 'running'
               WHERE id = ?2 AND owner = ?3 AND (status = ?4 OR (status = 'running' AND ?4 = 'interrupted'))";
    let Report { id, status, .. } = &run.report;
    if *status == Status::Running || db.prepare_cached(sql)?.execute([owner, id, &run.owner, &word(status)])? == 0 {
        return Ok(false);
    }
    db.prepare_cached("DELETE FROM stops WHERE id = ?")?.execute([id]).map(|_| true)
}

fn update(db: &Connection, run: &StoredRun) -> rusqlite::Result<()> {
    let sql = "UPDATE runs SET status = ?, ended_ms = ?, artifact = ?, report = ? WHERE id = ?";
    let (ended, artifact, report) =
        (run.ended.map(|ended| ended.0), json_text(&run.artifact)?, json_text(&run.report)?);
    db.prepare_cached(sql)?.execute(params![word(run.report.status), ended, artifact, report, run.report.id]).map(drop)
}

impl Record {
    /// Records a run as running in this process.
    pub fn start_run(&self, run: &StoredRun) -> Result<()> {
        self.index_runs_beyond(words::BACKLOG)?;
        let sql = "INSERT INTO runs (id, kind, parent, name, owner, status, started_ms, terms, report)
                   VALUES (?, ?, ?, ?, ?, 'running', ?, ?, ?)";
        let (parent, name) = run.parent.as_ref().map(|parent| (&parent.id, &parent.name)).unzip();
        let (inputs, report) = (to_json(&run.inputs)?, to_json(&run.report)?);
        let values = params![run.report.id, word(run.kind), parent, name, self.owner()?, run.started.0, inputs, report];
        self.execute(sql, values).map(drop)
    }

    /// Takes over a run that no process has.
    pub fn claim_run(&self, run: &StoredRun) -> Result<()> {
        let owner = self.owner()?;
        let claimed = self.write(|db| claim(db, run, owner))?;
        claimed
            .then_some(())
            .ok_or_else(|| Error::input(format!("run {} is running in another process", run.report.id)))
    }

    /// Gives `holder`, which is `run` or a sub-pipe of it, the `decision` that it waits for. With that `run` counts as
    /// interrupted, so that it is resumed though this process may not get to it. False where someone else came first.
    pub fn add_decision(&self, run: &StoredRun, holder: &str, decision: &Step) -> Result<bool> {
        let owner = self.owner()?;
        self.write(|db| {
            let is_decided = "SELECT 1 FROM steps WHERE run = ? AND key = ?";
            let is_open = !db.prepare_cached(is_decided)?.exists([holder, &decision.key])?;
            if !is_open || !claim(db, run, owner)? {
                return Ok(false);
            }
            db.execute("UPDATE runs SET status = 'interrupted' WHERE id = ?", [&run.report.id])?;
            steps::insert(db, holder, decision)
        })
    }

    /// Stores how a run ended, or where it paused.
    pub fn end_run(&self, run: &StoredRun) -> Result<()> {
        self.write(|db| update(db, run))
    }

    /// Stores a change to a run's report, and the entry that accounts for it, as one.
    pub fn amend_run(&self, run: &StoredRun, topic: &str, body: &impl Serialize) -> Result<()> {
        self.write(|db| update(db, run).and_then(|()| entries::insert(db, topic, &run.report.id, Moment::now(), body)))
    }

    /// The run that an id, a prefix of one or `last` names.
    pub fn run(&self, name: &str) -> Result<StoredRun> {
        self.find_run(name)?.ok_or_else(|| match name {
            "last" => Error::input("nothing has run here yet: start with `pipe run SIGNAL`"),
            _ => Error::input(format!("there is no run `{name}` here: `pipe runs` lists them")),
        })
    }

    pub fn find_run(&self, name: &str) -> Result<Option<StoredRun>> {
        match name {
            "" => Ok(None),
            "last" => Ok(self.runs(Kind::Real, 1)?.pop()),
            _ => only("run", name, self.select_runs("id >= ?1 AND id < ?1 || 'g' LIMIT 2", [name.to_lowercase()])?),
        }
    }

    /// Newest first.
    pub fn runs(&self, kind: Kind, limit: u32) -> Result<Vec<StoredRun>> {
        self.select_runs("kind = ? ORDER BY seq DESC LIMIT ?", params![word(kind), limit])
    }

    /// The runs that a job or a run started, oldest first.
    pub fn children(&self, parent: &str) -> Result<Vec<StoredRun>> {
        self.select_runs("parent = ? ORDER BY seq", [parent])
    }

    pub fn child(&self, parent: &Parent) -> Result<Option<StoredRun>> {
        Ok(self.select_runs("parent = ? AND name = ?", [&parent.id, &parent.name])?.pop())
    }

    /// The real runs that are running, interrupted or waiting, oldest first.
    pub fn unfinished_runs(&self) -> Result<Vec<StoredRun>> {
        self.select_runs(UNFINISHED, [])
    }

    /// The runs that meet `condition`, which is SQL over the table `runs` and never holds a user's text.
    pub fn select_runs(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<StoredRun>> {
        let mut runs = self.rows(&format!("SELECT * FROM runs WHERE {condition}"), values, |row| {
            let (parent, name): (Option<String>, Option<String>) = (row.get("parent")?, row.get("name")?);
            Ok(StoredRun {
                kind: word_column(row, "kind")?,
                parent: parent.zip(name).map(|(id, name)| Parent { id, name }),
                started: Moment(row.get("started_ms")?),
                ended: row.get::<_, Option<i64>>("ended_ms")?.map(Moment),
                inputs: json_column(row, "terms")?,
                artifact: json_column(row, "artifact")?,
                report: Report { status: word_column(row, "status")?, ..json_column(row, "report")? },
                owner: row.get("owner")?,
            })
        })?;
        for run in runs.iter_mut().filter(|run| run.report.status == Status::Running) {
            let totals = self.totals(&run.report.id)?;
            (run.report.attempts, run.report.usage, run.report.reason) = (totals.attempts, totals.usage, None);
            if !self.is_alive(&run.owner) {
                run.report.status = Status::Interrupted;
            }
        }
        Ok(runs)
    }
}
