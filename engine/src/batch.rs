//! Batches: one run for each task of a file, as a job that can be resumed.

use std::path::PathBuf;
use std::sync::Arc;

use pipe_host::files::{Hash, Tree};
use pipe_host::git::Base;
use pipe_host::{Halt, Result};
use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, deliver_if_verified};
use crate::harness::Harness;
use crate::record::{Job, JobState, Marks, Parent, Record, Report, Status};
use crate::run::{Outcome, RunRequest, Runner, Watch, base, pool, seed_for, workers};
use crate::tasks::Task;

/// The job's kind.
pub const KIND: &str = "batch";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Options {
    pub jobs: usize,
    pub seed: u64,
    pub apply: bool,
    #[serde(default)]
    pub delivery: Option<Delivery>,
    pub closed: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct BatchPlan {
    harness: Hash,
    tasks: Hash,
    /// The files that every task starts from, even after a resume. With `apply`, each starts from the latest.
    source: Option<Hash>,
    #[serde(default)]
    base: Option<Base>,
    options: Options,
}

pub struct Batch {
    runner: Runner,
    pub id: String,
    harness: Arc<Harness>,
    pub tasks: Vec<Task>,
    source: Option<Tree>,
    base: Option<Base>,
    pub options: Options,
    /// Of the tasks that an earlier process finished, by position.
    pub earlier: std::collections::BTreeMap<usize, Report>,
}

impl Batch {
    pub fn start(runner: &Runner, harness: Arc<Harness>, tasks: Vec<Task>, mut options: Options) -> Result<Self> {
        runner.validate(&harness, &tasks)?;
        if options.apply {
            options.jobs = 1;
        }
        workers::reach_workers(runner, &harness, &options.closed, (!options.apply).then_some(options.jobs))?;
        let source = (!options.apply).then(|| runner.today(&harness, &options.closed)).transpose()?;
        let base = base::find_base(runner, &harness, None)?;
        let plan = BatchPlan {
            base: base.clone(),
            harness: runner.store_harness(&harness)?,
            tasks: runner.seal(&harness, &tasks)?,
            source: source.as_ref().map(|source| source.store(runner.record())).transpose()?,
            options: Options {
                closed: options.closed.iter().map(|path| runner.portable(path)).collect(),
                ..options.clone()
            },
        };
        let id = runner.record().jobs().start(KIND, &plan)?.id;
        Ok(Self { runner: runner.clone(), id, harness, tasks, source, base, options, earlier: Default::default() })
    }

    /// Takes over a batch that no process has.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        let (BatchPlan { harness, tasks, source, base, mut options }, record) = (job.plan()?, runner.record());
        options.closed = options.closed.iter().map(|path| runner.project().join(path)).collect();
        record.sealed().require_secrets(tasks)?;
        let (harness, tasks) = (runner.load_harness(harness)?, record.sealed().unseal(tasks)?);
        let source = source.map(|source| Tree::load(source, record)).transpose()?;
        record.jobs().claim(job)?;
        let left_alone = |status: Status| !matches!(status, Status::Interrupted | Status::Error);
        let finished = record.runs().children(&job.id)?.into_iter().filter(|run| left_alone(run.report.status));
        let mut batch = Self {
            runner: runner.clone(),
            id: job.id.clone(),
            harness,
            tasks,
            source,
            base,
            options,
            earlier: Default::default(),
        };
        for (position, report) in finished.filter_map(|run| Some((run.parent?.name.parse().ok()?, run.report))) {
            batch.earlier.insert(position, batch.deliver(report)?);
        }
        Ok(batch)
    }

    /// How many tasks a recorded batch has.
    pub fn size(record: &Record, job: &Job) -> Result<usize> {
        Ok(record.sealed().redacted::<Vec<Task>>(job.plan::<BatchPlan>()?.tasks)?.len())
    }

    /// A delivery that is interrupted is made when the batch is resumed.
    fn deliver(&self, report: Report) -> Result<Report> {
        match self.options.delivery.as_ref().map(|delivery| deliver_if_verified(&self.runner, report.clone(), delivery))
        {
            Some(Ok(delivered)) => Ok(delivered),
            Some(Err(Halt::Error(error))) => Err(error),
            _ => Ok(report),
        }
    }

    /// Runs what is left, and hands over each report as it comes. A hard failure leaves the rest to be resumed.
    pub fn run(&self, report: &mut dyn FnMut(Report)) -> Result<JobState> {
        let cancel = self.runner.cancel().child();
        let _watch = Watch::new(&self.runner, &self.id, &cancel);
        let mut requests = self.tasks.iter().enumerate().filter(|(index, _)| !self.earlier.contains_key(index)).map(
            |(index, task)| RunRequest {
                seed: seed_for(self.options.seed, &index.to_string()),
                parent: Some(Parent { id: self.id.clone(), name: index.to_string() }),
                source: self.source.clone().filter(|_| task.base.is_none()),
                base: self.base.clone(),
                closed: self.options.closed.clone(),
                apply: self.options.apply,
                cancel: Some(cancel.clone()),
                ..RunRequest::new(self.harness.clone(), task.clone())
            },
        );
        let mut broken = false;
        let next = |broken: &mut bool| Ok(requests.next().filter(|_| !*broken && cancel.check().is_ok()));
        let ran = pool::run(
            self.options.jobs,
            &mut broken,
            next,
            |request| {
                let outcome = self.runner.run(request)?;
                Ok(Outcome { report: self.deliver(outcome.report)?, ..outcome })
            },
            |broken, outcome| {
                *broken |= outcome.fatal;
                report(outcome.report);
                Ok(())
            },
        );
        let state = match cancel.check() {
            Err(Halt::Stopped(_)) => JobState::Stopped,
            Ok(()) if ran.is_ok() && !broken => JobState::Finished,
            _ => JobState::Interrupted,
        };
        ran.and(self.runner.record().jobs().end(&self.id, state, &())).map(|()| state)
    }
}

/// For `pipe gc`.
pub fn mark(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    let BatchPlan { harness, tasks, source, .. } = job.plan()?;
    marks.blobs([harness, tasks]);
    source.map_or(Ok(()), |source| marks.tree(source))
}
