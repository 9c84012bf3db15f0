//! One rebuild, from the order to each artifact's fate; and several side by side.

use std::sync::Arc;

use pipe_engine::gate::Check;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Parent, Report, Status};
use pipe_engine::run::pool::{self, Feed};
use pipe_engine::run::{RunRequest, seed_for};
use pipe_engine::tasks::Task;
use pipe_host::files::Tree;
use pipe_host::{Halt, Result};

use super::ashes::{self, Ashes};
use super::findings::Fate;
use super::sealing;

/// Rebuilds under one harness, as runs of one job.
#[derive(Clone)]
pub struct Rebuilder {
    pub ashes: Arc<Ashes>,
    pub harness: Arc<Harness>,
    pub job: String,
    /// Begins the name of each of its runs.
    pub name: String,
    pub seed: u64,
    pub sets_up: bool,
}

pub struct Rebuilt {
    /// From 1.
    pub number: u32,
    pub report: Report,
    /// The next rebuild would meet the same error.
    pub fatal: bool,
    pub files: Tree,
    /// For each artifact, in order.
    pub fates: Vec<Fate>,
    /// For each artifact, what stood in its way last.
    pub failures: Vec<Option<Check>>,
}

impl Rebuilder {
    pub fn order(&self, task: Task, files: &Tree) -> Result<RunRequest> {
        let survives = ashes::globs(&self.ashes.harness.blueprint().survives)?;
        let harness = sealing::for_agent(&self.harness, &task, &survives, self.sets_up)?;
        Ok(self.ashes.order(Arc::new(harness), task, files))
    }

    /// Rebuilds, runs each check, and regenerates what is missing.
    pub fn rebuild(&self, number: u32) -> Result<Rebuilt, Halt> {
        let task = Task { id: Some(format!("{}.{number}", self.name)), ..sealing::task(&self.harness) };
        let (report, fatal, files) = self.run(&number.to_string(), task, &self.ashes.survivors)?;
        let count = self.ashes.parts.len();
        let fate = if report.status == Status::Error { Fate::Error } else { Fate::Missing };
        let mut rebuilt =
            Rebuilt { number, report, fatal, files, fates: vec![fate; count], failures: vec![None; count] };
        self.settle(&mut rebuilt)?;
        Ok(rebuilt)
    }

    /// Replays each artifact's `signals`, oldest first, until it is back.
    pub fn replay(&self, mut rebuilt: Rebuilt, signals: &[Vec<Task>]) -> Result<Rebuilt, Halt> {
        for (index, (part, tasks)) in self.ashes.parts.iter().zip(signals).enumerate() {
            let mut files = rebuilt.files.clone();
            for (step, task) in (1..).zip(tasks) {
                if rebuilt.fates[index] != Fate::Missing {
                    break;
                }
                let name = format!("{}.{}.{step}", rebuilt.number, part.artifact.name);
                let (report, fatal, left) = self.run(&name, task.clone(), &files)?;
                (files, rebuilt.fatal) = (left, rebuilt.fatal || fatal);
                if report.status == Status::Error {
                    rebuilt.fates[index] = Fate::Error;
                } else if self.ashes.judge(part, &part.checks, &files, reply(&report))?.is_ok() {
                    (rebuilt.fates[index], rebuilt.files) = (Fate::Regenerated, files.clone());
                }
            }
        }
        if signals.iter().zip(&rebuilt.fates).any(|(tasks, fate)| !tasks.is_empty() && *fate == Fate::Regenerated) {
            self.settle(&mut rebuilt)?;
        }
        Ok(rebuilt)
    }

    /// A run's report, whether its error is fatal, and the files that it left. One that ran out of attempts or met
    /// a limit is judged by those like any other.
    fn run(&self, name: &str, task: Task, files: &Tree) -> Result<(Report, bool, Tree), Halt> {
        let (runner, parent) =
            (&self.ashes.runner, Parent { id: self.job.clone(), name: format!("{}.{name}", self.name) });
        let outcome = runner.run(RunRequest {
            seed: seed_for(self.seed, name),
            parent: Some(parent),
            ..self.order(task, files)?
        })?;
        self.ashes.cancel.check()?;
        let terms = runner.record().run(&outcome.report.id)?.inputs;
        let start = Tree::load(terms.source, runner.record())?.patched(&terms.overlay);
        Ok((outcome.report, outcome.fatal, start.patched(&outcome.patch)))
    }

    /// One artifact may need another that is generated, so this goes round until nothing more comes back.
    fn settle(&self, rebuilt: &mut Rebuilt) -> Result<(), Halt> {
        let (parts, reply) = (&self.ashes.parts, reply(&rebuilt.report));
        loop {
            let before = rebuilt.files.hash();
            for regenerates in [false, true] {
                for (index, part) in parts.iter().enumerate() {
                    let criteria = if regenerates { part.regeneration() } else { Some(part.checks.clone()) };
                    let Some(criteria) = criteria.filter(|_| rebuilt.fates[index] == Fate::Missing) else { continue };
                    match self.ashes.judge(part, &criteria, &rebuilt.files, reply)? {
                        Ok(files) if regenerates => (rebuilt.fates[index], rebuilt.files) = (Fate::Regenerated, files),
                        Ok(_) => rebuilt.fates[index] = Fate::CameBack,
                        Err(failure) => rebuilt.failures[index] = Some(failure),
                    }
                }
            }
            if rebuilt.files.hash() == before {
                return Ok(());
            }
        }
    }
}

fn reply(report: &Report) -> &str {
    report.output.as_deref().unwrap_or_default()
}

pub type Work<T> = Box<dyn FnOnce() -> Result<T, Halt> + Send>;

/// Does `jobs` pieces of work at a time, and starts the next only while `goes_on` with what is done and how many are
/// in flight.
pub fn side_by_side<T: Send + 'static>(
    jobs: usize,
    work: Vec<Work<T>>,
    goes_on: &dyn Fn(&[T], usize) -> bool,
    each: &mut dyn FnMut(),
) -> Result<Vec<T>, Halt> {
    let mut queue = Queue { work: work.into_iter(), goes_on, each, done: Vec::new(), flying: 0, halt: None };
    pool::run(jobs, &mut queue, |work| work())?;
    queue.halt.map_or(Ok(queue.done), Err)
}

struct Queue<'a, T> {
    work: std::vec::IntoIter<Work<T>>,
    goes_on: &'a dyn Fn(&[T], usize) -> bool,
    each: &'a mut dyn FnMut(),
    done: Vec<T>,
    flying: usize,
    halt: Option<Halt>,
}

impl<T: Send + 'static> Feed for Queue<'_, T> {
    type Work = Work<T>;
    type Done = Result<T, Halt>;

    fn next(&mut self) -> Result<Option<Work<T>>> {
        let goes_on = self.work.len() > 0 && self.halt.is_none() && (self.goes_on)(&self.done, self.flying);
        self.flying += usize::from(goes_on);
        Ok(if goes_on { self.work.next() } else { None })
    }

    fn done(&mut self, done: Result<T, Halt>) -> Result<()> {
        self.flying -= 1;
        match done {
            Ok(done) => {
                self.done.push(done);
                (self.each)();
            }
            Err(halt) => drop(self.halt.get_or_insert(halt)),
        }
        Ok(())
    }
}
