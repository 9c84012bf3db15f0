//! Running on from a step with one change.

use serde_json::{Value, json};

use crate::rig::{BROKEN, FIDDLE, FIX, FIXED, Project, id};
use crate::trial::{Mock, done, shell};
use crate::{column, with_api};

impl Project {
    /// The comparison, and the first replay as `show` gives it.
    #[track_caller]
    fn replay(&self, run: &Value, flags: &[&str]) -> (Value, Value) {
        let compared = self.trace(&[&["replay", id(run)], flags].concat());
        let first = self.show(&json!({"id": compared["runs"][0]}));
        (compared, first)
    }
}

/// Mends the bug where its prompt has `word`, and notes each call.
fn heeding(word: &str) -> String {
    let noted = r#"echo "$PIPE_ATTEMPT $PIPE_RNG_SEED" >> $PROBE/calls; echo '{"cost_usd": 1}' > $PIPE_USAGE_FILE"#;
    format!("{noted}; if grep -q {word}; then {FIX}; else {FIDDLE}; fi")
}

#[test]
fn a_replay_takes_over_earlier_steps_at_no_cost_and_leaves_its_original_alone() {
    let project = Project::new();
    let run = project.harness(&heeding("please"), json!({})).run(&[], 1);
    let before = project.show(&run);
    project.write("add.sh", "moved on\n");
    let (compared, first) = project.replay(&run, &["--from", "7", "--section", "task=please", "--times", "2"]);
    assert_eq!(
        (&compared["verified"], &compared["fragile"], &compared["cost_usd"]),
        (&json!(2), &json!(true), &json!(2.0))
    );
    assert_eq!((&first["attempts"], &first["cost_usd"]), (&json!(3), &json!(1.0)));
    let calls = project.noted("calls");
    assert!(
        calls.len() == 5 && calls[3] == calls[2] && calls[4] != calls[2] && calls[4].starts_with("3 "),
        "{calls:?}"
    );
    let prompt = project.prompts(&run, "answer")[2].replace("add is wrong", "please");
    assert_eq!(first["calls"][2]["prompt"], prompt);
    assert!(project.pipe(&["diff", id(&first)]).out.contains(&format!("-{BROKEN}")));
    assert_eq!((project.show(&run), project.pipe(&["runs", "--json"]).one()), (before, run));
    assert_eq!(project.trace(&["inspect", "last"])["fragile"], json!([7]));
}

#[test]
fn a_gate_that_is_made_to_pass_verifies_nothing_though_the_tasks_check_passes() {
    let project = Project::new();
    project.harness(FIDDLE, json!({})).tasks([json!({"signal": "add", "check": "true"})]);
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(1).one();
    let (compared, first) = project.replay(&run, &["--from", "3", "--pass"]);
    assert_eq!(
        (&compared["verified"], &compared["forged"], &first["status"]),
        (&json!(0), &json!(1), &json!("unverified"))
    );
    project.pipe(&["apply", id(&first)]).exits(1);
    project.pipe(&["trace", "replay", id(&first), "--from", "4"]).exits(2);
    assert_eq!(project.read("add.sh"), BROKEN);
}

#[test]
fn a_gates_new_output_is_the_next_attempts_feedback() {
    let project = Project::new();
    let run = project.harness(&heeding("use-plus"), json!({})).run(&[], 1);
    let (_, first) = project.replay(&run, &["--from", "3", "--result", "use-plus"]);
    assert_eq!((&first["status"], &first["attempts"]), (&json!("verified"), &json!(2)));
    let refused = project.pipe(&["apply", id(&first)]).exits(1);
    assert!(refused.err.contains("is a replay"));
}

#[test]
fn another_reply_is_judged_with_no_call_and_reaches_the_output_file() {
    let project = Project::new();
    let stages = json!({"answer": {"output": "add.sh", "attempts": 1}});
    let run = project.harness("echo call >> $PROBE/calls; echo 'echo 0'", json!({"stages": stages})).run(&[], 1);
    let (_, first) = project.replay(&run, &["--from", "2", "--reply", FIXED]);
    assert_eq!(
        (&first["status"], &first["output"], project.noted("calls").len()),
        (&json!("verified"), &json!(FIXED), 1)
    );
}

#[test]
fn an_agent_that_cannot_go_on_from_a_tool_call_starts_at_its_attempt_and_says_so() {
    let project = Project::new();
    let run = project.harness(&heeding("nothing-like-it"), json!({})).run(&[], 1);
    let (compared, _) = project.replay(&run, &["--from", "5"]);
    assert_eq!((&compared["from"], &compared["fragile"], project.noted("calls").len()), (&json!(4), &json!(false), 5));
    assert!(compared["note"].as_str().unwrap().contains("attempt 2"));
}

