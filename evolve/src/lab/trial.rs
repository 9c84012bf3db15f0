//! A trial as a value, and the executor that hands it to a runner.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pipe_engine::agent::Usage;
use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::{Kind, Parent, Status};
use pipe_engine::run::{Outcome, RunRequest, Runner};
use pipe_host::cancel::Cancel;
use pipe_host::files::{Hash, Tree};
use pipe_host::{Result, lock};
use serde::{Deserialize, Serialize};

/// How many harnesses or trees an executor keeps at hand.
const KEPT: usize = 64;

/// One run of one harness on one task. The hashes name contents of the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Given again, a trial of the same name goes on where it was, or gives its result.
    pub parent: Parent,
    pub harness: Hash,
    /// The user's own harness, which has the last word.
    pub yardstick: Hash,
    pub task: Hash,
    /// The tree that it starts from.
    pub source: Hash,
    /// What no command may read, from the project's folder.
    pub closed: Vec<PathBuf>,
    pub memory: View,
    pub seed: u32,
}

/// How a trial ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    pub run: String,
    pub status: Status,
    pub reason: Option<String>,
    /// It met a failure that the next trial would meet too.
    pub fatal: bool,
    pub attempts: u32,
    pub work_s: f64,
    pub wait_s: f64,
    pub usage: Usage,
}

impl From<Outcome> for TrialResult {
    fn from(Outcome { report, fatal, .. }: Outcome) -> Self {
        Self {
            work_s: report.work_s(),
            wait_s: report.wait_s.unwrap_or(0.0),
            run: report.id,
            status: report.status,
            reason: report.reason,
            fatal,
            attempts: report.attempts,
            usage: report.usage,
        }
    }
}

/// Runs trials somewhere. It is called from several threads.
pub trait Executor: Send + Sync {
    /// Runs them in order on one worker, so that their times compare, and gives a result for each.
    /// It leaves out those that come after one that was fatal or cut off.
    fn run(&self, trials: &[Trial], cancel: &Cancel) -> Result<Vec<TrialResult>>;
}

/// The executor that gives trials to this process's runner, which may send them on to workers.
pub struct Local {
    runner: Runner,
    harnesses: HashCache<Arc<Harness>>,
    trees: HashCache<Tree>,
}

impl Local {
    pub fn new(runner: &Runner) -> Self {
        Self { runner: runner.clone(), harnesses: HashCache(Mutex::default()), trees: HashCache(Mutex::default()) }
    }

    fn order(&self, trial: &Trial, cancel: &Cancel) -> Result<RunRequest> {
        let (runner, record) = (&self.runner, self.runner.record());
        let harness = |hash| self.harnesses.get(hash, || runner.load_harness(hash));
        Ok(RunRequest {
            kind: Kind::Trial,
            seed: trial.seed,
            parent: Some(trial.parent.clone()),
            source: Some(self.trees.get(trial.source, || Tree::load(trial.source, record))?),
            closed: trial.closed.iter().map(|path| runner.project().join(path)).collect(),
            memory: trial.memory.clone(),
            yardstick: Some(harness(trial.yardstick)?),
            attended: false,
            cancel: Some(cancel.clone()),
            ..RunRequest::new(harness(trial.harness)?, record.unseal(trial.task)?)
        })
    }
}

impl Executor for Local {
    fn run(&self, trials: &[Trial], cancel: &Cancel) -> Result<Vec<TrialResult>> {
        let orders = trials.iter().map(|trial| self.order(trial, cancel)).collect::<Result<_>>()?;
        Ok(self.runner.run_together(orders)?.into_iter().map(TrialResult::from).collect())
    }
}

/// What has lately been loaded, by hash.
struct HashCache<T>(Mutex<HashMap<Hash, T>>);

impl<T: Clone> HashCache<T> {
    fn get(&self, hash: Hash, load: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(value) = lock(&self.0).get(&hash) {
            return Ok(value.clone());
        }
        let (value, mut kept) = (load()?, lock(&self.0));
        if kept.len() >= KEPT {
            kept.clear();
        }
        kept.insert(hash, value.clone());
        Ok(value)
    }
}
