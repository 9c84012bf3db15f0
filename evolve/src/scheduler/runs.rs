//! A scheduled `run`: one signal, or the tasks that a command prints.

use std::path::Path;
use std::time::Duration;

use pipe_engine::batch::{Batch, Options};
use pipe_engine::delivery::{Queue, Skipping, check_delivery, deliver_if_verified};
use pipe_engine::harness::Harness;
use pipe_engine::record::{JobState, Parent, Report, Status, new_id};
use pipe_engine::run::RunRequest;
use pipe_engine::tasks::{self, Task};
use pipe_host::cancel::Cancel;
use pipe_host::process::{Capture, Command, Shell};
use pipe_host::{Error, Halt, Result, text};

use super::job::{JobResult, ScheduledJob, Step};
use super::schedule::Afterwards;

const LISTING_TIME: Duration = Duration::from_secs(600);
const LISTING_BYTES: usize = 257 << 20;

pub(super) fn one_signal(job: &mut ScheduledJob<'_>, signal: &str, then: &Afterwards) -> Result<Step, Halt> {
    let (runner, record) = (job.runner, job.runner.record());
    let parent = Parent { id: job.execution.handle.clone().unwrap_or_else(new_id), name: "turn".into() };
    let noun = format!("run \"{}\"", text::headline(&job.harness.secrets().redact(signal), 60));
    let earlier = record.runs().child(&parent)?;
    let is_new = earlier.as_ref().is_none_or(|run| matches!(run.report.status, Status::Interrupted | Status::Error));
    let mut report = match earlier {
        Some(run) if run.report.status == Status::Running => return Ok(Step::Elsewhere),
        Some(run) if is_new => {
            job.begin(&noun, &parent.id, Some(&run.report.id))?;
            runner.resume(run)?.report
        }
        Some(run) => run.report,
        None => {
            if let Some(id) = still_waiting(job)? {
                let reason = format!("run {id}, of an earlier turn, still waits for a person");
                job.execution.id = Some(id);
                return Ok(Step::Skipped(reason));
            }
            let task = Task::from_signal(signal);
            runner.validate(job.harness, [&task])?;
            then.delivery.iter().try_for_each(|delivery| check_delivery(job.harness, delivery))?;
            job.begin(&noun, &parent.id, None)?;
            let request = RunRequest::new(job.harness.clone(), task);
            runner.run(RunRequest { parent: Some(parent), apply: then.apply, ..request })?.report
        }
    };
    job.execution.id = Some(report.id.clone());
    if let Some(delivery) = &then.delivery {
        report = deliver_if_verified(runner, report, delivery)?;
    }
    let is_cut_off = report.status == Status::Interrupted;
    let made = JobResult::Run(Box::new(report));
    let step = if is_new { job.on_result(made) } else { Step::Ended(made) };
    if is_cut_off { Err(Halt::Interrupted) } else { Ok(step) }
}

/// The last execution's run, if it waits. Another like it would only pay for the same artifact again.
fn still_waiting(job: &ScheduledJob<'_>) -> Result<Option<String>> {
    let Some(id) = job.state.last.as_ref().and_then(|last| last.id.clone()) else { return Ok(None) };
    Ok(job.runner.record().runs().find(&id)?.is_some_and(|run| run.report.status == Status::Waiting).then_some(id))
}

/// `begun` is the batch of a try that was cut off.
pub(super) fn queue(
    job: &mut ScheduledJob<'_>,
    begun: Option<pipe_engine::record::Job>,
    command: &str,
    then: &Afterwards,
) -> Result<Step, Halt> {
    let (runner, context, mut reports) = (job.runner, job.tick.context, Vec::new());
    let tell = |report: Report| {
        context.on_result(&JobResult::Run(Box::new(report.clone())));
        report
    };
    let batch = match begun.filter(|begun| begun.state == JobState::Interrupted) {
        Some(begun) => Batch::resume(runner, &begun)?,
        None => {
            let queue = Queue::of(
                runner.record(),
                list_tasks(job.harness, command, runner.cancel())?,
                Skipping::DoneAndHopeless,
            )?;
            if let Some(delivery) = &then.delivery {
                check_delivery(job.harness, delivery)?;
                reports.extend(queue.deliver_the_done(runner, delivery)?.into_iter().map(tell));
            }
            if queue.open.is_empty() && reports.is_empty() {
                return Ok(Step::Skipped(format!("no task is open; {} dealt with before", queue.skipped)));
            } else if queue.open.is_empty() {
                return Ok(Step::Ended(JobResult::Runs(reports)));
            }
            let (jobs, closed, delivery) = (job.tick.jobs, job.harness.answer_files(), then.delivery.clone());
            let options = Options { jobs, seed: rand::random(), apply: then.apply, delivery, closed };
            Batch::start(runner, job.harness.clone(), queue.open, options)?
        }
    };
    job.begin(&format!("{} in batch", text::count(batch.tasks.len(), "task")), &batch.id, Some(&batch.id))?;
    reports.extend(batch.earlier.values().filter(|_| job.execution.errors == 0).cloned());
    batch.run(&mut |report| reports.push(tell(report)))?;
    runner.cancel().check()?;
    Ok(Step::Ended(JobResult::Runs(reports)))
}

/// The command runs as the user, with their logins, outside the sandbox.
fn list_tasks(harness: &Harness, command: &str, cancel: &Cancel) -> Result<Vec<Task>, Halt> {
    let (shell, mut printed, mut said) =
        (Shell { cancel: cancel.clone(), ..Shell::trusted(&harness.dir) }, Vec::new(), Capture::default());
    let mut keep = |bytes: &[u8]| printed.extend(bytes.iter().take(LISTING_BYTES - printed.len()));
    let exit = shell.run_into(Command::shell(command), LISTING_TIME, &mut keep, &mut |bytes| said.push(bytes))?;
    if !exit.succeeded() {
        return Err(Error::machine(format!("tasks_from {exit}: {}", text::headline(&said.into_text(), 400))).into());
    }
    Ok(tasks::read_queue_from(&printed[..], Path::new("tasks_from"))?)
}
