//! `gates`: the criteria of G1, G2 and G3. The mechanism is the engine's.

use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Role};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::criteria::{Criterion, CriterionSpec};
use pipe_engine::gate::Gate;
use pipe_engine::harness::BuildContext;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub fn kind() -> BlockKind {
    BlockKind {
        name: "gates",
        role: Role::Govern,
        family: false,
        schema: GatesSettings::json_schema,
        build: Arc::new(build),
    }
}

/// The criteria that each gate must pass.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct GatesSettings {
    /// For the question.
    g1: Vec<CriterionSpec>,
    /// For the artifact.
    g2: Vec<CriterionSpec>,
    /// For a person's explanation.
    g3: Vec<CriterionSpec>,
}

struct Gates {
    g1: Vec<Criterion>,
    g2: Vec<Criterion>,
    g3: Vec<Criterion>,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let GatesSettings { g1, g2, g3 } = settings::read(settings)?;
    let list = |specs: &[CriterionSpec], key| Criterion::list(specs, key, context);
    Ok(Arc::new(Gates { g1: list(&g1, "g1")?, g2: list(&g2, "g2")?, g3: list(&g3, "g3")? }))
}

impl Block for Gates {
    fn criteria(&self, gate: Gate) -> &[Criterion] {
        match gate {
            Gate::G1 => &self.g1,
            Gate::G2 => &self.g2,
            Gate::G3 => &self.g3,
            Gate::Admit | Gate::Final => &[],
        }
    }

    fn guards(&self) -> bool {
        true
    }
}
