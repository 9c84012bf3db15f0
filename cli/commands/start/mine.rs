//! `pipe tasks mine`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::tasks::Task;
use pipe_engine::time::Span;
use pipe_evolve::mining::{Commit, DropReason, Dropped, MinedTasks, Miner};
use pipe_host::{Result, text};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

/// Gives the default workspace to a project that has no harness yet. Its agent is never called.
const NO_HARNESS: &str = "agent: {kind: command, run: 'false'}";
/// How many commits are named for each reason.
const NAMED: usize = 3;

#[derive(clap::Args)]
pub struct Mine {
    /// The command that runs the project's tests. It becomes each task's `check`
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Stop after this many tasks
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Look at no more than the newest N commits
    #[arg(long, value_name = "N", default_value = "1000")]
    max_commits: NonZeroUsize,
    /// How long one run of the tests may take [default: limits.gate]
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    timeout: Option<Span>,
    /// How many commits to try at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
}

impl Mine {
    pub fn run(self, app: &App) -> Ended {
        let harness = harness(app)?;
        let miner = Miner::new(app.runner()?, harness, &self.test, self.timeout.map(|timeout| timeout.0))?;
        let scan = miner.scan(self.max_commits.get())?;
        let mut tell = |commit: &Commit, outcome: Result<&Task, &Dropped>| {
            let fate = match outcome {
                Ok(task) => format!("kept as {}", task.id.as_deref().unwrap_or_default()),
                Err(dropped) => format!("dropped, {}", dropped.reason),
            };
            app.screen.note(&format!("{} {}: {fate}", commit.short(), commit.subject()));
            app.screen.count();
        };
        if !scan.candidates.is_empty() {
            app.screen.start_count("candidate commits", 0, scan.candidates.len(), true);
        }
        let found = miner.mine(scan, self.limit.map_or(usize::MAX, NonZeroUsize::get), self.jobs.into(), &mut tell);
        app.screen.end_count();
        let found = found?;
        for row in found.tasks.iter().map(Task::to_row) {
            app.result("task", &row, || row.to_string());
        }
        app.screen.note(&self.summary(&found));
        found.halt.map_or(Ok(exit::OK), Err)
    }

    fn summary(&self, found: &MinedTasks) -> String {
        let (kept, dropped) = (found.tasks.len(), found.dropped.values().map(Vec::len).sum::<usize>());
        let mut lines =
            vec![format!("\nKept {} from {}.", text::count(kept, "task"), text::count(kept + dropped, "commit"))];
        let grouped = found.tasks.iter().filter(|task| task.group.is_some()).count();
        lines.extend((grouped > 0).then(|| format!("{grouped} are near copies of others, and have a `group`.")));
        lines.extend((dropped > 0).then(|| format!("Dropped {dropped}:")));
        for (reason, commits) in &found.dropped {
            let named: Vec<String> = commits.iter().take(NAMED).map(|(commit, _)| commit.short()).collect();
            let more = if commits.len() > NAMED { ", ..." } else { "" };
            lines.push(format!("{:6}  {reason} ({}{more})", commits.len(), named.join(", ")));
        }
        // These two are often the fault of the command or of the machine, which the user can mend.
        for reason in [DropReason::SetupFails, DropReason::FailsAfter] {
            let failures = found.dropped.get(&reason).filter(|commits| commits.len() > kept).into_iter().flatten();
            if let Some((commit, why)) = failures.take(1).find(|(_, why)| !why.output.trim().is_empty()) {
                lines.push(format!("At {}, {reason}:\n{}", commit.short(), terminal::indented(&why.output, 4)));
            }
        }
        if kept + dropped == self.max_commits.get() {
            lines.push("Older commits were not looked at; --max-commits N goes further back.".into());
        }
        lines.extend((kept > 0).then(|| "To study them, name their file in the harness's `evolve.tasks`.".into()));
        lines.join("\n")
    }
}

fn harness(app: &App) -> Result<Arc<Harness>> {
    let is_usual = app.file.file_stem().is_some_and(|name| name == "harness");
    if is_usual && app.file.symlink_metadata().is_err() {
        Harness::from_text(&app.file, NO_HARNESS, &app.registry).map(Arc::new)
    } else {
        app.harness(&Overrides::default())
    }
}
