//! How a run, or a batch of them, ended.

use std::collections::BTreeMap;

use console::style;
use pipe_engine::agent::Usage;
use pipe_engine::delivery;
use pipe_engine::record::{Report, Status};
use pipe_engine::summary::Summary;

use pipe_host::text::{self, dollars};

use super::{indented, quoted};
use crate::app::App;

const LISTED_PATHS: usize = 12;
const LISTED_TESTS: usize = 5;
const REPLY_BYTES: usize = 2000;

pub fn status(status: Status) -> String {
    let word = style(status).bold();
    match status {
        Status::Verified => word.green(),
        Status::Rejected | Status::Error => word.red(),
        Status::Skipped | Status::Running => word,
        _ => word.yellow(),
    }
    .to_string()
}

/// Prints a run as `run` reports it.
pub fn print(app: &App, report: &Report) {
    app.result("run", report, || {
        let reply = report.output.as_deref().filter(|reply| !reply.trim().is_empty());
        let reply = reply.map(|reply| format!("\n{}\n", indented(&text::excerpt(reply, REPLY_BYTES), 2)));
        let next = next(app, report).unwrap_or_else(|| app.next([format!("show {}", report.id)]));
        [Some(describe(report)), reply, Some(next)].into_iter().flatten().collect::<Vec<_>>().join("\n")
    });
}

pub fn describe(report: &Report) -> String {
    let mut lines = Vec::new();
    let attempts = text::count(report.attempts as usize, "attempt");
    lines.push(format!("{}  run {}, {attempts}", status(report.status), report.id));
    if let Some(evidence) = &report.evidence {
        lines.push(indented(evidence, 2));
        let is_told = |name: &&String| !evidence.contains(&format!("`{name}`"));
        let tests = Vec::from_iter(report.fixed.iter().filter(is_told));
        lines.extend(tests.iter().take(LISTED_TESTS).map(|name| format!("    {}", text::headline(name, 160))));
        lines.extend((tests.len() > LISTED_TESTS).then(|| format!("    and {} more", tests.len() - LISTED_TESTS)));
    }
    lines.extend(report.reason.as_deref().map(|reason| indented(reason, 2)));
    if report.status == Status::Unverified && report.failed_before == Some(false) {
        lines.push("  If green before and after is the aim, as in a refactoring, run with --allow-green.".into());
    }
    lines.extend(figures(report).map(|figures| format!("  {figures}")));
    if !report.changed.is_empty() {
        lines.push(format!(
            "  {} {}",
            if report.applied == Some(true) { "applied" } else { "changed" },
            paths(&report.changed)
        ));
    }
    lines.extend(delivered(report).map(|fact| format!("  {fact}")));
    lines.extend(report.replaces.iter().map(|earlier| format!("  it replaces run {earlier}")));
    lines.extend(report.warnings.iter().map(|warning| indented(warning, 2)));
    if !report.discarded.is_empty() {
        let allow = report.discarded.iter().take(LISTED_PATHS).map(|path| format!("--allow {}", quoted(path)));
        let discarded = style("discarded").yellow().bold();
        lines
            .push(format!("  {discarded} changes to existing checks or protected files: {}", paths(&report.discarded)));
        let allow = Vec::from_iter(allow).join(" ");
        lines.push(format!("    to keep them, run again with {allow} (the harness's own files stay protected)"));
    }
    lines.join("\n")
}

/// The total time and the cost, and then where the time went.
fn figures(report: &Report) -> Option<String> {
    let total = report.wait_s.map(|wait_s| format!("{} in all", text::seconds(report.work_s() + wait_s)));
    let whole = Vec::from_iter(total.into_iter().chain(billed(report.usage, report.cost_estimated))).join(", ");
    let parts = [
        (report.ttq_s, "to question (TTQ)"),
        (report.tta_s, "to answer (TTA)"),
        (report.wait_s, "for setup and waiting"),
        (report.ttu_s, "more to understand (TTU)"),
    ];
    let parts = parts.into_iter().filter_map(|(time, what)| Some(format!("{} {what}", text::seconds(time?))));
    [whole, Vec::from_iter(parts).join(", ")]
        .into_iter()
        .filter(|it| !it.is_empty())
        .reduce(|whole, parts| whole + ": " + &parts)
}

