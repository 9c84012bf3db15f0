//! The seams at which a block acts. The engine knows blocks by these alone, never by name.

mod preparation;
pub mod rebuild;

use std::sync::Arc;

use pipe_host::files::Patch;
use pipe_host::{Halt, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::Agent;
use crate::config::ConfigError;
use crate::criteria::Criterion;
use crate::gate::{Check, Gate, Objection, Review};
use crate::harness::{BuildContext, Harness};
use crate::memory::Version;
use crate::record::{Record, Report};
use crate::run::RunContext;
use crate::time::Spent;
pub use preparation::Preparation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Persist,
    Govern,
    Endure,
}

/// A part of a harness that can be switched on and off. It implements the seams that it needs, which are listed here
/// in the order in which a run meets them. All but [`Self::withdraw`] and [`Self::offers`] apply only while it is on.
pub trait Block: Send + Sync {
    /// Changes the files that the agent starts with.
    fn prepare(&self, _files: &mut Preparation<'_>) -> Result<()> {
        Ok(())
    }

    /// The same, for a block that the harness mentions but has off: takes out what would act in its place.
    fn withdraw(&self, _files: &mut Preparation<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether it governs the project's instruction files. While it is off, an agent gets none that git ignores either.
    fn instructs(&self) -> bool {
        false
    }

    /// What it declares for a rebuild from the Seed, on or off.
    fn blueprint(&self) -> rebuild::Blueprint {
        rebuild::Blueprint::default()
    }

    /// The shell lines that it runs itself, so that their scripts are copied into the workspace and protected.
    fn commands(&self) -> Vec<&str> {
        Vec::new()
    }

    /// What must pass at `gate`. At [`Gate::Admit`] a failure skips the signal.
    fn criteria(&self, _gate: Gate) -> &[Criterion] {
        &[]
    }

    /// Whether it has a [`Self::plan`].
    fn plans(&self) -> bool {
        false
    }

    /// Runs sub-pipes before the answer stage. It is called again when a run is resumed.
    fn plan(&self, _context: &RunContext<'_>, _question: &str) -> Result<SubPipeResult, Halt> {
        Ok(SubPipeResult::default())
    }

    /// How many candidates answer side by side.
    fn candidates(&self) -> u32 {
        1
    }

    /// Files that the agent may rewrite and that join no artifact, each with the text that it starts a run with.
    /// [`RunContext::note`] has the latest text, and [`RunContext::note_path`] the place to tell the agent.
    fn notes(&self, _context: &RunContext<'_>) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Adds to the prompt of a question or an answer.
    fn brief(&self, _context: &RunContext<'_>, _briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        Ok(Vec::new())
    }

    /// What becomes of people's notes on this block, when there are any. They follow its brief unless it knows better.
    fn heed(&self, notes: &[Version]) -> Vec<Section> {
        vec![Section::of_notes("Notes from people who know this project", notes)]
    }

    /// Checks of its own at a gate. They can fail it, but verify nothing.
    fn check(&self, _context: &RunContext<'_>, _review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        Ok(Vec::new())
    }

    /// Why a person must decide at `gate`, if one must. Asked only where each check has passed or is unsure.
    fn hold(&self, _gate: Gate, _checks: &[Check]) -> Option<String> {
        None
    }

    /// Whether it has a [`Self::learn`], which then becomes a recorded step.
    fn learns(&self) -> bool {
        false
    }

    /// Asks an agent all that [`Self::learn`] would, and keeps nothing. A worker does this in place of learning, and
    /// the coordinator then learns with the recorded replies.
    fn reflect(&self, _context: &RunContext<'_>, _finished: &FinishedRun<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// Learns from a real run that has its verdict.
    fn learn(&self, _context: &RunContext<'_>, _finished: &FinishedRun<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// Brings state that it keeps elsewhere, such as pages that people edit, into the record. This comes before each
    /// real run, and before the state is frozen for trials.
    fn gather(&self, _record: &Record, _harness: &Harness) -> Result<()> {
        Ok(())
    }

    /// The settings that a search may vary. Never an invariant.
    fn offers(&self) -> Vec<Offer> {
        Vec::new()
    }

    /// Whether it guards the user, and so stays on in a search unless the user unlocks it.
    fn guards(&self) -> bool {
        false
    }
}

/// The call that is being briefed.
pub struct Briefing<'a> {
    pub stage: &'a str,
    pub attempt: u32,
    /// The signal, in the question stage.
    pub question: &'a str,
    /// How the last attempt failed.
    pub feedback: Option<&'a Objection>,
    pub agent: &'a dyn Agent,
}

/// A titled part of a prompt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub title: String,
    pub text: String,
    /// Keys of the adaptive state that it serves, so that a block can later tell what has helped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
}

impl Section {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self { title: title.into(), text: text.into(), sources: Vec::new() }
    }

    /// People's notes as a list.
    pub fn of_notes(title: &str, notes: &[Version]) -> Self {
        const NOTE_BYTES: usize = 2000;
        let item = |note: &Version| format!("- {}", text::excerpt(note.body(), NOTE_BYTES).replace('\n', "\n  "));
        let sources = notes.iter().map(|note| note.key.clone()).collect();
        Self { sources, ..Self::new(title, notes.iter().map(item).collect::<Vec<_>>().join("\n")) }
    }
}

/// What sub-pipes leave for the answer stage.
#[derive(Debug, Clone, Default)]
pub struct SubPipeResult {
    /// Changes that the answer starts from, and that join its artifact.
    pub patch: Patch,
    pub sections: Vec<Section>,
    /// Set where the run is rejected with no answer.
    pub failure: Option<String>,
    /// Along the longest chain of sub-pipes.
    pub spent: Spent,
    /// Set where `patch` goes to G2 as it is, with this reply, before any agent is called.
    pub reply: Option<String>,
    /// The protected paths that sub-pipes tried to change.
    pub discarded: Vec<String>,
}

/// A run that has its verdict. Its steps are in the record.
pub struct FinishedRun<'a> {
    pub report: &'a Report,
    pub question: &'a str,
    pub patch: &'a Patch,
}

/// A setting that a search may vary.
#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    /// Dotted, below the block's own key.
    pub key: String,
    pub values: Vec<Value>,
}

impl Offer {
    /// The value `now` in effect, which comes first, and those of `others` that differ from it.
    pub fn beside<T: Into<Value> + PartialEq>(key: &str, now: T, others: impl IntoIterator<Item = T>) -> Self {
        let others: Vec<T> = others.into_iter().filter(|other| *other != now).collect();
        Self { key: key.to_owned(), values: [now].into_iter().chain(others).map(Into::into).collect() }
    }
}

/// Builds a block from its settings, less `enabled`. It is called for every block that a harness mentions, on or off.
pub type BuildBlock = Arc<dyn Fn(&Value, &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> + Send + Sync>;

/// One key under `blocks`.
#[derive(Clone)]
pub struct BlockKind {
    pub name: &'static str,
    pub role: Role,
    /// Its key holds any number of blocks, each under a name of the user's.
    pub family: bool,
    /// The schema of its settings.
    pub schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
    pub build: BuildBlock,
}
