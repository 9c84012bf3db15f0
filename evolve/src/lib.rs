//! Internal to `pipe-harness`, with no stable API: search, statistics, studies and schedules.

pub mod search;
pub mod stats;
