//! `pipe ablate`.

use console::style;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Job, JobState};
use pipe_engine::run::Runner;
use pipe_evolve::ablation::{self, AblationResult, AblationVerdict, BlockEffect};
use pipe_evolve::trials::TwoWayPlan;
use pipe_evolve::variants;
use pipe_host::Context;
use pipe_host::text::{self, count, percent};
use serde::Deserialize;

use super::{Pairs, Set, figures};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Ablate {
    /// The blocks, skills or files to try [default: the blocks that a study would switch]
    #[arg(value_name = "BLOCK")]
    blocks: Vec<String>,
    #[command(flatten)]
    set: Set,
    #[command(flatten)]
    pairs: Pairs,
}

impl Ablate {
    pub fn run(self, app: &App) -> Ended {
        let (harness, runner) = (app.harness(&self.set.overrides()?)?, app.runner()?);
        let named =
            Vec::from_iter(self.blocks.iter().map(|name| skill_named(&harness, name).unwrap_or_else(|| name.clone())));
        let plan = ablation::plan(&runner, &harness, &named, self.pairs.options())?;
        let preflight = &plan.preflight;
        let title = format!("An ablation: does each of these save {}?", preflight.objective.noun());
        if !self.pairs.running.announce(
            app,
            "ablation_plan",
            preflight,
            figures::two_way(&title, preflight),
            &preflight.warnings,
        )? {
            return Ok(exit::OK);
        }
        conduct(app, &runner, &plan.start(&runner, ablation::KIND)?, &plan)
    }
}

/// The folder of the skill that has this name, unless a block has it.
fn skill_named(harness: &Harness, name: &str) -> Option<String> {
    let blocks = harness.registry().blocks.iter().map(|kind| kind.name);
    blocks.chain(harness.blocks.iter().map(|slot| &*slot.name)).all(|block| block != name).then_some(())?;
    let written = harness.document()["blocks"]["context"]["skills"].as_array().into_iter().flatten();
    let folders = written.filter_map(|folder| folder.as_str()).chain(pipe_blocks::SKILL_FOLDERS.iter().copied());
    folders
        .map(|folder| format!("{folder}/{name}"))
        .find(|skill| harness.dir.join(skill).join(variants::SKILL).is_file())
}

/// Goes on with an ablation, or shows again one that has finished.
pub fn resume(app: &App, job: &Job) -> Ended {
    if job.state == JobState::Finished {
        app.screen.note("this ablation has already ended");
        print(app, &AblationResult::deserialize(&job.result).doing("read an ablation's result")?);
        return Ok(exit::OK);
    }
    let (runner, plan) = (app.runner()?, job.plan()?);
    runner.record().jobs().claim(job)?;
    conduct(app, &runner, &job.id, &plan)
}

fn conduct(app: &App, runner: &Runner, id: &str, plan: &TwoWayPlan) -> Ended {
    super::conduct(app, (ablation::KIND, id), |watch| ablation::run(runner, id, plan, watch), print)
}

fn print(app: &App, result: &AblationResult) {
    let pairs = count(result.rows.iter().map(|row| row.pairs).sum(), "pair");
    let spent = format!("spent {}", figures::spent(vec![pairs], result.usage, result.capped.as_deref()));
    if app.json {
        result.rows.iter().for_each(|row| app.emit(ablation::KIND, row));
        return app.screen.note(&spent);
    }
    let rows = table(result);
    let table = terminal::table(&Vec::from_iter(rows[0].iter().map(String::as_str)), &rows[1..]);
    app.print(&format!("{table}\n\n{}", [advice(app, result), vec![spent]].concat().join("\n")));
}

/// Its first row is the header.
pub fn table(result: &AblationResult) -> Vec<Vec<String>> {
    let saved = format!("{} SAVED", result.objective.noun().to_uppercase());
    let header = ["BLOCK", "VERDICT", &saved, "INTERVAL", "PASSES ON", "PASSES OFF", "PAIRS", "TO TELL"];
    [header.map(String::from).into()].into_iter().chain(result.rows.iter().map(cells)).collect()
}

/// What to do about each verdict.
pub fn advice(app: &App, result: &AblationResult) -> Vec<String> {
    let advise = |row: &BlockEffect| {
        let name = text::headline(&row.block, 80);
        let again = app.command(&format!("ablate {}", terminal::quoted(&name)));
        match row.verdict {
            AblationVerdict::Helps => format!("Keep {name} on, or switch it on."),
            AblationVerdict::Hurts => format!("Leave {name} out."),
            AblationVerdict::Same => format!("You can do without {name}."),
            AblationVerdict::Unknown if row.pairs == 0 => format!("{name} was not tried: `{again}` tries it alone."),
            AblationVerdict::Unknown => format!("For {name}, more tasks or a higher cap may tell: `{again}`."),
        }
    };
    result.rows.iter().map(advise).collect()
}

fn cells(row: &BlockEffect) -> Vec<String> {
    let verdict = match row.verdict {
        AblationVerdict::Helps => style("helps").green(),
        AblationVerdict::Hurts => style("hurts").red(),
        AblationVerdict::Same => style("same"),
        AblationVerdict::Unknown => style("unknown").yellow(),
    };
    let needed = row.pairs_needed.filter(|needed| row.verdict == AblationVerdict::Unknown && *needed > row.pairs);
    let passes = |rate: Option<f64>, errors: Option<usize>| {
        let errors = errors.filter(|errors| *errors > 0).map(|errors| format!(" ({})", count(errors, "error")));
        rate.map(|rate| percent(rate) + &errors.unwrap_or_default())
    };
    let sides = row.breakdown.map(|breakdown| breakdown.sides);
    let cells = [
        Some(text::headline(&row.block, 80)),
        Some(verdict.to_string()),
        row.gain.map(text::gain),
        row.gain.map(|_| text::interval(row.interval)),
        passes(row.pass_on, sides.map(|sides| sides.challenger.errors)),
        passes(row.pass_off, sides.map(|sides| sides.incumbent.errors)),
        Some(row.pairs.to_string()),
        needed.map(|needed| format!("about {}", count(needed, "pair"))),
    ];
    cells.into_iter().map(Option::unwrap_or_default).collect()
}
