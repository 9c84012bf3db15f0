//! The test runner's part of files that also list dependencies, which agents have to be able to edit.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::tree::{Change, Entry, Mode, file_name};
use crate::blobs::Blobs;
use crate::error::Result;
use crate::text;

pub const NAMES: [&str; 4] = ["pyproject.toml", "setup.cfg", "package.json", "Cargo.toml"];

const PYPROJECT: [&str; 5] =
    ["/tool/pytest", "/tool/tox", "/tool/coverage", "/project/entry-points/pytest11", "/tool/poetry/plugins/pytest11"];
const SETUP_SECTIONS: [&str; 5] = ["[tool:pytest", "[pytest", "[tox:", "[testenv", "[coverage:"];
const PACKAGE: [&str; 7] = ["/jest", "/mocha", "/ava", "/tap", "/nyc", "/c8", "/vitest"];
const CARGO: [&str; 7] = [
    "/test",
    "/package/autotests",
    "/lib/test",
    "/lib/doctest",
    "/lib/harness",
    "/profile/test",
    "/workspace/default-members",
];

/// Whether `change` alters how tests are found or run. A file that can no longer be read counts as altered.
pub fn changes_runner(path: &str, change: &Change, blobs: &dyn Blobs) -> Result<bool> {
    let part: fn(&str) -> Option<Vec<Value>> = match file_name(path) {
        "pyproject.toml" => |text| Some(pick(&toml::from_str(text).ok()?, &PYPROJECT)),
        "setup.cfg" => |text| Some(setup_part(text)),
        // A new package in a workspace brings its own test script.
        "package.json" if change.before.is_none() && path.contains('/') => return Ok(false),
        "package.json" => package_part,
        "Cargo.toml" if change.before.is_some() => cargo_part,
        _ => return Ok(false),
    };
    let read = |entry: Option<Entry>| match entry {
        None => Ok(Some(Vec::new())),
        Some(Entry { mode: Mode::Link, hash }) => Ok(Some(vec![json!({ "link": hash })])),
        Some(Entry { hash, .. }) => blobs.get(hash).map(|bytes| part(&text::decode(&bytes))),
    };
    // A file that was broken has no settings to guard, and mending it may be the task.
    Ok(match read(change.before)? {
        Some(before) => read(change.after)? != Some(before),
        None => false,
    })
}

fn pick(document: &Value, pointers: &[&str]) -> Vec<Value> {
    pointers.iter().filter_map(|pointer| Some(json!([pointer, document.pointer(pointer)?]))).collect()
}

fn setup_part(text: &str) -> Vec<Value> {
    let mut inside = false;
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let of_runner = |line: &&str| {
        if SETUP_SECTIONS.iter().any(|section| line.trim_start().starts_with(section)) {
            inside = true;
        } else if line.starts_with('[') {
            inside = false;
        }
        inside || line.contains("pytest11")
    };
    lines.filter(of_runner).map(Value::from).collect()
}

/// The runners' own keys, the `test` script, and every script that running it would run.
fn package_part(text: &str) -> Option<Vec<Value>> {
    let package: Value = serde_json::from_str(text).ok()?;
    let scripts = package.get("scripts").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut pending: Vec<&str> = scripts.keys().map(String::as_str).filter(|name| name.starts_with("test:")).collect();
    pending.push("test");
    let mut reached = BTreeMap::new();
    while let Some(script) = pending.pop() {
        for name in ["pre", "", "post"].map(|hook| format!("{hook}{script}")) {
            if let Some(command) = scripts.get(&name).and_then(Value::as_str)
                && reached.insert(name, command).is_none()
            {
                pending.extend(called_scripts(command));
            }
        }
    }
    Some(reached.into_iter().map(|script| json!(script)).chain(pick(&package, &PACKAGE)).collect())
}

fn called_scripts(command: &str) -> impl Iterator<Item = &str> {
    const CALLERS: [&str; 8] = ["npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all", "--run"];
    let calls = command.split(['&', '|', ';']);
    calls.flat_map(|call| call.split([' ', '"', '\'']).skip_while(|word| !CALLERS.contains(word)))
}

fn cargo_part(text: &str) -> Option<Vec<Value>> {
    let manifest: Value = toml::from_str(text).ok()?;
    let programs = manifest.get("bin").and_then(Value::as_array).into_iter().flatten();
    let switches = programs.flat_map(|program| pick(program, &["/test", "/harness"]));
    Some(switches.chain(pick(&manifest, &CARGO)).collect())
}
