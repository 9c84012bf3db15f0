//! `composition`: pipes that chain, fan out and converge before the answer stage, and candidates side by side.

mod changes;
mod flow;
mod graph;

use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Offer, Role, SubPipeResult};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::harness::{BuildContext, Slot};
use pipe_engine::run::RunContext;
use pipe_host::Halt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use graph::Pipe;

const MOST_CANDIDATES: u32 = 64;

pub fn kind() -> BlockKind {
    BlockKind {
        name: "composition",
        role: Role::Endure,
        family: false,
        schema: CompositionSettings::json_schema,
        build: Arc::new(build),
    }
}

/// How several pipes and candidates make one run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct CompositionSettings {
    /// How many candidates answer side by side. The first to pass G2 wins.
    parallel: u32,
    /// Each starts once its `needs` are met. Then the answer stage gets their outputs and changes.
    pipes: BTreeMap<String, PipeSettings>,
    answer: Answering,
}

impl Default for CompositionSettings {
    fn default() -> Self {
        Self { parallel: 1, pipes: BTreeMap::new(), answer: Answering::Always }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Answering {
    /// The agent always works on what the pipes left.
    Always,
    /// What the pipes left is the first attempt. The agent is called only if G2 fails it.
    IfNeeded,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct PipeSettings {
    /// A path, a built-in composition or a harness in place. The default is the agent alone.
    harness: Value,
    /// The pipes that must have ended first. It starts from their changes.
    needs: Vec<String>,
    /// A template that also sees `pipes.NAME.output`. The default is the question and the outputs of its `needs`.
    signal: Option<String>,
    /// Blocks that a harness in place takes from this one, on or off.
    inherit: Vec<String>,
    /// False: it is left out, and what needs it waits for its `needs`.
    enabled: bool,
    /// True: where it is rejected or stopped, the others go on without it.
    optional: bool,
    /// False: what it changes in the workspace is dropped.
    changes: bool,
    /// False: the answer stage is not shown its output.
    brief: bool,
}

impl Default for PipeSettings {
    fn default() -> Self {
        Self {
            harness: Value::Null,
            needs: Vec::new(),
            signal: None,
            inherit: Vec::new(),
            enabled: true,
            optional: false,
            changes: true,
            brief: true,
        }
    }
}

struct Composition {
    parallel: u32,
    /// Each comes after all that it needs.
    pipes: Vec<Pipe>,
    answer: Answering,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let CompositionSettings { parallel, pipes, answer } = settings::read(settings)?;
    if !(1..=MOST_CANDIDATES).contains(&parallel) {
        return Err(ConfigError::at("parallel", format!("expected from 1 to {MOST_CANDIDATES} candidates")));
    }
    let pipes = graph::build(pipes, context).map_err(|error| error.under("pipes"))?;
    Ok(Arc::new(Composition { parallel, pipes, answer }))
}

impl Block for Composition {
    fn plans(&self) -> bool {
        self.pipes.iter().any(|pipe| pipe.settings.enabled)
    }

    fn plan(&self, context: &RunContext<'_>, question: &str) -> Result<SubPipeResult, Halt> {
        let result = flow::run(&self.pipes, context, question)?;
        Ok(SubPipeResult { reply: result.reply.filter(|_| self.answer == Answering::IfNeeded), ..result })
    }

    fn candidates(&self) -> u32 {
        self.parallel
    }

    fn offers(&self) -> Vec<Offer> {
        let parallel = Offer::beside("parallel", self.parallel, 1..=3);
        // Who approves is no setting to search.
        let free = self.pipes.iter().filter(|pipe| !pipe.harness.on().any(Slot::asks_a_person));
        [parallel]
            .into_iter()
            .chain(free.map(|pipe| crate::switch(&format!("pipes.{}.enabled", pipe.name), pipe.settings.enabled)))
            .collect()
    }
}
