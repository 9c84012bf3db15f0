//! Starting from nothing: a first harness, and tasks to measure it on.

mod example;
mod init;
mod mine;

use crate::app::App;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a first harness for this folder
    Init(init::Init),
    /// List the examples, or copy one into a folder
    Example(example::Example),
    /// Make tasks
    #[command(subcommand)]
    Tasks(Tasks),
}

#[derive(clap::Subcommand)]
pub enum Tasks {
    /// Print tasks made from the repository's own commits, as JSON Lines
    Mine(mine::Mine),
    /// Print tasks made by breaking today's source so that its tests fail, as JSON Lines
    Mutate(mine::Making),
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        match self {
            Self::Init(command) => command.run(app),
            Self::Example(command) => command.run(app),
            Self::Tasks(Tasks::Mine(command)) => command.run(app),
            Self::Tasks(Tasks::Mutate(command)) => command.mutate(app),
        }
    }
}
