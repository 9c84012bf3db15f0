//! `pipe tasks mine` and `pipe tasks mutate`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::tasks::Task;
use pipe_engine::time::Span;
use pipe_evolve::mining::{Candidate, Candidates, DropReason, Dropped, Miner, MiningTally};
use pipe_host::{Halt, Result, text};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

/// Gives the default workspace to a project that has no harness yet. Its agent is never called.
const NO_HARNESS: &str = "agent: {kind: command, run: 'false'}";
/// How many candidates are named for each reason.
const NAMED: usize = 3;

#[derive(clap::Args)]
pub struct Mine {
    #[command(flatten)]
    making: Making,
    /// Look at no more than the newest N commits
    #[arg(long, value_name = "N", default_value = "1000")]
    max_commits: NonZeroUsize,
}

#[derive(clap::Args)]
pub struct Making {
    /// The command that runs the project's tests. It becomes each task's `check`
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Stop after this many tasks
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// How long one run of the tests may take [default: limits.gate]
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    timeout: Option<Span>,
    /// How many candidates to try at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
}

impl Mine {
    pub fn run(self, app: &App) -> Ended {
        let miner = self.making.miner(app)?;
        let tally = self.making.print_tasks(app, &miner, miner.commits(self.max_commits.get())?, "commit")?;
        if tried(&tally) == self.max_commits.get() {
            app.screen.note("Older commits were not looked at; --max-commits N goes further back.");
        }
        tally.halt.map_or(Ok(exit::OK), Err)
    }
}

impl Making {
    pub fn mutate(self, app: &App) -> Ended {
        let miner = self.miner(app)?;
        self.print_tasks(app, &miner, miner.mutations()?, "mutation")?.halt.map_or(Ok(exit::OK), Err)
    }

    fn miner(&self, app: &App) -> Result<Miner> {
        let harness = harness(app)?;
        Miner::new(app.runner()?, harness, &self.test, self.timeout.map(|timeout| timeout.0))
    }

    /// Prints each task as it is found. `noun` says what a candidate is.
    fn print_tasks(&self, app: &App, miner: &Miner, candidates: Candidates, noun: &str) -> Result<MiningTally, Halt> {
        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        let counts_tasks = limit < candidates.open.len();
        let mut tell = |candidate: &Candidate, outcome: Result<&Task, &Dropped>| {
            let fate = match outcome {
                Ok(task) => format!("kept as {}", task.id.as_deref().unwrap_or_default()),
                Err(dropped) => format!("dropped, {}", dropped.reason),
            };
            outcome.iter().map(|task| task.to_row()).for_each(|row| app.result("task", &row, || row.to_string()));
            app.screen.note(&format!("{}: {fate}", candidate.describe()));
            if outcome.is_ok() || !counts_tasks {
                app.screen.count();
            }
        };
        match candidates.open.len() {
            0 => {}
            _ if counts_tasks => app.screen.start_count("tasks", 0, limit, true),
            open => app.screen.start_count(&format!("candidate {noun}s"), 0, open, true),
        }
        let tally = miner.mine(candidates, limit, self.jobs.into(), &mut tell);
        app.screen.end_count();
        tally.inspect(|tally| app.screen.note(&summary(tally, noun)))
    }
}

fn tried(tally: &MiningTally) -> usize {
    tally.kept + tally.dropped.values().map(Vec::len).sum::<usize>()
}

fn summary(tally: &MiningTally, noun: &str) -> String {
    let (kept, tried) = (tally.kept, tried(tally));
    let mut lines = vec![format!("\nKept {} from {}.", text::count(kept, "task"), text::count(tried, noun))];
    lines.extend(
        (tally.groups < kept)
            .then(|| format!("Near copies count once, which leaves {}.", text::count(tally.groups, "group"))),
    );
    lines.extend((tried > kept).then(|| format!("Dropped {}:", tried - kept)));
    for (reason, candidates) in &tally.dropped {
        let named = Vec::from_iter(candidates.iter().take(NAMED).map(|(candidate, _)| candidate.name()));
        let more = if candidates.len() > NAMED { ", ..." } else { "" };
        lines.push(format!("{:6}  {reason} ({}{more})", candidates.len(), named.join(", ")));
    }
    // These two are often the fault of the command or of the machine, which the user can mend.
    for reason in [DropReason::SetupFails, DropReason::FailsAfter] {
        let failures = tally.dropped.get(&reason).filter(|commits| commits.len() >= kept).into_iter().flatten();
        if let Some((commit, why)) = failures.take(1).find(|(_, why)| !why.output.trim().is_empty()) {
            lines.push(format!("At {}, {reason}:\n{}", commit.name(), terminal::indented(&why.output, 4)));
        }
    }
    lines.extend((kept > 0).then(|| "To study them, name their file in the harness's `evolve.tasks`.".into()));
    lines.join("\n")
}

fn harness(app: &App) -> Result<Arc<Harness>> {
    let is_usual = app.file.file_stem().is_some_and(|name| name == "harness");
    if is_usual && app.file.symlink_metadata().is_err() {
        Harness::from_text(&app.file, NO_HARNESS, &app.registry).map(Arc::new)
    } else {
        app.harness(&Overrides::default())
    }
}
