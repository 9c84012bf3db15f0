//! `pipe status`.

use console::style;
use pipe_blocks::history::{self, ProposalState};
use pipe_engine::delivery::InboxItem;
use pipe_engine::harness::Harness;
use pipe_engine::harness::lock::Generation;
use pipe_engine::time::Moment;
use pipe_evolve::display;
use pipe_evolve::scheduler::status::{
    CompositionStatus, ExecutionSummary, Maturity, PendingAction, RunCounts, ScheduleStatus, TimeSummary, Trend,
};
use pipe_evolve::scheduler::{ExecutionStatus, HarnessStatus};
use pipe_evolve::settings::Objective;
use pipe_evolve::trials::PairedEvidence;
use pipe_host::Result;
use pipe_host::text::{self, percent};
use serde::Deserialize;

use crate::app::App;

/// The most that the text lists of generations, and of each part of the inbox.
const GENERATIONS: usize = 3;
const LISTED: usize = 12;

/// With what the blocks have for a person, which the outer loop does not know of.
pub fn status(app: &App, harness: &Harness) -> Result<HarnessStatus> {
    let record = app.record()?;
    let mut status = HarnessStatus::read(&record, harness, Moment::now())?;
    let open = history::proposals(&record, harness)?.into_iter().filter(|it| it.standing == ProposalState::Open);
    let answers = ["proposals accept ID", "proposals dismiss ID"];
    status
        .waiting
        .extend(open.map(|proposal| PendingAction::new("proposal", &proposal.id, proposal.words(), &answers)));
    Ok(status)
}

pub(super) fn describe(app: &App, status: &HarnessStatus) -> String {
    let findings = status.audit.iter().map(|finding| finding.summary.clone());
    let sections = [
        ("Ready for review", inbox(app, &status.inbox.ready)),
        ("On a branch", inbox(app, &status.inbox.branches)),
        ("Waiting for you", waiting(app, status)),
        ("Failed", inbox(app, &status.inbox.failed)),
        ("Composition", composition(app, &status.composition)),
        ("Runs", runs(app, status)),
        ("Schedules", schedules(&status.schedules)),
        ("Failed turns", status.failed_jobs.iter().map(failed).collect()),
        ("The yardstick", findings.collect()),
        ("Maturity", maturity(&status.maturity)),
        ("Advice", status.advice.iter().map(|advice| advice.summary.clone()).collect()),
    ];
    let show = |(title, lines): (&str, Vec<String>)| {
        let lines: String = lines.iter().map(|line| format!("\n  {}", text::printable(line))).collect();
        (!lines.is_empty()).then(|| format!("{}{lines}", style(title).bold()))
    };
    Vec::from_iter(sections.into_iter().filter_map(show)).join("\n\n")
}

fn composition(
    app: &App,
    CompositionStatus { blocks, generation, promotions, retest }: &CompositionStatus,
) -> Vec<String> {
    let blocks = if blocks.is_empty() { "none".to_owned() } else { text::headline(&blocks.join(", "), 400) };
    let mut lines = vec![format!("blocks: {blocks}")];
    if *generation == 0 {
        lines.push(format!("as you wrote it; `{}` searches for a better one", app.command("evolve")));
    }
    let latest = promotions.iter().enumerate().rev().take(GENERATIONS);
    lines.extend(latest.flat_map(|(place, promotion)| promoted(place + 1, promotion)));
    if let Some(regression) = retest {
        lines.push(format!("in doubt: {}", regression.why));
        lines.push(match &regression.last {
            None => format!("  `{}` will test it again, against the generation before", app.command("tick")),
            Some(ExecutionSummary { status: ExecutionStatus::Begun, .. }) => "  its re-test has begun".to_owned(),
            Some(ExecutionSummary { status: ExecutionStatus::Failed, .. }) => "  its re-test failed".to_owned(),
            Some(ExecutionSummary { reason, .. }) => format!("  re-tested: {}", reason.as_deref().unwrap_or_default()),
        });
    }
    lines
}

fn promoted(
    number: usize,
    Generation { study, time, approver, overrides, evidence, texts, .. }: &Generation,
) -> Vec<String> {
    let [study, day, approver] = [study, time.get(..10).unwrap_or(time), approver].map(|it| text::headline(it, 40));
    let changes =
        overrides.iter().map(|(path, value)| format!("{}: {}", text::headline(path, 80), display::value(value)));
    let changes = changes.chain(texts.keys().map(|path| format!("rewrote {}", text::headline(path, 80))));
    let found = PairedEvidence::deserialize(&evidence["holdout"]).ok().map(|found| {
        let (gain, interval) = (text::gain(found.gain), text::interval(found.interval));
        let (noun, pairs) = (
            Objective::deserialize(&evidence["objective"]).map_or("loss", Objective::noun),
            text::count(found.pairs, "held-out pair"),
        );
        let (after, before) = (percent(found.pass_challenger), percent(found.pass_incumbent));
        format!("  {noun} saved {gain} ({interval}) over {pairs}; passes {after} against {before}")
    });
    let from = if found.is_some() { "study " } else { "" };
    let title = format!("generation {number}: {from}{study}, on {day}, by {approver}");
    [title, format!("  {}", Vec::from_iter(changes).join(", "))].into_iter().chain(found).collect()
}

