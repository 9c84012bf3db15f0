//! `pipe reply`.

use pipe_engine::run;

use super::decide;
use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Args)]
pub struct Reply {
    /// Its id, a prefix of that, its task's id, or `last`
    run: String,
    /// The answer to its question, or what should change
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Reply {
    pub fn run(self, app: &App) -> Ended {
        let (run, runner) = (app.record()?.runs().named(&self.run)?, app.runner()?);
        decide::conclude(app, &runner, run::reply(&runner, &run, &self.text)?.report)
    }
}
