//! The harness file.

pub mod settings;
pub mod spec;

pub use settings::Fault;

/// What a block may ask of the harness while it is built.
pub struct Site<'a> {
    pub dir: &'a std::path::Path,
}
