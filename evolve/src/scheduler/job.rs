//! The work of one execution: beginning it, or taking it up where it was left.

use std::sync::Arc;

use pipe_engine::block::rebuild::Durability;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState, Kind, Parent, Report, Status, new_id};
use pipe_engine::run::{RunRequest, Runner};
use pipe_engine::tasks::Task;
use pipe_host::files::Hash;
use pipe_host::{Halt, OrRefused, Result, text};
use serde_json::{Map, Value};

use super::calendar::Timing;
use super::execution::{Execution, ExecutionStatus, ScheduleState};
use super::retest::{self, Retest, RetestResult};
use super::retune::{self, Stated, StudyOutcome, StudySignal};
use super::schedule::{Bounds, JobKind};
use super::tick::Tick;
use crate::phoenix::{self, PhoenixResult, PhoenixTest, PreparedPhoenixTest};
use crate::settings::Settings;
use crate::study::{self, PreparedStudy, Study, StudyOptions, StudyResult, StudyVerdict};
use crate::trials::JobEvent;
use crate::trials::cases::Cases;

/// What an execution makes.
#[derive(Debug, Clone)]
pub enum JobResult {
    Run(Box<Report>),
    Study(Box<StudyResult>),
    Retest(Box<RetestResult>),
    Phoenix(Box<PhoenixResult>),
}

impl JobResult {
    /// As `--json` prints it.
    pub fn line(&self) -> Value {
        let (kind, fields) = match self {
            Self::Run(report) => ("run", serde_json::to_value(report).unwrap_or_default()),
            Self::Study(result) => (study::KIND, result.line()),
            Self::Retest(result) => (study::KIND, serde_json::to_value(result).unwrap_or_default()),
            Self::Phoenix(findings) => (phoenix::KIND, serde_json::to_value(findings).unwrap_or_default()),
        };
        let mut line = Map::from_iter([("type".to_owned(), kind.into())]);
        line.extend(fields.as_object().cloned().unwrap_or_default());
        Value::Object(line)
    }

    pub(super) fn outcome(&self) -> (ExecutionStatus, Option<String>) {
        let evaluate = |verdict, acted, act, reason: &String| match verdict {
            _ if acted => (act, Some(reason.clone())),
            StudyVerdict::Proven => (ExecutionStatus::Waiting, Some(reason.clone())),
            StudyVerdict::NotProven => (ExecutionStatus::Done, Some(reason.clone())),
        };
        match self {
            Self::Run(report) => {
                let outcome = match report.status {
                    Status::Verified if report.applied == Some(false) => ExecutionStatus::Failed,
                    Status::Verified | Status::Unverified => ExecutionStatus::Done,
                    Status::Skipped => ExecutionStatus::Skipped,
                    Status::Waiting => ExecutionStatus::Waiting,
                    _ => ExecutionStatus::Failed,
                };
                (outcome, report.reason.clone())
            }
            Self::Study(study) => evaluate(study.verdict, study.promoted, ExecutionStatus::Promoted, &study.reason),
            Self::Retest(test) => {
                evaluate(test.verdict, test.retest.rolled_back, ExecutionStatus::RolledBack, &test.reason)
            }
            Self::Phoenix(findings) => {
                let lost = Vec::from_iter(findings.with_verdict(Durability::Lost).map(|lost| lost.name.as_str()));
                let error = findings.runs.iter().find_map(|run| run.reason.as_deref()).unwrap_or_default();
                match lost.as_slice() {
                    _ if !findings.is_complete() => {
                        (ExecutionStatus::Failed, Some(format!("rebuilds ended in errors: {error}")))
                    }
                    [] => (ExecutionStatus::Done, None),
                    lost => (ExecutionStatus::Failed, Some(format!("lost: {}", lost.join(", ")))),
                }
            }
        }
    }

    /// Whether another try might end otherwise.
    pub(super) fn is_error(&self) -> bool {
        match self {
            Self::Run(report) => report.status == Status::Error,
            Self::Phoenix(findings) => !findings.is_complete(),
            Self::Study(_) | Self::Retest(_) => false,
        }
    }
}

/// How far an execution got.
pub(super) enum Step {
    Ended(JobResult),
    Skipped(String),
    /// A study that could prove nothing. A person has to give it more tasks or money.
    Refused(String),
    /// Another process has its work.
    Elsewhere,
}

pub(super) struct ScheduledJob<'a> {
    pub tick: &'a Tick<'a>,
    pub runner: &'a Runner,
    pub harness: &'a Arc<Harness>,
    pub state: &'a ScheduleState,
    pub execution: Execution,
}

