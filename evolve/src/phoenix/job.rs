//! A phoenix test as a job: prepared, started or resumed, and run to its findings.

use std::sync::Arc;

use pipe_engine::block::rebuild::{Durability, Tag};
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState, Marks, Status};
use pipe_engine::run::{Runner, Watch, pool, workers};
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::files::{Hash, Tree};
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use super::inputs::RebuildInputs;
use super::preflight::{self, Preflight};
use super::rebuild::{Rebuilder, Rebuilt};
use super::result::{self, ArtifactOutcome, ArtifactResult, Failure, PhoenixResult, Rebuild};
use super::{KIND, REBUILDS, isolation, seed_addition};

/// How many tests the trend holds.
const TREND: usize = 12;
/// How many uncovered files are named.
const NAMED: usize = 500;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PhoenixOptions {
    pub rebuilds: u32,
    /// How many run at once.
    pub jobs: usize,
    pub seed: u64,
}

impl Default for PhoenixOptions {
    fn default() -> Self {
        Self { rebuilds: REBUILDS, jobs: REBUILDS as usize, seed: rand::random() }
    }
}

/// All that a test goes on with, whatever has become of the project since.
#[derive(Serialize, Deserialize)]
struct PhoenixPlan {
    harness: Hash,
    today: Hash,
    options: PhoenixOptions,
    /// For each artifact, the sealed tasks to replay.
    signals: Vec<Vec<Hash>>,
    sets_up: bool,
    warnings: Vec<String>,
}

/// A test that has spent nothing, and is not in the record.
pub struct PreparedPhoenixTest {
    pub preflight: Preflight,
    rebuilder: Rebuilder,
    plan: PhoenixPlan,
}

pub struct PhoenixTest {
    pub id: String,
    started: Moment,
    rebuilder: Rebuilder,
    plan: PhoenixPlan,
}

impl PreparedPhoenixTest {
    /// Tries each check on today's files and on none. No agent is called.
    pub fn new(runner: &Runner, harness: Arc<Harness>, options: PhoenixOptions) -> Result<Self, Halt> {
        let inputs = RebuildInputs::new(runner, &harness, None, &runner.cancel().child())?;
        runner.validate(&harness, [])?;
        let (sets_up, signals) = (inputs.can_set_up()?, preflight::signals(&inputs)?);
        let warnings = preflight::warnings(&inputs, sets_up)?;
        let preflight =
            Preflight::new(&inputs, options.rebuilds, signals.iter().map(Vec::len).sum(), warnings.clone())?;
        let (stored, today) = (runner.store_harness(&harness)?, inputs.today.store(runner.record())?);
        let plan = PhoenixPlan { harness: stored, today, options, signals, sets_up, warnings };
        Ok(Self { preflight, rebuilder: plan.rebuilder(inputs, harness, ""), plan })
    }

    /// What each rebuild will be asked.
    pub fn prompt(&self) -> Result<String, Halt> {
        let Rebuilder { inputs, harness, .. } = &self.rebuilder;
        let request = self.rebuilder.request(isolation::task(harness), &inputs.survivors)?;
        Ok(inputs.runner.preview(request)?.pop().map(|(_, prompt)| prompt).unwrap_or_default())
    }

    pub fn start(self) -> Result<PhoenixTest> {
        let Rebuilder { inputs, harness, .. } = &self.rebuilder;
        workers::reach_workers(&inputs.runner, harness, &harness.answer_files(), Some(self.plan.options.jobs))?;
        let job = inputs.runner.record().jobs().start(KIND, &self.plan)?;
        let rebuilder = Rebuilder { job: job.id.clone(), ..self.rebuilder };
        Ok(PhoenixTest { id: job.id, started: job.started, rebuilder, plan: self.plan })
    }
}

impl PhoenixPlan {
    fn rebuilder(&self, inputs: RebuildInputs, harness: Arc<Harness>, job: &str) -> Rebuilder {
        let (job, name) = (job.to_owned(), "rebuild".to_owned());
        Rebuilder { inputs: Arc::new(inputs), harness, job, name, seed: self.options.seed, sets_up: self.sets_up }
    }
}

