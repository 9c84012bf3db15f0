//! `pipe compare`.

use console::style;
use pipe_engine::harness::Overrides;
use pipe_engine::record::{Job, JobState};
use pipe_engine::run::Runner;
use pipe_evolve::comparison::{self, Change, ComparisonResult};
use pipe_evolve::stats::ComparisonVerdict;
use pipe_evolve::trials::{PairResult, TwoWayPlan};
use pipe_host::Context;
use pipe_host::text::{self, count};
use serde::Deserialize;

use super::{Pairs, Set, figures};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

const LISTED_TASKS: usize = 10;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true).args(["set", "with", "without", "text", "drop"])))]
pub struct Compare {
    #[command(flatten)]
    changed: Set,
    /// Switch a block on
    #[arg(long, value_name = "BLOCK", value_delimiter = ',')]
    with: Vec<String>,
    /// Switch a block off
    #[arg(long, value_name = "BLOCK", value_delimiter = ',')]
    without: Vec<String>,
    /// Give FILE the content of OTHER, which neither side sees under its own name
    #[arg(long, value_name = "FILE=OTHER", value_parser = two_files)]
    text: Vec<(String, String)>,
    /// Leave out a file or a skill
    #[arg(long, value_name = "PATH")]
    drop: Vec<String>,
    #[command(flatten)]
    pairs: Pairs,
}

fn two_files(typed: &str) -> Result<(String, String), &'static str> {
    let files = typed.split_once('=').filter(|(file, other)| !file.is_empty() && !other.is_empty());
    files.map(|(file, other)| (file.into(), other.into())).ok_or("expected FILE=OTHER, such as AGENTS.md=AGENTS.new.md")
}

impl Compare {
    pub fn run(self, app: &App) -> Ended {
        let Self { changed, with, without, text, drop, pairs } = self;
        let mut overrides = Overrides { with, without, ..changed.overrides()? };
        // These say how to compare, and so hold for both sides.
        let shared = overrides.set.extract_if(.., |(path, _)| path.starts_with("evolve.")).collect();
        let (harness, runner) = (app.harness(&Overrides { set: shared, ..Overrides::default() })?, app.runner()?);
        let plan =
            comparison::plan(&runner, &harness, &Change { overrides, texts: text, dropped: drop }, pairs.options())?;
        let preflight = &plan.preflight;
        let title = format!("A comparison: does this change save {}?", preflight.objective.noun());
        if !pairs.running.announce(
            app,
            "comparison_plan",
            preflight,
            figures::two_way(&title, preflight),
            &preflight.warnings,
        )? {
            return Ok(exit::OK);
        }
        conduct(app, &runner, &plan.start(&runner, comparison::KIND)?, &plan)
    }
}

/// Goes on with a comparison, or shows again one that has finished.
pub fn resume(app: &App, job: &Job) -> Ended {
    if job.state == JobState::Finished {
        app.screen.note("this comparison has already ended");
        print(app, &ComparisonResult::deserialize(&job.result).doing("read a comparison's result")?);
        return Ok(exit::OK);
    }
    let (runner, plan) = (app.runner()?, job.plan()?);
    runner.record().jobs().claim(job)?;
    conduct(app, &runner, &job.id, &plan)
}

fn conduct(app: &App, runner: &Runner, id: &str, plan: &TwoWayPlan) -> Ended {
    super::conduct(app, (comparison::KIND, id), |watch| comparison::run(runner, id, plan, watch), print)
}

fn print(app: &App, result: &ComparisonResult) {
    app.result(comparison::KIND, result, || {
        let verdict = match result.verdict {
            ComparisonVerdict::Better => style("better").green(),
            ComparisonVerdict::Worse => style("worse").red(),
            ComparisonVerdict::Same => style("same"),
            ComparisonVerdict::Unknown => style("unknown").yellow(),
        };
        let pairs = count(result.evidence.as_ref().map_or(0, |found| found.pairs), "pair");
        let spent = figures::spent(vec![pairs], result.usage, result.capped.as_deref());
        let mut parts =
            vec![format!("{}  comparison {}: {}\n  spent {spent}", verdict.bold(), result.id, result.change)];
        parts.extend(result.evidence.as_ref().and_then(figures::sides));
        parts.extend((!result.differing.is_empty()).then(|| differing(&result.differing)));
        parts.push(text::printable(&format!("{}\n{}", result.reason, result.advice)).into_owned());
        parts.join("\n\n")
    });
}

fn differing(pairs: &[PairResult]) -> String {
    let row = |pair: &PairResult| {
        let sides = pair.sides().map(|side| format!("{} {}", if side.passed { "passed" } else { "failed" }, side.run));
        [text::headline(pair.task.as_deref().unwrap_or_default(), 50)].into_iter().chain(sides).collect()
    };
    let table = terminal::table(
        &["ONLY ONE SIDE PASSED", "AS IT IS", "CHANGED"],
        &Vec::from_iter(pairs.iter().take(LISTED_TASKS).map(row)),
    );
    match pairs.len().saturating_sub(LISTED_TASKS) {
        0 => table,
        more => format!("{table}\nand {more} more"),
    }
}
