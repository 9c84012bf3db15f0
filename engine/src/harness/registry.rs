//! The blocks, agents and top-level keys that other crates offer to a harness.

use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::ConfigError;
use crate::agent::AgentKind;
use crate::block::BlockKind;

/// All that a harness may name.
#[derive(Clone, Default)]
pub struct Registry {
    pub blocks: Vec<BlockKind>,
    pub agents: Vec<AgentKind>,
    pub sections: Vec<Section>,
    /// Built-in files by path, with their text. `extends: minimal` finds `minimal.yaml`.
    pub builtin: &'static [(&'static str, &'static str)],
}

/// A top-level key that another crate reads.
#[derive(Clone, Copy)]
pub struct Section {
    pub key: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub validate: fn(&Value) -> Result<(), ConfigError>,
}