fn runs(app: &App, status: &HarnessStatus) -> Vec<String> {
    let RunCounts { count, judged, verified, pass_rate, interval } = status.runs;
    if count == 0 {
        return vec![format!("none yet; start with `{}`", app.command("run SIGNAL"))];
    }
    let passes = pass_rate.zip(interval).map_or("none has been judged".to_owned(), |(rate, (low, high))| {
        let [rate, low, high] = [rate, low, high].map(percent);
        format!("{verified} of {judged} verified, {rate} (95% interval {low} to {high})")
    });
    let mut lines = vec![format!("the last {}: {passes}", text::count(count, "run"))];
    let unexplained = format!("unknown: no run has been explained with `{}`", app.command("understand RUN"));
    for (name, measure, absent) in [
        ("TTQ", &status.ttq, "no verified run"),
        ("TTA", &status.tta, "no verified run"),
        ("TTU", &status.ttu, &unexplained),
    ] {
        lines.push(format!("{name}  {}", time(measure).unwrap_or_else(|| absent.to_owned())));
    }
    lines.extend(status.understanding.iter().map(|it| format!("     {}", it.summary)));
    lines
}

fn time(measure: &TimeSummary) -> Option<String> {
    let [median, earlier, later] =
        [measure.median_s?, measure.earlier_s.unwrap_or(0.0), measure.later_s?].map(text::seconds);
    let trend = match measure.trend {
        Trend::Rising => format!("rising, from {earlier} to {later}"),
        Trend::Falling => format!("falling, from {earlier} to {later}"),
        Trend::Steady => "steady".to_owned(),
        Trend::Unknown => "too few runs for a trend".to_owned(),
    };
    Some(format!("median {median}, {trend}"))
}

/// Items of a few lines each, and how many more there are.
fn listed(items: impl ExactSizeIterator<Item = Vec<String>>) -> Vec<String> {
    let more = items.len().checked_sub(LISTED).filter(|more| *more > 0);
    items.take(LISTED).flatten().chain(more.map(|more| format!("and {more} more, which --json lists"))).collect()
}

fn steps(app: &App, next: &[String]) -> String {
    format!("  {}", Vec::from_iter(next.iter().map(|command| app.command(command))).join("  |  "))
}

fn inbox(app: &App, items: &[InboxItem]) -> Vec<String> {
    listed(items.iter().map(|InboxItem { id, task, title, summary, next, .. }| {
        let task = task.as_ref().map(|task| format!(", task {}", text::headline(task, 40))).unwrap_or_default();
        vec![
            format!("run {id}{task}: {}", text::headline(title, 70)),
            format!("  {}", text::headline(summary, 200)),
            steps(app, next),
        ]
    }))
}

fn waiting(app: &App, HarnessStatus { waiting, inbox, .. }: &HarnessStatus) -> Vec<String> {
    if waiting.is_empty() && [&inbox.ready, &inbox.branches, &inbox.failed].iter().all(|items| items.is_empty()) {
        return vec!["nothing".into()];
    }
    listed(
        waiting
            .iter()
            .map(|PendingAction { kind, id, summary, next }| vec![format!("{kind} {id}: {summary}"), steps(app, next)]),
    )
}

fn schedules(all: &[ScheduleStatus]) -> Vec<String> {
    if all.is_empty() {
        return vec!["none; add `schedules` to the harness, and `pipe tick` keeps them".into()];
    }
    let mut lines = Vec::new();
    for ScheduleStatus { job_kind, signal, when, due, is_due, retuned, last, .. } in all {
        let what = signal.as_ref().map(|signal| format!(" \"{}\"", text::headline(signal, 50))).unwrap_or_default();
        let due = match due {
            _ if last.as_ref().is_some_and(|last| last.status == ExecutionStatus::Begun) => {
                "begun, and not ended".to_owned()
            }
            _ if *is_due => "due now".to_owned(),
            Some(due) => format!("next {}", due.0.local()),
            None => "never again".to_owned(),
        };
        lines.push(format!("{job_kind}{what}, {when}: {due}"));
        lines.extend(last.iter().filter(|last| last.status != ExecutionStatus::Begun).map(|last| {
            let why = last.reason.as_deref().filter(|_| last.status == ExecutionStatus::Skipped);
            let detail = why.or(last.id.as_deref()).map(|it| format!(" ({})", text::headline(it, 100)));
            format!("  last {}: {}{}", last.time.0.local(), last.status.word(), detail.unwrap_or_default())
        }));
        lines
            .extend(last.iter().filter_map(|last| last.unsent.as_ref()).map(|why| format!("  nobody was told: {why}")));
        lines.extend(retuned.iter().map(|reason| format!("  retuned: {reason}")));
    }
    lines
}

fn failed(ExecutionSummary { job_kind, time, id, reason, .. }: &ExecutionSummary) -> String {
    let id = id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
    format!("{job_kind}{id}, {}: {}", time.0.local(), text::headline(reason.as_deref().unwrap_or_default(), 400))
}

fn maturity(Maturity { level, reasons, next, missing }: &Maturity) -> Vec<String> {
    let (name, place) = level.labels();
    let mut lines = vec![format!("{name}: {place}"), format!("  because {}", reasons.join("; "))];
    lines.extend(next.map(|next| format!("  {} takes {}", next.labels().0, missing.join("; "))));
    lines
}
