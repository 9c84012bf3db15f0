//! The seams at which a block acts.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::harness::{Fault, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Persist,
    Govern,
    Endure,
}

pub trait Block: Send + Sync {}

/// Builds a block from its settings, less `enabled`. It is called for every block that a harness mentions, on or off.
pub type BuildBlock = Arc<dyn Fn(&Value, &Site<'_>) -> Result<Arc<dyn Block>, Fault> + Send + Sync>;

/// One key under `blocks`.
#[derive(Clone)]
pub struct BlockKind {
    pub name: &'static str,
    pub role: Role,
    /// Its key holds any number of blocks, each under a name of the user's.
    pub family: bool,
    /// The schema of its settings.
    pub schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
    pub build: BuildBlock,
}
