//! The blocks, agents and top-level keys that other crates offer to a harness.

use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::ConfigError;
use crate::agent::AgentKind;
use crate::block::{BlockKind, Preparation};

/// All that a harness may name.
#[derive(Clone, Default)]
pub struct Registry {
    pub blocks: Vec<BlockKind>,
    pub agents: Vec<AgentKind>,
    pub sections: Vec<Section>,
    /// Gives an older tree today's instruction files, in a trial whose harness has no block that governs them.
    pub refresh_instructions: Option<fn(&mut Preparation<'_>) -> pipe_host::Result<()>>,
    /// Built-in files by path, with their text. `extends: minimal` finds `minimal.yaml`.
    pub builtin: &'static [(&'static str, &'static str)],
}

/// A top-level key that another crate reads.
#[derive(Clone, Copy)]
pub struct Section {
    pub key: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub validate: fn(&Value) -> Result<(), ConfigError>,
    /// Its shell lines that run outside the sandbox.
    pub commands: fn(&Value) -> Vec<&str>,
}
