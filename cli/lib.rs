//! Runs AI-agent harnesses behind gates that the agent cannot touch.
//!
//! This is the engine of the `pipe` command as a library: load a [`Harness`], run a signal, and read the [`Run`].
//! A [`Block`] of your own can brief the agent, check its artifact and learn from the outcome. Runs go into the
//! same record as the command's, so `pipe show` and `pipe diff` work on them.
//!
//! ```no_run
//! use pipe_harness::{Harness, Status};
//!
//! let harness = Harness::builder("harness.yaml").set("stages.answer.attempts", "5").load()?;
//! let run = harness.run("add() subtracts")?;
//! if run.status == Status::Verified {
//!     harness.apply(&run.id)?;
//! }
//! # Ok::<(), pipe_harness::Error>(())
//! ```
//!
//! Calls block their thread: from async code, make them in `spawn_blocking`. Commands run under a supervisor, which is
//! your own executable started again and taken over before its `main`. So link this crate into a program, and not
//! into a shared library.
#![warn(missing_docs)]

mod builtin;
mod library;
mod registry;

pub use library::block::{Artifact, Block, BlockError, Brief, Verdict};
pub use library::error::Error;
pub use library::harness::{Builder, Harness};
pub use library::run::{Run, Status};
