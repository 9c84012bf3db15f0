//! One process's turn at one run: from the order, through the pipe, to the stored report.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::ground::{self, Ground};
use super::meter::Meter;
use super::replay::{self, Replaying};
use super::steps::Baseline;
use super::{Order, Outcome, Runner, Scope};
use crate::agent::Usage;
use crate::block::Lesson;
use crate::cancel::Cancel;
use crate::error::{Error, Halt, Result};
use crate::memory::View;
use crate::pipe::{self, Rules, Trail, Verdict};
use crate::progress::Activity;
use crate::record::{Kind, Report, Status, Step, StepKind, StoredRun, Terms, new_id};
use crate::time::{Moment, Spent};
use crate::workspace::{Applied, Patch, Tree};
use crate::{gate, text};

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
    pub order: Order,
    /// As it was when this turn began.
    pub run: StoredRun,
    /// Whether the record has the run. A preview's is never there.
    pub recorded: bool,
    pub ground: Arc<Ground>,
    pub cancel: Cancel,
    pub meter: Arc<Meter>,
    /// The working time that the run may take, in seconds.
    pub work_s: f64,
    /// The steps of earlier turns, by key.
    pub finished: HashMap<String, Step>,
    pub replay: Option<Replaying>,
    pub baseline: OnceLock<Arc<Baseline>>,
    /// The clock's reading when the question had passed, and when the answer had.
    pub asked: OnceLock<Spent>,
    pub answered: OnceLock<Spent>,
    /// The reply with which the sub-pipes' changes go to G2 as the first attempt, where they do.
    pub ready_reply: OnceLock<String>,
    /// The protected paths that sub-pipes tried to change.
    pub discarded: Mutex<BTreeSet<String>>,
    /// What the latest answer has changed, even if it was cut off.
    pub latest_patch: Mutex<Option<Patch>>,
    /// How long this turn has backed off from a provider.
    pub backed_off: Mutex<Duration>,
    /// How long it took to find and prepare the starting files.
    pub prepared_s: f64,
}

impl Session {
    pub fn open(runner: &Runner, mut order: Order, inheritance: Inheritance) -> Result<Self> {
        let (began, started) = (Instant::now(), Moment::now());
        if order.kind == Kind::Real {
            order.harness.on().try_for_each(|slot| slot.block.gather(runner.record(), &order.harness))?;
        }
        if order.kind != Kind::Replay {
            order.memory = order.memory.for_task(&order.task);
        }
        let (source, start) = ground::starting_files(runner, &order, inheritance.past.as_ref())?;
        order.base = runner.base_of(&order, &source, &start)?;
        let terms = Terms {
            harness: runner.store_harness(&order.harness)?,
            yardstick: order.yardstick.as_deref().map(|yardstick| runner.store_harness(yardstick)).transpose()?,
            task: runner.seal(&order.harness, &order.task)?,
            source: source.store(runner.record())?,
            base: order.base.clone(),
            overlay: source.diff(&start),
            from: order.harness.from_dir().map(|from| runner.portable(&from)),
            closed: order.closed.iter().map(|path| runner.portable(path)).collect(),
            seed: order.seed,
            memory: order.memory.clone(),
            memory_then: (order.memory == View::Live).then(|| View::freeze(runner.record(), [])).transpose()?,
            attended: order.attended,
            apply: order.apply,
        };
        let ground = Ground::new(runner, &order, start)?;
        let report = blank_report(&order, &ground, started);
        let run = StoredRun { parent: order.parent.clone(), ..StoredRun::new(order.kind, started, terms, report) };
        let session = Self::new(runner, order, run, ground, inheritance, Usage::default());
        Ok(Self { prepared_s: began.elapsed().as_secs_f64(), ..session })
    }

    pub fn reopen(runner: &Runner, mut order: Order, run: StoredRun, inheritance: Inheritance) -> Result<Self> {
        let (record, id) = (runner.record(), &run.report.id);
        (order.seed, order.memory, order.base) = (run.terms.seed, run.terms.memory.clone(), run.terms.base.clone());
        let ground = Ground::new(runner, &order, Tree::load(run.terms.source, record)?.patched(&run.terms.overlay))?;
        let (steps, used) = (record.steps(id)?, record.totals(id)?.usage);
        let mut session = Self::new(runner, order, run, ground, inheritance, used);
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
        order: Order,
        run: StoredRun,
        ground: Ground,
        inheritance: Inheritance,
        used: Usage,
    ) -> Self {
        let limits = order.harness.spec.limits;
        Self {
            runner: runner.clone(),
            cancel: order.cancel.as_ref().unwrap_or(runner.cancel()).child(),
            meter: Arc::new(Meter::new(&order.harness, used, inheritance.meter)),
            work_s: limits.run.0.as_secs_f64().min(inheritance.work_s.unwrap_or(f64::MAX)),
            order,
            run,
            recorded: false,
            ground: Arc::new(ground),
            finished: HashMap::new(),
            replay: None,
            baseline: OnceLock::new(),
            asked: OnceLock::new(),
            answered: OnceLock::new(),
            ready_reply: OnceLock::new(),
            discarded: Mutex::default(),
            latest_patch: Mutex::default(),
            backed_off: Mutex::default(),
            prepared_s: 0.0,
        }
    }

    pub fn begin(self) -> Result<Self> {
        self.runner.record().start_run(&self.run)?;
        Ok(Self { recorded: true, ..self })
    }

    pub fn claim(self) -> Result<Self> {
        self.runner.record().claim_run(&self.run)?;
        Ok(Self { recorded: true, ..self })
    }

