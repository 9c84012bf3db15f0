//! Steering a run from outside: stopping it, and answering it when it waits for a person.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use super::steps::Hold;
use super::{Outcome, Runner};
use crate::gate::Decision;
use crate::record::{Job, JobState, Kind, Record, Status, Step, StepKind, StoredRun};
use crate::time::{Moment, Spent};
use pipe_host::cancel::Cancel;
use pipe_host::{Error, Halt, Result, lock};

const POLL: Duration = Duration::from_millis(100);
/// How long `stop` waits for the process that has the work.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
const STOPPED: &str = "stopped by `pipe stop`";

/// The runs and jobs of this process that `pipe stop` can end.
pub struct Watchlist {
    tokens: Mutex<HashMap<String, Cancel>>,
    polling: Once,
}

impl Default for Watchlist {
    fn default() -> Self {
        Self { tokens: Mutex::default(), polling: Once::new() }
    }
}

/// While it is held, `pipe stop` ends a token.
pub struct Watch {
    runner: Runner,
    id: String,
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.runner.0.watchlist.tokens).remove(&self.id);
    }
}

/// A decision that a run, or one of its sub-pipes, is waiting for.
#[derive(Debug, Clone)]
pub struct Pending {
    /// The run that holds it.
    pub run: String,
    pub since: Moment,
    pub hold: Hold,
}

impl Runner {
    /// Lets `pipe stop` end `cancel` by the id of a run or a job.
    pub fn watch(&self, id: &str, cancel: &Cancel) -> Watch {
        lock(&self.0.watchlist.tokens).insert(id.to_owned(), cancel.clone());
        let shared = Arc::downgrade(&self.0);
        self.0.watchlist.polling.call_once(|| {
            std::thread::spawn(move || {
                while let Some(runner) = (std::thread::sleep(POLL), shared.upgrade()).1.map(Runner) {
                    // A record that cannot be read now is tried again in a moment.
                    for id in runner.record().stop_requests().unwrap_or_default() {
                        lock(&runner.0.watchlist.tokens)
                            .get(&id)
                            .inspect(|cancel| cancel.end(Halt::Stopped(STOPPED.into())));
                    }
                }
            });
        });
        Watch { runner: self.clone(), id: id.to_owned() }
    }

    /// Records a person's decision on exactly what `pending` shows, and goes on with the run.
    pub fn decide(&self, run: &StoredRun, pending: &Pending, decision: &Decision) -> Result<Outcome> {
        let run = self.record().root_of(run.clone())?;
        self.record().require_secrets(run.inputs.task)?;
        let mut step = Step::new(StepKind::Decision, &pending.hold.decision_key(), decision)?;
        step.spent = Spent { work_s: 0.0, wait_s: step.ended.seconds_since(pending.since) };
        self.load_harness(run.inputs.harness)?.secrets().redact_json(&mut step.body);
        let id = &run.report.id;
        if run.report.status.is_final() || !self.record().add_decision(&run, &pending.run, &step)? {
            return Err(Error::input(format!(
                "run {id} has been decided on or taken up meanwhile: see `pipe show {id}`"
            )));
        }
        self.resume(self.record().run(id)?)
    }
}

impl Record {
    /// What a run is waiting for, if anything.
    pub fn pending(&self, run: &StoredRun) -> Result<Option<Pending>> {
        if run.report.status != Status::Waiting {
            return Ok(None);
        }
        let steps = self.steps(&run.report.id)?;
        if let Some(step) = steps.iter().rfind(|step| step.kind == StepKind::Hold) {
            let hold: Hold = step.body()?;
            if steps.iter().all(|step| step.key != hold.decision_key()) {
                return Ok(Some(Pending { run: run.report.id.clone(), since: step.ended, hold }));
            }
        }
        self.children(&run.report.id)?.iter().find_map(|child| self.pending(child).transpose()).transpose()
    }

    /// The run that a sub-pipe is a part of. Any other run is its own.
    pub fn root_of(&self, run: StoredRun) -> Result<StoredRun> {
        match &run.parent {
            Some(parent) if run.kind == Kind::Child => self.root_of(self.run(&parent.id)?),
            _ => Ok(run),
        }
    }

    /// Ends a run for good, and gives it as it then stands.
    pub fn stop_run(&self, id: &str) -> Result<StoredRun> {
        self.stop_running(id, || Ok(self.run(id)?.report.status == Status::Running))?;
        self.give_up(self.run(id)?, STOPPED)
    }

    /// Ends a run that waits or was interrupted, and its sub-pipes. Any other is left as it is.
    pub(super) fn give_up(&self, mut run: StoredRun, reason: &str) -> Result<StoredRun> {
        if matches!(run.report.status, Status::Waiting | Status::Interrupted) {
            self.claim_run(&run)?;
            (run.report.status, run.report.reason, run.ended) =
                (Status::Stopped, Some(reason.into()), Some(Moment::now()));
            self.end_run(&run)?;
            self.children(&run.report.id)?.into_iter().try_for_each(|child| self.give_up(child, reason).map(drop))?;
        }
        Ok(run)
    }

    /// Ends a job and its unfinished runs, and gives it as it then stands.
    pub fn stop_job(&self, job: &Job) -> Result<Job> {
        let now = || self.job(&job.kind, &job.id);
        self.stop_running(&job.id, || Ok(now()?.state == JobState::Running))?;
        let job = now()?;
        if job.state == JobState::Interrupted {
            self.claim_job(&job)?;
            let unfinished = self.children(&job.id)?.into_iter().filter(|run| !run.report.status.is_final());
            unfinished.into_iter().try_for_each(|run| self.stop_run(&run.report.id).map(drop))?;
            self.end_job(&job.id, JobState::Stopped, &job.result)?;
        }
        now()
    }

    fn stop_running(&self, id: &str, is_running: impl Fn() -> Result<bool>) -> Result<()> {
        if !is_running()? {
            return Ok(());
        }
        let began = Instant::now();
        self.request_stop(id)?;
        while is_running()? {
            if began.elapsed() > STOP_PATIENCE {
                return Err(Error::machine(format!(
                    "{id} has been asked to stop, but its process has not answered yet"
                )));
            }
            std::thread::sleep(POLL / 4);
        }
        self.withdraw_stop(id)
    }
}
