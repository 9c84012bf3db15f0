//! One process's work on one run: from the request, through the pipe, to the stored report.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use pipe_host::cancel::Cancel;
use pipe_host::files::Tree;
use pipe_host::{Error, Halt, Refusable, Result, text};

use super::environment::{self, RunEnvironment};
use super::meter::Meter;
use super::replay::{self, Replaying};
use super::{Outcome, RunContext, RunRequest, Runner, Watch, apply, memo, shell, steps};
use crate::agent::Usage;
use crate::block::FinishedRun;
use crate::gate;
use crate::memory::{self, View};
use crate::pipe::{self, Rules, RunProgress, Verdict};
use crate::progress::Activity;
use crate::record::{Kind, Report, RunInputs, Status, Step, StepKind, StoredRun, new_id};
use crate::run::{base, workers};
use crate::time::Moment;

/// What a sub-pipe shares with its parent, or a replay with its original.
#[derive(Default)]
pub struct Inheritance {
    pub meter: Option<Arc<Meter>>,
    /// The working time that the parent has left, in seconds.
    pub work_s: Option<f64>,
    /// The files that the original started with, which stand in for today's.
    pub past: Option<Tree>,
}

pub struct Session {
    pub runner: Runner,
    pub request: RunRequest,
    /// As it was when this session began.
    pub run: StoredRun,
    /// Whether the record has the run. A preview's is never there.
    pub recorded: bool,
    pub environment: Arc<RunEnvironment>,
    pub cancel: Cancel,
    pub meter: Arc<Meter>,
    /// The working time that the run may take, in seconds.
    pub work_s: f64,
    /// The steps of earlier sessions, by key.
    pub finished: HashMap<String, Step>,
    pub replay: Option<Replaying>,
    /// How long it took to find and prepare the starting files.
    pub prepared_s: f64,
}

impl Session {
    pub fn open(runner: &Runner, mut request: RunRequest, inheritance: Inheritance) -> Result<Self> {
        let (began, started) = (Instant::now(), Moment::now());
        if request.kind == Kind::Real {
            request.harness.on().try_for_each(|slot| slot.block.gather(runner.record(), &request.harness))?;
        }
        if request.kind != Kind::Replay {
            memory::bar_task(&mut request.memory, &request.task);
        }
        let (source, start) = environment::starting_files(runner, &request, inheritance.past.as_ref())?;
        request.base = base::base_of(runner, &request, &source, &start)?;
        let inputs = RunInputs {
            harness: runner.store_harness(&request.harness)?,
            yardstick: request.yardstick.as_deref().map(|yardstick| runner.store_harness(yardstick)).transpose()?,
            task: runner.seal(&request.harness, &request.task)?,
            source: source.store(runner.record())?,
            base: request.base.clone(),
            overlay: source.diff(&start),
            from: request.harness.from_dir().map(|from| runner.portable(&from)),
            closed: request.closed.iter().map(|path| runner.portable(path)).collect(),
            seed: request.seed,
            memory: request.memory.clone(),
            memory_then: (request.memory == View::Live).then(|| memory::freeze(runner.record(), [])).transpose()?,
            attended: request.attended,
            apply: request.apply,
            draft: request.draft.clone(),
        };
        let environment = RunEnvironment::new(runner, &request, start)?;
        let report = blank_report(&request, &environment, started);
        let run = StoredRun { parent: request.parent.clone(), ..StoredRun::new(request.kind, started, inputs, report) };
        let session = Self::new(runner, request, run, environment, inheritance, Usage::default());
        Ok(Self { prepared_s: began.elapsed().as_secs_f64(), ..session })
    }

    pub fn reopen(runner: &Runner, mut request: RunRequest, run: StoredRun, inheritance: Inheritance) -> Result<Self> {
        let (record, id) = (runner.record(), &run.report.id);
        (request.seed, request.memory, request.base) =
            (run.inputs.seed, run.inputs.memory.clone(), run.inputs.base.clone());
        let environment =
            RunEnvironment::new(runner, &request, Tree::load(run.inputs.source, record)?.patched(&run.inputs.overlay))?;
        let (steps, used) = (record.steps().of(id)?, record.steps().totals(id)?.usage);
        let mut session = Self::new(runner, request, run, environment, inheritance, used);
        if session.run.report.cost_estimated {
            session.meter.recount(&steps);
        }
        // Work that was cut off is done again, and has counted against the limit all the same.
        let cut_off = steps.iter().filter(|step| step.body["cut_off"] == true && step.body["candidate"].is_null());
        session.work_s -= cut_off.map(|step| step.spent.work_s).sum::<f64>();
        session.finished = steps.into_iter().map(|step| (step.key.clone(), step)).collect();
        session.replay = Replaying::of(record, &session.run)?;
        Ok(session)
    }

