//! The coordinator's side: from requests, by way of a worker, to runs in the record.

use std::sync::Arc;
use std::time::Instant;

use pipe_host::cancel::Cancel;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result};

use super::assignment::Assignment;
use super::bundle::Receipt;
use super::{Connection, QueueEvent, QueueResult, Shipments, connection_of, is_for_workers};
use crate::agent::Usage;
use crate::pipe::{self, RunProgress};
use crate::progress::Activity;
use crate::record::{Kind, Status, StoredRun};
use crate::run::session::{Inheritance, Session};
use crate::run::{Outcome, RunContext, RunRequest, Runner, Watch};
use crate::time::Moment;

/// A resumed job can find an assignment that was called off, which is worth another.
const TRIES: usize = 2;

/// Runs them in order on one machine, so that their times compare. It leaves out those that come after one that
/// was fatal or cut off.
pub fn run_together(runner: &Runner, requests: Vec<RunRequest>) -> Result<Vec<Outcome>> {
    if requests.first().map_or(Ok(false), |first| is_for_workers(runner, first))? {
        return dispatch(runner, &requests);
    }
    let mut outcomes: Vec<Outcome> = Vec::new();
    for request in requests {
        let is_ended = request.cancel.as_ref().unwrap_or(runner.cancel()).check().is_err();
        if is_ended || outcomes.last().is_some_and(|last| last.fatal) {
            break;
        }
        outcomes.push(runner.run(request)?);
    }
    Ok(outcomes)
}

pub(in crate::run) fn run_on_worker(runner: &Runner, request: RunRequest) -> Result<Outcome> {
    dispatch(runner, &[request])?.pop().ok_or_else(|| Error::machine("a worker's receipt has no run"))
}

/// Ends the shipment of a run whose coordinator is gone.
pub fn cancel_shipment(runner: &Runner, run: &StoredRun, shipment: &str) -> Result<()> {
    connection_of(runner, &*runner.load_harness(run.inputs.harness)?)?
        .map_or(Ok(()), |connection| connection.queue.abandon(shipment))
}

fn dispatch(runner: &Runner, requests: &[RunRequest]) -> Result<Vec<Outcome>> {
    let (record, began) = (runner.record(), Instant::now());
    let find = |request: &RunRequest| request.parent.as_ref().map_or(Ok(None), |parent| record.runs().child(parent));
    let found = requests.iter().map(find).collect::<Result<Vec<_>>>()?;
    // The worker has given a side of a pair its second chance: another worker's time would not compare.
    let is_over =
        |run: &StoredRun| run.report.status.is_final() || run.report.status == Status::Error && requests.len() > 1;
    if found.iter().all(|run| run.as_ref().is_some_and(is_over)) {
        return Ok(found.into_iter().flatten().map(|run| outcome(run, false)).collect());
    }
    // Nothing that goes wrong on the way is the harness's fault, so the job can always be resumed.
    let passing = |error: Error| Error::machine(error.to_string());
    let connection = connection_of(runner, &requests[0].harness).map_err(passing)?;
    let connection = connection.ok_or_else(|| Error::machine("the harness names no workers"))?;
    let cancel = requests[0].cancel.as_ref().unwrap_or(runner.cancel()).child();
    let job = requests[0].parent.as_ref().map_or("", |parent| &parent.id);
    let mut dispatch = Dispatch { runner, connection, job, requests, ids: Vec::new(), cancel, began };
    let ended = dispatch.claim(found).and_then(|()| dispatch.execute().map_err(passing));
    let left = dispatch.leave();
    ended?.map_or(left, Ok)
}

struct Dispatch<'a> {
    runner: &'a Runner,
    connection: Arc<Connection>,
    job: &'a str,
    requests: &'a [RunRequest],
    /// Of the requests' runs.
    ids: Vec<String>,
    cancel: Cancel,
    began: Instant,
}

