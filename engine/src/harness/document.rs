//! A harness as plain keys: its short forms, how two merge, and paths into one.

use serde_json::{Map, Value, json};

use super::Registry;
use crate::config::settings;

pub const ENABLED: &str = "enabled";
pub const STAGES: [&str; 2] = ["question", "answer"];

pub fn keys(dotted: &str) -> Vec<String> {
    dotted.split('.').map(String::from).collect()
}

pub fn get<'a>(value: &'a Value, path: &[impl AsRef<str>]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.as_ref().parse::<usize>().ok()?),
        _ => value.get(key.as_ref()),
    })
}

pub fn get_mut<'a>(value: &'a mut Value, path: &[impl AsRef<str>]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, key| match value {
        Value::Array(items) => items.get_mut(key.as_ref().parse::<usize>().ok()?),
        _ => value.get_mut(key.as_ref()),
    })
}

/// Whether the scalar at `path` is text even if it looks like a number, as `1.10` does.
pub fn is_text(path: &[String]) -> bool {
    match path {
        [.., parent, key] if parent == "agent" && key == "model" => true,
        [parent, _] => parent == "env",
        [key] => key == "name",
        _ => false,
    }
}

/// The key that gives way when `key` is written over it, in a stage.
pub fn rival(key: &str) -> Option<&'static str> {
    match key {
        "prompt" => Some("prompt_file"),
        "prompt_file" => Some("prompt"),
        _ => None,
    }
}

/// Spells out the short forms. What is wrong is left as it is, for the checks to name.
pub fn normalise(document: &mut Value, registry: &Registry) {
    for path in [&["agent"][..], &["stages", "question", "agent"], &["stages", "answer", "agent"]] {
        if let Some(agent) = get_mut(document, path) {
            normalise_agent(agent);
        }
    }
    if let Some(question) = get_mut(document, &["stages", "question"]) {
        match settings::boolean(question) {
            Some(false) => *question = false.into(),
            switch if switch.is_some() || question.is_null() => *question = json!({}),
            _ => {}
        }
    }
    for kind in &registry.blocks {
        match get_mut(document, &["blocks", kind.name]) {
            Some(Value::Object(members)) if kind.family => members.values_mut().for_each(normalise_block),
            Some(block) if !kind.family => normalise_block(block),
            _ => {}
        }
    }
}

pub fn normalise_agent(agent: &mut Value) {
    if agent.is_string() {
        *agent = json!({"kind": agent.take()});
    }
    if let Some(Value::String(kind)) = agent.get_mut("kind") {
        kind.make_ascii_lowercase();
    }
}

fn normalise_block(block: &mut Value) {
    if let Value::Object(keys) = block {
        let enabled = keys.entry(ENABLED).or_insert(true.into());
        if let Some(on) = settings::boolean(enabled) {
            *enabled = on.into();
        }
    } else if let Some(on) = settings::boolean(block).or(block.is_null().then_some(true)) {
        *block = json!({ENABLED: on});
    }
}

/// Puts a normalised document over another: maps merge, and all else replaces.
pub fn merge(base: &mut Value, over: Value) {
    for stage in STAGES {
        let written = get(&over, &["stages", stage]).and_then(Value::as_object).into_iter().flat_map(Map::keys);
        if let Some(Value::Object(keys)) = get_mut(base, &["stages", stage]) {
            written.filter_map(|key| rival(key)).for_each(|rival| drop(keys.shift_remove(rival)));
        }
    }
    merge_values(base, over);
}

fn merge_values(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, mut value) in over {
                let is_agent = key == "agent";
                let old = base.entry(key).or_insert(Value::Null);
                if is_agent && old.is_object() {
                    normalise_agent(&mut value);
                    // One kind's settings mean nothing to another.
                    if value.get("kind").is_some_and(|kind| Some(kind) != old.get("kind")) {
                        old.take();
                    }
                }
                merge_values(old, value);
            }
        }
        // An empty key is an empty map.
        (Value::Object(_), Value::Null) => {}
        (base, over) => *base = over,
    }
}

/// Calls `visit` with each text in `value`.
pub fn texts<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| texts(item, visit)),
        Value::Object(keys) => keys.values().for_each(|item| texts(item, visit)),
        _ => {}
    }
}

/// A map's other keys.
pub fn without(keys: &Map<String, Value>, left_out: impl Fn(&str) -> bool) -> Value {
    keys.iter().filter(|(key, _)| !left_out(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}