    /// Takes the run as far as it can go, and stores where that is.
    pub fn play(self) -> Result<Outcome> {
        let (record, id) = (self.runner.record(), &self.run.report.id);
        let _span = tracing::info_span!("run", id = %id).entered();
        let _watch = self.runner.watch(id, &self.cancel);
        let (scope, mut trail) = (Scope::new(&self), Trail::default());
        let mut verdict = pipe::run(&scope, self.rules(), &self.order.task.signal, &mut trail);
        let mut run = self.account(&scope, &trail, &verdict)?;
        if verdict.is_ok()
            && self.order.kind == Kind::Real
            && let Err(halt) = self.follow_up(&scope, &trail, &mut run)
        {
            verdict = Err(halt);
            (run.report.status, run.report.reason) = self.status(&verdict);
        }
        let totals = record.totals(id)?;
        (run.report.attempts, run.report.usage) = (totals.attempts, totals.usage);
        scope.say(Activity::Done);
        record.end_run(&run)?;
        Ok(Outcome {
            report: run.report,
            patch: run.artifact,
            fatal: matches!(verdict, Err(Halt::Error(Error::Machine(_)))),
        })
    }

    pub fn rules(&self) -> Rules {
        let stages = &self.order.harness.spec.stages;
        Rules {
            question_attempts: stages.question.as_ref().map(|question| question.attempts),
            answer_attempts: stages.answer.attempts,
            retry: stages.answer.retry,
            feedback: stages.answer.feedback,
            // A sub-pipe's work may be a step toward a fix, and a task's check is evidence of its own.
            asks_for_test: self.order.kind != Kind::Child
                && self.order.task.check.is_none()
                && self.order.harness.answer.agent.has_tools(),
        }
    }

    fn account(&self, scope: &Scope<'_>, trail: &Trail, verdict: &Result<Verdict, Halt>) -> Result<StoredRun> {
        let now = scope.clock.read();
        let (asked, answered) = (self.asked.get(), self.answered.get().unwrap_or(&now));
        let totals = self.runner.record().totals(&self.run.report.id)?;
        let (status, reason) = self.status(verdict);
        let unfinished = crate::lock(&self.latest_patch).clone().filter(|_| status == Status::Stopped);
        let artifact = unfinished.or(trail.answer.as_ref().map(|answer| answer.patch.clone())).unwrap_or_default();
        let passed = if matches!(status, Status::Verified | Status::Waiting) { &trail.checks[..] } else { &[] };
        let report = Report {
            status,
            reason,
            fixed: passed.iter().flat_map(|check| check.fixed.clone()).collect(),
            evidence: gate::evidence(passed, trail.is_approved && status == Status::Verified),
            attempts: totals.attempts,
            failed_before: self.baseline.get().map(|baseline| baseline.checks.iter().any(|check| !check.passed)),
            ttq_s: (status != Status::Skipped).then(|| microseconds(asked.unwrap_or(&now).work_s)),
            tta_s: asked.map(|asked| microseconds(answered.work_s - asked.work_s)),
            wait_s: Some(microseconds(now.wait_s + self.prepared_s)),
            usage: totals.usage,
            changed: artifact.paths(),
            discarded: trail.discarded.union(&crate::lock(&self.discarded)).cloned().collect(),
            warnings: trail.answer.iter().flat_map(|answer| answer.warnings.clone()).collect(),
            output: trail.answer.as_ref().map(|answer| self.ground.secrets.strike(&answer.reply).into_owned()),
            sandboxed: self.run.report.sandboxed && self.ground.policy.is_some(),
            refused: scope.refusals(&self.run.report.refused),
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
        (status, Some(self.ground.secrets.strike(&text::plain(&reason)).into_owned()))
    }

    /// Lets the blocks learn, and applies the artifact where that was asked for. Both can safely be resumed.
    pub fn follow_up(&self, scope: &Scope<'_>, trail: &Trail, run: &mut StoredRun) -> Result<(), Halt> {
        let question = trail.question.as_deref().unwrap_or(&self.order.task.signal);
        let lesson = Lesson { report: &run.report, question, patch: &run.artifact };
        let mut learners = self.order.harness.on().filter(|slot| slot.block.learns());
        if self.runner.is_worker() {
            return learners.try_for_each(|slot| slot.block.reflect(scope, &lesson));
        }
        for slot in learners {
            match scope.step(StepKind::Learn, &format!("learn.{}", slot.name), || slot.block.learn(scope, &lesson)) {
                // A limit that is reached now takes nothing from the verdict.
                Err(Halt::Stopped(_)) => {}
                learned => learned?,
            }
        }
        if self.order.apply && run.report.status == Status::Verified {
            let applied = self.runner.apply(run)?;
            run.report.applied = Some(!matches!(applied, Applied::Conflict(_)));
            if let Applied::Conflict(paths) = applied {
                run.report.reason =
                    Some(format!("not applied, as it conflicts with your changes to {}", paths.join(", ")));
            }
        }
        Ok(())
    }
}

fn microseconds(seconds: f64) -> f64 {
    (seconds.max(0.0) * 1e6).round() / 1e6
}

fn blank_report(order: &Order, ground: &Ground, started: Moment) -> Report {
    let logins = order.harness.logins();
    Report {
        id: new_id(),
        task: order.task.id.clone(),
        status: Status::Running,
        reason: None,
        attempts: 0,
        blocks: order.harness.blocks_on(),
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
        title: text::headline(&ground.secrets.strike(&order.task.signal), 200),
        started: started.timestamp().to_string(),
        sandboxed: ground.policy.is_some(),
        refused: Vec::new(),
        applied: None,
        base: order.base.as_ref().map(|base| base.commit.clone()),
    }
}
