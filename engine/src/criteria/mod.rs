//! Criteria: the five ways in which a gate can test what is before it.

pub mod assess;
pub mod judge;
pub mod missing;
pub mod results;
mod score;
pub mod scripts;
pub mod shell;

use std::sync::Arc;

use pipe_host::files::RelPath;
use pipe_host::text;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::config::ConfigError;
use crate::harness::BuildContext;
use crate::harness::spec::AgentSpec;
use crate::time::Span;
use results::KnownFailures;
pub use score::{last_number, score_in};

/// A criterion has one of `run`, `score`, `matches`, `schema` and `judge`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Criterion")]
pub struct CriterionSpec {
    pub name: Option<String>,
    /// Instead of `limits.gate`.
    pub timeout: Option<Span>,
    /// A command that must exit 0.
    pub run: Option<String>,
    /// The JUnit reports that `run` writes, as a path or a glob. Only for a test runner that `pipe` does not know.
    pub junit: Option<String>,
    /// Names or globs of tests that may go on failing.
    pub known_failures: Vec<String>,
    /// A command whose last printed number must beat the baseline's.
    pub score: Option<String>,
    pub better: Option<Better>,
    /// A regular expression that the text under review must match.
    pub matches: Option<String>,
    /// A JSON Schema file that the text under review must fit.
    pub schema: Option<String>,
    /// A rubric for a separate agent.
    pub judge: Option<String>,
    /// The judge, if not the harness's agent.
    pub agent: Option<AgentSpec>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

#[derive(Clone)]
pub struct Criterion {
    pub name: String,
    pub timeout: Option<Span>,
    pub test: Test,
}

#[derive(Clone)]
pub enum Test {
    Run { command: String, junit: Option<String>, known_failures: KnownFailures },
    Score { command: String, better: Better },
    Matches(Regex),
    Schema(Arc<jsonschema::Validator>),
    Judge { rubric: String, agent: Option<Arc<dyn Agent>> },
}

impl Criterion {
    /// Reads the list of criteria that a block has under `key`.
    pub fn list(specs: &[CriterionSpec], key: &str, context: &BuildContext<'_>) -> Result<Vec<Self>, ConfigError> {
        let each = |(index, spec)| Self::new(spec, context).map_err(|error: ConfigError| error.under(index).under(key));
        specs.iter().enumerate().map(each).collect()
    }

    fn new(spec: &CriterionSpec, context: &BuildContext<'_>) -> Result<Self, ConfigError> {
        let kinds = [
            ("run", &spec.run),
            ("score", &spec.score),
            ("matches", &spec.matches),
            ("schema", &spec.schema),
            ("judge", &spec.judge),
        ];
        let mut given = kinds.into_iter().filter_map(|(kind, text)| Some((kind, text.clone()?)));
        let (Some((kind, text)), None) = (given.next(), given.next()) else {
            return Err(ConfigError::at(
                "",
                "a criterion has exactly one of `run`, `score`, `matches`, `schema` and `judge`",
            ));
        };
        if text.trim().is_empty() {
            return Err(ConfigError::at(kind, format!("an empty `{kind}` would pass anything")));
        }
        let companions = [
            ("junit", spec.junit.is_some(), "run"),
            ("known_failures", !spec.known_failures.is_empty(), "run"),
            ("better", spec.better.is_some(), "score"),
            ("agent", spec.agent.is_some(), "judge"),
        ];
        if let Some((key, _, owner)) = companions.into_iter().find(|(_, given, owner)| *given && *owner != kind) {
            return Err(ConfigError::at(key, format!("`{key}` goes with `{owner}`, not with `{kind}`")));
        }
        let label = if kind == "run" { text.clone() } else { format!("{kind} {text}") };
        let test = match kind {
            "run" => {
                let check =
                    |pattern: &String| RelPath::new(pattern).and_then(|_| results::report_glob(pattern).map(drop));
                spec.junit.iter().try_for_each(check).map_err(|cause| ConfigError::at("junit", cause))?;
                let known_failures = KnownFailures::new(&spec.known_failures)
                    .map_err(|cause| ConfigError::at("known_failures", cause))?;
                Test::Run { command: text, junit: spec.junit.clone(), known_failures }
            }
            "score" => Test::Score { command: text, better: spec.better.unwrap_or(Better::Higher) },
            "matches" => Test::Matches(Regex::new(&text).map_err(|cause| ConfigError::at(kind, cause.to_string()))?),
            "schema" => Test::Schema(Arc::new(validator(&text, context).map_err(|error| error.under(kind))?)),
            _ => {
                let agent = spec.agent.as_ref().map(|agent| context.agent(agent)).transpose();
                Test::Judge { rubric: text, agent: agent.map_err(|error| error.under("agent"))? }
            }
        };
        Ok(Self { name: spec.name.clone().unwrap_or_else(|| text::headline(&label, 60)), timeout: spec.timeout, test })
    }

    /// A command that must exit 0.
    pub fn run(name: &str, command: &str) -> Self {
        let test = Test::Run { command: command.to_owned(), junit: None, known_failures: KnownFailures::default() };
        Self { name: name.to_owned(), timeout: None, test }
    }

    /// The shell line that it runs, if it runs one.
    pub fn command(&self) -> Option<&str> {
        match &self.test {
            Test::Run { command, .. } | Test::Score { command, .. } => Some(command),
            _ => None,
        }
    }

    /// Names its command in a baseline, where the command itself might show a secret.
    pub(crate) fn key(&self) -> String {
        pipe_host::files::Hash::of(self.command().unwrap_or_default().as_bytes()).short()
    }

    /// The agent that it names as its judge.
    pub fn agent(&self) -> Option<&Arc<dyn Agent>> {
        match &self.test {
            Test::Judge { agent, .. } => agent.as_ref(),
            _ => None,
        }
    }
}

fn validator(path: &str, context: &BuildContext<'_>) -> Result<jsonschema::Validator, ConfigError> {
    let bad = |cause: &dyn std::fmt::Display| ConfigError::at("", format!("{path} is no JSON Schema: {cause}"));
    let schema = serde_json::from_str(&context.read_own(path)?).map_err(|cause| bad(&cause))?;
    jsonschema::validator_for(&schema).map_err(|cause| bad(&cause))
}

pub(crate) fn matches(pattern: &Regex, text: &str) -> Result<String, String> {
    // Without its last line end too, so that `^yes$` fits what `echo yes` prints.
    let found = pattern.is_match(text) || pattern.is_match(text.trim());
    if found { Ok(String::new()) } else { Err(format!("the text does not match the pattern {pattern}")) }
}

pub(crate) fn fits(schema: &jsonschema::Validator, text: &str) -> Result<String, String> {
    let value = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    let value = value.map_err(|cause| format!("the text must be JSON and nothing else: {cause}"))?;
    let describe = |error: jsonschema::ValidationError<'_>| format!("at `{}`: {error}", error.instance_path());
    let errors: Vec<String> = schema.iter_errors(&value).take(20).map(describe).collect();
    if errors.is_empty() { Ok(String::new()) } else { Err(errors.join("\n")) }
}
