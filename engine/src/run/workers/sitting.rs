//! The worker's side: from an assignment to a receipt.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::assignment::Assignment;
use super::desk::{Desk, Desks};
use super::exchange;
use super::parcel::{Parcel, Receipt};
use crate::agent::Usage;
use crate::record::{Report, Status, StoredRun};
use crate::run::{Outcome, RunRequest};
use pipe_host::cancel::{Cancel, PATIENCE};
use pipe_host::files::Hash;
use pipe_host::{Error, Result, lock};

/// One worker's turn at one assignment.
pub struct Sitting {
    desks: Arc<Desks>,
    desk: Arc<Desk>,
    ids: Vec<String>,
    closed: Vec<PathBuf>,
    abandoned: Usage,
    began: Instant,
    /// How many steps the last checkpoint had.
    saved: Mutex<i64>,
}

impl Sitting {
    /// Fetches all that the runs need. `checkpoint` is the last that was heard of an earlier try, on any worker.
    pub fn open(desks: &Arc<Desks>, assignment: Hash, checkpoint: Option<Hash>, cancel: &Cancel) -> Result<Self> {
        let Assignment { mut parcel, setting, bare_folders, closed, memory } =
            exchange::read(&*desks.store, assignment)?;
        let (desk, mut abandoned) = (desks.desk_for(&setting)?, Usage::default());
        match checkpoint.map(|checkpoint| desk.exchange.get::<Receipt>(checkpoint)).transpose()? {
            Some(earlier) if parcel.runs.len() == 1 => parcel = earlier.parcel,
            // Both sides of a pair run on one worker, so a pair starts over.
            Some(earlier) => {
                [earlier.abandoned, earlier.parcel.usage()].into_iter().for_each(|spent| abandoned += spent)
            }
            None => {}
        }
        let record = desk.runner.record();
        desk.make_folders(&bare_folders)?;
        desk.exchange.fetch_memory(&memory, record)?;
        parcel.fetch(record, &desk.exchange, desk.spare.as_ref())?;
        let ids: Vec<String> = parcel.runs.iter().map(|run| run.report.id.clone()).collect();
        let first = ids.first().ok_or_else(|| Error::input("the assignment has no run"))?;
        // An earlier try that the server has given up on may still be ending here.
        while !lock(&desks.busy).insert(first.clone()) {
            cancel.sleep(PATIENCE).map_err(|halt| Error::machine(halt.to_string()))?;
        }
        let closed = closed.into_iter().chain(desks.closed.iter().cloned()).collect();
        let (began, saved) = (Instant::now(), Mutex::default());
        let sitting = Self { desks: desks.clone(), desk: desk.clone(), ids, closed, abandoned, began, saved };
        sitting.forget()?;
        for packed in &parcel.runs {
            let mut run = packed.unpack(record)?;
            // Until a command has run, only this machine's sandbox counts.
            run.report.sandboxed |= packed.steps.is_empty();
            record.runs().end(&run)?;
        }
        Ok(sitting)
    }

    pub fn runs(&self) -> Result<Vec<StoredRun>> {
        self.ids.iter().map(|id| self.desk.runner.record().runs().get(id)).collect()
    }

    /// Takes the runs as far as they go, tells of each as it ends, and gives the receipt.
    pub fn work(&self, cancel: &Cancel, tell: &dyn Fn(&Report)) -> Result<Hash> {
        let runner = &self.desk.runner;
        for run in self.runs()?.iter().take_while(|_| cancel.check().is_ok()) {
            let mut request = RunRequest { cancel: Some(cancel.clone()), ..runner.request_of(run)? };
            request.closed.extend(self.closed.iter().cloned());
            runner.validate(&request.harness, [])?;
            let mut outcome = runner.run(request.clone())?;
            if self.ids.len() > 1 && is_mishap(&outcome) {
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
            steps += self.desk.runner.record().steps().totals(id)?.steps;
        }
        let mut saved = lock(&self.saved);
        (*saved != steps).then(|| self.receipt(false).inspect(|_| *saved = steps)).transpose()
    }

    fn receipt(&self, fatal: bool) -> Result<Hash> {
        let (Desk { runner, exchange, warnings, .. }, took_s) = (&*self.desk, self.began.elapsed().as_secs_f64());
        let parcel = Parcel::send(&self.ids, runner.record(), exchange, &[])?;
        let (worker, warnings) = (self.desks.name.clone(), lock(&warnings.0).iter().cloned().collect());
        exchange.put(&Receipt { worker, parcel, fatal, abandoned: self.abandoned, took_s, warnings })
    }

    /// The steps of two tries must never mix: a gate of one would vouch for the patch of the other.
    fn forget(&self) -> Result<()> {
        self.desk.runner.record().runs().delete(&self.ids)
    }
}

impl Drop for Sitting {
    fn drop(&mut self) {
        // What stays is forgotten before the next try, or goes with the record.
        let _ = self.forget();
        lock(&self.desks.busy).remove(&self.ids[0]);
    }
}

fn is_mishap(outcome: &Outcome) -> bool {
    outcome.report.status == Status::Error && !outcome.fatal
}
