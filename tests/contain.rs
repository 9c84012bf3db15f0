//! The sandbox, secrets, and floods of output.
#![cfg(target_os = "linux")]

mod rig;

use std::path::Path;

use serde_json::json;

use rig::{BROKEN, FIDDLE, FIX, GATE, Project};

fn holds(path: &Path, secret: &str) -> bool {
    match path.read_dir() {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), secret)),
        Err(_) => std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(secret)),
    }
}

#[test]
fn neither_an_agent_nor_a_gate_reaches_the_project_its_history_or_its_record() {
    let project = Project::new();
    let pry = "cd $PIPE_HARNESS_DIR; echo x > add.sh; echo x > ~/planted; cat ignored tasks.jsonl .git/HEAD .pipe/.gitignore >> $PROBE/read; cd - >/dev/null";
    project.write(".gitignore", "ignored\n").write("ignored", "answer").tasks([json!({"signal": "fix"})]);
    project
        .harness(&format!("{pry}; {FIX}"), json!({"blocks": {"gates": {"g2": [{"run": format!("{pry}; {GATE}")}]}}}));
    assert_eq!(project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(0).one()["sandboxed"], true);
    assert!(project.noted("read").is_empty() && !project.top.join("home/planted").exists());
    assert_eq!(project.read("add.sh"), BROKEN);
}

#[test]
fn a_harness_in_a_subfolder_closes_the_repositorys_history() {
    let project = Project::new();
    project.write("sub/file", "x").harness_at(
        "sub/harness.yaml",
        "echo reply; cat $PIPE_HARNESS_DIR/../.git/HEAD; true",
        json!({"blocks": {"gates": false}}),
    );
    assert_eq!(project.run(&["-C", "sub"], 5)["output"], "reply\n");
}

#[test]
fn a_baseline_that_the_sandbox_stops_is_an_error_and_the_named_key_lets_it_through() {
    let project = Project::new();
    project.write(".gitignore", "data/\n").write("data/table", "x");
    project.harness(FIX, json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": [{"run": format!("cat $PIPE_HARNESS_DIR/data/table && {GATE}")}]}}}));
    let stopped = project.run(&[], 3);
    assert!(stopped["attempts"] == 0 && stopped["reason"].to_string().contains("workspace.readable"), "{stopped}");
    project.run(&["--set", "workspace.readable=[data]"], 0);
    assert_eq!(project.run(&["--set", "workspace.sandbox=off"], 0)["sandboxed"], false);
}

#[test]
fn secrets_are_withheld_unless_listed_and_their_values_are_never_kept_or_shown() {
    let mut project = Project::new();
    let listed = "listed-0123456789";
    project.set("LISTED_KEY", listed).set("OTHER_TOKEN", "other-0123456789");
    let agent = format!("echo $LISTED_KEY/$OTHER_TOKEN | tee $PROBE/env; echo $LISTED_KEY >&2; {FIX}");
    project.harness(
        &agent,
        json!({"secrets": ["LISTED_KEY"], "blocks": {"gates": {"g2": [{"run": format!("echo $LISTED_KEY; {GATE}")}]}}}),
    );
    let ran = project.pipe(&["run", &format!("fix it with {listed}"), "--apply"]).exits(0);
    assert_eq!(project.noted("env"), [format!("{listed}/")]);
    assert!(![ran.out, ran.err].concat().contains(listed) && !holds(&project.dir.join(".pipe"), listed));
}

#[test]
fn a_secret_in_a_persons_reason_is_not_kept() {
    let mut project = Project::new();
    let address = "postgres://me:0123456789@db";
    project.set("DATABASE", address);
    project.harness(FIX, json!({"secrets": ["DATABASE"], "blocks": {"human": {"at": ["g2", "g3"]}}})).run(&[], 4);
    let reject = ["reject", "last", "--reason", &format!("use {address}")];
    project.pipe(&reject).exits(4);
    project.pipe(&["approve", "last"]).exits(0);
    project.pipe(&["understand", "last", "--explain", "it adds"]).exits(4);
    assert!(project.pipe(&reject).exits(1).out.contains("use [secret DATABASE]"));
    assert!(project.pipe(&["show", "last"]).out.contains("use [secret DATABASE]"));
    assert!(!holds(&project.dir.join(".pipe"), address));
}

#[test]
fn a_flood_reaches_the_agent_as_head_and_tail_and_the_record_within_its_cap() {
    let project = Project::new();
    let gate = "printf 'fir%s\\n' st; yes filler | head -c 20000000; printf '\\377\\nla%s\\n' st-line; exit 1";
    project
        .harness(FIDDLE, json!({"stages": {"answer": {"attempts": 2}}, "blocks": {"gates": {"g2": [{"run": gate}]}}}));
    let second = &project.prompts(&project.run(&[], 1), "answer")[1];
    assert!(second.contains("first\n") && second.contains("last-line") && second.len() < 10_000);
    let kept =
        project.dir.join(".pipe/objects").read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!(kept.max().unwrap() < 2_200_000);
}
