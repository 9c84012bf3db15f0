//! A tick: each schedule that is due is executed, in one process at a time.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::record::Record;
use pipe_engine::run::Runner;
use pipe_engine::time::Moment;
use pipe_host::{Context, Error, Halt, Result};
use serde_json::{Value, json};

use super::calendar::Call;
use super::execution::{Execution, ExecutionStatus, ScheduleState, fingerprint};
use super::job::{JobResult, ScheduledJob, Step};
use super::schedule::Schedule;
use super::{notify, retest};
use crate::trials::JobEvent;

/// The world around a tick.
pub trait TickContext {
    fn now(&self) -> Moment;
    /// One that sees the project's files as they are now.
    fn runner(&self) -> Result<Runner>;
    fn on_event(&self, event: JobEvent<'_>);
    /// Shows what this tick has made.
    fn on_result(&self, made: &JobResult);
    /// Shows why an execution has made nothing.
    fn on_failure(&self, job_kind: &str, halt: &Halt);
}

pub struct Tick<'a> {
    /// The harness file. It is read again for each execution, since the one before may have changed what is in effect.
    pub file: &'a Path,
    pub registry: &'a Arc<Registry>,
    pub record: &'a Record,
    pub context: &'a dyn TickContext,
    /// How many trials or rebuilds run at once.
    pub jobs: usize,
}

/// The kernel holds it no longer than the file is open, so it cannot outlive its process.
struct TickLock(File);

impl TickLock {
    fn take(path: &Path) -> Result<Option<Self>> {
        let file = File::create(path).at("create", path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).at("lock", path),
        }
    }
}

impl Drop for TickLock {
    fn drop(&mut self) {
        // Closing would not do: a child that another thread is just starting shares the open file.
        let _ = self.0.unlock();
    }
}

impl Tick<'_> {
    /// Gives the executions that it ended, or `None` where another process is ticking. An execution that fails stops no other.
    pub fn run(&self) -> Result<Option<Vec<Execution>>, Halt> {
        let Some(_lock) = self.lock()? else { return Ok(None) };
        let (mut harness, mut executions) = (self.harness()?, Vec::new());
        let written = Schedule::all(&harness)?;
        // A re-test comes first, so that no study builds on a promotion that is about to be undone.
        for schedule in retest::schedule(self.record, &harness)?.iter().chain(&written) {
            let state = ScheduleState::read(self.record, &harness, schedule, &written)?;
            if let Some(call) = state.call(&harness, self.context.now()) {
                executions.extend(self.take(&state, call, harness)?);
                harness = self.harness()?;
            }
        }
        Ok(Some(executions))
    }

    fn harness(&self) -> Result<Arc<Harness>> {
        Harness::load(self.file, &Overrides::default(), self.registry).map(Arc::new)
    }

    fn lock(&self) -> Result<Option<TickLock>> {
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        TickLock::take(&self.record.dir().join(format!("{name}.tick")))
    }

    /// `None` where someone has resumed the execution's work by hand, and is still at it.
    fn take(&self, state: &ScheduleState, call: Call, harness: Arc<Harness>) -> Result<Option<Execution>, Halt> {
        let runner = self.context.runner()?;
        runner.cancel().check()?;
        let execution = self.open(state, call, &harness);
        let mut job = ScheduledJob { tick: self, runner: &runner, harness: &harness, state, execution };
        let step = job.carry_out();
        job.execution.is_refused = matches!(step, Ok(Step::Refused(_)));
        let (outcome, reason, is_error, news) = match step {
            Ok(Step::Elsewhere) => return Ok(None),
            Ok(Step::Skipped(reason) | Step::Refused(reason)) => (ExecutionStatus::Skipped, Some(reason), false, None),
            Ok(Step::Ended(made)) => {
                let (outcome, reason) = made.outcome();
                (outcome, reason, made.is_error(), Some(made.news()))
            }
            Err(Halt::Interrupted) => return Err(Halt::Interrupted),
            Err(halt) => {
                let halt = redacted(&harness, halt);
                self.context.on_failure(&job.execution.job_kind, &halt);
                (ExecutionStatus::Failed, Some(halt.to_string()), matches!(halt, Halt::Error(_)), None)
            }
        };
        let errors = if is_error { job.execution.errors + 1 } else { 0 };
        job.execution = Execution { outcome, reason, errors, ended: Some(self.context.now()), ..job.execution };
        job.retune()?;
        let mut execution = job.execution;
        // Before the end is recorded: a crash in between tells a person twice, rather than never.
        let own = || {
            Vec::from_iter((outcome.is_news() || execution.is_refused).then(|| (outcome.word(), line_of(&execution))))
        };
        // A failure that repeats is told once.
        let news = news.unwrap_or_else(own).into_iter().filter(|(event, _)| errors <= 1 || *event != outcome.word());
        for (event, line) in news {
            execution.unsent = notify::send(&harness, event, &line, runner.cancel())?.or(execution.unsent);
        }
        execution.unsent.iter().for_each(|warning| runner.warn(warning));
        state.save(self.record, &execution)?;
        Ok(Some(execution))
    }

    fn open(&self, state: &ScheduleState, call: Call, harness: &Harness) -> Execution {
        let (schedule, now, fingerprint) = (&state.schedule, self.context.now(), Some(fingerprint(harness)));
        let (word, when) = (schedule.job_kind.word(), schedule.timing.to_string());
        let begin =
            |slot| Execution { fingerprint, tuning: state.tuning(), ..Execution::begin(word, &when, slot, now) };
        match (call, state.last.clone()) {
            (Call::Resume, Some(last)) => Execution { when, ..last },
            // Work keeps the harness that it began with, so what has been mended since takes a new start.
            (Call::Retry, Some(last)) if last.fingerprint == fingerprint => Execution {
                errors: last.errors,
                handle: last.handle,
                id: last.id,
                basis: last.basis,
                ..begin(last.slot)
            },
            (Call::Retry, Some(last)) => Execution { errors: last.errors, ..begin(last.slot) },
            (Call::Fresh { slot }, _) => begin(slot),
            (_, None) => begin(now),
        }
    }
}

fn redacted(harness: &Harness, halt: Halt) -> Halt {
    match halt {
        Halt::Error(Error::Input(message)) => Error::input(harness.secrets().redact(&message)).into(),
        Halt::Error(error) => Error::machine(harness.secrets().redact(&error.to_string())).into(),
        other => other,
    }
}

/// For an execution that made nothing with a line of its own.
fn line_of(execution: &Execution) -> Value {
    json!({"type": "turn", "do": execution.job_kind, "id": execution.id, "status": execution.outcome, "reason": execution.reason})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_with_its_tick_though_a_child_still_shares_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lock = TickLock::take(file.path()).unwrap().unwrap();
        assert!(TickLock::take(file.path()).unwrap().is_none());
        let _inherited = lock.0.try_clone().unwrap();
        drop(lock);
        assert!(TickLock::take(file.path()).unwrap().is_some());
    }
}
