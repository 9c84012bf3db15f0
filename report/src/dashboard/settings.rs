//! The harness that a run had, as dotted paths, to tell what differs between runs.

use std::collections::{BTreeMap, BTreeSet};

use pipe_engine::record::Record;
use pipe_host::Result;
use pipe_host::files::Hash;
use serde_json::Value;

pub type Settings = BTreeMap<String, String>;

/// Less which blocks are on, which a run's report says, and the keys that steer no run.
pub fn of(record: &Record, harness: Hash) -> Result<Settings> {
    let (frozen, mut settings) = (record.sealed().redacted::<Value>(harness)?, Settings::new());
    let keys = frozen["source"]["document"].as_object().into_iter().flatten();
    for (key, value) in keys.filter(|(key, _)| !matches!(key.as_str(), "evolve" | "schedules" | "notify" | "workers")) {
        flatten(key.clone(), value, &mut settings);
    }
    settings.retain(|path, _| !(path.starts_with("blocks.") && path.ends_with(".enabled")));
    Ok(settings)
}

fn flatten(path: String, value: &Value, into: &mut Settings) {
    match value {
        Value::Object(keys) => keys.iter().for_each(|(key, value)| flatten(format!("{path}.{key}"), value, into)),
        Value::String(text) => drop(into.insert(path, text.clone())),
        other => drop(into.insert(path, other.to_string())),
    }
}

/// The paths at which they are not all alike.
pub fn differing<'a>(all: &[&'a Settings]) -> BTreeSet<&'a str> {
    let paths = all.iter().flat_map(|settings| settings.keys().map(String::as_str));
    paths.filter(|path| all.windows(2).any(|two| two[0].get(*path) != two[1].get(*path))).collect()
}
