//! The worker's side: from an assignment to a receipt.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pipe_host::cancel::{Cancel, PATIENCE};
use pipe_host::files::Hash;
use pipe_host::{Error, Result, lock};

use super::assignment::Assignment;
use super::bundle::{Receipt, RunBundle};
use super::exchange;
use super::scratch::{ScratchProject, Worker};
use crate::agent::Usage;
use crate::record::{Report, Status, StoredRun};
use crate::run::{Outcome, RunRequest};

/// One worker's work on one assignment.
pub struct WorkerSession {
    worker: Arc<Worker>,
    project: Arc<ScratchProject>,
    ids: Vec<String>,
    closed: Vec<PathBuf>,
    abandoned: Usage,
    began: Instant,
    /// How many steps the last checkpoint had.
    saved: Mutex<i64>,
}

impl WorkerSession {
    /// Fetches all that the runs need. `checkpoint` is the last that was heard of an earlier try, on any worker.
    pub fn open(worker: &Arc<Worker>, assignment: Hash, checkpoint: Option<Hash>, cancel: &Cancel) -> Result<Self> {
        let Assignment { mut bundle, setting, bare_folders, closed, memory } =
            exchange::read(&*worker.store, assignment)?;
        let (project, mut abandoned) = (worker.project_for(&setting)?, Usage::default());
        match checkpoint.map(|checkpoint| project.exchange.get::<Receipt>(checkpoint)).transpose()? {
            Some(earlier) if bundle.runs.len() == 1 => bundle = earlier.bundle,
            // Both sides of a pair run on one worker, so a pair starts over.
            Some(earlier) => {
                [earlier.abandoned, earlier.bundle.usage()].into_iter().for_each(|spent| abandoned += spent)
            }
            None => {}
        }
        let record = project.runner.record();
        project.make_folders(&bare_folders)?;
        project.exchange.fetch_memory(&memory, record)?;
        bundle.fetch(record, &project.exchange, project.spare.as_ref())?;
        let ids: Vec<String> = bundle.runs.iter().map(|run| run.report.id.clone()).collect();
        let first = ids.first().ok_or_else(|| Error::input("the assignment has no run"))?;
        // An earlier try that the server has given up on may still be ending here.
        while !lock(&worker.busy).insert(first.clone()) {
            cancel.sleep(PATIENCE).map_err(|halt| Error::machine(halt.to_string()))?;
        }
        let closed = closed.into_iter().chain(worker.closed.iter().cloned()).collect();
        let (began, saved) = (Instant::now(), Mutex::default());
        let session = Self { worker: worker.clone(), project: project.clone(), ids, closed, abandoned, began, saved };
        session.forget()?;
        for packed in &bundle.runs {
            let mut run = packed.unpack(record)?;
            // Until a command has run, only this machine's sandbox counts.
            run.report.sandboxed |= packed.steps.is_empty();
            record.runs().end(&run)?;
        }
        Ok(session)
    }

    pub fn runs(&self) -> Result<Vec<StoredRun>> {
        self.ids.iter().map(|id| self.project.runner.record().runs().get(id)).collect()
    }

    /// Takes the runs as far as they go, tells of each as it ends, and gives the receipt.
    pub fn work(&self, cancel: &Cancel, tell: &dyn Fn(&Report)) -> Result<Hash> {
        let runner = &self.project.runner;
        for run in self.runs()?.iter().take_while(|_| cancel.check().is_ok()) {
            let mut request = RunRequest { cancel: Some(cancel.clone()), ..runner.request_of(run)? };
            request.closed.extend(self.closed.iter().cloned());
            runner.validate(&request.harness, [])?;
            let mut outcome = runner.run(request.clone())?;
            if self.ids.len() > 1 && is_worth_a_retry(&outcome) {
                outcome = runner.run(request)?;
            }
            tell(&outcome.report);
            if outcome.fatal {
                return self.receipt(true);
            }
        }
        self.receipt(false)
    }

    /// A receipt for the work so far, where a step has ended since the last. It can be called during [`Self::work`].
    pub fn checkpoint(&self) -> Result<Option<Hash>> {
        let mut steps = 0;
        for id in &self.ids {
            steps += self.project.runner.record().steps().totals(id)?.steps;
        }
        let mut saved = lock(&self.saved);
        (*saved != steps).then(|| self.receipt(false).inspect(|_| *saved = steps)).transpose()
    }

    fn receipt(&self, fatal: bool) -> Result<Hash> {
        let (ScratchProject { runner, exchange, warnings, .. }, took_s) =
            (&*self.project, self.began.elapsed().as_secs_f64());
        let bundle = RunBundle::send(&self.ids, runner.record(), exchange, &[])?;
        let (worker, warnings) = (self.worker.name.clone(), lock(&warnings.0).iter().cloned().collect());
        exchange.put(&Receipt { worker, bundle, fatal, abandoned: self.abandoned, took_s, warnings })
    }

    /// The steps of two tries must never mix: a gate of one would vouch for the patch of the other.
    fn forget(&self) -> Result<()> {
        self.project.runner.record().runs().delete(&self.ids)
    }
}

impl Drop for WorkerSession {
    fn drop(&mut self) {
        // What stays is forgotten before the next try, or goes with the record.
        let _ = self.forget();
        lock(&self.worker.busy).remove(&self.ids[0]);
    }
}

fn is_worth_a_retry(outcome: &Outcome) -> bool {
    outcome.report.status == Status::Error && !outcome.fatal
}
