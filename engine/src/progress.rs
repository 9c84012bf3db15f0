//! What the engine tells whoever is watching.

use crate::event::Event;

/// Something that is happening now.
#[derive(Debug, Clone, Copy)]
pub enum Activity<'a> {
    /// A step has begun, in a few words.
    Doing(&'a str),
    Agent(&'a Event),
    /// The reply so far, of an agent that writes slowly.
    Writing(&'a str),
    Download {
        file: &'a str,
        bytes: u64,
        total: Option<u64>,
    },
    Checked {
        name: &'a str,
        passed: bool,
        output: &'a str,
    },
    /// What the run has used so far.
    Used {
        cost_usd: Option<f64>,
        tokens: Option<u64>,
    },
    Warning(&'a str),
    /// Something that a person should know before anything is spent.
    Note(&'a str),
    /// The run has ended, in whatever way.
    Done,
}

/// A front end. Calls come from several threads.
pub trait Progress: Send + Sync {
    /// `run` is the run's id, and `label` what a person knows it by: its task or its sub-pipe, or nothing.
    fn show(&self, run: &str, label: &str, activity: Activity<'_>);
}

/// Shows nothing.
pub struct Silent;

impl Progress for Silent {
    fn show(&self, _: &str, _: &str, _: Activity<'_>) {}
}
