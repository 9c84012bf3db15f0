//! Steering a run from outside: stopping it, and answering it when it waits for a person.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use pipe_host::cancel::Cancel;
use pipe_host::{Error, Halt, Result, lock};

use super::steps::Hold;
use super::{Outcome, Runner};
use crate::gate::Decision;
use crate::record::{Record, STOPPED, Status, Step, StepKind, StoredRun};
use crate::time::{Moment, Spent};

const POLL: Duration = Duration::from_millis(100);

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

impl Watch {
    /// Lets `pipe stop` end `cancel` by the id of a run or a job.
    pub fn new(runner: &Runner, id: &str, cancel: &Cancel) -> Self {
        lock(&runner.0.watchlist.tokens).insert(id.to_owned(), cancel.clone());
        let shared = Arc::downgrade(&runner.0);
        runner.0.watchlist.polling.call_once(|| {
            std::thread::spawn(move || {
                loop {
                    std::thread::sleep(POLL);
                    let Some(runner) = shared.upgrade().map(Runner) else { return };
                    // A record that cannot be read now is tried again in a moment.
                    for id in runner.record().stops().requested().unwrap_or_default() {
                        lock(&runner.0.watchlist.tokens)
                            .get(&id)
                            .inspect(|cancel| cancel.end(Halt::Stopped(STOPPED.into())));
                    }
                }
            });
        });
        Self { runner: runner.clone(), id: id.to_owned() }
    }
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

impl Pending {
    /// What a run is waiting for, if anything.
    pub fn of(record: &Record, run: &StoredRun) -> Result<Option<Self>> {
        if run.report.status != Status::Waiting {
            return Ok(None);
        }
        let steps = record.steps().of(&run.report.id)?;
        if let Some(step) = steps.iter().rfind(|step| step.kind == StepKind::Hold) {
            let hold: Hold = step.body()?;
            if steps.iter().all(|step| step.key != hold.decision_key()) {
                return Ok(Some(Self { run: run.report.id.clone(), since: step.ended, hold }));
            }
        }
        record.runs().children(&run.report.id)?.iter().find_map(|child| Self::of(record, child).transpose()).transpose()
    }

    /// Records a person's decision on exactly what it shows, and goes on with the run.
    pub fn decide(&self, runner: &Runner, run: &StoredRun, decision: &Decision) -> Result<Outcome> {
        let run = runner.record().runs().root_of(run.clone())?;
        runner.record().sealed().require_secrets(run.inputs.task)?;
        // An answer rejects nothing, however it was given.
        let decision = Decision { approved: decision.approved || self.hold.is_question, ..decision.clone() };
        let mut step = Step::new(StepKind::Decision, &self.hold.decision_key(), &decision)?;
        step.spent = Spent { work_s: 0.0, wait_s: step.ended.seconds_since(self.since) };
        runner.load_harness(run.inputs.harness)?.secrets().redact_json(&mut step.body);
        let id = &run.report.id;
        if run.report.status.is_final() || !runner.record().runs().add_decision(&run, &self.run, &step)? {
            return Err(Error::input(format!(
                "run {id} has been decided on or taken up meanwhile: see `pipe show {id}`"
            )));
        }
        runner.resume(runner.record().runs().get(id)?)
    }
}
