//! Internal to `pipe-harness`, with no stable API: search, statistics, studies and schedules.

pub mod ablation;
pub mod comparison;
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
mod text_files;
pub mod texts;
pub mod trials;
pub mod variants;

use pipe_engine::batch;
use pipe_engine::harness::Section;
use pipe_engine::record::{Job, Marks};
use pipe_host::{Error, Result};

/// The top-level keys of a harness that this crate reads.
pub fn sections() -> Vec<Section> {
    vec![settings::SECTION, scheduler::SCHEDULES, scheduler::NOTIFY]
}

/// Marks the blobs that a job of any kind refers to, so that `pipe gc` keeps them.
pub fn mark_job(job: &Job, marks: &mut Marks<'_>) -> Result<()> {
    match job.kind.as_str() {
        batch::KIND => batch::mark(job, marks),
        ablation::KIND | comparison::KIND => job.plan::<trials::TwoWayPlan>()?.mark(marks),
        phoenix::KIND => phoenix::mark(job, marks),
        scheduler::retest::KIND => scheduler::retest::mark(job, marks),
        study::KIND => study::mark(job, marks),
        kind => {
            Err(Error::input(format!("job {} is a `{kind}`, which this version does not know: upgrade pipe", job.id)))
        }
    }
}
