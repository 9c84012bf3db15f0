//! Internal to `pipe-harness`, with no stable API: the harness file, the pipe, criteria and the record.
//!
//! Start reading at [`pipe`]. The modules are listed in layers, from the bottom up, and none imports from a layer above
//! its own.

// Layer: the leaves.
pub mod config;
pub mod event;
pub mod gate;
pub mod lexer;
pub mod time;

// Layer: what goes into a run, and what is shown of it.
pub mod progress;
pub mod tasks;

// Layer: what the engine asks of an agent.
pub mod agent;

// Layer: all that is stored.
pub mod record;

// Layer: what blocks have learned.
pub mod memory;

// Layer: the core, whose modules import each other. A harness builds blocks, and a run hands them its context.
pub mod block;
pub mod checks;
pub mod criteria;
pub mod harness;
pub mod pipe;
pub mod run;

// Layer: figures over finished runs.
pub mod summary;

// Layer: what comes after a run.
pub mod delivery;
pub mod gc;
pub mod understanding;

// Layer: many runs as one job.
pub mod batch;

#[cfg(test)]
mod tests;
