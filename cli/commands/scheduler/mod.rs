//! `pipe tick` and `pipe status`.

mod status;
mod tick;

use pipe_engine::harness::Overrides;

use crate::app::App;
use crate::exit::{self, Ended};
pub use status::status;
pub use tick::{resume_retest, tick};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Do what the schedules say is due, then exit
    Tick {
        /// How many trials or pairs of a study run at once
        #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
        jobs: u16,
    },
    /// Show where the harness stands, and where you are needed
    Status,
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        let harness = app.harness(&Overrides::default())?;
        match self {
            Self::Tick { jobs } => tick::by_hand(app, &harness, jobs.into()),
            Self::Status => {
                let status = status(app, &harness)?;
                app.result("status", &status, || status::describe(app, &status));
                Ok(exit::OK)
            }
        }
    }
}
