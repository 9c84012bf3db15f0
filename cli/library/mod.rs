//! The public API. No type of another crate appears in it, so that those stay free to change.

pub mod block;
pub mod error;
pub mod harness;
pub mod run;
