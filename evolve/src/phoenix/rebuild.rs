//! One rebuild, from the request to each artifact's fate.

use std::sync::Arc;

use pipe_engine::gate::Check;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Parent, Report, Status};
use pipe_engine::run::{RunRequest, seed_for};
use pipe_engine::tasks::Task;
use pipe_host::files::Tree;
use pipe_host::{Halt, OrRefused, Refusable, Result};

use super::inputs::{self, RebuildInputs};
use super::isolation;
use super::result::ArtifactOutcome;

/// Rebuilds under one harness, as runs of one job.
#[derive(Clone)]
pub struct Rebuilder {
    pub inputs: Arc<RebuildInputs>,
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
    pub outcomes: Vec<ArtifactOutcome>,
    /// For each artifact, what stood in its way last.
    pub failures: Vec<Option<Check>>,
}

impl Rebuilder {
    pub fn request(&self, task: Task, files: &Tree) -> Result<RunRequest> {
        let survives = inputs::globs(&self.inputs.harness.blueprint().survives)?;
        let harness = isolation::for_agent(&self.harness, &task, &survives, self.sets_up)?;
        Ok(self.inputs.request(Arc::new(harness), task, files))
    }

    /// Rebuilds, runs each check, and regenerates what is missing.
    pub fn rebuild(&self, number: u32) -> Result<Rebuilt, Halt> {
        let task = Task { id: Some(format!("{}.{number}", self.name)), ..isolation::task(&self.harness) };
        let (report, fatal, files) = self.run(&number.to_string(), task, &self.inputs.survivors)?;
        let count = self.inputs.parts.len();
        let outcome = if report.status == Status::Error { ArtifactOutcome::Error } else { ArtifactOutcome::Missing };
        let mut rebuilt =
            Rebuilt { number, report, fatal, files, outcomes: vec![outcome; count], failures: vec![None; count] };
        self.settle(&mut rebuilt)?;
        Ok(rebuilt)
    }

    /// Replays each artifact's `signals`, oldest first, until it is back.
    pub fn replay(&self, mut rebuilt: Rebuilt, signals: &[Vec<Task>]) -> Result<Rebuilt, Halt> {
        for (index, (part, tasks)) in self.inputs.parts.iter().zip(signals).enumerate() {
            let mut files = rebuilt.files.clone();
            for (step, task) in (1..).zip(tasks) {
                if rebuilt.outcomes[index] != ArtifactOutcome::Missing {
                    break;
                }
                let name = format!("{}.{}.{step}", rebuilt.number, part.artifact.name);
                let (report, fatal, left) = self.run(&name, task.clone(), &files)?;
                (files, rebuilt.fatal) = (left, rebuilt.fatal || fatal);
                if report.status == Status::Error {
                    rebuilt.outcomes[index] = ArtifactOutcome::Error;
                } else if self.inputs.judge(part, &part.checks, &files, reply(&report)).refusal()?.is_none() {
                    (rebuilt.outcomes[index], rebuilt.files) = (ArtifactOutcome::Regenerated, files.clone());
                }
            }
        }
        if signals
            .iter()
            .zip(&rebuilt.outcomes)
            .any(|(tasks, outcome)| !tasks.is_empty() && *outcome == ArtifactOutcome::Regenerated)
        {
            self.settle(&mut rebuilt)?;
        }
        Ok(rebuilt)
    }

    /// A run's report, whether its error is fatal, and the files that it left. One that ran out of attempts or met
    /// a limit is judged by those like any other.
    fn run(&self, name: &str, task: Task, files: &Tree) -> Result<(Report, bool, Tree), Halt> {
        let (runner, parent) =
            (&self.inputs.runner, Parent { id: self.job.clone(), name: format!("{}.{name}", self.name) });
        let outcome = runner.run(RunRequest {
            seed: seed_for(self.seed, name),
            parent: Some(parent),
            ..self.request(task, files)?
        })?;
        self.inputs.cancel.check()?;
        let terms = runner.record().runs().get(&outcome.report.id)?.inputs;
        let start = Tree::load(terms.source, runner.record())?.patched(&terms.overlay);
        Ok((outcome.report, outcome.fatal, start.patched(&outcome.patch)))
    }

    /// One artifact may need another that is generated, so this goes round until nothing more comes back.
    fn settle(&self, rebuilt: &mut Rebuilt) -> Result<(), Halt> {
        let (parts, reply) = (&self.inputs.parts, reply(&rebuilt.report));
        loop {
            let before = rebuilt.files.hash();
            for regenerates in [false, true] {
                for (index, part) in parts.iter().enumerate() {
                    let criteria = if regenerates { part.regeneration() } else { Some(part.checks.clone()) };
                    let Some(criteria) = criteria.filter(|_| rebuilt.outcomes[index] == ArtifactOutcome::Missing)
                    else {
                        continue;
                    };
                    match self.inputs.judge(part, &criteria, &rebuilt.files, reply) {
                        Ok(files) if regenerates => {
                            (rebuilt.outcomes[index], rebuilt.files) = (ArtifactOutcome::Regenerated, files)
                        }
                        Ok(_) => rebuilt.outcomes[index] = ArtifactOutcome::CameBack,
                        Err(OrRefused::Refused(failure)) => rebuilt.failures[index] = Some(*failure),
                        Err(OrRefused::Failed(halt)) => return Err(halt),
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
