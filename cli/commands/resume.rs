//! `pipe resume` and `pipe stop`.

use pipe_engine::batch::{self, Batch};
use pipe_engine::record::{Job, JobState, Kind, Record, Status, StoredRun};
use pipe_engine::run::workers;
use pipe_engine::run::workers::Shipments;
use pipe_host::{Error, Result};
use serde_json::json;

use super::{decide, run, study};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::verdict;

#[derive(clap::Args)]
pub struct Resume {
    /// A run, batch, study or phoenix test: its id, a prefix of that, or `last` [default: all that was interrupted]
    id: Option<String>,
}

#[derive(clap::Args)]
pub struct Stop {
    /// A run, batch, study or phoenix test: its id, a prefix of that, or `last`
    id: String,
}

enum Target {
    Run(Box<StoredRun>),
    Job(Box<Job>),
}

/// `last` is the latest run, or an unfinished job that holds it or came after it.
fn target(record: &Record, name: &str) -> Result<Target> {
    let run = record.runs().find(name)?;
    let job = if name == "last" {
        let is_later = |job: &Job| {
            run.as_ref().is_none_or(|run| {
                run.started < job.started || run.parent.as_ref().is_some_and(|parent| parent.id == job.id)
            })
        };
        record.jobs().unfinished()?.pop().filter(is_later)
    } else {
        record.jobs().find(name)?.filter(|_| !name.is_empty())
    };
    match (job, run) {
        (Some(job), Some(run)) if name != "last" && run.kind != Kind::Study && job.id != run.report.id => {
            Err(Error::input(format!("both a run and a {} start with `{name}`: give more of the id", job.kind)))
        }
        (Some(job), _) => Ok(Target::Job(Box::new(job))),
        (None, _) => Ok(Target::Run(Box::new(record.runs().root_of(record.runs().get(name)?)?))),
    }
}

impl Resume {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let has_mended = mend(app, &record)?;
        if let Some(name) = &self.id {
            return resume(app, target(&record, name)?);
        }
        let jobs = record.jobs().unfinished()?;
        let in_a_job =
            |run: &StoredRun| run.parent.as_ref().is_some_and(|parent| jobs.iter().any(|job| job.id == parent.id));
        let runs = record
            .runs()
            .unfinished(u32::MAX)?
            .into_iter()
            .rev()
            .filter(|run| run.report.status == Status::Interrupted && !in_a_job(run));
        let jobs =
            jobs.iter().filter(|job| job.state == JobState::Interrupted).map(|job| Target::Job(Box::new(job.clone())));
        let targets: Vec<Target> = runs.map(|run| Target::Run(Box::new(run))).chain(jobs).collect();
        if targets.is_empty() && !has_mended {
            app.screen.note("nothing was interrupted");
        }
        let mut codes = Vec::new();
        for target in targets.into_iter().take_while(|_| app.cancel.check().is_ok()) {
            codes.push(resume(app, target).unwrap_or_else(|halt| {
                crate::terminal::complain(&halt.to_string());
                exit::of_halt(&halt)
            }));
        }
        Ok(exit::worst(codes))
    }
}

/// Sees to an `apply`, `promote` or `rollback` that was cut off, none of which is a run or a job. Tells if there was one.
fn mend(app: &App, record: &Record) -> Result<bool> {
    let undone = pipe_host::files::recover_apply(&record.apply_journal())?;
    let undone = undone.then(|| "an apply was cut off: it is undone, and can be made again".to_owned());
    let recorded = pipe_evolve::promotion::recover(record)?.map(|change| {
        let what = if change.promoted { "promotion" } else { "rollback" };
        format!("a {what} was cut off: it is in effect, and now recorded")
    });
    let notes = Vec::from_iter(undone.into_iter().chain(recorded));
    notes.iter().for_each(|note| app.screen.note(note));
    Ok(!notes.is_empty())
}

fn resume(app: &App, target: Target) -> Ended {
    match target {
        Target::Run(run) if run.report.status.is_final() => {
            app.screen.note("this run has already ended");
            verdict::print(app, &run.report);
            Ok(exit::of_run(&run.report))
        }
        Target::Run(run) => {
            let runner = app.runner()?;
            decide::conclude(app, &runner, runner.resume(*run)?.report)
        }
        Target::Job(job) => match job.kind.as_str() {
            pipe_evolve::scheduler::retest::KIND => super::scheduler::resume_retest(app, &job),
            batch::KIND => run::run_batch(app, &Batch::resume(&app.runner()?, &job)?),
            pipe_evolve::study::KIND => study::evolve::resume(app, &job),
            pipe_evolve::ablation::KIND => study::ablate::resume(app, &job),
            pipe_evolve::comparison::KIND => study::compare::resume(app, &job),
            pipe_evolve::phoenix::KIND => super::phoenix::resume(app, &job),
            kind => Err(Error::input(format!("a {kind} cannot be resumed")).into()),
        },
    }
}

/// Workers go on with the runs of a coordinator that was killed, so they have to be told.
fn cancel_shipment(app: &App, record: &Record, runs: &[StoredRun]) -> Result<()> {
    let mut sent = Vec::new();
    for run in runs.iter().filter(|run| run.report.status == Status::Interrupted) {
        sent.extend(Shipments(record).under_way(&run.report.id)?.map(|delivery| (run, delivery)));
    }
    if !sent.is_empty()
        && let Err(error) = app.runner().and_then(|runner| {
            sent.iter().try_for_each(|(run, delivery)| workers::cancel_shipment(&runner, run, delivery))
        })
    {
        app.screen.warn(&format!("workers may go on with runs that are stopped here: {error}"));
    }
    Ok(())
}

impl Stop {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        match target(&record, &self.id)? {
            Target::Run(run) => {
                cancel_shipment(app, &record, std::slice::from_ref(&run))?;
                if run.report.status.is_final() {
                    app.screen.note("this run has already ended");
                }
                let report = record.stops().stop_run(&run.report.id)?.report;
                app.result("run", &report, || verdict::describe(&report));
            }
            Target::Job(job) => {
                cancel_shipment(app, &record, &record.runs().children(&job.id)?)?;
                let Job { id, kind, state, .. } = record.stops().stop_job(&job)?;
                let said = if state == JobState::Finished { "had already finished" } else { "is stopped" };
                app.result("job", &json!({"id": id, "kind": kind, "status": state}), || format!("{kind} {id} {said}"));
            }
        }
        Ok(exit::OK)
    }
}