fn times<'a>(times: &'a [(&str, Option<f64>)]) -> impl Iterator<Item = String> + 'a {
    times.iter().filter_map(|(name, time)| Some(format!("{name} {}", text::seconds((*time)?))))
}

pub fn usage(usage: Usage) -> impl Iterator<Item = String> {
    billed(usage, false)
}

/// Under a subscription, the dollars are `estimated`.
pub fn billed(usage: Usage, estimated: bool) -> impl Iterator<Item = String> {
    cost(usage, estimated).into_iter().chain(usage.tokens().map(|tokens| format!("{tokens} tokens")))
}

fn cost(usage: Usage, estimated: bool) -> Option<String> {
    usage.cost_usd.map(|cost| dollars(cost) + if estimated { " (estimate)" } else { "" })
}

/// The same on one line. `None` where nothing was reported.
pub fn spent(used: Usage) -> Option<String> {
    usage(used).reduce(|all, more| format!("{all}, {more}"))
}

fn paths(paths: &[String]) -> String {
    let listed: Vec<String> = paths.iter().take(LISTED_PATHS).map(|path| text::headline(path, 200)).collect();
    let more = paths.len() - listed.len();
    listed.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// The commands that take a run further, if any does.
pub fn next(app: &App, report: &Report) -> Option<String> {
    let mut steps = delivery::next_steps(report);
    if report.status == Status::Rejected {
        steps.insert(0, format!("show {}", report.id));
    }
    (!steps.is_empty()).then(|| app.next(steps))
}

/// Where the artifact has gone, or why it has not.
fn delivered(report: &Report) -> impl Iterator<Item = String> {
    let facts = [
        ("on the branch", &report.branch),
        ("pull request", &report.pull_request),
        ("not delivered:", &report.undelivered),
    ];
    facts.into_iter().filter_map(|(what, fact)| Some(format!("{what} {}", text::headline(fact.as_ref()?, 400))))
}

/// A run of a batch, on one line.
pub fn line(report: &Report) -> String {
    let mut notes = vec![text::count(report.attempts as usize, "attempt"), text::seconds(report.work_s())];
    notes.extend(cost(report.usage, report.cost_estimated));
    notes.extend((!report.discarded.is_empty()).then(|| format!("discarded {}", paths(&report.discarded))));
    notes.extend(report.reason.as_deref().or(report.evidence.as_deref()).map(|reason| text::headline(reason, 200)));
    notes.extend(delivered(report));
    let padding = " ".repeat(Status::Interrupted.to_string().len() - report.status.to_string().len());
    let task = text::headline(report.task.as_deref().unwrap_or(&report.title), 40);
    format!("{}{padding} {}  {task}  {}", status(report.status), report.id, notes.join(", "))
}

/// What a batch of `total` tasks adds up to.
pub fn summary(reports: &[Report], total: usize) -> String {
    let summary = Summary::of(reports);
    let mut counts = BTreeMap::new();
    reports.iter().for_each(|report| *counts.entry(report.status).or_insert(0) += 1);
    let mut counts: Vec<String> = counts.into_iter().map(|(status, count)| format!("{count} {status}")).collect();
    counts.extend((total > reports.len()).then(|| format!("{} not started", total - reports.len())));
    let mut lines = vec![format!("{}: {}", text::count(total, "task"), counts.join(", "))];
    if let Some((rate, (low, high))) = summary.pass_rate().zip(summary.interval()) {
        let [rate, low, high] = [rate, low, high].map(text::percent);
        lines.push(format!("  pass rate {rate} (95% interval {low} to {high})"));
    }
    let medians: Vec<String> = times(&[("TTQ", summary.ttq_s), ("TTA", summary.tta_s)]).collect();
    lines.extend((!medians.is_empty()).then(|| format!("  median of the verified: {}", medians.join(", "))));
    let spent: Vec<String> = billed(summary.usage, reports.iter().any(|report| report.cost_estimated))
        .chain(summary.usage.cost_usd.is_none().then(|| "cost not reported".into()))
        .collect();
    lines.push(format!("  in all: {}", spent.join(", ")));
    lines.join("\n")
}
