//! From a queue of issues to branches, pull requests and the inbox, through the binary.

mod branches;
mod pull_requests;
mod queues;
mod replies;
#[path = "../rig/mod.rs"]
mod rig;

use serde_json::{Value, json};

use rig::Project;

/// A project whose user has a name, and has committed the harness.
fn project(agent: &str, mut keys: Value) -> Project {
    rig::merge(&mut keys, json!({"stages": {"answer": {"attempts": 1}}}));
    let project = Project::new();
    project.git(&["config", "user.name", "test"]);
    project.git(&["config", "user.email", "test@example.com"]);
    project.harness(agent, keys).commit("Add the harness");
    project
}

fn status(project: &Project) -> Value {
    project.pipe(&["status", "--json"]).exits(0).one()
}

fn branches(project: &Project) -> Vec<String> {
    project.git(&["branch", "--list", "pipe/*", "--format=%(refname:short)"]).lines().map(String::from).collect()
}
