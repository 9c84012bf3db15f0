//! A project to study, whose scripted agent costs what a test tells it to.
#![allow(dead_code, clippy::unwrap_used, reason = "each test file uses a part of it, and a test may panic")]

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::rig::Project;

pub const CHEAP_WHEN_FAST: &str = "cost=4; test $PIPE_VAR_FAST = 1 && cost=1";

/// An agent that notes its call, runs `script` to set `cost` and perhaps `reply`, and reports that cost.
pub fn agent(script: &str) -> String {
    let usage = r#"echo "{\"cost_usd\": $cost, \"input_tokens\": $cost}" > "$PIPE_USAGE_FILE""#;
    format!("echo $PIPE_TASK_ID >> $PROBE/calls; reply=ok; {script}; {usage}; echo $reply")
}

pub fn numbered(name: &str, split: &str, count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(move |n| json!({"id": format!("{name}{n}"), "signal": format!("{name} {n}"), "split": split}))
}

/// Eight tasks to search on, eight held out, and one variable to search, with `keys` merged in. So few tasks can
/// rule out only a large drop in passes.
pub fn study(script: &str, keys: Value) -> Project {
    let mut harness = json!({
        "vars": {"fast": 0},
        "workspace": {"from": "none"},
        "blocks": {"gates": {"g2": [{"matches": "ok"}]}},
        "evolve": {
            "tasks": "tasks.jsonl", "objective": "cost", "trials": 12, "confirm": 8, "max_pass_drop": 0.7, "max_cost": 10_000,
            "settings": {"vars.fast": [0, 1]},
        },
    });
    crate::rig::merge(&mut harness, keys);
    let project = Project::empty();
    project.harness(&agent(script), harness).tasks(numbered("seen", "search", 8).chain(numbered("held", "holdout", 8)));
    project
}

/// The task of each call that the agent has had.
pub fn calls(project: &Project) -> Vec<String> {
    project.noted("calls")
}

pub fn blocks_on(project: &Project) -> BTreeSet<String> {
    serde_json::from_value(project.pipe(&["check", "--json"]).exits(0).one()["blocks"].take()).unwrap()
}
