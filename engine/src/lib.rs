//! Internal to `pipe-harness`, with no stable API: the harness file, the pipe, criteria and the record.

pub mod agent;
pub mod block;
pub mod checks;
pub mod criteria;
pub mod gate;
pub mod harness;
pub mod memory;
pub mod pipe;
pub mod progress;
pub mod record;
pub mod run;
pub mod summary;
pub mod tasks;
pub mod time;
pub mod understanding;
