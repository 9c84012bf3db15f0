//! Internal to `pipe-harness`, with no stable API: search, statistics, studies and schedules.

pub mod ablation;
pub mod display;
mod fingerprint;
pub mod mining;
pub mod phoenix;
pub mod promotion;
pub mod scheduler;
pub mod search;
pub mod settings;
pub mod stats;
pub mod study;
mod switches;
pub mod trials;

use pipe_engine::harness::Section;

/// The top-level keys of a harness that this crate reads.
pub fn sections() -> Vec<Section> {
    vec![settings::SECTION, scheduler::SCHEDULES, scheduler::NOTIFY]
}
