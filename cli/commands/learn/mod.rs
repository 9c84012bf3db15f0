//! What people and the harness learn from runs.

mod failures;
mod memory;
pub mod understand;

use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Explain a run's artifact from memory, and pass on what you learned
    Understand(understand::Understand),
    /// List, show, retire or roll back wiki pages, the state card and notes
    Memory(memory::MemoryCommand),
    /// Show recent failures by cause, with their trend
    Failures(failures::Failures),
    /// List, accept or dismiss the constraints that recurring failures suggest
    Proposals(failures::Proposals),
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        match self {
            Self::Understand(command) => command.run(app),
            Self::Memory(command) => command.run(app),
            Self::Failures(command) => command.run(app),
            Self::Proposals(command) => command.run(app),
        }
    }
}