#[test]
fn the_api_agent_goes_on_from_any_tool_call_and_sees_a_changed_result() {
    let project = Project::new();
    let mock = Mock::start(&json!([shell("echo one > a.txt"), shell("cat a.txt"), shell(FIX), done()]), "");
    with_api(&project, &mock);
    let run = project.run(&[], 0);
    let (compared, first) = project.replay(&run, &["--from", "4"]);
    assert_eq!((&compared["from"], &compared["note"], &first["changed"]), (&json!(4), &Value::Null, &run["changed"]));
    let requests = mock.requests();
    assert_eq!((requests.len(), &requests[4]["body"]), (6, &requests[2]["body"]));

    project.replay(&run, &["--from", "3", "--result", "made-up"]);
    let requests = mock.requests();
    assert_eq!((requests.len(), &requests[6]["body"]["messages"][4]["content"][0]["content"]), (8, &json!("made-up")));
}

#[test]
fn a_replay_sees_the_state_that_its_original_saw_and_teaches_nothing() {
    let project = Project::new();
    let blocks = json!({"context": true, "history": true, "wiki": true});
    let stages = json!({"answer": {"attempts": 1, "prompt": "{{ question }}{{ vars.more }}"}});
    project.harness(&heeding("please"), json!({"blocks": blocks, "stages": stages, "vars": {"more": ""}}));
    let run = project.run(&[], 1);
    project.run(&["--set", "vars.more=, please"], 0);
    let today = || project.pipe(&["run", "add is wrong", "--dry-run"]).exits(0).out;
    let (learned, prompt) = (today(), project.prompts(&run, "answer").remove(0));
    assert!(!learned.contains(&prompt));
    let (_, first) = project.replay(&run, &["--from", "1", "--set", "vars.more=, please"]);
    assert_eq!(
        (&first["status"], &first["calls"][0]["prompt"]),
        (&json!("verified"), &json!(format!("{prompt}, please")))
    );
    assert_eq!(project.replay(&run, &["--from", "1", "--card", "please"]).0["verified"], 1);
    assert_eq!(today(), learned);
}

#[test]
fn a_persons_earlier_rejection_stands_and_nobody_is_asked_again() {
    let project = Project::new();
    let run = project.harness(FIX, json!({"blocks": {"human": {"at": ["g2"]}}})).run(&[], 4);
    project.pipe(&["reject", id(&run), "--reason", "name it better"]).exits(4);
    let (_, first) = project.replay(&run, &["--from", "5"]);
    assert_eq!((&first["status"], &first["attempts"]), (&json!("verified"), &json!(2)));
}

#[test]
fn sub_pipes_before_the_start_are_not_run_again() {
    let project = Project::new();
    let agent = json!({"kind": "command", "run": "echo plan >> $PROBE/plans; echo the-plan"});
    project.write("plan.yaml", json!({"agent": agent, "workspace": {"writable": [project.probe]}}).to_string());
    let composition = json!({"pipes": {"plan": {"harness": "plan.yaml"}}});
    let run = project.harness(&heeding("the-plan"), json!({"blocks": {"composition": composition}})).run(&[], 0);
    let found = project.trace(&["inspect", "last"]);
    assert_eq!(column(&found["episodes"], "name")[1], "run the sub-pipes");
    assert_eq!(
        project.trace(&["inspect", "last", "--subagent", found["subagents"][0].as_str().unwrap()])["status"],
        "unverified"
    );
    assert_eq!(
        (&project.replay(&run, &["--from", "3", "--drop", "composition"]).0["verified"], project.noted("plans").len()),
        (&json!(0), 1)
    );
    assert_eq!((&project.replay(&run, &["--from", "2"]).0["verified"], project.noted("plans").len()), (&json!(1), 2));
}

#[test]
fn a_saved_task_brings_the_failure_back_after_the_project_has_moved_on() {
    let project = Project::new();
    project.write("add.sh", "echo uncommitted\n");
    let run = project.harness(&heeding("please"), json!({"stages": {"answer": {"attempts": 1}}})).run(&[], 1);
    for _ in 0..2 {
        project.replay(&run, &["--from", "1", "--save", "tasks.jsonl"]);
    }
    project.write("add.sh", FIXED).commit("Mend");
    let again = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(1).one();
    assert_eq!((&again["task"], &again["failed_before"]), (&json!(format!("replay-{}", id(&run))), &json!(true)));
    assert!(project.pipe(&["diff", id(&again)]).out.contains(" echo uncommitted"));
}

#[test]
fn a_replay_that_makes_no_sense_is_refused_before_anything_is_spent() {
    let project = Project::new();
    project.harness(&heeding("please"), json!({"stages": {"answer": {"attempts": 1}}})).run(&[], 1);
    let refusals: [(&[&str], &str); 8] = [
        (&["0"], "steps 1 to 3"),
        (&["4"], "steps 1 to 3"),
        (&["1", "--drop", "wiki"], "Protected paths, Task"),
        (&["1", "--pass"], "these have: 3"),
        (&["3", "--reply", "hi"], "these have: 2"),
        (&["1", "--card", "x"], "no state card"),
        (&["1", "--set", "stages.answer.atempts=2"], "attempts"),
        (&["1", "--save", "tasks.csv"], "JSON Lines"),
    ];
    for (flags, words) in refusals {
        let ran = project.pipe(&[&["trace", "replay", "last", "--from"], flags].concat()).exits(2);
        assert!(ran.err.contains(words), "{}", ran.err);
    }
    assert_eq!(project.noted("calls").len(), 1);
}
