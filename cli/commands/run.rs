//! `pipe run`: one signal, or a batch of tasks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use console::style;
use pipe_engine::batch::{Batch, Options};
use pipe_engine::delivery::{self, Delivery, Queue, Skipping};
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState, Record, Report, Status};
use pipe_engine::run::{RunRequest, seed_for};
use pipe_engine::tasks::{self, Task};
use pipe_host::{Halt, Result, process, text};
use serde_json::json;

use super::check::Changes;
use super::decide;
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::verdict;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("work").required(true).args(["signal", "signal_file", "tasks"])))]
pub struct Run {
    /// What needs doing, or answering; - reads it from standard input
    signal: Option<String>,
    /// Read the signal from a file, or with - from standard input
    #[arg(long, value_name = "FILE")]
    signal_file: Option<PathBuf>,
    /// Run each task of a JSON Lines, JSON, YAML or CSV file, or with - of standard input
    #[arg(long, value_name = "FILE")]
    tasks: Option<PathBuf>,
    /// Leave out the tasks that have a verified run, or one that waits for you
    #[arg(long, requires = "tasks")]
    skip_done: bool,
    /// How many tasks run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    #[command(flatten)]
    changes: Changes,
    /// Verify a change whose gates pass before it too, such as a refactoring
    #[arg(long)]
    allow_green: bool,
    /// Apply each verified artifact, before the next run starts
    #[arg(long)]
    apply: bool,
    /// Commit each verified artifact to a new branch
    #[arg(long, conflicts_with = "apply")]
    branch: bool,
    /// Also push each branch, and open a pull request through `gh`
    #[arg(long, conflicts_with = "apply")]
    pr: bool,
    /// Make the runs' seeds repeatable
    #[arg(long, value_name = "N")]
    rng_seed: Option<u64>,
    /// Show the prompt, and spend nothing
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    pub fn run(self, app: &App) -> Ended {
        let mut overrides = self.changes.overrides()?;
        overrides.set.extend(self.allow_green.then(|| ("stages.answer.allow_green".into(), true.into())));
        let harness = app.harness(&overrides)?;
        let delivery = (self.branch || self.pr).then(|| Delivery { pull_request: self.pr, ..Delivery::default() });
        let mut tasks = match &self.tasks {
            Some(file) if self.skip_done => tasks::read_queue(file)?,
            Some(file) => tasks::read(file)?,
            None => vec![Task::from_signal(self.signal()?)],
        };
        delivery.iter().try_for_each(|delivery| delivery::check_delivery(&harness, delivery))?;
        let mut late = exit::OK;
        if self.skip_done {
            let queue = Queue::of(&*app.record()?, tasks, Skipping::Done)?;
            app.screen.note(&format!(
                "{} left out as done, {} to run",
                text::count(queue.skipped, "task"),
                queue.open.len()
            ));
            if let Some(delivery) = delivery.as_ref().filter(|_| !self.dry_run) {
                let reports = queue.deliver_the_done(&app.runner()?, delivery)?;
                reports.iter().for_each(|report| app.result("run", report, || verdict::line(report)));
                late = exit::worst(reports.iter().map(exit::of_run));
            }
            tasks = queue.open;
        }
        if tasks.is_empty() {
            return Ok(late);
        }
        let mut closed = harness.answer_files();
        // What is no file, such as a pipe from the shell, cannot be read a second time anyway.
        closed.extend(self.tasks.iter().filter_map(|file| file.canonicalize().ok()).filter(|file| file.is_file()));
        let options = Options {
            jobs: self.jobs.into(),
            seed: self.rng_seed.unwrap_or_else(rand::random),
            apply: self.apply,
            delivery,
            closed,
        };
        if self.dry_run {
            return preview(app, &harness, tasks, &options.closed);
        }
        process::get_ready();
        let runner = app.runner()?;
        if self.tasks.is_some() {
            if self.apply && self.jobs > 1 {
                app.screen.warn("with --apply each task starts from the last one's files, so they run one at a time");
            }
            return run_batch(app, &Batch::start(&runner, harness, tasks, options)?)
                .map(|code| exit::worst([code, late]));
        }
        runner.validate(&harness, &tasks)?;
        let request = RunRequest::new(harness, tasks.into_iter().next().unwrap_or_default());
        let outcome = runner.run(RunRequest { seed: seed_for(options.seed, "0"), apply: self.apply, ..request })?;
        let mut report = decide::ask_while_it_waits(app, &runner, outcome.report)?;
        if let Some(delivery) = &options.delivery {
            report = delivery::deliver_if_verified(&runner, report, delivery)?;
        }
        verdict::print(app, &report);
        Ok(exit::of_run(&report))
    }

