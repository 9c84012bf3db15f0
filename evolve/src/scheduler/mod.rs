//! The harness looking after itself: schedules, the loop one level up, and where it all stands.
//!
//! [`Tick`] does what is due. [`HarnessStatus`] only reads.

mod calendar;
mod errand;
mod notify;

mod audit;
pub mod retest;
mod retune;
mod reviews;
mod schedule;
pub mod status;
mod tick;
mod trend;
mod turn;

pub use errand::JobResult;

pub use schedule::{NOTIFY, SCHEDULES, Schedule};
pub use status::HarnessStatus;
pub use tick::{Tick, TickContext};
pub use turn::{Execution, ExecutionStatus};
