//! `pipe trace replay`.

use std::path::PathBuf;

use console::style;
use pipe_engine::record::{Report, Status, StoredRun};
use pipe_engine::run::{self, Runner};
use pipe_host::{Error, Result, text};
use pipe_report::trace::replay::task::TasksFile;
use pipe_report::trace::replay::{self, Change, Comparison, ReplayPlan};
use serde::Serialize;

use crate::app::App;
use crate::commands::check::Changes;
use crate::exit::{self, Ended};
use crate::terminal::{self, verdict};

#[derive(clap::Args)]
pub struct Replay {
    /// Its id, a prefix of that, or `last`
    run: String,
    /// The step to start at, as `trace inspect` numbers them
    #[arg(long, value_name = "STEP")]
    from: usize,
    /// How many times to run on from there
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    times: u16,
    /// How many replays run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Add the run to a JSON Lines tasks file, as a regression test
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The change")]
    settings: Changes,
    /// Give a part of the prompt other text. It goes by its title or its block
    #[arg(long, value_name = "PART=TEXT")]
    section: Vec<String>,
    /// Leave out a part of the prompt
    #[arg(long, value_name = "PART")]
    drop: Vec<String>,
    /// Keep the step's call and its changes to the files, with this reply
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["result", "pass", "fail"])]
    reply: Option<String>,
    /// What the step's tool or gate printed
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
    /// Let the step's tool or gate succeed. A gate that is made to pass verifies nothing
    #[arg(long, conflicts_with = "fail")]
    pass: bool,
    /// Let the step's tool or gate fail
    #[arg(long)]
    fail: bool,
    /// The state card, as the next call finds it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    card: Option<String>,
}

#[derive(Serialize)]
struct Replayed {
    #[serde(flatten)]
    comparison: Comparison,
    /// The id of the task that was saved.
    task: Option<String>,
}

impl Replay {
    pub fn run(self, app: &App) -> Ended {
        let (original, change) = (app.record()?.runs().get(&self.run)?, self.change()?);
        let (runner, file) = (app.runner()?, self.save.as_deref().map(TasksFile::open).transpose()?);
        let plan = ReplayPlan::new(&runner, &original, self.from, &change)?;
        plan.note.iter().for_each(|note| app.screen.note(note));
        let series = (self.times.into(), self.jobs.into());
        let reports = run_series(app, &runner, &original, std::slice::from_ref(&plan.replay), series)?.concat();
        let comparison = Comparison::conclude(runner.record(), &original, &plan, &reports)?;
        let task = file.map(|file| file.save(&runner, &original, &reports)).transpose()?;
        let replayed = Replayed { comparison, task };
        app.result("replay", &replayed, || describe(app, &original.report, &reports, &replayed));
        exit_code(app, &reports)
    }

    fn change(&self) -> Result<Change> {
        let section = |argument: &String| match argument.split_once('=') {
            Some((name, text)) => Ok((name.trim().to_owned(), Some(text.to_owned()))),
            None => Err(Error::input(format!(
                "--section {}: expected PART=TEXT, such as Task='Fix it'",
                text::headline(argument, 60)
            ))),
        };
        let dropped = self.drop.iter().map(|name| Ok((name.trim().to_owned(), None)));
        Ok(Change {
            settings: self.settings.overrides()?,
            sections: self.section.iter().map(section).chain(dropped).collect::<Result<_>>()?,
            reply: self.reply.clone(),
            result: self.result.clone(),
            passed: (self.pass || self.fail).then_some(self.pass),
            card: self.card.clone(),
        })
    }
}

/// `series` is how many times each replay runs, and how many run at once.
pub fn run_series(
    app: &App,
    runner: &Runner,
    original: &StoredRun,
    replays: &[run::replay::Replay],
    series: (usize, usize),
) -> Result<Vec<Vec<Report>>> {
    if replays.is_empty() {
        return Ok(Vec::new());
    }
    app.screen.start_count("replays", 0, replays.len() * series.0, true);
    let reports = replay::run(runner, original, replays, series, &mut |_| app.screen.count());
    app.screen.end_count();
    reports
}

/// 0 whatever the replays found, unless they could not be carried out.
pub fn exit_code(app: &App, reports: &[Report]) -> Ended {
    app.cancel.check()?;
    let Some(broken) = reports.iter().rfind(|report| report.status == Status::Error) else { return Ok(exit::OK) };
    terminal::complain(&format!(
        "replay {} ended in an error: {}",
        broken.id,
        broken.reason.as_deref().unwrap_or_default()
    ));
    Ok(exit::ERROR)
}

fn describe(app: &App, original: &Report, reports: &[Report], Replayed { comparison, task }: &Replayed) -> String {
    let row = |name: &str, report: &Report| {
        let cost = report.usage.cost_usd.map_or("-".into(), text::dollars);
        let (status, reason) =
            (verdict::status(report.status), text::headline(report.reason.as_deref().unwrap_or_default(), 70));
        vec![
            name.to_owned(),
            report.id.clone(),
            status,
            report.attempts.to_string(),
            text::seconds(report.work_s()),
            cost,
            reason,
        ]
    };
    let rows: Vec<_> =
        [row("original", original)].into_iter().chain(reports.iter().map(|it| row("replay", it))).collect();
    let Comparison { times, verified, from, flipped, forged, .. } = comparison;
    let mut lines =
        vec![terminal::table(&["", "RUN", "STATUS", "ATTEMPTS", "TIME", "COST", "REASON"], &rows), String::new()];
    lines.push(format!(
        "{verified} of {} from step {from} verified; the original is {}.",
        text::count(*times, "replay"),
        original.status
    ));
    lines.extend((*forged > 0).then(|| format!("{forged} passed only with the made-up gate result.")));
    lines.push(match flipped {
        0 => "The outcome did not flip.".into(),
        _ => {
            format!("The outcome flipped in {flipped} of {times}: step {from} is {}.", style("fragile").yellow().bold())
        }
    });
    lines.extend(task.iter().map(|task| format!("Saved as the task {task}.")));
    lines.extend(reports.first().map(|first| app.next([format!("trace inspect {}", first.id)])));
    lines.join("\n")
}
