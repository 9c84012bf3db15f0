//! The rules for the engine's own keys that their types do not carry.

use pipe_host::files::RelPath;
use serde_json::Value;

use super::spec::{Spec, WorkspaceSpec};
use super::{Registry, document};
use crate::config::{ConfigError, settings};

pub const VERSION: u32 = 1;
const ATTEMPTS: u32 = 1000;
/// Linux starts no program that has a variable over 128 KiB.
const VARIABLE_BYTES: usize = 100 << 10;
const KEYS: [&str; 11] =
    ["version", "name", "extends", "vars", "env", "secrets", "agent", "workspace", "stages", "limits", "blocks"];

/// Comes before any other check, since a newer format may have keys that this one does not know.
pub fn version(keys: &Value) -> Result<(), ConfigError> {
    match settings::read::<Option<u32>>(&keys["version"]).map_err(|error| error.under("version"))? {
        None | Some(VERSION) => Ok(()),
        Some(0) => Err(ConfigError::at("version", format!("the only version is {VERSION}"))),
        Some(newer) => {
            Err(ConfigError::at("version", format!("version {newer} needs a newer pipe; this one reads {VERSION}")))
        }
    }
}

pub fn is_none(from: &str) -> bool {
    from.eq_ignore_ascii_case("none")
}

/// The name under which commands see one of `vars`.
pub fn var_in_env(name: &str) -> String {
    format!("PIPE_VAR_{}", name.to_ascii_uppercase())
}

/// Reads and checks all but the blocks, agents and templates.
pub fn spec(keys: &Value, registry: &Registry) -> Result<Spec, ConfigError> {
    version(keys)?;
    let written = keys.as_object().ok_or_else(|| ConfigError::at("", "a harness is a map of keys"))?;
    let known = || KEYS.into_iter().chain(registry.sections.iter().map(|section| section.key));
    if let Some(key) = written.keys().find(|key| known().all(|known| known != *key)) {
        let message = if registry.blocks.iter().any(|kind| kind.name == key) {
            format!("`{key}` is a block; move it under `blocks`")
        } else {
            settings::unknown("key", key, known())
        };
        return Err(ConfigError::at("", message).under(key));
    }
    if keys["agent"].is_null() {
        let kinds: Vec<&str> = registry.agents.iter().map(|kind| kind.name).collect();
        return Err(ConfigError::at("agent", format!("the harness needs an `agent`, one of {}", kinds.join(", "))));
    }
    let mut own = document::without(written, |key| !KEYS.contains(&key));
    if let Some(off @ Value::Bool(false)) = document::get_mut(&mut own, &["stages", "question"]) {
        off.take();
    }
    if let Some(Value::Object(env)) = own.get_mut("env") {
        env.values_mut().filter(|value| value.is_null()).for_each(|empty| *empty = "".into());
    }
    let mut spec: Spec = settings::read(&own)?;
    if is_none(&spec.workspace.from) {
        spec.workspace.from.make_ascii_lowercase();
    }
    variables(&spec)?;
    workspace(&spec.workspace).map_err(|error| error.under("workspace"))?;
    stages_and_limits(&spec)?;
    for section in &registry.sections {
        keys.get(section.key).map_or(Ok(()), section.validate).map_err(|error| error.under(section.key))?;
    }
    Ok(spec)
}

fn require(holds: bool, path: &str, message: &str) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError::at(path, message)) }
}

fn variable(name: &str, value: &str) -> Result<(), ConfigError> {
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    require(is_name, "", "a variable's name is letters, digits and `_`, and starts with no digit")?;
    require(!value.contains('\0'), "", "a variable cannot hold a NUL character")?;
    require(value.len() <= VARIABLE_BYTES, "", "the value is larger than the limit of 100 KiB")
}

fn variables(spec: &Spec) -> Result<(), ConfigError> {
    let mut in_env = std::collections::BTreeMap::new();
    for (name, value) in &spec.vars {
        let here = |error: ConfigError| error.under(name).under("vars");
        variable(name, &value.as_str().map_or_else(|| value.to_string(), String::from)).map_err(here)?;
        if let Some(twin) = in_env.insert(var_in_env(name), name) {
            return Err(here(ConfigError::at(
                "",
                format!("commands would see this and `{twin}` as {}", var_in_env(name)),
            )));
        }
    }
    for (name, value) in &spec.env {
        variable(name, value).map_err(|error| error.under(name).under("env"))?;
    }
    each("secrets", &spec.secrets, |name| variable(name, "").map_err(|error| error.message))
}

fn each(key: &str, items: &[String], check: impl Fn(&str) -> Result<(), String>) -> Result<(), ConfigError> {
    let mut numbered = items.iter().enumerate();
    numbered
        .try_for_each(|(place, item)| check(item).map_err(|cause| ConfigError::at(&format!("{key}.{place}"), cause)))
}

fn glob(pattern: &str) -> Result<(), String> {
    if pattern.trim().is_empty() || pattern.split('/').any(|part| part == "..") {
        return Err(format!("the pattern `{pattern}` can match nothing in the workspace"));
    }
    globset::Glob::new(pattern).map(drop).map_err(|error| format!("`{pattern}` is no glob pattern: {}", error.kind()))
}

fn workspace(workspace: &WorkspaceSpec) -> Result<(), ConfigError> {
    let inside = |path: &str| RelPath::new(path).map(drop);
    let named = |path: &str| if path.trim().is_empty() { Err("the path is empty".to_owned()) } else { Ok(()) };
    require(!workspace.from.trim().is_empty(), "from", "expected a folder, or `none`")?;
    each("protect", workspace.protect.as_deref().unwrap_or_default(), glob)?;
    each("allow", &workspace.allow, glob)?;
    each("keep", workspace.keep.as_deref().unwrap_or_default(), inside)?;
    each("cache", workspace.cache.as_deref().unwrap_or_default(), inside)?;
    each("readable", &workspace.readable, named)?;
    each("writable", &workspace.writable, named)
}

fn stages_and_limits(spec: &Spec) -> Result<(), ConfigError> {
    let (question, answer) = (&spec.stages.question, &spec.stages.answer);
    let attempts = [("question", question.as_ref().map_or(1, |stage| stage.attempts)), ("answer", answer.attempts)];
    if let Some((stage, _)) = attempts.iter().find(|(_, attempts)| !(1..=ATTEMPTS).contains(attempts)) {
        return Err(ConfigError::at(
            &format!("stages.{stage}.attempts"),
            format!("a stage has from 1 to {ATTEMPTS} attempts"),
        ));
    }
    if let Some(output) = &answer.output {
        RelPath::new(output).map_err(|cause| ConfigError::at("stages.answer.output", cause))?;
    }
    require(spec.limits.cost > 0.0, "limits.cost", "expected US dollars above 0")?;
    require(spec.limits.tokens > 0, "limits.tokens", "expected a number of tokens above 0")
}
