//! `human`: holds a run at a gate until a person has decided. The asking and the waiting are the engine's.

use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Role};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::gate::{Check, Gate};
use pipe_engine::harness::BuildContext;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub fn kind() -> BlockKind {
    BlockKind { name: "human", role: Role::Govern, family: false, schema: Human::json_schema, build: Arc::new(build) }
}

/// Where and when a person decides.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Human {
    /// The gates at which a run is held.
    at: Vec<HeldGate>,
    when: When,
}

impl Default for Human {
    fn default() -> Self {
        Self { at: vec![HeldGate::G2], when: When::Always }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum HeldGate {
    Admit,
    G1,
    G2,
    G3,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum When {
    /// Whenever no check has failed.
    Always,
    /// Only where a judge could not tell.
    Unsure,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let human: Human = settings::read(settings)?;
    if human.at.is_empty() && context.is_on() {
        context.warn("blocks.human.at names no gate, so nobody is ever asked");
    }
    Ok(Arc::new(human))
}

impl Block for Human {
    fn hold(&self, gate: Gate, checks: &[Check]) -> Option<String> {
        let (held, subject) = match gate {
            Gate::Admit => (HeldGate::Admit, "signal"),
            Gate::G1 => (HeldGate::G1, "question"),
            Gate::G2 => (HeldGate::G2, "artifact"),
            Gate::G3 => (HeldGate::G3, "explanation"),
            Gate::Final => return None,
        };
        let unsure: Vec<&str> = checks.iter().filter(|check| check.unsure).map(|check| check.name.as_str()).collect();
        let reason = format!("the {subject} needs a person's approval at {gate}");
        match self.when {
            _ if !self.at.contains(&held) => None,
            _ if !unsure.is_empty() => Some(format!("{reason}, where a judge is unsure: {}", unsure.join(", "))),
            When::Always => Some(reason),
            When::Unsure => None,
        }
    }

    fn guards(&self) -> bool {
        true
    }
}
