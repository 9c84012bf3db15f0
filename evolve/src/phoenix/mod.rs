//! The phoenix test: burn the project, rebuild it from its Seed several times, and see what comes back.
//!
//! `inputs` knows what survives and how files are judged, `isolation` keeps the project from the agent, and `rebuild`
//! runs one rebuild. A [`PhoenixTest`] and a study's [`RebuildComparison`] are each made of several.

mod comparison;
mod inputs;
mod isolation;
mod job;
mod preflight;
mod rebuild;
mod result;
mod seed_addition;

pub use comparison::{ArtifactComparison, RebuildComparison, RebuildTally};
pub(crate) use job::mark;
pub use job::{PhoenixOptions, PhoenixTest, PreparedPhoenixTest};
pub use preflight::Preflight;
pub use result::{ArtifactOutcome, ArtifactResult, Failure, PastTest, PhoenixResult, Rebuild, finished};
pub use seed_addition::{SeedAddition, accept};

/// The kind of a test's job. Once it has ended, its result is its [`PhoenixResult`].
pub const KIND: &str = "phoenix";
/// The fewest rebuilds of which most can outvote one that went astray.
pub const REBUILDS: u32 = 3;
