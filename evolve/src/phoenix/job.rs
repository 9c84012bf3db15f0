//! A phoenix test as a job: prepared, started or resumed, and run to its findings.

use std::sync::Arc;

use pipe_engine::block::rebuild::{Durability, Tag};
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState, Status};
use pipe_engine::run::Runner;
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::files::{Hash, Tree};
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use super::ashes::Ashes;
use super::findings::{self, Failure, Fate, Finding, Findings, Rebuild};
use super::outlook::{self, Outlook};
use super::rebuild::{Rebuilder, Rebuilt, Work, side_by_side};
use super::{KIND, REBUILDS, proposal, sealing};

/// How many tests the trend holds.
const TREND: usize = 12;
/// How many uncovered files are named.
const NAMED: usize = 500;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Options {
    pub rebuilds: u32,
    /// How many run at once.
    pub jobs: usize,
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { rebuilds: REBUILDS, jobs: REBUILDS as usize, seed: rand::random() }
    }
}

/// All that a test goes on with, whatever has become of the project since.
#[derive(Serialize, Deserialize)]
struct Plan {
    harness: Hash,
    today: Hash,
    options: Options,
    /// For each artifact, the sealed tasks to replay.
    signals: Vec<Vec<Hash>>,
    sets_up: bool,
    warnings: Vec<String>,
}

/// A test that has spent nothing, and is not in the record.
pub struct Prepared {
    pub outlook: Outlook,
    rebuilder: Rebuilder,
    plan: Plan,
}

pub struct Test {
    pub id: String,
    started: Moment,
    rebuilder: Rebuilder,
    plan: Plan,
}

impl Prepared {
    /// Tries each check on today's files and on none. No agent is called.
    pub fn new(runner: &Runner, harness: Arc<Harness>, options: Options) -> Result<Self, Halt> {
        let ashes = Ashes::new(runner, &harness, None, &runner.cancel().child())?;
        runner.validate(&harness, [])?;
        let (sets_up, signals) = (ashes.can_set_up()?, outlook::signals(&ashes)?);
        let warnings = outlook::warnings(&ashes, sets_up)?;
        let outlook = Outlook::new(&ashes, options.rebuilds, signals.iter().map(Vec::len).sum(), warnings.clone())?;
        let (stored, today) = (runner.store_harness(&harness)?, ashes.today.store(runner.record())?);
        let plan = Plan { harness: stored, today, options, signals, sets_up, warnings };
        Ok(Self { outlook, rebuilder: plan.rebuilder(ashes, harness, ""), plan })
    }

    /// What each rebuild will be asked.
    pub fn prompt(&self) -> Result<String, Halt> {
        let Rebuilder { ashes, harness, .. } = &self.rebuilder;
        let order = self.rebuilder.order(sealing::task(harness), &ashes.survivors)?;
        Ok(ashes.runner.preview(order)?.pop().map(|(_, prompt)| prompt).unwrap_or_default())
    }

    pub fn start(self) -> Result<Test> {
        let Rebuilder { ashes, harness, .. } = &self.rebuilder;
        ashes.runner.reach_workers(harness, &harness.answer_files(), Some(self.plan.options.jobs))?;
        let job = ashes.runner.record().start_job(KIND, &self.plan)?;
        let rebuilder = Rebuilder { job: job.id.clone(), ..self.rebuilder };
        Ok(Test { id: job.id, started: job.started, rebuilder, plan: self.plan })
    }
}

impl Plan {
    fn rebuilder(&self, ashes: Ashes, harness: Arc<Harness>, job: &str) -> Rebuilder {
        let (job, name) = (job.to_owned(), "rebuild".to_owned());
        Rebuilder { ashes: Arc::new(ashes), harness, job, name, seed: self.options.seed, sets_up: self.sets_up }
    }
}

impl Test {
    /// Takes over a test that no process has. It calls no agent again that has finished, but runs the checks anew.
    pub fn resume(runner: &Runner, job: &Job) -> Result<Self> {
        if matches!(job.state, JobState::Stopped | JobState::Finished) {
            return Err(Error::input(format!("phoenix test {} has ended: there is nothing to resume", job.id)));
        }
        let plan: Plan = job.plan()?;
        let (harness, today) = (runner.load_harness(plan.harness)?, Tree::load(plan.today, runner.record())?);
        let ashes = Ashes::new(runner, &harness, Some(today), &runner.cancel().child())?;
        runner.record().claim_job(job)?;
        Ok(Self { id: job.id.clone(), started: job.started, rebuilder: plan.rebuilder(ashes, harness, &job.id), plan })
    }

    pub fn rebuilds(&self) -> u32 {
        self.plan.options.rebuilds
    }

    /// Calls `each` when a rebuild has been judged. Findings that are not complete leave the test to be resumed.
    pub fn run(&self, each: &mut dyn FnMut()) -> Result<Findings, Halt> {
        let ashes = &self.rebuilder.ashes;
        let _watch = ashes.runner.watch(&self.id, &ashes.cancel);
        let found = self.rebuild(each).and_then(|rebuilt| Ok(self.conclude(&rebuilt)?));
        let state = match &found {
            Ok(findings) if findings.is_complete() => JobState::Finished,
            Err(Halt::Stopped(_)) => JobState::Stopped,
            _ => JobState::Interrupted,
        };
        ashes.runner.record().end_job(&self.id, state, &found.as_ref().ok())?;
        found
    }

