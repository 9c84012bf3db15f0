//! A queue of tasks, less those that earlier runs have dealt with.

use std::collections::{BTreeMap, BTreeSet};

use pipe_host::{Halt, Result};

use super::{Delivery, deliver_if_verified};
use crate::record::{Record, Report, Status, StoredRun};
use crate::run::{Runner, was_applied};
use crate::tasks::Task;

/// How often a schedule pays for a task that fails.
const MOST_FAILURES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skipping {
    /// Tasks with a run that is verified, or waits for a person.
    Done,
    /// Also those that have failed again and again, since nobody is there to stop paying.
    DoneAndHopeless,
}

pub struct Queue {
    pub open: Vec<Task>,
    pub skipped: usize,
    /// The verified runs of skipped tasks that are neither applied nor replaced.
    verified: Vec<Report>,
}

impl Queue {
    pub fn of(record: &Record, tasks: Vec<Task>, skipping: Skipping) -> Result<Self> {
        let mut earlier = BTreeMap::<_, Vec<StoredRun>>::new();
        for run in record.runs().of_tasks(&Vec::from_iter(tasks.iter().filter_map(|task| task.id.as_deref())))? {
            let signal = record.sealed().unseal::<Task>(run.inputs.task)?.signal;
            earlier.entry((run.report.task.clone(), signal)).or_default().push(run);
        }
        let mut queue = Self { open: Vec::new(), skipped: 0, verified: Vec::new() };
        for task in tasks {
            let runs = earlier.remove(&(task.id.clone(), task.signal.clone())).unwrap_or_default();
            let count = |statuses: &[Status]| runs.iter().filter(|run| statuses.contains(&run.report.status)).count();
            let failures = count(&[Status::Rejected, Status::Unverified, Status::Stopped, Status::Skipped]);
            let is_hopeless = skipping == Skipping::DoneAndHopeless && failures >= MOST_FAILURES;
            if count(&[Status::Verified, Status::Waiting]) == 0 && !is_hopeless {
                queue.open.push(task);
                continue;
            }
            queue.skipped += 1;
            let replaced = BTreeSet::from_iter(runs.iter().filter_map(|run| run.report.replaces.as_ref()));
            let latest = runs.iter().map(|run| &run.report).find(|report| report.status == Status::Verified);
            if let Some(report) = latest
                && !replaced.contains(&report.id)
                && !was_applied(record, report)?
            {
                queue.verified.push(report.clone());
            }
        }
        Ok(queue)
    }

    /// Delivers what an earlier process verified and did not get to deliver, and gives the runs that this changed.
    pub fn deliver_the_done(&self, runner: &Runner, delivery: &Delivery) -> Result<Vec<Report>, Halt> {
        let mut changed = Vec::new();
        for report in &self.verified {
            changed.extend(Some(deliver_if_verified(runner, report.clone(), delivery)?).filter(|now| now != report));
        }
        Ok(changed)
    }
}
