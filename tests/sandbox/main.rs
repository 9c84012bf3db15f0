//! The sandbox's guards. `.ci/sandbox.sh` runs them again as an ordinary user, and with namespaces forbidden.
//! Every secret is made up, and every server is the test's own.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod files;
mod hosts;
mod layers;
mod network;
#[path = "../rig/mod.rs"]
mod rig;
mod server;
mod tools;

use std::path::PathBuf;

use serde_json::{Value, json};

use rig::{FIX, GATE, Project};

const SECRET: &str = "made-up-7f3a9c1e5b2d4086";

fn has_namespaces(project: &Project) -> bool {
    mechanism(project) == "namespaces"
}

fn mechanism(project: &Project) -> Value {
    project.pipe(&["check", "--json"]).exits(0).one()["sandbox"]["mechanism"].clone()
}

fn at_home(project: &Project, name: &str, text: &str) -> PathBuf {
    let path = project.top.join("home").join(name);
    project.write(path.to_str().unwrap(), text);
    path
}

/// A harness whose agent and gate both run `line` first. What it prints is added to `$PROBE/seen`.
fn both_run<'a>(project: &'a Project, line: &str, workspace: Value) -> &'a Project {
    let noted = format!("({line}) >> $PROBE/seen 2>> $PROBE/errors");
    let gates = json!({"gates": {"g2": [{"run": format!("{noted}; {GATE}")}]}});
    project.harness(&format!("{noted}; {FIX}"), json!({"blocks": gates, "workspace": workspace}))
}

fn seen(project: &Project) -> String {
    project.noted("seen").join("\n")
}

#[test]
fn check_names_the_mechanism_in_force_and_what_it_lacks() {
    let project = Project::new();
    let found = mechanism(project.harness(FIX, json!({})));
    let wanted =
        std::env::var("PIPE_TEST_MECHANISM").map_or(vec!["namespaces".into(), "landlock".into()], |it| vec![it]);
    assert!(wanted.iter().any(|wanted| found == *wanted), "{found}");
    let said = project.pipe(&["check"]).exits(0).out;
    assert!(
        said.contains("# Sandbox: ") && said.contains("It lacks a private /tmp") == (found == "landlock"),
        "{said}"
    );
    assert!(project.pipe(&["check", "--set", "workspace.sandbox=off"]).out.contains("# Sandbox: none"));
}

#[test]
fn where_no_sandbox_works_auto_refuses_and_names_off() {
    // Inside a sandbox, a second can neither mount nor guard connections.
    let (project, pipe) = (Project::new(), env!("CARGO_BIN_EXE_pipe"));
    project.harness_at("inner.yaml", FIX, json!({}));
    let inner = format!("PIPE_CACHE_DIR=$TMPDIR/cache {pipe} -f inner.yaml run x");
    let agent =
        format!("{inner} 2>&1; echo exit $?; {inner} --set workspace.sandbox=off >/dev/null 2>&1; echo exit $?");
    let keys = json!({"blocks": {"gates": false}, "workspace": {"readable": [pipe]}});
    let said = project.harness(&agent, keys).run(&[], 5)["output"].to_string();
    assert!(said.contains("no sandbox works here") && said.contains("`sandbox: off`"), "{said}");
    assert!(said.contains("exit 3\\nexit 0"), "{said}");
}