impl Dispatch<'_> {
    fn claim(&mut self, found: Vec<Option<StoredRun>>) -> Result<()> {
        // Where every run has its end, the last receipt was taken in, though a kill may have kept that from being noted.
        let has_end = |run: &StoredRun| !matches!(run.report.status, Status::Interrupted | Status::Running);
        if let Some(Some(first)) = found.first().filter(|_| found.iter().flatten().all(has_end))
            && let Some(shipment) = Shipments(self.runner.record()).under_way(&first.report.id)?
        {
            Shipments(self.runner.record()).end(&first.report.id, shipment)?;
        }
        for (request, run) in self.requests.iter().zip(found) {
            let run = match run {
                Some(run) if run.report.status.is_final() => run,
                Some(run) => self.runner.record().runs().claim(&run).map(|()| run)?,
                None => Session::open(self.runner, request.clone(), Inheritance::default())?.begin()?.run,
            };
            self.ids.push(run.report.id);
        }
        Ok(())
    }

    /// `None` where it was ended from outside.
    fn execute(&self) -> Result<Option<Vec<Outcome>>> {
        let (runner, record, first) = (self.runner, self.runner.record(), &self.ids[0]);
        let _watches: Vec<_> = self.ids.iter().map(|id| Watch::new(runner, id, &self.cancel)).collect();
        for _ in (0..TRIES).take_while(|_| self.cancel.check().is_ok()) {
            let assignment = Assignment::send(runner, &self.connection.exchange, self.job, self.requests, &self.ids)?;
            let shipment = Shipments(record).begin(first)?;
            let ending = self.connection.queue.execute(&shipment, assignment, &self.cancel, &|event| match event {
                QueueEvent::Taken(worker) => self.say(Activity::Doing(&format!("on the worker {worker}"))),
                QueueEvent::Warning(warning) => runner.warn(warning),
            });
            self.say(Activity::Done);
            let QueueResult { receipt, failure } = ending?;
            let taken = receipt.map_or(Ok(None), |receipt| self.store_receipt(&shipment, receipt));
            // A receipt that is only out of reach is asked for again when the job is resumed.
            if !matches!(taken, Err(Error::Machine(_))) {
                Shipments(record).end(first, shipment)?;
            }
            match (taken?, failure) {
                (Some(outcomes), _) => return Ok(Some(outcomes)),
                (None, Some(failure)) if self.cancel.check().is_ok() => return Err(Error::machine(failure)),
                (None, _) => {}
            }
        }
        match self.cancel.check() {
            Ok(()) => Err(Error::machine(format!("run {first} was called off on the server"))),
            Err(_) => Ok(None),
        }
    }

    /// Records what has come back. `None` where the runs were cut off.
    fn store_receipt(&self, shipment: &str, receipt: Hash) -> Result<Option<Vec<Outcome>>> {
        let (record, exchange) = (self.runner.record(), &self.connection.exchange);
        let Receipt { worker, mut bundle, fatal, mut abandoned, took_s, warnings } = exchange.get(receipt)?;
        if !bundle.runs.iter().map(|run| &run.report.id).eq(&self.ids) {
            return Err(Error::input(format!("the worker {worker} answered for other runs than it was given")));
        }
        let on_worker = |text: &str| format!("on the worker {worker}: {text}");
        warnings.iter().for_each(|warning| self.runner.warn(&on_worker(warning)));
        for run in bundle.runs.iter_mut().filter(|run| run.report.status == Status::Error) {
            run.report.reason = run.report.reason.as_deref().map(on_worker);
        }
        let is_whole = !fatal && bundle.runs.iter().all(|run| run.report.status != Status::Interrupted);
        // The rest of a pair might go to another worker, so half of one is worth nothing.
        let starts_over = self.ids.len() > 1 && !is_whole && !matches!(self.cancel.check(), Err(Halt::Stopped(_)));
        if starts_over {
            abandoned += bundle.usage();
        }
        if abandoned != Usage::default() {
            Shipments(record).note_abandoned(self.job, shipment, abandoned)?;
        }
        if starts_over {
            let failed = bundle.runs.into_iter().rfind(|run| fatal && run.report.status == Status::Error);
            return Ok(failed.map(|run| vec![Outcome { report: run.report, patch: Default::default(), fatal }]));
        }
        bundle.fetch(record, exchange, None)?;
        let (mut queued_s, mut outcomes) = ((self.began.elapsed().as_secs_f64() - took_s).max(0.0), Vec::new());
        for (request, packed) in self.requests.iter().zip(&bundle.runs) {
            let known = record.runs().get(&packed.report.id)?;
            if known.report.status.is_final() {
                outcomes.push(outcome(known, false));
                continue;
            }
            let mut run = packed.unpack(record)?;
            if run.report.status != Status::Interrupted {
                let queued_s = (std::mem::take(&mut queued_s) * 1e6).round() / 1e6;
                run.report.wait_s = Some(run.report.wait_s.unwrap_or(0.0) + queued_s);
                self.follow_up(request, &mut run)?;
                record.runs().end(&run)?;
                outcomes.push(outcome(run, fatal));
            }
        }
        Ok((outcomes.len() == self.ids.len()).then_some(outcomes))
    }

    /// Adaptive state and the user's files are here, so this is where blocks learn and an artifact is applied.
    fn follow_up(&self, request: &RunRequest, run: &mut StoredRun) -> Result<()> {
        let has_verdict = run.report.status.is_final() && run.report.status != Status::Stopped;
        let is_wanted = request.apply || request.harness.on().any(|slot| slot.block.learns());
        if !(request.kind == Kind::Real && has_verdict && is_wanted) {
            return Ok(());
        }
        let request = RunRequest { cancel: Some(self.cancel.clone()), ..request.clone() };
        // As it is not claimed, it calls no agent: it only goes through the recorded steps.
        let session = Session::reopen(self.runner, request, run.clone(), Inheritance::default())?;
        let mut context = RunContext::new(&session);
        let mut progress = RunProgress::default();
        let retraced = pipe::run(&mut context, session.rules(), &session.request.task.signal, &mut progress);
        if let Err(halt) = retraced.and_then(|_| session.follow_up(&context, &progress, run)) {
            (run.report.status, run.report.reason) = session.status(&Err(halt));
        }
        context.say(Activity::Done);
        Ok(())
    }

    /// Lets go of the runs that have no end, and gives all as they then stand.
    fn leave(&self) -> Result<Vec<Outcome>> {
        let record = self.runner.record();
        let leave = |id: &String| {
            let mut run = record.runs().get(id)?;
            if run.report.status == Status::Running {
                (run.report.status, run.ended) = (Status::Interrupted, Some(Moment::now()));
                if let Err(Halt::Stopped(reason)) = self.cancel.check() {
                    record
                        .runs()
                        .children(id)?
                        .into_iter()
                        .try_for_each(|pipe| record.runs().give_up(pipe, &reason).map(drop))?;
                    (run.report.status, run.report.reason) = (Status::Stopped, Some(reason));
                }
                record.runs().end(&run)?;
            }
            Ok(outcome(run, false))
        };
        self.ids.iter().map(leave).collect()
    }

    fn say(&self, activity: Activity<'_>) {
        self.runner.progress().show(&self.ids[0], self.requests[0].task.id.as_deref().unwrap_or_default(), activity);
    }
}

fn outcome(run: StoredRun, fatal: bool) -> Outcome {
    Outcome { fatal: fatal && run.report.status == Status::Error, report: run.report, patch: run.artifact }
}
