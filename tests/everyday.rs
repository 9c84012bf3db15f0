//! What the everyday commands print.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use regex::Regex;
use serde_json::json;

use rig::{FIX, GATE, Project};

/// Each command with its output, less what differs from one run to the next.
fn session(project: &Project, commands: &[&[&str]]) -> String {
    let printed = |args: &&[&str]| {
        let ran = project.pipe(args);
        format!("$ pipe {}\n{}[exit {}]\n", args.join(" "), ran.out, ran.code)
    };
    let varying = [
        (r"\b[0-9a-f]{12}\b", "ID"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?", "TIME"),
        (r"\b\d+\.\d+s\b", "Ns"),
        (r"(?m)^# (Sandbox|Withheld).*\n", ""),
        (r"(\S)  +", "$1  "),
    ];
    let all = Vec::from_iter(commands.iter().map(printed)).join("\n");
    varying.iter().fold(all, |all, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&all, *with).into_owned())
}

fn project(agent: &str, human: bool) -> Project {
    let project = Project::new();
    project.harness(agent, json!({"blocks": {"gates": {"g2": [{"run": GATE}]}, "human": human}}));
    project
}

#[test]
fn help() {
    insta::assert_snapshot!(Project::empty().pipe(&["--help"]).exits(0).out);
}

#[test]
fn a_first_harness() {
    let project = Project::new();
    project.write("Makefile", format!("test:\n\t{GATE}\n"));
    insta::assert_snapshot!(session(&project, &[&["init"], &["check", "--run"]]));
}

#[test]
fn a_fix_from_run_to_apply() {
    let commands: [&[&str]; 6] = [
        &["run", "add is wrong"],
        &["runs"],
        &["show", "last"],
        &["diff", "last"],
        &["apply", "last"],
        &["apply", "last"],
    ];
    insta::assert_snapshot!(session(&project(&format!("{FIX}; echo It adds now."), false), &commands));
}

#[test]
fn a_run_that_is_rejected() {
    let project = project("echo '# looked' >> add.sh", false);
    insta::assert_snapshot!(session(&project, &[&["run", "add is wrong"], &["apply", "last"]]));
}

#[test]
fn a_run_that_waits_for_a_person() {
    let commands: [&[&str]; 3] =
        [&["run", "add is wrong"], &["reject", "last", "--reason", "Add a comment."], &["approve", "last"]];
    insta::assert_snapshot!(session(&project(FIX, true), &commands));
}
