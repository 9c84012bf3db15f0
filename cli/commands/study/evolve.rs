//! `pipe evolve`: one study.

use console::style;
use pipe_engine::record::Job;
use pipe_evolve::display;
use pipe_evolve::settings::{MOST_RUNS, Objective};
use pipe_evolve::study::{
    self, DimensionEffect, PreparedStudy, Study, StudyOptions, StudyPreflight, StudyResult, StudyVerdict,
};
use pipe_host::text::{self, count, percent};
use pipe_host::{Error, Refusable};
use serde_json::Value;

use super::{Running, figures};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Evolve {
    /// Runs to spend searching [default: evolve.trials]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    trials: Option<u32>,
    /// The most held-out pairs to spend confirming; with 0 it only reports [default: evolve.confirm]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=i64::from(MOST_RUNS)))]
    confirm: Option<u32>,
    /// Rewrite this file, folder of skills or prompt [default: evolve.texts]
    #[arg(long, value_name = "PATH")]
    text: Vec<String>,
    /// Put the challenger in effect if it is proven, unless it changes a text
    #[arg(long)]
    promote: bool,
    #[command(flatten)]
    set: super::Set,
    #[command(flatten)]
    running: Running,
}

impl Evolve {
    pub fn run(self, app: &App) -> Ended {
        let Self { trials, confirm, text, promote, set, running } = self;
        let (harness, runner) = (app.harness(&set.overrides()?)?, app.runner()?);
        let options =
            StudyOptions { trials, confirm, promote, texts: text, seed: running.seed(), jobs: running.jobs.into() };
        let prepared =
            PreparedStudy::new(&runner, &harness, &options).on_refusal(|reason| Err(Error::input(reason)))?;
        let preflight = prepared.preflight();
        if !running.announce(app, "study_plan", preflight, describe_plan(preflight), &preflight.warnings)? {
            return Ok(exit::OK);
        }
        conduct(app, &prepared.start()?)
    }
}

/// Goes on with a study, or shows again one that has finished.
pub fn resume(app: &App, job: &Job) -> Ended {
    if let Some(result) = StudyResult::of(&*app.record()?, job)? {
        app.screen.note("this study has already ended");
        print(app, &result);
        return Ok(exit::OK);
    }
    conduct(app, &Study::resume(&app.runner()?, job)?)
}

fn conduct(app: &App, study: &Study) -> Ended {
    super::conduct(app, (study::KIND, &study.id), |watch| study.run(watch), print)
}

/// Prints a finished study.
pub fn print(app: &App, result: &StudyResult) {
    app.result(study::KIND, &result.line(), || describe(app, result));
}

fn describe_plan(plan: &StudyPreflight) -> String {
    let origin = plan.tasks_file.as_deref().unwrap_or("past runs");
    let mut runs = format!("{} to search", count(plan.trials, "trial"));
    if plan.proposer_calls > 0 {
        runs += &format!(", {} of the proposer", count(plan.proposer_calls, "call"));
    }
    if plan.pairs > 0 {
        runs += &format!(", up to {} to confirm at the {} level", count(plan.pairs, "pair"), percent(plan.alpha));
    }
    if plan.wipe_pairs > 0 {
        runs += &format!(", {} to weigh memory", plan.wipe_pairs);
    }
    if plan.rebuilds > 0 {
        runs += &format!(", {} from the Seed", count(plan.rebuilds, "rebuild"));
    }
    let mut rows = vec![
        ("tasks", format!("{} to search on and {} held out, from {origin}", plan.search_tasks, plan.holdout_tasks)),
        ("varies", [&plan.texts[..], &plan.searched].concat().join(", ")),
        ("runs", runs),
    ];
    if plan.look > 1 && plan.pairs > 0 {
        let earlier =
            if plan.look == 2 { "1 earlier study".into() } else { format!("{} earlier studies", plan.look - 1) };
        rows.push(("reused", format!("these held-out tasks were used by {earlier}")));
    }
    let [time, cost, gain] = figures::preflight(
        plan.estimate,
        plan.jobs,
        (plan.max_cost_usd, plan.max_tokens),
        (plan.objective, plan.sensitivity),
    );
    rows.extend([time, cost, if plan.pairs == 0 { (gain.0, "nothing, without confirmation".into()) } else { gain }]);
    rows.extend(plan.read.iter().enumerate().map(|(place, read)| (if place == 0 { "read" } else { "" }, read.clone())));
    figures::sheet(&format!("A study to save {}", plan.objective.noun()), rows)
}

