//! `pipe report` and `pipe serve`.

mod findings;
mod report;
mod serve;

use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sum up the runs, failures and studies, here or as one HTML file
    Report(report::Report),
    /// Serve a live dashboard that also keeps the schedules and takes signals by webhook
    Serve(serve::Serve),
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        match self {
            Self::Report(command) => command.run(app),
            Self::Serve(command) => command.run(app),
        }
    }
}

/// What the pages call the project.
fn project_name(app: &App) -> String {
    app.project().file_name().unwrap_or_default().to_string_lossy().into_owned()
}