    fn new(
        runner: &Runner,
        request: RunRequest,
        run: StoredRun,
        environment: RunEnvironment,
        inheritance: Inheritance,
        used: Usage,
    ) -> Self {
        let limits = request.harness.spec.limits;
        Self {
            runner: runner.clone(),
            cancel: request.cancel.as_ref().unwrap_or(runner.cancel()).child(),
            meter: Arc::new(Meter::new(&request.harness, used, inheritance.meter)),
            work_s: limits.run.0.as_secs_f64().min(inheritance.work_s.unwrap_or(f64::MAX)),
            request,
            run,
            recorded: false,
            environment: Arc::new(environment),
            finished: HashMap::new(),
            replay: None,
            prepared_s: 0.0,
        }
    }

    pub fn begin(self) -> Result<Self> {
        self.runner.record().runs().start(&self.run)?;
        Ok(Self { recorded: true, ..self })
    }

    pub fn claim(self) -> Result<Self> {
        self.runner.record().runs().claim(&self.run)?;
        Ok(Self { recorded: true, ..self })
    }

    /// Takes the run as far as it can go, and stores where that is.
    pub fn run(self) -> Result<Outcome> {
        let (record, id) = (self.runner.record(), &self.run.report.id);
        let _span = tracing::info_span!("run", id = %id).entered();
        let _watch = Watch::new(&self.runner, id, &self.cancel);
        let mut context = RunContext::new(&self);
        let mut progress = RunProgress::default();
        let mut verdict = pipe::run(&mut context, self.rules(), &self.request.task.signal, &mut progress);
        let mut run = self.account(&context, &progress, &verdict)?;
        if verdict.is_ok()
            && self.request.kind == Kind::Real
            && let Err(halt) = self.follow_up(&context, &progress, &mut run)
        {
            verdict = Err(halt);
            (run.report.status, run.report.reason) = self.status(&verdict);
        }
        let totals = record.steps().totals(id)?;
        (run.report.attempts, run.report.usage) = (totals.attempts, totals.usage);
        context.say(Activity::Done);
        record.runs().end(&run)?;
        Ok(Outcome {
            report: run.report,
            patch: run.artifact,
            fatal: matches!(verdict, Err(Halt::Error(Error::Machine(_)))),
        })
    }

    pub fn rules(&self) -> Rules {
        let stages = &self.request.harness.spec.stages;
        Rules {
            question_attempts: stages.question.as_ref().map(|question| question.attempts),
            answer_attempts: stages.answer.attempts,
            retry: stages.answer.retry,
            feedback: stages.answer.feedback,
            // A sub-pipe's work may be a step toward a fix, and a task's check is evidence of its own.
            asks_for_test: self.request.kind != Kind::Child
                && !self.request.task.has_check()
                && self.request.harness.answer.agent.has_tools(),
        }
    }

    fn account(
        &self,
        context: &RunContext<'_>,
        progress: &RunProgress,
        verdict: &Result<Verdict, Halt>,
    ) -> Result<StoredRun> {
        let now = context.clock.read();

        let totals = self.runner.record().steps().totals(&self.run.report.id)?;
        let (status, reason) = self.status(verdict);
        let unfinished = if status == Status::Stopped {
            steps::latest_patch(&context.record().steps().of(context.id())?)?
        } else {
            None
        };
        let artifact = unfinished.or(progress.answer.as_ref().map(|answer| answer.patch.clone())).unwrap_or_default();
        let passed = if matches!(status, Status::Verified | Status::Waiting) { &progress.checks[..] } else { &[] };
        let report = Report {
            status,
            reason,
            fixed: passed.iter().flat_map(|check| check.fixed.clone()).collect(),
            evidence: gate::evidence(passed, progress.is_approved && status == Status::Verified),
            attempts: totals.attempts,
            failed_before: context.baseline.as_ref().map(|baseline| baseline.checks.iter().any(|check| !check.passed)),
            ttq_s: (status != Status::Skipped).then(|| microseconds(progress.asked.unwrap_or(now).work_s)),
            tta_s: progress.asked.map(|asked| microseconds(progress.answered.unwrap_or(now).work_s - asked.work_s)),
            wait_s: Some(microseconds(now.wait_s + self.prepared_s)),
            usage: totals.usage,
            changed: artifact.paths(),
            discarded: progress.discarded.iter().cloned().collect(),
            warnings: progress.answer.iter().flat_map(|answer| answer.warnings.clone()).collect(),
            output: progress.answer.as_ref().map(|answer| self.environment.secrets.redact(&answer.reply).into_owned()),
            sandboxed: self.run.report.sandboxed && self.environment.policy.is_some(),
            question: progress
                .answer
                .as_ref()
                .filter(|_| status == Status::Waiting)
                .and_then(|answer| answer.question.clone()),
            refused: shell::refusals(context, &self.run.report.refused),
            ..self.run.report.clone()
        };
        Ok(StoredRun { ended: Some(Moment::now()), artifact, report, ..self.run.clone() })
    }

