//! The keys of a harness file.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::time::Span;

/// An agent's kind, or a map of its `kind` and its settings. The kind reads the settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AgentSpec(pub Value);

impl JsonSchema for AgentSpec {
    fn schema_name() -> Cow<'static, str> {
        "Agent".into()
    }

    /// [`super::schema`] puts the registry's kinds in its place.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "object"]})
    }
}

/// A harness for `pipe`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The version of this format: 1.
    pub version: Option<u32>,
    pub name: Option<String>,
    /// A built-in composition or a path. Maps merge, lists replace, and this file wins.
    pub extends: Option<String>,
    /// `{{ vars.NAME }}` in templates and `PIPE_VAR_NAME` in commands.
    #[serde(default)]
    pub vars: Map<String, Value>,
    /// Set for every command.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables that commands may see, though they look like secrets.
    #[serde(default)]
    pub secrets: Vec<String>,
    pub agent: AgentSpec,
    #[serde(default)]
    pub workspace: WorkspaceSpec,
    #[serde(default)]
    pub stages: Stages,
    #[serde(default)]
    pub limits: Limits,
    /// Each block reads its own settings.
    #[serde(default)]
    pub blocks: Map<String, Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WorkspaceSpec {
    /// The folder whose files an agent starts with, or `none`.
    pub from: String,
    /// Installs dependencies: once for each new workspace, and again where a manifest changes.
    pub setup: Option<String>,
    /// More of the project's ignored paths that agents and gates find, beside all that `setup` made.
    pub keep: Option<Vec<String>>,
    /// Build caches. Gates find them as the baseline left them.
    pub cache: Option<Vec<String>>,
    /// Every change to these is discarded. With this key, the agent may change the tests that it does not name.
    pub protect: Option<Vec<String>>,
    /// The agent may change these, though they are checks or protected, as with `--allow`.
    pub allow: Vec<String>,
    pub sandbox: SandboxMode,
    #[serde(skip_serializing_if = "is_default")]
    pub network: super::network::Network,
    /// Files, folders and Unix sockets that commands may read or connect to, though the sandbox closes them.
    pub readable: Vec<String>,
    /// What commands may write beyond the workspace and their TMPDIR.
    pub writable: Vec<String>,
}

impl Default for WorkspaceSpec {
    fn default() -> Self {
        Self {
            from: ".".into(),
            setup: None,
            keep: None,
            cache: None,
            protect: None,
            allow: Vec::new(),
            sandbox: SandboxMode::Auto,
            network: Default::default(),
            readable: Vec::new(),
            writable: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    /// Use the best sandbox that works, and refuse to run where none does.
    Auto,
    /// The same as `auto`.
    Required,
    Off,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Stages {
    /// Absent: the signal is the question.
    pub question: Option<QuestionSpec>,
    pub answer: AnswerSpec,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct QuestionSpec {
    pub prompt: Option<String>,
    pub prompt_file: Option<String>,
    pub attempts: u32,
    pub agent: Option<AgentSpec>,
}

impl Default for QuestionSpec {
    fn default() -> Self {
        Self { prompt: None, prompt_file: None, attempts: 2, agent: None }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AnswerSpec {
    pub prompt: Option<String>,
    pub prompt_file: Option<String>,
    pub attempts: u32,
    pub retry: Retry,
    /// Whether an attempt is told how the last one failed.
    pub feedback: bool,
    /// Also writes the reply to this file, for models without tools.
    pub output: Option<String>,
    /// Whether an attempt that leaves no artifact still goes to the gates.
    pub allow_empty: bool,
    /// Whether gates that pass before and after the change are enough for `verified`, as for a refactoring.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_green: bool,
    pub agent: Option<AgentSpec>,
}

impl Default for AnswerSpec {
    fn default() -> Self {
        Self {
            prompt: None,
            prompt_file: None,
            attempts: 3,
            retry: Retry::Continue,
            feedback: true,
            output: None,
            allow_empty: false,
            allow_green: false,
            agent: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Retry {
    /// The next attempt finds the last one's files.
    Continue,
    /// The next attempt starts clean.
    Restart,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    /// One call of an agent.
    pub attempt: Span,
    /// One criterion.
    pub gate: Span,
    /// A run's working time.
    pub run: Span,
    /// How long a run may wait for its provider in all.
    pub wait: Span,
    /// US dollars a run. The default does not count calls under a subscription.
    pub cost: f64,
    /// Tokens a run.
    pub tokens: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            attempt: Span::seconds(20 * 60),
            gate: Span::seconds(10 * 60),
            run: Span::seconds(3600),
            wait: Span::seconds(6 * 3600),
            cost: 10.0,
            tokens: 20_000_000,
        }
    }
}

/// A key that is newer than format 1 is left out at its default, so that the fingerprints of stored studies hold.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
