//! The `pipe` command.

mod app;
mod builtin;
mod commands;
mod exit;
mod help;
#[cfg(test)]
mod promised_flags;
mod registry;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// Takes a signal to a verified artifact, through gates that the agent cannot touch.
#[derive(Parser)]
#[command(name = "pipe", version, max_term_width = 110)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: commands::Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// The harness file [default: harness.yaml]
    #[arg(short, long, global = true)]
    file: Option<PathBuf>,
    /// Print JSON Lines, and nothing else, on standard output
    #[arg(long, global = true)]
    json: bool,
    /// Trace stages and gates on standard error
    #[arg(short, long, global = true)]
    verbose: bool,
}

fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let Cli { global, command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if global.verbose {
        let spans = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE);
        // Only our own: a library's traces can hold a request's headers.
        let ours = Targets::new().with_target("pipe", LevelFilter::DEBUG);
        tracing_subscriber::registry().with(spans.with_target(false)).with(ours).init();
    }
    let ended = app::App::new(&global).map_err(Into::into).and_then(|app| command.run(&app));
    ExitCode::from(ended.unwrap_or_else(|halt| {
        terminal::complain(&halt.to_string());
        exit::of_halt(&halt)
    }))
}
