//! The harness looking after itself: schedules, the loop one level up, and where it all stands.
//!
//! [`Tick`] does what is due. [`HarnessStatus`] only reads.

mod calendar;
mod job;
mod notify;

mod audit;
mod execution;
pub mod retest;
mod retune;
mod reviews;
mod runs;
mod schedule;
pub mod status;
mod tick;
mod trend;

pub use execution::{Execution, ExecutionStatus};
pub use job::JobResult;
pub use schedule::{NOTIFY, SCHEDULES, Schedule};
pub use status::HarnessStatus;
pub use tick::{Tick, TickContext};
