//! The work of one execution: beginning it, or taking it up where it was left.

use std::sync::Arc;

use pipe_engine::block::rebuild::Durability;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState, Kind, Report, Status};
use pipe_engine::run::Runner;

use pipe_host::files::Hash;
use pipe_host::{Halt, OrRefused, Result};
use serde_json::{Map, Value};

use super::calendar::Timing;
use super::execution::{Execution, ExecutionStatus, ScheduleState};
use super::retest::{self, Retest, RetestResult};
use super::retune::{self, Stated, StudyOutcome, StudySignal};
use super::runs;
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
    /// Of a queue's tasks. Each was shown as it ended.
    Runs(Vec<Report>),
    Study(Box<StudyResult>),
    Retest(Box<RetestResult>),
    Phoenix(Box<PhoenixResult>),
}

impl JobResult {
    /// What `notify` is told: each event, with the line that `--json` prints.
    pub(super) fn news(&self) -> Vec<(&'static str, Value)> {
        let (kind, fields) = match self {
            Self::Runs(reports) => {
                return reports.iter().flat_map(|it| Self::Run(Box::new(it.clone())).news()).collect();
            }
            Self::Run(report) => ("run", serde_json::to_value(report).unwrap_or_default()),
            Self::Study(result) => (study::KIND, result.line()),
            Self::Retest(result) => (study::KIND, serde_json::to_value(result).unwrap_or_default()),
            Self::Phoenix(findings) => (phoenix::KIND, serde_json::to_value(findings).unwrap_or_default()),
        };
        let mut line = Map::from_iter([("type".to_owned(), kind.into())]);
        line.extend(fields.as_object().cloned().unwrap_or_default());
        let is_ready =
            |run: &Report| run.status == Status::Verified && !run.changed.is_empty() && run.applied.is_none();
        match (self.outcome().0, self) {
            (outcome, _) if outcome.is_news() => vec![(outcome.word(), Value::Object(line))],
            (_, Self::Run(report)) if is_ready(report) => vec![("ready", Value::Object(line))],
            _ => Vec::new(),
        }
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
                    Status::Verified if report.applied == Some(false) || report.undelivered.is_some() => {
                        ExecutionStatus::Failed
                    }
                    Status::Verified | Status::Unverified => ExecutionStatus::Done,
                    Status::Skipped => ExecutionStatus::Skipped,
                    Status::Waiting => ExecutionStatus::Waiting,
                    _ => ExecutionStatus::Failed,
                };
                (outcome, report.undelivered.clone().or(report.reason.clone()))
            }
            // A task that fails is in the inbox, and is no fault of the schedule.
            Self::Runs(reports) => match reports.iter().find(|report| report.status == Status::Error) {
                Some(report) => (ExecutionStatus::Failed, report.reason.clone()),
                None => (ExecutionStatus::Done, None),
            },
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
            Self::Runs(reports) => reports.iter().any(|report| report.status == Status::Error),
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
        if let JobKind::Run { signal, then } = job_kind {
            return runs::one_signal(self, signal, then);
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
            JobKind::Queue { command, then } => runs::queue(self, job, command, then),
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
    pub fn begin(&mut self, noun: &str, handle: &str, id: Option<&str>) -> Result<()> {
        let verb = if self.execution.handle.as_deref() == Some(handle) { "going on with" } else { "due:" };
        let id_words = id.map(|id| format!(" {id}")).unwrap_or_default();
        self.say(&format!("{verb} {noun}{id_words} ({})", self.state.timing()));
        (self.execution.handle, self.execution.id) = (Some(handle.to_owned()), id.map(String::from));
        self.state.save(self.runner.record(), &self.execution)
    }

    fn say(&self, note: &str) {
        self.tick.context.on_event(JobEvent::Note(note));
    }

    pub fn on_result(&self, made: JobResult) -> Step {
        self.tick.context.on_result(&made);
        Step::Ended(made)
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