impl PhoenixTest {
    /// Takes over a test that no process has. It calls no agent again that has finished, but runs the checks anew.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        if matches!(job.state, JobState::Stopped | JobState::Finished) {
            return Err(Error::input(format!("phoenix test {} has ended: there is nothing to resume", job.id)));
        }
        let plan: PhoenixPlan = job.plan()?;
        let (harness, today) = (runner.load_harness(plan.harness)?, Tree::load(plan.today, runner.record())?);
        let inputs = RebuildInputs::new(runner, &harness, Some(today), &runner.cancel().child())?;
        runner.record().jobs().claim(job)?;
        Ok(Self { id: job.id.clone(), started: job.started, rebuilder: plan.rebuilder(inputs, harness, &job.id), plan })
    }

    pub fn rebuilds(&self) -> u32 {
        self.plan.options.rebuilds
    }

    /// Calls `each` when a rebuild has been judged. Findings that are not complete leave the test to be resumed.
    pub fn run(&self, each: &mut dyn FnMut()) -> Result<PhoenixResult, Halt> {
        let inputs = &self.rebuilder.inputs;
        let _watch = Watch::new(&inputs.runner, &self.id, &inputs.cancel);
        let found = self.rebuild(each).and_then(|rebuilt| Ok(self.conclude(&rebuilt)?));
        let state = match &found {
            Ok(findings) if findings.is_complete() => JobState::Finished,
            Err(Halt::Stopped(_)) => JobState::Stopped,
            _ => JobState::Interrupted,
        };
        inputs.runner.record().jobs().end(&self.id, state, &found.as_ref().ok())?;
        found
    }

    fn rebuild(&self, each: &mut dyn FnMut()) -> Result<Vec<Rebuilt>, Halt> {
        let PhoenixOptions { rebuilds, jobs, .. } = self.plan.options;
        let mut numbers = 1..=rebuilds;
        let mut first = Vec::new();
        let next = |done: &mut Vec<Rebuilt>| Ok(numbers.next().filter(|_| done.iter().all(|done| !done.fatal)));
        pool::run(
            jobs,
            &mut first,
            next,
            |number| self.rebuilder.rebuild(number),
            |done, rebuilt| {
                done.push(rebuilt);
                each();
                Ok(())
            },
        )?;
        let signals = self.signals(&first)?;
        let mut first = first.into_iter();
        let mut rebuilt = Vec::new();
        let replay = |rebuilt| self.rebuilder.replay(rebuilt, &signals);
        pool::run(
            jobs,
            &mut rebuilt,
            |_| Ok(first.next()),
            replay,
            |done, rebuilt| {
                done.push(rebuilt);
                Ok(())
            },
        )?;
        rebuilt.sort_by_key(|rebuilt| rebuilt.number);
        Ok(rebuilt)
    }

    /// The signals to replay. An artifact that is durable already needs none.
    fn signals(&self, rebuilt: &[Rebuilt]) -> Result<Vec<Vec<Task>>> {
        let record = self.rebuilder.inputs.runner.record();
        let task = |sealed: &Hash| {
            // Its files and its check are the project's knowledge, and not the pipe's.
            let Task { id, signal, extra, .. } = record.sealed().unseal(*sealed)?;
            Ok(Task { id, signal, extra, ..Task::default() })
        };
        let needed = |(index, sealed): (usize, &Vec<Hash>)| {
            let is_durable = result::verdict(&self.outcomes(rebuilt, index)) == Some(Durability::Durable);
            sealed.iter().filter(|_| !is_durable).map(task).collect()
        };
        self.plan.signals.iter().enumerate().map(needed).collect()
    }

    fn outcomes(&self, rebuilt: &[Rebuilt], index: usize) -> Vec<ArtifactOutcome> {
        let outcome = |number| {
            rebuilt.iter().find(|it| it.number == number).map_or(ArtifactOutcome::Error, |it| it.outcomes[index])
        };
        (1..=self.rebuilds()).map(outcome).collect()
    }

    fn finding(&self, rebuilt: &[Rebuilt], index: usize) -> Result<ArtifactResult> {
        let (inputs, outcomes) = (&self.rebuilder.inputs, self.outcomes(rebuilt, index));
        let (part, verdict) = (&inputs.parts[index], result::verdict(&outcomes));
        let is_loss =
            |it: &&Rebuilt| verdict == Some(Durability::Lost) && it.outcomes[index] == ArtifactOutcome::Missing;
        let misses: Vec<&Rebuilt> = rebuilt.iter().filter(is_loss).collect();
        let failure = misses.iter().find_map(|miss| {
            let check = miss.failures[index].clone()?;
            Some(Failure { check: check.name, output: check.output, run: miss.report.id.clone() })
        });
        let attempts: Vec<&Tree> = misses.iter().map(|miss| &miss.files).collect();
        let mend =
            failure.as_ref().map(|failure| seed_addition::propose(inputs, part, &attempts, failure)).transpose()?;
        let (proposal, advice) = mend.unzip();
        Ok(ArtifactResult {
            name: part.artifact.name.clone(),
            paths: part.artifact.paths.clone(),
            verdict,
            came_back: result::count(&outcomes, ArtifactOutcome::CameBack),
            regenerated: result::count(&outcomes, ArtifactOutcome::Regenerated),
            outcomes,
            failure,
            proposal,
            advice: advice.flatten(),
        })
    }

    /// Sums up, and tags the artifacts once each has its verdict.
    fn conclude(&self, rebuilt: &[Rebuilt]) -> Result<PhoenixResult> {
        let inputs = &self.rebuilder.inputs;
        let (record, uncovered) = (inputs.runner.record(), inputs.uncovered());
        let reports: Vec<_> = record.runs().children(&self.id)?.into_iter().map(|run| run.report).collect();
        let is_rebuild = |id: &String| rebuilt.iter().any(|it| it.report.id == *id);
        let replays = reports.iter().filter(|report| !is_rebuild(&report.id));
        let runs = rebuilt.iter().map(|it| &it.report).chain(replays).map(|report| Rebuild {
            id: report.id.clone(),
            status: report.status,
            // No gate judges a rebuild while it runs, so that is how a good one ends.
            reason: report.reason.clone().filter(|_| report.status != Status::Unverified),
        });
        let mut findings = PhoenixResult {
            id: self.id.clone(),
            started: self.started.timestamp().to_string(),
            rebuilds: self.rebuilds(),
            artifacts: (0..inputs.parts.len()).map(|index| self.finding(rebuilt, index)).collect::<Result<_>>()?,
            uncovered_count: uncovered.len(),
            uncovered: uncovered.into_iter().take(NAMED).collect(),
            runs: runs.collect(),
            usage: reports.iter().map(|report| report.usage).sum(),
            sandboxed: reports.iter().all(|report| report.sandboxed),
            warnings: self.plan.warnings.clone(),
            seed: inputs.seed.path.clone(),
            seed_hash: inputs.seed.hash().short(),
            trend: result::finished(record, TREND - 1)?.iter().rev().map(PhoenixResult::as_past).collect(),
        };
        findings.trend.push(findings.as_past());
        for (part, finding) in inputs.parts.iter().zip(&findings.artifacts).filter(|_| findings.is_complete()) {
            let tag = finding.verdict.map(|verdict| Tag { verdict, test: self.id.clone() });
            tag.map_or(Ok(()), |tag| part.artifact.add_tag(record, &inputs.seed, tag))?;
        }
        Ok(findings)
    }
}

/// For `pipe gc`.
pub(crate) fn mark(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    let PhoenixPlan { harness, today, signals, .. } = job.plan()?;
    marks.blobs(signals.into_iter().flatten().chain([harness]));
    marks.tree(today)
}
