//! The commands, a module for each or for a few that belong together.

mod artifact;
mod check;
mod decide;
mod resume;
mod run;
mod runs;
mod show;

use clap::{CommandFactory, Subcommand};

use crate::app::App;
use crate::exit::{self, Ended};

#[derive(Subcommand)]
pub enum Command {
    /// Validate the harness, and show it as it is in effect
    Check(check::Check),
    /// Take a signal, or each task of a file, to a verified artifact
    Run(run::Run),
    /// Go on with what was interrupted
    Resume(resume::Resume),
    /// End a run, a batch or a study
    Stop(resume::Stop),
    /// List runs, newest first
    Runs(runs::Runs),
    /// Show a run's calls and gates
    Show(show::Show),
    /// Print a run's artifact as a patch
    Diff(artifact::Diff),
    /// Put a run's artifact in your files, whole or not at all
    Apply(artifact::Apply),
    /// Let a waiting run go on
    Approve(decide::Approve),
    /// Send a waiting run back, with a reason
    Reject(decide::Reject),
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
            Self::Approve(command) => command.run(app),
            Self::Reject(command) => command.run(app),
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