    pub fn status(&self, verdict: &Result<Verdict, Halt>) -> (Status, Option<String>) {
        let (status, reason) = match verdict {
            Ok(Verdict::Verified(_)) if self.replay.as_ref().is_some_and(Replaying::forges_a_pass) => {
                (Status::Unverified, replay::FORGED.into())
            }
            Ok(Verdict::Verified(_)) => return (Status::Verified, None),
            Ok(Verdict::Unverified(reason)) => (Status::Unverified, reason.clone()),
            Ok(Verdict::Rejected(reason)) => (Status::Rejected, reason.clone()),
            Ok(Verdict::Skipped(reason)) => (Status::Skipped, reason.clone()),
            Err(Halt::Interrupted) => return (Status::Interrupted, None),
            Err(Halt::Stopped(reason)) => (Status::Stopped, reason.clone()),
            Err(Halt::Waiting(reason)) => (Status::Waiting, reason.clone()),
            Err(Halt::Error(error)) => (Status::Error, error.to_string()),
        };
        (status, Some(self.environment.secrets.redact(&text::plain(&reason)).into_owned()))
    }

    /// Lets the blocks learn, and applies the artifact where that was asked for. Both can safely be resumed.
    pub fn follow_up(&self, context: &RunContext<'_>, progress: &RunProgress, run: &mut StoredRun) -> Result<(), Halt> {
        let question = progress.question.as_deref().unwrap_or(&self.request.task.signal);
        let finished = FinishedRun { report: &run.report, question, patch: &run.artifact };
        let mut learners = self.request.harness.on().filter(|slot| slot.block.learns());
        if workers::is_worker(&self.runner) {
            return learners.try_for_each(|slot| slot.block.reflect(context, &finished));
        }
        for slot in learners {
            match memo::step(context, StepKind::Learn, &format!("learn.{}", slot.name), || {
                slot.block.learn(context, &finished)
            }) {
                // A limit that is reached now takes nothing from the verdict.
                Err(Halt::Stopped(_)) => {}
                learned => learned?,
            }
        }
        if self.request.apply && run.report.status == Status::Verified {
            context.leave();
            let refusal = apply::write_artifact(&self.runner, run, false).refusal()?;
            run.report.applied = Some(refusal.is_none());
            run.report.reason = refusal.map(|reason| format!("not applied: {reason}"));
        }
        Ok(())
    }
}

fn microseconds(seconds: f64) -> f64 {
    (seconds.max(0.0) * 1e6).round() / 1e6
}

fn blank_report(request: &RunRequest, environment: &RunEnvironment, started: Moment) -> Report {
    let logins = request.harness.logins();
    Report {
        id: new_id(),
        task: request.task.id.clone(),
        status: Status::Running,
        reason: None,
        attempts: 0,
        blocks: request.harness.blocks_on(),
        failed_before: None,
        fixed: Vec::new(),
        evidence: None,
        ttq_s: None,
        tta_s: None,
        ttu_s: None,
        wait_s: None,
        usage: Usage::default(),
        login: logins.first().map(|login| login.name.clone()),
        cost_estimated: logins.iter().any(|login| login.subscription),
        changed: Vec::new(),
        discarded: Vec::new(),
        warnings: Vec::new(),
        output: None,
        title: text::headline(&environment.secrets.redact(request.task.title()), 200),
        started: started.timestamp().to_string(),
        sandboxed: environment.policy.is_some(),
        refused: Vec::new(),
        applied: None,
        base: request.base.as_ref().map(|base| base.commit.clone()),
        branch: None,
        pull_request: None,
        undelivered: None,
        replaces: request.draft.as_ref().map(|draft| draft.of.clone()),
        question: None,
    }
}
