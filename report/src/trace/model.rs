//! The trace. It has the shape of ATIF v1.8, and keeps the fields that it has no use for, so that none is lost.

use pipe_engine::agent::Usage;
use pipe_engine::gate::Gate;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{items, present};

pub const VERSION: &str = "ATIF-v1.8";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    #[serde(default)]
    pub(super) schema_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory_id: Option<String>,
    pub(super) agent: Map<String, Value>,
    /// Never empty. Their ids count from 1.
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) final_metrics: Value,
    /// Has `status` and `error` where the outcome is known, and `pipe` where this is a run of `pipe`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) extra: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subagent_trajectories: Option<Vec<Trace>>,
    #[serde(flatten)]
    pub(super) rest: Map<String, Value>,
    /// The records of the ATIF v2 file that it was read from.
    #[serde(skip)]
    pub(super) as_v2: Vec<Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    System,
    User,
    Agent,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub step_id: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) timestamp: Option<String>,
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model_name: Option<String>,
    /// Text, or a list of parts.
    #[serde(default = "no_text")]
    pub(super) message: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tool_calls: Option<Vec<ToolCall>>,
    /// Its `results` each have a `content`, and a `source_call_id` where they answer a call.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) observation: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) metrics: Value,
    /// Has `error` where the step failed, and [`Facts`] under `pipe`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) extra: Value,
    #[serde(flatten)]
    pub(super) rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool_call_id: String,
    pub function_name: String,
    #[serde(default)]
    pub arguments: Value,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// What a step is in a run of `pipe`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Signal,
    Prompt,
    Tool,
    Notice,
    Reply,
    Gate,
    Decision,
    Pipe,
}

/// What `pipe` knows of a step beyond ATIF's fields. It is an exported format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub role: Option<Role>,
    /// Of the recorded step that it is, or is a part of. A sub-pipe's is its name.
    pub key: Option<String>,
    pub stage: Option<String>,
    pub attempt: Option<u32>,
    pub candidate: Option<u32>,
    pub gate: Option<Gate>,
    pub passed: Option<bool>,
    /// Among its call's events: the place of its first, and of its tool's result.
    pub event: Option<usize>,
    pub result: Option<usize>,
    pub changed: Option<Vec<String>>,
    pub discarded: Option<Vec<String>>,
    pub entropy: Option<Vec<(String, f32)>>,
}

fn no_text() -> Value {
    "".into()
}

impl Trace {
    pub(super) fn new(agent: Value, mut steps: Vec<Step>, usage: Usage) -> Self {
        steps.iter_mut().zip(1..).for_each(|(step, id)| step.step_id = id);
        let final_metrics = present(json!({
            "total_prompt_tokens": usage.input_tokens, "total_completion_tokens": usage.output_tokens,
            "total_cost_usd": usage.cost_usd, "total_steps": steps.len(),
        }));
        let agent = present(agent).as_object().cloned().unwrap_or_default();
        Self { schema_version: VERSION.into(), agent, steps, final_metrics, ..Self::default() }
    }

    pub fn agent_name(&self) -> &str {
        self.of_agent("name").unwrap_or("unknown")
    }

    pub(super) fn of_agent(&self, field: &str) -> Option<&str> {
        self.agent.get(field)?.as_str().filter(|text| !text.is_empty())
    }

    /// How it ended, in its writer's word.
    pub fn status(&self) -> Option<&str> {
        self.extra["status"].as_str()
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.extra["error"].as_str()
    }

    /// Whether it is a run of `pipe`, recorded or exported.
    pub fn is_run(&self) -> bool {
        self.extra["pipe"].is_object()
    }

    /// The original's id, where it is a replay.
    pub fn replay_of(&self) -> Option<&str> {
        self.extra["pipe"]["replay_of"].as_str()
    }

    pub fn subagents(&self) -> &[Self] {
        self.subagent_trajectories.as_deref().unwrap_or_default()
    }

    /// The trace with this id, at any depth below this one.
    pub fn subagent(&self, id: &str) -> Option<&Self> {
        let named = |trace: &&Self| trace.trajectory_id.as_deref() == Some(id);
        self.subagents().iter().find_map(|trace| Some(trace).filter(named).or_else(|| trace.subagent(id)))
    }

    pub fn step(&self, id: usize) -> Option<&Step> {
        self.steps.get(id.checked_sub(1)?)
    }
}

impl Step {
    pub(super) fn new(source: Source, message: &str, facts: &Facts) -> Self {
        let mut step = Self { source, message: message.into(), ..Self::default() };
        step.set_facts(facts);
        step
    }

    pub(super) fn facts(&self) -> Facts {
        Facts::deserialize(&self.extra["pipe"]).unwrap_or_default()
    }

    pub(super) fn set_facts(&mut self, facts: &Facts) {
        self.extra["pipe"] = present(json!(facts));
    }

    pub(super) fn set_usage(&mut self, usage: Usage) {
        if usage != Usage::default() {
            self.metrics = present(json!({
                "prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens,
                "cost_usd": usage.cost_usd,
            }));
        }
    }

    pub(super) fn text(&self) -> String {
        text_of(&self.message)
    }

    pub(super) fn calls(&self) -> &[ToolCall] {
        self.tool_calls.as_deref().unwrap_or_default()
    }

    pub(super) fn results(&self) -> &[Value] {
        items(&self.observation["results"])
    }

    pub(super) fn results_of<'a>(&'a self, call: &'a ToolCall) -> impl Iterator<Item = &'a Value> {
        self.results().iter().filter(|result| result["source_call_id"] == call.tool_call_id.as_str())
    }

    /// The results that answer none of its calls.
    pub(super) fn loose_results(&self) -> impl Iterator<Item = &Value> {
        let answers = |result: &Value| self.calls().iter().any(|call| result["source_call_id"] == *call.tool_call_id);
        self.results().iter().filter(move |result| !answers(result))
    }

    pub(super) fn output(&self) -> String {
        output_of(self.results())
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.extra["error"].as_str().filter(|error| !error.is_empty())
    }
}

impl ToolCall {
    /// The formats want a map, which a model does not always give.
    pub fn arguments_as_map(&self) -> Value {
        match &self.arguments {
            Value::Object(_) => self.arguments.clone(),
            Value::Null => json!({}),
            other => json!({"value": other}),
        }
    }
}

/// Whether a result is marked as a failure, in any of the ways that writers of ATIF mark one.
pub fn is_error(result: &Value) -> bool {
    ["is_error", "tool_result_is_error", "errored"].iter().any(|mark| result["extra"][mark] == true)
}

pub fn output_of<'a>(results: impl IntoIterator<Item = &'a Value>) -> String {
    let texts = results.into_iter().map(|result| text_of(&result["content"]));
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Content as text, with each image or sound by its path.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        part => match (part["text"].as_str(), part["source"]["path"].as_str()) {
            (Some(text), _) => text.to_owned(),
            (_, Some(path)) => format!("[{}: {path}]", part["type"].as_str().unwrap_or("file")),
            _ => part.to_string(),
        },
    }
}
