//! `pipe report`.

use std::path::PathBuf;

use console::style;
use pipe_host::Error;
use pipe_host::text::{self, dollars, gain, interval, percent};
use pipe_report::dashboard::{Figures, Grid, Overview, Pages, Study};

use super::{findings, project_name};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{indented, table, verdict};

/// The most rows of one table. The HTML file and the JSON have more.
const ROWS: usize = 8;
const STUDIES: usize = 3;
/// Keeps what is all but zero from filling a line of bars.
const LEAST_TOP: f64 = 0.01;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(clap::Args)]
pub struct Report {
    /// Write it with charts, as one file that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Report {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let overview = Overview::read(&record, findings::read(app, &record)?)?;
        overview.findings.warnings.iter().for_each(|warning| app.screen.warn(warning));
        if let Some(file) = &self.html {
            let page = Pages { record: &record, project: &project_name(app), nonce: None }.report(&overview)?;
            std::fs::write(file, page)
                .map_err(|cause| Error::input(format!("cannot write the report to {}: {cause}", file.display())))?;
        }
        let mut line = serde_json::json!(overview);
        // `status` and `runs` give these.
        line.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| key != "standing" && key != "recent"));
        app.result("report", &line, || match &self.html {
            Some(file) => format!("wrote {}", text::printable(&file.to_string_lossy())),
            None => describe(app, &overview),
        });
        Ok(exit::OK)
    }
}

fn describe(app: &App, overview: &Overview) -> String {
    let mut parts = match overview.figures.runs {
        0 => vec![format!("no runs here yet: start one with `{}`", app.command("run SIGNAL"))],
        _ => vec![measures(overview)],
    };
    let found = &overview.findings;
    let causes = found.causes.iter().map(|cause| {
        vec![
            cause.runs.len().to_string(),
            cause.mended.to_string(),
            cause.trend.clone(),
            text::headline(&cause.title, 90),
        ]
    });
    parts.extend(section("failures by cause", &["RUNS", "MENDED", "TREND", "CAUSE"], causes));
    parts.extend(grid(&overview.grid));
    parts.extend(found.studies.iter().take(STUDIES).map(study));
    let tests = found.phoenix.iter().map(|test| {
        let verdicts = test.artifacts.iter().map(|artifact| format!("{} {}", artifact.name, artifact.verdict));
        vec![test.id.clone(), test.started.local(), text::headline(&Vec::from_iter(verdicts).join(", "), 200)]
    });
    parts.extend(section("phoenix tests", &["TEST", "STARTED", "ARTIFACTS"], tests));
    let runs = overview.recent.iter().map(|run| {
        let signal = text::headline(&run.report.title, 60);
        vec![run.report.id.clone(), run.started.local(), verdict::status(run.report.status), signal]
    });
    parts.extend(section("recent runs", &["RUN", "STARTED", "STATUS", "SIGNAL"], runs));
    parts.join("\n\n")
}

/// `None` where there is no row.
fn section(title: &str, header: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> Option<String> {
    let more = if rows.len() > ROWS { format!(" ({ROWS} of {})", rows.len()) } else { String::new() };
    let rows = Vec::from_iter(rows.take(ROWS));
    (!rows.is_empty()).then(|| format!("{}{more}\n{}", style(title).bold(), table(header, &rows)))
}

fn measures(overview: &Overview) -> String {
    let all = &overview.figures;
    let row = |name: &str, value: fn(&Figures) -> Option<f64>, show: fn(f64) -> String| {
        vec![name.to_owned(), value(all).map_or("-".into(), show), sparkline(overview, value)]
    };
    let rows = [
        row("pass rate", |it| it.pass_rate, percent),
        row("median TTQ", |it| it.ttq_s, text::seconds),
        row("median TTA", |it| it.tta_s, text::seconds),
        row("median TTU", |it| it.ttu_s, text::seconds),
        row("cost per run", |it| it.cost_per_run_usd, dollars),
    ];
    let bounds = all.interval.map(|(low, high)| format!(" (95% interval {} to {})", percent(low), percent(high)));
    let title = format!("{} of {} verified in the latest {}", all.verified, all.judged, text::count(all.runs, "run"));
    let over_time = if overview.findings.promotions.is_empty() { "OVER TIME" } else { "OVER TIME (| is a promotion)" };
    format!("{}{}\n{}", style(title).bold(), bounds.unwrap_or_default(), table(&["", "IN ALL", over_time], &rows))
}

fn sparkline(overview: &Overview, value: fn(&Figures) -> Option<f64>) -> String {
    let periods = &overview.periods;
    let top = periods.iter().filter_map(|period| value(&period.figures)).fold(LEAST_TOP, f64::max);
    let (mut line, mut generation) = (String::new(), periods.first().map_or(0, |first| first.generation));
    for period in periods {
        line.extend((std::mem::replace(&mut generation, period.generation) != period.generation).then_some('|'));
        let bar = value(&period.figures).and_then(|value| BARS.get((value / top * 7.0).round() as usize));
        line.push(*bar.unwrap_or(&'·'));
    }
    line.extend((generation < overview.findings.promotions.len()).then_some('|'));
    line
}

/// Left out where it would only repeat the pass rate.
fn grid(grid: &Grid) -> Option<String> {
    if grid.compositions.len() < 2 {
        return None;
    }
    let letters = Vec::from_iter(('A'..).take(grid.compositions.len()).map(String::from));
    let header = Vec::from_iter(["TASK"].into_iter().chain(letters.iter().map(String::as_str)));
    let rows = grid.tasks.iter().map(|task| {
        let cells = task.cells.iter().map(|cell| match cell.judged {
            0 => "-".to_owned(),
            judged => format!("{}/{judged}", cell.verified),
        });
        [text::headline(&task.name, 40)].into_iter().chain(cells).collect()
    });
    let legend = grid.compositions.iter().zip(&letters).map(|(column, letter)| {
        let parts = [&column.blocks[..], &column.settings].concat().join(", ");
        let parts = if parts.is_empty() { "no blocks".into() } else { text::headline(&parts, 100) };
        format!("\n{letter}: {} of {} with {parts}", column.verified, column.judged)
    });
    Some(section("verified, by task and composition", &header, rows)? + &String::from_iter(legend))
}

fn study(study: &Study) -> String {
    let (verdict, promoted) = (study.verdict.replace('_', " "), if study.promoted { ", promoted" } else { "" });
    let title = format!("{} {}: {verdict}{promoted}", study.kind, study.id);
    let mut lines = vec![style(title).bold().to_string()];
    lines.extend(study.notes.iter().map(|note| indented(note, 0)));
    let sides = Vec::from_iter(study.sides.iter().map(|row| row.to_vec()));
    lines.extend(
        (!sides.is_empty()).then(|| table(&["A RUN", "AS IT IS", "CHANGED", "ON A TYPICAL TASK", "INTERVAL"], &sides)),
    );
    let held_out = study.holdout.iter().map(|it| {
        vec![format!("held out, in {}", text::count(it.pairs, "pair")), gain(it.gain), interval(it.interval)]
    });
    let effects = study.effects.iter().map(|it| {
        vec![text::headline(&it.name, 60), gain(it.gain), interval(it.interval), it.verdict.clone().unwrap_or_default()]
    });
    let rows = Vec::from_iter(held_out.chain(effects));
    lines.extend((!rows.is_empty()).then(|| table(&["EFFECT", "GAIN", "INTERVAL", ""], &rows)));
    lines.join("\n")
}
