//! Internal to `pipe-harness`, with no stable API: traces, reports and the dashboard.

pub mod dashboard;
pub mod phoenix;
pub mod trace;
