//! The harness looking after itself: schedules, the loop one level up, and where it all stands.
//!
//! [`Tick`] does what is due. [`Status`] only reads.

mod calendar;
mod errand;
mod notify;
mod outer;
pub mod retest;
mod retune;
mod reviews;
mod schedule;
pub mod status;
mod tick;
mod trend;
mod turn;
mod yardstick;

pub use errand::Made;
pub(crate) use outer::file_study;
pub use schedule::{NOTIFY, SCHEDULES, Schedule};
pub use status::Status;
pub use tick::{Host, Tick};
pub use turn::{Outcome, Turn};
