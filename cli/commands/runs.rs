//! `pipe runs`.

use pipe_engine::record::{Kind, StoredRun};
use pipe_host::text;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, verdict};

#[derive(clap::Args)]
pub struct Runs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

impl Runs {
    pub fn run(self, app: &App) -> Ended {
        let runs = app.record()?.runs().latest(Kind::Real, self.limit)?;
        if app.json {
            runs.iter().for_each(|run| app.emit("run", &run.report));
        } else if runs.is_empty() {
            app.screen.note(&format!("no runs here yet: start one with `{}`", app.command("run SIGNAL")));
        } else {
            let rows: Vec<Vec<String>> = runs.iter().map(row).collect();
            app.print(&terminal::table(&["RUN", "STARTED", "STATUS", "ATTEMPTS", "TTA", "COST", "SIGNAL"], &rows));
        }
        Ok(exit::OK)
    }
}

fn row(run: &StoredRun) -> Vec<String> {
    let report = &run.report;
    let task = report.task.as_ref().map(|task| format!("{task}: ")).unwrap_or_default();
    let about = if report.cost_estimated { "~" } else { "" };
    vec![
        report.id.clone(),
        run.started.local(),
        verdict::status(report.status),
        report.attempts.to_string(),
        report.tta_s.map_or("-".into(), text::seconds),
        report.usage.cost_usd.map_or("-".into(), |cost| format!("{about}{}", text::dollars(cost))),
        text::headline(&format!("{task}{}", report.title), 50),
    ]
}
