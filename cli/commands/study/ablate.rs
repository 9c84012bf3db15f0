//! `pipe ablate`.

use console::style;
use pipe_engine::harness::Overrides;
use pipe_engine::record::{Job, JobState};
use pipe_evolve::ablation::{
    self, Ablation, AblationOptions, AblationPreflight, AblationResult, AblationVerdict, BlockEffect, PreparedAblation,
};
use pipe_evolve::settings::{MOST_RUNS, Objective};
use pipe_host::Context;
use pipe_host::text::{self, count, percent};
use serde::Deserialize;

use super::{Running, figures};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Ablate {
    /// The blocks to try [default: those that a study would switch]
    #[arg(value_name = "BLOCK")]
    blocks: Vec<String>,
    /// Pairs of trials for each block
    #[arg(long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    pairs: u32,
    #[command(flatten)]
    running: Running,
}

impl Ablate {
    pub fn run(self, app: &App) -> Ended {
        let Self { blocks, pairs, running } = self;
        let (harness, runner) = (app.harness(&Overrides::default())?, app.runner()?);
        let options =
            AblationOptions { blocks, pairs: pairs as usize, seed: running.seed(), jobs: running.jobs.into() };
        let prepared = PreparedAblation::new(&runner, &harness, &options)?;
        let preflight = prepared.preflight();
        if !running.announce(app, "ablation_plan", preflight, describe_plan(preflight), &preflight.warnings) {
            return Ok(exit::OK);
        }
        conduct(app, &prepared.start()?)
    }
}

/// Goes on with an ablation, or shows again one that has finished.
pub fn resume(app: &App, job: &Job) -> Ended {
    if job.state == JobState::Finished {
        app.screen.note("this ablation has already ended");
        print(app, &AblationResult::deserialize(&job.result).doing("read an ablation's result")?);
        return Ok(exit::OK);
    }
    conduct(app, &Ablation::resume(&app.runner()?, job)?)
}

fn conduct(app: &App, ablation: &Ablation) -> Ended {
    super::conduct(app, (ablation::KIND, &ablation.id), |watch| ablation.run(watch), print)
}

fn describe_plan(plan: &AblationPreflight) -> String {
    let runs = format!("{} for each block, from {}", count(plan.pairs, "pair"), count(plan.tasks, "task"));
    let preflight =
        figures::preflight(plan.estimate, plan.jobs, (plan.max_cost_usd, plan.max_tokens), plan.smallest_gain);
    let rows = [("blocks", plan.blocks.join(", ")), ("runs", runs)].into_iter().chain(preflight);
    figures::sheet(&format!("An ablation: does each block save {}?", plan.objective.noun()), rows)
}

fn print(app: &App, result: &AblationResult) {
    let pairs = count(result.rows.iter().map(|row| row.pairs).sum(), "pair");
    let spent = format!("spent {}", figures::spent(vec![pairs], result.usage, result.capped.as_deref()));
    if app.json {
        result.rows.iter().for_each(|row| app.emit(ablation::KIND, row));
        return app.screen.note(&spent);
    }
    let saved = format!("{} SAVED", result.objective.noun().to_uppercase());
    let header = ["BLOCK", "VERDICT", &saved, "INTERVAL", "PASSES ON", "PASSES OFF", "PAIRS", "TO TELL"];
    let table = terminal::table(&header, &Vec::from_iter(result.rows.iter().map(cells)));
    let has_failures = result.rows.iter().flat_map(|row| [row.pass_on, row.pass_off]).flatten().any(|rate| rate < 1.0);
    let is_penalised = has_failures && result.objective != Objective::Pass;
    let penalty = if is_penalised { "A failure counts as evolve.failure_penalty.\n" } else { "" };
    app.print(&format!("{table}\n\n{penalty}{spent}"));
}

fn cells(row: &BlockEffect) -> Vec<String> {
    let verdict = match row.verdict {
        AblationVerdict::Helps => style("helps").green(),
        AblationVerdict::Hurts => style("hurts").red(),
        AblationVerdict::Unknown => style("unknown").yellow(),
    };
    let needed = row.pairs_needed.filter(|_| row.verdict == AblationVerdict::Unknown);
    let cells = [
        Some(row.block.clone()),
        Some(verdict.to_string()),
        row.gain.map(text::gain),
        row.gain.map(|_| text::interval(row.interval)),
        row.pass_on.map(percent),
        row.pass_off.map(percent),
        Some(row.pairs.to_string()),
        needed.map(|needed| format!("about {}", count(needed, "pair"))),
    ];
    cells.into_iter().map(Option::unwrap_or_default).collect()
}
