//! The phoenix test: burn the project, rebuild it from its Seed several times, and see what comes back.
//!
//! `ashes` knows what survives and how files are judged, `sealing` keeps the project from the agent, and `rebuild`
//! runs one rebuild. A [`Test`] and a study's [`Contest`] are each made of several.

mod ashes;
mod contest;
mod findings;
mod job;
mod outlook;
mod proposal;
mod rebuild;
mod sealing;

pub use contest::{Comparison, Contest, Standing};
pub use findings::{Failure, Fate, Finding, Findings, Past, Rebuild, finished};
pub use job::{Options, Prepared, Test};
pub use outlook::Outlook;
pub use proposal::{Accepted, accept};

/// The kind of a test's job. Once it has ended, its result is its [`Findings`].
pub const KIND: &str = "phoenix";
/// The fewest rebuilds of which most can outvote one that went astray.
pub const REBUILDS: u32 = 3;
