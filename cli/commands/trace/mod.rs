//! `pipe trace`: reading what happened in a run, trying it otherwise, and exchanging traces with other tools.

mod exchange;
mod explain;
mod inspect;
mod replay;

use std::path::Path;

use pipe_agents::read_stream;
use pipe_host::{Error, Result};
use pipe_report::trace::imports::Import;
use pipe_report::trace::{self, Trace};

use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Inspect, replay, explain, export and import traces
    #[command(subcommand)]
    Trace(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show a trace's episodes, its decision points and the step that most likely made it fail
    Inspect(inspect::Inspect),
    /// Run on from a step with one change, several times, and compare with the original
    Replay(Box<replay::Replay>),
    /// Find the parts of its prompt that a run's outcome depends on
    Explain(explain::Explain),
    /// Print a trace, a batch or all verified runs in another tool's format
    Export(exchange::Export),
    /// Keep traces from other tools, to inspect and export them by id
    Import(exchange::ImportFiles),
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        let Self::Trace(action) = self;
        match action {
            Action::Inspect(command) => command.run(app),
            Action::Replay(command) => command.run(app),
            Action::Explain(command) => command.run(app),
            Action::Export(command) => command.run(app),
            Action::Import(command) => command.run(app),
        }
    }
}

/// The trace that a file, a run or an import has, and the run's id where it is one of this project's.
fn find(app: &App, name: &str) -> Result<(Trace, Option<String>)> {
    let could_be_id = name == "last" || !name.is_empty() && name.chars().all(|letter| letter.is_ascii_hexdigit());
    if !could_be_id || name != "last" && Path::new(name).is_file() {
        return Ok((trace::parse(name, &trace::load(Path::new(name))?, read_stream)?, None));
    }
    let record = app.record()?;
    if record.runs().find(name)?.is_none()
        && let Some(Import { file, text }) = Import::find(&record, name)?
    {
        return Ok((trace::parse(&file, &text, read_stream)?, None));
    }
    let run = record.runs().get(name)?;
    Ok((trace::of_run(&record, &run)?, Some(run.report.id)))
}

/// One of a trace's subagents, where that is asked for.
fn narrow(trace: Trace, subagent: Option<&str>) -> Result<Trace> {
    let Some(id) = subagent else { return Ok(trace) };
    trace
        .subagent(id)
        .cloned()
        .ok_or_else(|| Error::input(format!("the trace has no subagent `{id}`: `pipe trace inspect` lists them")))
}
