//! `pipe run --tasks`.

mod rig;

use serde_json::{Value, json};

use rig::{FIX, FIXED, GATE, Project, until};

fn numbered(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| json!({"id": format!("t{number}"), "signal": "fix"}))
}

fn batch(project: &Project, flags: &[&str], code: i32) -> Vec<Value> {
    project.pipe(&[&["run", "--tasks", "tasks.jsonl", "--json"], flags].concat()).exits(code).lines()
}

#[test]
fn a_hidden_check_runs_once_unseen_and_has_the_last_word() {
    let project = Project::new();
    project.harness(&format!("(ls; cat; env) >> $PROBE/seen; echo 'exit 0' > secret.sh; {FIX}"), json!({}));
    let task = |code: u8| json!({"signal": "fix", "check": "sh secret.sh # oracle", "hidden": {"secret.sh": format!("echo oracle; exit {code}")}, "id": code});
    let runs = batch(project.tasks([task(1), task(0)]), &[], 1);
    assert_eq!(
        runs.iter().map(|run| (&run["status"], &run["attempts"])).collect::<Vec<_>>(),
        [(&json!("rejected"), &json!(1)), (&json!("verified"), &json!(1))]
    );
    assert!(
        !project
            .noted("seen")
            .iter()
            .any(|line| line.contains("oracle") || line.contains("secret.sh") || line == "tasks.jsonl")
    );
}

#[test]
fn a_check_alone_verifies_and_its_script_cannot_be_rewritten() {
    let project = Project::new();
    project.tasks([json!({"signal": "fix", "files": {"verify.sh": GATE}, "check": "sh verify.sh"})]);
    batch(project.harness(FIX, json!({})), &["--without", "gates"], 0);
    batch(project.harness("echo true > verify.sh", json!({})), &["--without", "gates"], 1);
}

#[test]
fn the_baseline_runs_once_for_each_starting_tree() {
    let project = Project::new();
    project.harness(
        FIX,
        json!({"blocks": {"gates": {"g2": [{"run": format!("echo $PIPE_ATTEMPT >> $PROBE/gates; {GATE}")}]}}}),
    );
    project.tasks(numbered(4).chain([json!({"signal": "fix", "files": {"extra": "x"}})]));
    batch(&project, &["-j", "3"], 0);
    assert_eq!(
        project.noted("gates").iter().filter(|attempt| *attempt == "0").count(),
        2 * 2,
        "each failure is repeated once"
    );
}

#[test]
fn a_task_starts_from_its_base_and_an_unknown_one_stops_the_batch_before_it_starts() {
    let project = Project::new();
    let base = project.git(&["rev-parse", "HEAD"]).trim().to_owned();
    project.write("add.sh", FIXED).commit("Mend");
    project.harness(&format!("cat add.sh >> $PROBE/seen; {FIX}"), json!({}));
    batch(project.tasks([json!({"signal": "fix", "base": base}), json!({"signal": "other", "base": "f00d"})]), &[], 2);
    assert!(project.noted("seen").is_empty());
    assert_eq!(batch(project.tasks([json!({"signal": "fix", "base": base})]), &[], 0)[0]["failed_before"], true);
}

#[test]
fn with_apply_each_task_finds_the_last_ones_changes() {
    let project = Project::new();
    project.harness(
        "echo $PIPE_TASK_ID >> log",
        json!({"blocks": {"gates": {"g2": [{"run": "grep -q $PIPE_TASK_ID log"}]}}}),
    );
    batch(project.tasks(numbered(3)), &["--apply", "-j", "2"], 0);
    assert_eq!(project.read("log"), "t0\nt1\nt2\n");
}

#[test]
fn a_killed_batch_resumes_with_its_unstarted_tasks() {
    let project = Project::new();
    project.harness(
        &format!(
            "echo $PIPE_TASK_ID >> $PROBE/calls; test $PIPE_TASK_ID != t2 || test -e $PROBE/go || sleep 300; {FIX}"
        ),
        json!({}),
    );
    let pipe = project.tasks(numbered(5)).start(&["run", "--tasks", "tasks.jsonl"]);
    until("the third task", || project.noted("calls").len() == 3);
    pipe.kill();
    std::fs::write(project.probe.join("go"), "").unwrap();
    std::fs::remove_file(project.dir.join("tasks.jsonl")).unwrap();
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).lines().len(), 3);
    assert_eq!(project.noted("calls"), ["t0", "t1", "t2", "t2", "t3", "t4"]);
}

#[test]
fn stopping_a_batch_starts_nothing_more() {
    let project = Project::new();
    project.harness("echo >> $PROBE/calls; sleep 300", json!({}));
    let pipe = project.tasks(numbered(5)).start(&["run", "--tasks", "tasks.jsonl", "-j", "2"]);
    until("two tasks", || project.noted("calls").len() == 2);
    project.pipe(&["stop", "last"]).exits(0);
    assert_eq!((pipe.code(), project.noted("calls").len()), (Some(1), 2));
}

#[test]
fn a_hard_failure_stops_the_batch() {
    let project = Project::new();
    project.harness("no-such-agent", json!({})).tasks(numbered(5));
    assert_eq!(batch(&project, &[], 3).len(), 1);
}

#[test]
fn the_summary_gives_the_pass_rate_with_its_interval_the_times_and_the_cost() {
    let project = Project::new();
    project.harness(
        &format!(r#"echo '{{"cost_usd": 0.25}}' > $PIPE_USAGE_FILE; test $PIPE_TASK_ID = t0 || {FIX}"#),
        json!({"stages": {"answer": {"attempts": 1}}}),
    );
    let ran = project.tasks(numbered(4)).pipe(&["run", "--tasks", "tasks.jsonl"]).exits(1);
    for part in [
        "4 tasks: 3 verified, 1 rejected",
        "pass rate 75% (95% interval 30% to 95%)",
        "median of the verified: TTQ",
        "in all: $1.00",
    ] {
        assert!(ran.out.contains(part), "{}", ran.out);
    }
    assert!(ran.err.contains("2 of 4 tasks done, about"));
}

#[test]
fn a_green_baseline_verifies_only_tasks_with_a_check() {
    let project = Project::new();
    project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": "true"}]}}}));
    project.tasks([json!({"signal": "fix", "check": GATE}), json!({"signal": "fix too"})]);
    let said = project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(5).out;
    assert!(said.contains("1 verified, 1 unverified") && said.contains("the task's check passes"), "{said}");
}
