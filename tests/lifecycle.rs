//! Ending a run from outside, going on with it, and its limits.
#![cfg(target_os = "linux")]

mod rig;

use rustix::process::Signal;
use serde_json::json;

use rig::{FIDDLE, FIX, Project, Started, id, is_alive, until};

/// Notes the ids of a detached child and of itself, and then never ends.
const HANG: &str = "setsid sh -c 'echo $$ >> $PROBE/pids; exec sleep 300' & echo $$ >> $PROBE/pids; sleep 300";
const PAY: &str = r#"echo '{"cost_usd": 0.6, "input_tokens": 40, "output_tokens": 20}' > $PIPE_USAGE_FILE"#;

fn start_hung(project: &Project) -> Started {
    let pipe = project.start(&["run", "x"]);
    until("the agent to hang", || project.noted("pids").len() == 2);
    pipe
}

fn nothing_is_left(project: &Project) -> bool {
    !project.noted("pids").iter().any(|pid| is_alive(pid))
}

#[test]
fn nothing_outlives_a_kill_and_resume_repeats_no_finished_step() {
    let project = Project::new();
    let agent = format!(
        "echo $PIPE_ATTEMPT >> $PROBE/calls; {PAY}; if test $PIPE_ATTEMPT = 1; then touch first; elif test -e $PROBE/pids; then {FIX}; else {HANG}; fi"
    );
    let pipe = start_hung(project.harness(&agent, json!({})));
    assert_eq!(project.pipe(&["runs", "--json"]).one()["status"], "running");
    project.pipe(&["resume", "last"]).exits(2);
    pipe.kill();
    until("the agent to end", || nothing_is_left(&project));
    let left = project.pipe(&["runs", "--json"]).one();
    assert_eq!((&left["status"], &left["cost_usd"]), (&json!("interrupted"), &json!(0.6)));
    // The run goes on with the harness and the files that it began with.
    project.write("harness.yaml", "not: [a harness").write("tests/test_add.sh", "false");
    let run = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!((id(&run), &run["changed"], &run["cost_usd"]), (id(&left), &json!(["add.sh", "first"]), &json!(1.2)));
    assert_eq!(project.noted("calls"), ["1", "2", "2"]);
}

#[test]
fn ctrl_c_ends_everything_and_keeps_what_was_spent() {
    let project = Project::new();
    let pipe = start_hung(project.harness(&format!("{PAY}; {HANG}"), json!({})));
    pipe.signal(Signal::INT);
    assert_eq!(pipe.code(), Some(130));
    assert!(nothing_is_left(&project));
    let run = project.pipe(&["runs", "--json"]).one();
    assert_eq!((&run["status"], &run["cost_usd"]), (&json!("interrupted"), &json!(0.6)));
}

#[test]
fn stop_ends_a_run_for_good() {
    let project = Project::new();
    let pipe = start_hung(project.harness(HANG, json!({})));
    assert_eq!(project.pipe(&["stop", "last", "--json"]).exits(0).one()["status"], "stopped");
    assert!(nothing_is_left(&project));
    assert_eq!(pipe.code(), Some(1));
    assert!(project.pipe(&["resume", "--json"]).exits(0).lines().is_empty());
}

#[test]
fn a_hung_gate_fails_and_leaves_nothing() {
    let project = Project::new();
    let gate = json!({"run": format!("test $PIPE_ATTEMPT = 0 || {{ {HANG}; }}"), "timeout": "1s"});
    project.harness(FIX, json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": [gate]}}}));
    let shown = project.show(&project.run(&[], 1));
    assert!(
        shown["calls"][0]["gates"][0]["output"].as_str().unwrap().contains("ran out of time")
            && nothing_is_left(&project)
    );
}

#[test]
fn each_limit_stops_a_run() {
    let project = Project::new();
    project.harness(&format!("{PAY}; {FIDDLE}"), json!({"stages": {"answer": {"attempts": 9}}}));
    for (limit, attempts) in [("limits.cost=1", 2), ("limits.tokens=150", 3)] {
        let run = project.run(&["--set", limit], 1);
        assert_eq!((&run["status"], &run["attempts"]), (&json!("stopped"), &json!(attempts)));
    }
    assert_eq!(project.harness("sleep 300", json!({"limits": {"run": "300ms"}})).run(&[], 1)["status"], "stopped");
}

#[test]
fn an_outage_is_waiting_and_uses_no_attempt_but_has_a_bound() {
    let project = Project::new();
    project.harness(&format!("test -e $PROBE/up || {{ touch $PROBE/up stray; exit 75; }}; {FIX}"), json!({}));
    let run = project.run(&[], 0);
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(1), &json!(["add.sh"])));
    assert!(run["wait_s"].as_f64().unwrap() >= 1.0);
    let down = project.harness("exit 75", json!({"limits": {"wait": "500ms"}})).run(&[], 3);
    assert!(down["reason"].as_str().unwrap().contains("unavailable"));
}

#[test]
fn a_missing_program_is_an_error_that_can_be_resumed() {
    let project = Project::new();
    project.harness("sh $PROBE/agent.sh || exit 127", json!({})).run(&[], 3);
    std::fs::write(project.probe.join("agent.sh"), FIX).unwrap();
    assert_eq!(project.pipe(&["resume", "last", "--json"]).exits(0).one()["attempts"], 1);
}

#[test]
fn several_processes_share_one_record() {
    let project = Project::new();
    project.harness(FIX, json!({}));
    let pipes: Vec<Started> = (0..5).map(|_| project.start(&["run", "x"])).collect();
    assert!(pipes.into_iter().all(|pipe| pipe.code() == Some(0)));
    assert_eq!(project.pipe(&["runs", "--json"]).lines().len(), 5);
}