    fn rebuild(&self, each: &mut dyn FnMut()) -> Result<Vec<Rebuilt>, Halt> {
        let Options { rebuilds, jobs, .. } = self.plan.options;
        let work = (1..=rebuilds).map(|number| {
            let rebuilder = self.rebuilder.clone();
            Box::new(move || rebuilder.rebuild(number)) as Work<Rebuilt>
        });
        let rebuilt = side_by_side(jobs, work.collect(), &|done, _| done.iter().all(|done| !done.fatal), each)?;
        let signals = Arc::new(self.signals(&rebuilt)?);
        let work = rebuilt.into_iter().map(|rebuilt| {
            let (rebuilder, signals) = (self.rebuilder.clone(), signals.clone());
            Box::new(move || rebuilder.replay(rebuilt, &signals)) as Work<Rebuilt>
        });
        let mut rebuilt = side_by_side(jobs, work.collect(), &|_, _| true, &mut || {})?;
        rebuilt.sort_by_key(|rebuilt| rebuilt.number);
        Ok(rebuilt)
    }

    /// The signals to replay. An artifact that is durable already needs none.
    fn signals(&self, rebuilt: &[Rebuilt]) -> Result<Vec<Vec<Task>>> {
        let record = self.rebuilder.ashes.runner.record();
        let task = |sealed: &Hash| {
            // Its files and its check are the project's knowledge, and not the pipe's.
            let Task { id, signal, extra, .. } = record.unseal(*sealed)?;
            Ok(Task { id, signal, extra, ..Task::default() })
        };
        let needed = |(index, sealed): (usize, &Vec<Hash>)| {
            let is_durable = findings::verdict(&self.fates(rebuilt, index)) == Some(Durability::Durable);
            sealed.iter().filter(|_| !is_durable).map(task).collect()
        };
        self.plan.signals.iter().enumerate().map(needed).collect()
    }

    fn fates(&self, rebuilt: &[Rebuilt], index: usize) -> Vec<Fate> {
        let fate = |number| rebuilt.iter().find(|it| it.number == number).map_or(Fate::Error, |it| it.fates[index]);
        (1..=self.rebuilds()).map(fate).collect()
    }

    fn finding(&self, rebuilt: &[Rebuilt], index: usize) -> Result<Finding> {
        let (ashes, fates) = (&self.rebuilder.ashes, self.fates(rebuilt, index));
        let (part, verdict) = (&ashes.parts[index], findings::verdict(&fates));
        let is_loss = |it: &&Rebuilt| verdict == Some(Durability::Lost) && it.fates[index] == Fate::Missing;
        let misses: Vec<&Rebuilt> = rebuilt.iter().filter(is_loss).collect();
        let failure = misses.iter().find_map(|miss| {
            let check = miss.failures[index].clone()?;
            Some(Failure { check: check.name, output: check.output, run: miss.report.id.clone() })
        });
        let attempts: Vec<&Tree> = misses.iter().map(|miss| &miss.files).collect();
        let mend = failure.as_ref().map(|failure| proposal::propose(ashes, part, &attempts, failure)).transpose()?;
        let (proposal, advice) = mend.unzip();
        Ok(Finding {
            name: part.artifact.name.clone(),
            paths: part.artifact.paths.clone(),
            verdict,
            came_back: findings::count(&fates, Fate::CameBack),
            regenerated: findings::count(&fates, Fate::Regenerated),
            fates,
            failure,
            proposal,
            advice: advice.flatten(),
        })
    }

    /// Sums up, and tags the artifacts once each has its verdict.
    fn conclude(&self, rebuilt: &[Rebuilt]) -> Result<Findings> {
        let ashes = &self.rebuilder.ashes;
        let (record, uncovered) = (ashes.runner.record(), ashes.uncovered());
        let reports: Vec<_> = record.children(&self.id)?.into_iter().map(|run| run.report).collect();
        let is_rebuild = |id: &String| rebuilt.iter().any(|it| it.report.id == *id);
        let replays = reports.iter().filter(|report| !is_rebuild(&report.id));
        let runs = rebuilt.iter().map(|it| &it.report).chain(replays).map(|report| Rebuild {
            id: report.id.clone(),
            status: report.status,
            // No gate judges a rebuild while it runs, so that is how a good one ends.
            reason: report.reason.clone().filter(|_| report.status != Status::Unverified),
        });
        let mut findings = Findings {
            id: self.id.clone(),
            started: self.started.timestamp().to_string(),
            rebuilds: self.rebuilds(),
            artifacts: (0..ashes.parts.len()).map(|index| self.finding(rebuilt, index)).collect::<Result<_>>()?,
            uncovered_count: uncovered.len(),
            uncovered: uncovered.into_iter().take(NAMED).collect(),
            runs: runs.collect(),
            usage: reports.iter().map(|report| report.usage).sum(),
            sandboxed: reports.iter().all(|report| report.sandboxed),
            warnings: self.plan.warnings.clone(),
            seed: ashes.seed.path.clone(),
            seed_hash: ashes.seed.hash().short(),
            trend: findings::finished(record, TREND - 1)?.iter().rev().map(Findings::as_past).collect(),
        };
        findings.trend.push(findings.as_past());
        for (part, finding) in ashes.parts.iter().zip(&findings.artifacts).filter(|_| findings.is_complete()) {
            let tag = finding.verdict.map(|verdict| Tag { verdict, test: self.id.clone() });
            tag.map_or(Ok(()), |tag| record.add_tag(&part.artifact, &ashes.seed, tag, Moment::now()))?;
        }
        Ok(findings)
    }
}