    fn signal(&self) -> Result<String> {
        match (&self.signal_file, self.signal.as_deref().unwrap_or_default()) {
            (Some(file), _) => tasks::read_signal_file(file),
            (None, "-") => tasks::read_signal_file(Path::new("-")),
            (None, signal) => tasks::check_signal(signal).map(|()| signal.to_owned()),
        }
    }
}

fn preview(app: &App, harness: &Arc<Harness>, tasks: Vec<Task>, closed: &[PathBuf]) -> Ended {
    let runner = app.runner()?;
    runner.validate(harness, &tasks)?;
    for task in tasks {
        let id = task.id.clone();
        for (stage, prompt) in
            runner.preview(RunRequest { closed: closed.to_vec(), ..RunRequest::new(harness.clone(), task) })?
        {
            let tokens = text::tokens(&prompt);
            app.result("prompt", &json!({"task": id, "stage": stage, "prompt": prompt, "tokens": tokens}), || {
                let of_task =
                    id.as_deref().map(|id| format!(" of task {}", text::headline(id, 80))).unwrap_or_default();
                let title = format!("--- the {stage} prompt{of_task}, about {}", text::count(tokens, "token"));
                format!("{}\n{}", style(title).dim(), text::printable(&prompt))
            });
        }
    }
    Ok(exit::OK)
}

/// Runs what is left of a batch, and sums up all of it.
pub fn run_batch(app: &App, batch: &Batch) -> Ended {
    let mut reports: Vec<Report> = batch.earlier.values().cloned().collect();
    app.screen.note(&format!("batch {}", batch.id));
    app.screen.start_count("tasks", reports.len(), batch.tasks.len(), false);
    let state = batch.run(&mut |report| {
        app.result("run", &report, || verdict::line(&report));
        app.screen.count();
        reports.push(report);
    });
    app.screen.end_count();
    let (state, mut summary) = (state?, verdict::summary(&reports, batch.tasks.len()));
    let next = match state {
        JobState::Interrupted => format!("resume {}", batch.id),
        _ if reports.iter().any(|report| report.status == Status::Waiting || !report.changed.is_empty()) => {
            "status".to_owned()
        }
        _ => "show RUN".to_owned(),
    };
    if let Some(reason) =
        reports.iter().rfind(|report| report.status == Status::Error).and_then(|report| report.reason.as_deref())
    {
        summary += &format!("\n  the last error: {}", text::printable(reason));
    }
    summary += &format!("\n{}", app.next([next]));
    if app.json {
        app.screen.note(&summary)
    } else {
        app.print(&format!("\n{summary}"))
    }
    let cut_short = match (app.cancel.check(), state) {
        (Err(Halt::Interrupted), JobState::Interrupted) => exit::INTERRUPTED,
        (_, JobState::Stopped) => exit::REFUSED,
        _ => exit::OK,
    };
    Ok(exit::worst(reports.iter().map(exit::of_run).chain([cut_short])))
}

/// For `pipe show`: a line for each of its runs.
pub fn show_batch(app: &App, record: &Record, job: &Job) -> Ended {
    let reports = Vec::from_iter(record.runs().children(&job.id)?.into_iter().map(|run| run.report));
    reports.iter().for_each(|report| app.result("run", report, || verdict::line(report)));
    if !app.json {
        app.print(&format!("\n{}", verdict::summary(&reports, Batch::size(record, job)?)));
    }
    Ok(exit::OK)
}
