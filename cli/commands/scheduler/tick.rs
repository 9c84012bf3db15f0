//! `pipe tick`.

use std::cell::RefCell;

use console::style;
use pipe_engine::harness::lock::Lock;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::Job;
use pipe_engine::run::Runner;
use pipe_engine::time::Moment;
use pipe_evolve::scheduler::retest::{self, Retest, RetestResult};
use pipe_evolve::scheduler::{Execution, ExecutionStatus, HarnessStatus, JobResult, Schedule, Tick, TickContext};
use pipe_evolve::study::{self, StudyVerdict};
use pipe_evolve::trials::JobEvent;
use pipe_host::{Halt, Result, text};

use crate::app::App;
use crate::commands::study::figures;
use crate::commands::{self, phoenix};
use crate::exit::{self, Ended};
use crate::terminal::{self, verdict};

/// Does what is due under the harness as it is now. Where nothing is, it prints nothing.
pub fn tick(app: &App, jobs: usize) -> Ended {
    let harness = Harness::load(&app.file, &Overrides::default(), &app.registry)?;
    if has_nothing_to_keep(&harness)? { Ok(exit::OK) } else { Ok(keep(app, jobs)?.1) }
}

/// The same, but a person at the terminal is told why nothing happened. Cron would mail every such line.
pub(super) fn by_hand(app: &App, harness: &Harness, jobs: usize) -> Ended {
    if has_nothing_to_keep(harness)? {
        app.screen.note("the harness has no `schedules`, so nothing is ever due");
        return Ok(exit::OK);
    }
    let (executions, code) = keep(app, jobs)?;
    match executions.as_deref() {
        _ if !terminal::is_attended() => {}
        None => app.screen.note("another tick is at work, and does what is due"),
        Some([]) => app.screen.note(&format!("nothing is due: `{}` shows what is next", app.command("status"))),
        Some(_) => {}
    }
    Ok(code)
}

fn has_nothing_to_keep(harness: &Harness) -> Result<bool> {
    Ok(Schedule::all(harness)?.is_empty() && Lock::read(&harness.file)?.generations().is_empty())
}

/// The executions that ended, and their exit code.
fn keep(app: &App, jobs: usize) -> Result<(Option<Vec<Execution>>, u8), Halt> {
    let (record, host) = (app.own_record()?, Terminal { app, codes: RefCell::default() });
    let executions = Tick { file: &app.file, registry: &app.registry, record: &record, context: &host, jobs }.run();
    app.screen.end_count();
    let executions = executions?;
    for Execution { job_kind, reason, .. } in
        executions.iter().flatten().filter(|execution| execution.outcome == ExecutionStatus::Skipped)
    {
        app.screen.note(&format!("{job_kind} skipped: {}", text::headline(reason.as_deref().unwrap_or_default(), 200)));
    }
    if executions.iter().flatten().any(|execution| execution.job_kind == "evolve") {
        let harness = Harness::load(&app.file, &Overrides::default(), &app.registry)?;
        HarnessStatus::read(&record, &harness, Moment::now())?.audit.iter().for_each(|it| app.screen.warn(&it.summary));
    }
    Ok((executions, exit::worst(host.codes.into_inner())))
}

struct Terminal<'a> {
    app: &'a App,
    /// For each execution, the code that its own command would exit with.
    codes: RefCell<Vec<u8>>,
}

impl TickContext for Terminal<'_> {
    fn now(&self) -> Moment {
        Moment::now()
    }

    fn runner(&self) -> Result<Runner> {
        self.app.runner()
    }

    fn on_event(&self, event: JobEvent<'_>) {
        commands::study::show(self.app, event);
    }

    fn on_result(&self, made: &JobResult) {
        self.app.screen.end_count();
        match made {
            JobResult::Run(report) => verdict::print(self.app, report),
            JobResult::Runs(_) => {}
            JobResult::Study(result) => commands::study::evolve::print(self.app, result),
            JobResult::Retest(result) => print_retest(self.app, result),
            JobResult::Phoenix(findings) => phoenix::print(self.app, findings),
        }
        self.codes.borrow_mut().push(match made {
            JobResult::Run(report) => exit::of_run(report),
            JobResult::Phoenix(findings) => phoenix::exit_code(findings),
            JobResult::Runs(_) | JobResult::Study(_) | JobResult::Retest(_) => exit::OK,
        });
    }

    fn on_failure(&self, job_kind: &str, halt: &Halt) {
        self.app.screen.end_count();
        terminal::complain(&format!("the {job_kind} turn failed: {halt}"));
        self.codes.borrow_mut().push(exit::of_halt(halt));
    }
}

/// Goes on with a re-test, or shows again one that has finished.
pub fn resume_retest(app: &App, job: &Job) -> Ended {
    if let Some(result) = RetestResult::of(job)? {
        print_retest(app, &result);
        return Ok(exit::OK);
    }
    let runner = app.runner()?;
    let retest = Retest::resume(&runner, job)?;
    let job = (retest::KIND, job.id.as_str());
    commands::study::conduct(app, job, |on_event| retest.run(on_event), print_retest)
}

fn print_retest(app: &App, result: &RetestResult) {
    app.result(study::KIND, result, || {
        let (verdict, next) = match (result.verdict, result.retest.rolled_back) {
            (_, true) => (style("rolled back").yellow(), String::new()),
            (StudyVerdict::Proven, _) => (style("worse").red(), format!("\n{}", app.next(["rollback"]))),
            (StudyVerdict::NotProven, _) => (style("stands").green(), String::new()),
        };
        let (id, study) = (&result.id, text::headline(&result.retest.study, 40));
        let pairs = text::count(result.holdout.as_ref().map_or(0, |found| found.pairs), "pair");
        let spent = figures::spent(vec![pairs], result.usage, None);
        let rows = [("doubt", result.retest.why.clone()), ("found", result.reason.clone()), ("spent", spent)];
        figures::sheet(&format!("re-test {id} of study {study}: {}", verdict.bold()), rows) + &next
    });
}
