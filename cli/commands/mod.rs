//! The commands, a module for each or for a few that belong together.

mod artifact;
mod catalog;
mod check;
mod decide;
mod gc;
mod learn;
mod phoenix;
mod reply;
mod resume;
mod run;
mod runs;
mod scheduler;
mod show;
mod start;
mod study;
mod trace;
mod view;
mod worker;

use clap::{CommandFactory, Subcommand};

use crate::app::App;
use crate::exit::{self, Ended};

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Start(start::Command),
    /// Validate the harness, and show it as it is in effect
    Check(check::Check),
    /// Take a signal, or each task of a file, to a verified artifact
    Run(run::Run),
    /// Go on with what was interrupted
    Resume(resume::Resume),
    /// End a run, a batch, a study or a phoenix test
    Stop(resume::Stop),
    /// List runs, newest first
    Runs(runs::Runs),
    /// Show a run's calls and gates
    Show(show::Show),
    /// Print a run's artifact as a patch
    Diff(artifact::Diff),
    /// Put a run's artifact in your files, or on a branch
    Apply(artifact::Apply),
    /// Answer a run's question, or ask for changes to its artifact
    Reply(reply::Reply),
    /// Let a waiting run go on
    Approve(decide::Approve),
    /// Send a waiting run back, with a reason
    Reject(decide::Reject),
    #[command(flatten)]
    Learn(learn::Command),
    #[command(flatten)]
    Catalog(catalog::Command),
    #[command(flatten)]
    Study(study::Command),
    #[command(flatten)]
    Phoenix(phoenix::Command),
    #[command(flatten)]
    Scheduler(scheduler::Command),
    #[command(flatten)]
    View(view::Command),
    #[command(flatten)]
    Trace(trace::Command),
    /// Do the trials, rebuilds and batch runs that other machines send
    Worker(worker::Worker),
    /// Free idle workspaces and the bulk of old runs
    Gc(gc::Gc),
    /// Print the JSON Schema of the harness file
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        match self {
            Self::Check(command) => command.run(app),
            Self::Run(command) => command.run(app),
            Self::Resume(command) => command.run(app),
            Self::Stop(command) => command.run(app),
            Self::Runs(command) => command.run(app),
            Self::Show(command) => command.run(app),
            Self::Diff(command) => command.run(app),
            Self::Apply(command) => command.run(app),
            Self::Reply(command) => command.run(app),
            Self::Approve(command) => command.run(app),
            Self::Reject(command) => command.run(app),
            Self::Start(command) => command.run(app),
            Self::Learn(command) => command.run(app),
            Self::Catalog(command) => command.run(app),
            Self::Study(command) => command.run(app),
            Self::Phoenix(command) => command.run(app),
            Self::Scheduler(command) => command.run(app),
            Self::View(command) => command.run(app),
            Self::Trace(command) => command.run(app),
            Self::Worker(command) => command.run(app),
            Self::Gc(command) => command.run(app),
            Self::Schema => check::schema(app),
            Self::Completions { shell } => completions(app, shell),
        }
    }
}

fn completions(app: &App, shell: clap_complete::Shell) -> Ended {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "pipe", &mut script);
    let script = String::from_utf8_lossy(&script);
    app.result("completions", &serde_json::json!({"script": script}), || script.to_string());
    Ok(exit::OK)
}