fn describe(app: &App, result: &StudyResult) -> String {
    let verdict = match result.verdict {
        StudyVerdict::Proven => style("proven").green().bold(),
        StudyVerdict::NotProven => style("not proven").yellow().bold(),
    };
    let changes = if result.changes.is_empty() { "as it is now".into() } else { result.changes.join(", ") };
    let mut rows = vec![("best", changes)];
    let passed = result.passed.map(|passed| format!(" ({passed} passed)")).unwrap_or_default();
    let mut runs = vec![count(result.trials, "trial") + &passed];
    runs.extend((result.proposer_calls > 0).then(|| count(result.proposer_calls, "proposal")));
    if let Some(found) = &result.holdout {
        let (gain, interval) = (text::gain(found.gain), text::interval(found.interval));
        let (after, before) = (percent(found.pass_challenger), percent(found.pass_incumbent));
        let old = format!("gain {gain} ({interval}); passes {after} against {before}");
        rows.extend(found.breakdown.is_none().then_some(("held out", old)));
        runs.push(count(found.pairs + result.memory.as_ref().map_or(0, |memory| memory.evidence.pairs), "pair"));
    }
    match &result.memory {
        Some(memory) => {
            let (share, gain) = (percent(memory.share), text::gain(memory.evidence.gain));
            let interval = text::interval(memory.evidence.interval);
            rows.push(("memory", format!("about {share} of the gain: {gain} ({interval}) against the same, wiped")));
        }
        None if result.verdict == StudyVerdict::Proven && result.plan.wipe_pairs == 0 => {
            rows.push(("memory", "none of the gain, as the blocks have learned nothing yet".into()));
        }
        None => {}
    }
    if let Some(rebuild) = &result.rebuild {
        rows.push(("rebuilt", crate::commands::phoenix::comparison(rebuild)));
        runs.push(count(rebuild.runs(), "rebuild"));
    }
    runs.extend((result.dropped > 0).then(|| format!("{} more dropped for errors", result.dropped)));
    rows.push(("spent", figures::spent(runs, result.usage, result.capped.as_deref())));
    rows.extend(result.needed.clone().map(|needed| ("needed", needed)));
    let next = match (result.verdict, result.promoted) {
        (_, true) => format!("\npromoted; `{}` undoes it", app.command("rollback")),
        (StudyVerdict::Proven, _) => format!("\n{}", app.next([format!("promote {}", result.id)])),
        _ if result.best.texts != result.incumbent.texts => format!("\n{}", app.next([format!("diff {}", result.id)])),
        _ => String::new(),
    };
    let title = format!("study {}: {verdict}. {}", result.id, text::printable(&result.reason));
    let effects = (!result.effects.is_empty() && result.passed != Some(0)).then(|| effects(result));
    let tables = super::edits::describe(app, result)
        .into_iter()
        .chain(effects)
        .chain(result.holdout.as_ref().and_then(figures::sides));
    Vec::from_iter(tables.chain([figures::sheet(&title, rows) + &next])).join("\n\n")
}

fn effects(result: &StudyResult) -> String {
    let row = |effect: &DimensionEffect| {
        let change = match (&effect.value, &effect.against) {
            (Value::Bool(true), Value::Bool(false)) => "on".to_owned(),
            (value, against) => format!("{}, not {}", display::value(value), display::value(against)),
        };
        vec![text::headline(&effect.name, 60), change, text::gain(effect.gain), text::interval(effect.interval)]
    };
    // The search counts a failure as a penalty, so its gains are not what a bill would show.
    let has_failures = result.objective != Objective::Pass && result.passed != Some(result.trials);
    let saved =
        if has_failures { "FITNESS".into() } else { format!("{} SAVED", result.objective.noun().to_uppercase()) };
    let rows: Vec<_> = result.effects.iter().map(row).collect();
    terminal::table(&["AS THE SEARCH SEES IT", "", &saved, "95% INTERVAL"], &rows)
}
