//! The trace commands.

use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _app: &App) -> Ended {
        match self {}
    }
}
