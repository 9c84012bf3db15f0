//! A person's decision on a waiting run: `pipe approve`, `pipe reject`, or an answer at the terminal.

use pipe_engine::gate::Decision;
use pipe_engine::record::{Record, Report};
use pipe_engine::run::{Pending, Runner};
use pipe_engine::understanding;
use pipe_host::{Error, Halt, text};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, indented, verdict};

/// The run that a decision is about.
#[derive(clap::Args)]
struct Subject {
    /// Its id, a prefix of that, its task's id, or `last`
    run: String,
    /// Refuse unless the run still waits on this: the fingerprint that `show` gives
    #[arg(long, value_name = "FINGERPRINT")]
    expect: Option<String>,
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    subject: Subject,
    /// What is wrong. The next attempt is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: String,
}

impl Approve {
    pub fn run(self, app: &App) -> Ended {
        decide(app, &self.subject, None)
    }
}

impl Reject {
    pub fn run(self, app: &App) -> Ended {
        if self.reason.trim().is_empty() {
            return Err(Error::input("--reason is empty: the next attempt needs to know what was wrong").into());
        }
        decide(app, &self.subject, Some(self.reason))
    }
}

fn decide(app: &App, subject: &Subject, objection: Option<String>) -> Ended {
    let (record, expected) = (app.record()?, subject.expect.as_deref());
    let run = record.runs().named(&subject.run)?;
    let Report { id, status, .. } = &run.report;
    if expected.is_none() && understanding::waiting_explanation(&record, id)?.is_some() {
        let secrets = app.runner()?.load_harness(run.inputs.harness)?.secrets();
        let decision = Decision::by_this_user(objection.as_deref().map(|reason| secrets.redact(reason).into_owned()));
        if let Some(explanation) = understanding::decide(&record, &run, decision)? {
            return super::learn::understand::report(app, id, Some(&explanation), &explanation.notes, 0);
        }
    }
    let pending = Pending::of(&record, &run)?
        .ok_or_else(|| Error::input(format!("run {id} waits for no decision: its status is {status}")))?;
    if expected.is_some_and(|expected| expected != pending.hold.fingerprint()) {
        return Err(
            Error::input(format!("run {id} now waits on something else: look again with `pipe show {id}`")).into()
        );
    }
    let runner = app.runner()?;
    conclude(app, &runner, pending.decide(&runner, &run, &Decision::by_this_user(objection))?.report)
}

/// Reports a run. While it waits for a person and one is at the terminal, asks them first.
pub fn conclude(app: &App, runner: &Runner, report: Report) -> Ended {
    let report = ask_while_it_waits(app, runner, report)?;
    verdict::print(app, &report);
    Ok(exit::of_run(&report))
}

pub fn ask_while_it_waits(app: &App, runner: &Runner, mut report: Report) -> Result<Report, Halt> {
    while !app.json && terminal::is_attended() {
        let run = runner.record().runs().get(&report.id)?;
        let Some(pending) = Pending::of(runner.record(), &run)? else { break };
        let Ok(Some(decision)) = ask(app, runner.record(), &pending) else { break };
        report = pending.decide(runner, &run, &decision)?.report;
    }
    Ok(report)
}

/// `None`, as on silence, leaves the run waiting.
fn ask(app: &App, record: &Record, pending: &Pending) -> Result<Option<Decision>, Halt> {
    let hold = &pending.hold;
    if hold.is_question {
        app.screen.note(&format!("\n{}", text::printable(&hold.reason)));
        let answer =
            terminal::ask("Your answer, or nothing to give it later:", &app.cancel)?.filter(|it| !it.is_empty());
        return Ok(answer.map(|answer| Decision::by_this_user(Some(answer))));
    }
    let diff = hold.diff(record)?;
    let doubts = hold
        .checks
        .iter()
        .filter(|check| check.unsure && check.changed.is_none())
        .map(|check| format!("{} is unsure:\n{}", check.name, check.output));
    // An escape code in a patch is shown, and not left out with what it hides.
    let diff = text::printable(&String::from_utf8_lossy(&diff)).into_owned();
    let shown = [hold.text.clone(), diff].into_iter().chain(doubts);
    shown.filter(|part| !part.trim().is_empty()).for_each(|part| app.screen.note(&format!("\n{}", indented(&part, 2))));
    app.screen.note(&format!("\n{}", text::printable(&hold.reason)));
    if hold.is_last {
        app.screen.note("No attempt is left, so a no ends the run.");
    }
    loop {
        match terminal::ask("Approve? [y]es, [n]o, [l]ater:", &app.cancel)?.unwrap_or_default().to_lowercase().as_str()
        {
            "y" | "yes" => return Ok(Some(Decision::by_this_user(None))),
            "n" | "no" => {
                let reason = terminal::ask("What is wrong?", &app.cancel)?.filter(|reason| !reason.is_empty());
                return Ok(reason.map(|reason| Decision::by_this_user(Some(reason))));
            }
            "" | "l" | "later" => return Ok(None),
            _ => {}
        }
    }
}