impl ScheduledJob<'_> {
    pub fn carry_out(&mut self) -> Result<Step, Halt> {
        let job_kind = &self.state.schedule.job_kind;
        if let JobKind::Run { signal, apply } = job_kind {
            return self.run(signal, *apply);
        }
        let job = self.job(self.execution.handle.as_deref())?;
        match job.as_ref().map(|job| job.state) {
            Some(JobState::Running) => return Ok(Step::Elsewhere),
            Some(JobState::Stopped) if self.execution.errors == 0 => {
                return Err(Halt::Stopped("it was stopped".into()));
            }
            Some(JobState::Stopped) | None => self.abandon_last()?,
            Some(JobState::Interrupted | JobState::Finished) => {}
        }
        let job = job.filter(|job| job.state != JobState::Stopped);
        match job_kind {
            JobKind::Evolve(bounds) => self.study(job, *bounds),
            JobKind::Retest { study, why } => self.retest(job, study, why),
            _ => self.phoenix(job),
        }
    }

    fn job(&self, handle: Option<&str>) -> Result<Option<Job>> {
        handle.map_or(Ok(None), |id| self.runner.record().jobs().find(id))
    }

    /// A job that an error has paused would otherwise wait for a `pipe resume` for ever.
    fn abandon_last(&self) -> Result<()> {
        let last = self.job(self.state.last.as_ref().and_then(|last| last.handle.as_deref()))?;
        let paused = last.filter(|job| job.state == JobState::Interrupted);
        paused.map_or(Ok(()), |job| self.runner.record().stops().stop_job(&job).map(drop))
    }

    /// Comes before anything is spent, so that whatever is paid for can be found again.
    fn begin(&mut self, noun: &str, handle: &str, id: Option<&str>) -> Result<()> {
        let verb = if self.execution.handle.as_deref() == Some(handle) { "going on with" } else { "due:" };
        let id_words = id.map(|id| format!(" {id}")).unwrap_or_default();
        self.say(&format!("{verb} {noun}{id_words} ({})", self.state.timing()));
        (self.execution.handle, self.execution.id) = (Some(handle.to_owned()), id.map(String::from));
        self.state.save(self.runner.record(), &self.execution)
    }

    fn say(&self, note: &str) {
        self.tick.context.on_event(JobEvent::Note(note));
    }

    fn on_result(&self, made: JobResult) -> Step {
        self.tick.context.on_result(&made);
        Step::Ended(made)
    }

    fn run(&mut self, signal: &str, apply: bool) -> Result<Step, Halt> {
        let record = self.runner.record();
        let parent = Parent { id: self.execution.handle.clone().unwrap_or_else(new_id), name: "turn".into() };
        let noun = format!("run \"{}\"", text::headline(&self.harness.secrets().redact(signal), 60));
        let outcome = match record.runs().child(&parent)? {
            Some(run) if run.report.status == Status::Running => return Ok(Step::Elsewhere),
            Some(run) if matches!(run.report.status, Status::Interrupted | Status::Error) => {
                self.begin(&noun, &parent.id, Some(&run.report.id))?;
                self.runner.resume(run)?
            }
            Some(run) => {
                self.execution.id = Some(run.report.id.clone());
                return Ok(Step::Ended(JobResult::Run(Box::new(run.report))));
            }
            None => {
                if let Some(id) = self.still_waiting()? {
                    let reason = format!("run {id}, of an earlier turn, still waits for a person");
                    self.execution.id = Some(id);
                    return Ok(Step::Skipped(reason));
                }
                let task = Task::from_signal(signal);
                self.runner.validate(self.harness, [&task])?;
                self.begin(&noun, &parent.id, None)?;
                self.runner.run(RunRequest {
                    parent: Some(parent),
                    apply,
                    ..RunRequest::new(self.harness.clone(), task)
                })?
            }
        };
        self.execution.id = Some(outcome.report.id.clone());
        let is_cut_off = outcome.report.status == Status::Interrupted;
        let step = self.on_result(JobResult::Run(Box::new(outcome.report)));
        if is_cut_off { Err(Halt::Interrupted) } else { Ok(step) }
    }

    /// The last execution's run, if it waits. Another like it would only pay for the same artifact again.
    fn still_waiting(&self) -> Result<Option<String>> {
        let Some(id) = self.state.last.as_ref().and_then(|last| last.id.clone()) else { return Ok(None) };
        Ok(self.runner.record().runs().find(&id)?.is_some_and(|run| run.report.status == Status::Waiting).then_some(id))
    }

    fn study(&mut self, job: Option<Job>, bounds: Bounds) -> Result<Step, Halt> {
        let study = match job {
            Some(job) => match StudyResult::of(self.runner.record(), &job)? {
                Some(result) => return Ok(Step::Ended(JobResult::Study(Box::new(result)))),
                None => Study::resume(self.runner, &job)?,
            },
            None => {
                let settings = Settings::of(self.harness)?;
                let trials = self.execution.tuning.trials(settings.trials, bounds);
                self.execution.basis = Some(self.basis(&settings)?);
                let last = self.state.last.as_ref().filter(|last| last.outcome != ExecutionStatus::Failed);
                if let Some(last) = last.filter(|last| last.basis == self.execution.basis && last.ended.is_some()) {
                    self.execution.id.clone_from(&last.id);
                    return Ok(Step::Skipped("nothing has changed since the last study".into()));
                }
                let options = StudyOptions { trials: Some(trials), jobs: self.tick.jobs, ..StudyOptions::default() };
                let prepared = match PreparedStudy::new(self.runner, self.harness, &options) {
                    Ok(prepared) => prepared,
                    Err(OrRefused::Refused(reason)) => {
                        self.execution.basis = None;
                        return Ok(Step::Refused(reason));
                    }
                    Err(OrRefused::Failed(error)) => return Err(error.into()),
                };
                prepared.preflight().warnings.iter().for_each(|warning| self.runner.warn(warning));
                prepared.start()?
            }
        };
        self.begin("study", &study.id, Some(&study.id))?;
        let context = self.tick.context;
        let result = study.run(&mut |event| context.on_event(event))?;
        Ok(self.on_result(JobResult::Study(Box::new(result))))
    }

    /// All that a study goes on. A second on the same would spend money and wear out held-out tasks for nothing new.
    fn basis(&self, settings: &Settings) -> Result<Hash> {
        let cases = Cases::load(self.runner, self.harness, settings)?;
        let files = self.runner.today(self.harness, &cases.closed)?.hash();
        let latest = self.runner.record().runs().latest(Kind::Real, 1)?.pop().map(|run| run.report.id);
        Ok(Hash::of_json(&(self.execution.fingerprint, &cases.all, files, latest)))
    }

    fn retest(&mut self, job: Option<Job>, study: &str, why: &str) -> Result<Step, Halt> {
        let retest = match job {
            Some(job) => match RetestResult::of(&job)? {
                Some(result) => return Ok(Step::Ended(JobResult::Retest(Box::new(result)))),
                None => Retest::resume(self.runner, &job)?,
            },
            None => Retest::start(self.runner, self.harness, study, why, self.tick.jobs)?,
        };
        self.begin(retest::KIND, &retest.id, Some(&retest.id))?;
        let context = self.tick.context;
        let result = retest.run(&mut |event| context.on_event(event))?;
        Ok(self.on_result(JobResult::Retest(Box::new(result))))
    }

    fn phoenix(&mut self, job: Option<Job>) -> Result<Step, Halt> {
        let test = match job {
            Some(job) => match PhoenixResult::of(&job)?.filter(|_| job.state == JobState::Finished) {
                Some(findings) => return Ok(Step::Ended(JobResult::Phoenix(Box::new(findings)))),
                None => PhoenixTest::resume(self.runner, &job)?,
            },
            None => {
                let prepared =
                    PreparedPhoenixTest::new(self.runner, self.harness.clone(), phoenix::PhoenixOptions::default())?;
                prepared.preflight.warnings.iter().for_each(|warning| self.runner.warn(warning));
                prepared.start()?
            }
        };
        self.begin("phoenix test", &test.id, Some(&test.id))?;
        let context = self.tick.context;
        context.on_event(JobEvent::Phase { noun: "rebuilds", done: 0, total: test.rebuilds() as usize });
        let findings = test.run(&mut || context.on_event(JobEvent::Advanced))?;
        Ok(self.on_result(JobResult::Phoenix(Box::new(findings))))
    }

    /// Reads the studies' runs once an execution of theirs has ended, and moves what the user's bounds allow.
    pub fn retune(&mut self) -> Result<()> {
        let JobKind::Evolve(bounds) = self.state.schedule.job_kind else { return Ok(()) };
        let studies = StudyResult::latest(self.runner.record(), retune::STUDIES)?;
        // One that was never confirmed says nothing, and hides those before it.
        let yields = Vec::from_iter(studies.iter().map_while(StudyOutcome::of));
        let evidence = retune::evidence(&studies);
        let sign = match self.execution.outcome {
            ExecutionStatus::Failed => None,
            _ if self.execution.is_refused => None,
            ExecutionStatus::Skipped => Some(StudySignal::Idle),
            _ => StudySignal::of(&yields),
        };
        let every = if let Timing::Every(every) = self.state.schedule.timing { Some(every) } else { None };
        let stated = Stated { every, trials: Settings::of(self.harness)?.trials, bounds };
        let (mut tuning, now) = (self.execution.tuning.clone().under(stated), self.tick.context.now());
        for reason in sign.map(|sign| tuning.follow(sign, &evidence, stated, now)).unwrap_or_default() {
            self.say(&format!("retuned: {reason}"));
            // A larger study has something new to say about the same tasks.
            self.execution.basis.take_if(|_| sign == Some(StudySignal::Promise));
        }
        self.execution.tuning = tuning;
        Ok(())
    }
}
