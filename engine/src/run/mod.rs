//! Running the pipe for real: with processes, workspaces, a clock and the record.

mod apply;
mod artifact;
pub(crate) mod base;
mod baseline;

mod calls;
mod commands;
mod containment;
mod context;
mod control;
mod environment;
mod evidence;
mod examine;
mod judging;
mod memo;
mod meter;
pub mod pool;
mod prompt;
mod provenance;
mod race;
mod redact;
pub mod replay;
mod reply;
mod review;
mod runner;
mod session;
mod shell;
pub mod steps;
mod sub_pipe;
mod trees;
pub mod workers;
mod workspace_handle;
mod world;

use std::path::PathBuf;
use std::sync::Arc;

use pipe_host::cancel::Cancel;
use pipe_host::files::{Hash, Patch, Tree};
use pipe_host::git::Base;

use crate::harness::Harness;
use crate::memory::View;
use crate::record::{Draft, Kind, Parent, Report};
use crate::tasks::Task;
pub use apply::{apply, recheck, was_applied};
pub use containment::{environment, is_sandboxed};
pub use context::RunContext;
pub use control::{Pending, Watch};
pub use examine::Examination;
pub use provenance::memory_writer;
pub use reply::{check_reply, reply};
pub(crate) use review::run_gate;
pub use runner::Runner;
pub use sub_pipe::SubPipe;
pub use workspace_handle::WorkspaceHandle;

/// A run that is wanted.
#[derive(Clone)]
pub struct RunRequest {
    pub kind: Kind,
    pub harness: Arc<Harness>,
    pub task: Task,
    pub seed: u32,
    /// A request with a parent is carried out once: given again, it resumes that run or gives its result.
    pub parent: Option<Parent>,
    /// The files to start from, where they are neither today's nor those of the task's `base`.
    pub source: Option<Tree>,
    /// The project's files when the run's job began, which stand in for today's.
    pub today: Option<Tree>,
    /// The commit that `source` was taken from, where that is known.
    pub base: Option<Base>,
    /// Paths that no command may read and no workspace holds, such as the tasks file.
    pub closed: Vec<PathBuf>,
    pub memory: View,
    /// For a trial: the user's own harness. Those of its guarding blocks that the trial has off judge it at its end.
    pub yardstick: Option<Arc<Harness>>,
    /// Whether a person can be asked.
    pub attended: bool,
    /// Whether to apply a verified artifact at once.
    pub apply: bool,
    /// Earlier work to go on from.
    pub draft: Option<Draft>,
    /// Ends it early, in place of the runner's own token. It should be a child of that one.
    pub cancel: Option<Cancel>,
}

impl RunRequest {
    /// A real run, on today's files.
    pub fn new(harness: Arc<Harness>, task: Task) -> Self {
        Self {
            kind: Kind::Real,
            closed: harness.answer_files(),
            harness,
            task,
            seed: rand::random(),
            parent: None,
            source: None,
            today: None,
            base: None,
            memory: View::Live,
            yardstick: None,
            attended: true,
            apply: false,
            draft: None,
            cancel: None,
        }
    }
}

/// How a run ended, or where it paused.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub report: Report,
    pub patch: Patch,
    /// Its agent, its provider or this machine failed in a way that the next run would meet too.
    pub fatal: bool,
}

/// A run's seed, from that of its batch or study and its name there.
pub fn seed_for(seed: u64, name: &str) -> u32 {
    let [first, second, third, fourth, ..] = Hash::of(format!("{seed} {name}").as_bytes()).0;
    u32::from_le_bytes([first, second, third, fourth])
}
