//! `pipe trace`, through the binary.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod exports;
mod files;
mod replays;
#[path = "../rig/mod.rs"]
mod rig;
#[allow(dead_code, unused_imports, reason = "only its mock is used here")]
#[path = "../api_agent/trial.rs"]
mod trial;
mod validators;

use serde_json::{Value, json};

use rig::{FIDDLE, FIX, Project, id};

impl Project {
    #[track_caller]
    fn trace(&self, args: &[&str]) -> Value {
        self.pipe(&[&["trace"], args, &["--json"]].concat()).exits(0).one()
    }

    #[track_caller]
    fn export(&self, name: &str, format: &str) -> String {
        self.pipe(&["trace", "export", name, "--format", format]).exits(0).out
    }

    #[track_caller]
    fn atif(&self, name: &str) -> Value {
        serde_json::from_str(&self.export(name, "atif")).unwrap()
    }
}

/// A harness whose `api` agent asks the mock.
fn with_api(project: &Project, mock: &trial::Mock) {
    let agent = json!({"kind": "api", "provider": "anthropic", "model": "mock-1", "url": mock.url});
    project.harness("", json!({"agent": agent, "stages": {"answer": {"attempts": 1}}}));
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_failed_run_is_blamed_on_the_tool_call_that_made_the_change_and_its_export_reads_the_same() {
    let (project, shell) = (Project::new(), trial::shell);
    let mock = trial::Mock::start(&json!([shell("cat add.sh"), shell(FIDDLE), shell(rig::GATE), trial::done()]), "");
    with_api(&project, &mock);
    project.run(&[], 1);
    let found = project.trace(&["inspect", "last"]);
    let names = ["take the task", "read the code", "change the code", "run the tests", "give the answer", "fail G2"];
    assert_eq!(column(&found["episodes"], "name"), json!(names));
    assert_eq!((&found["decisions"], &found["failure_step"]), (&json!([3, 5]), &json!(3)));
    assert!(found["failure_reason"].as_str().unwrap().contains("sum-is-wrong"));
    for format in ["atif", "atif2"] {
        project.write("run.json", project.export("last", format));
        let again = project.trace(&["inspect", "run.json"]);
        ["episodes", "steps", "failure_reason"].iter().for_each(|field| assert_eq!(again[field], found[field]));
    }
}

#[test]
fn a_run_that_passed_at_its_second_attempt_has_no_failing_step() {
    let project = Project::new();
    project.harness(&format!("if [ $PIPE_ATTEMPT = 2 ]; then {FIX}; else {FIDDLE}; fi"), json!({})).run(&[], 0);
    let found = project.trace(&["inspect", "last"]);
    assert_eq!(
        (column(&found["steps"], "failed"), &found["failure_step"]),
        (json!([false, false, true, false, false, false]), &Value::Null)
    );
}

#[test]
fn a_model_inspects_without_seeing_the_hidden_check_and_the_rules_stand_in_for_nonsense() {
    let project = Project::new();
    let agent = format!("if [ -e add.sh ]; then {FIX}; else cat > $PROBE/asked; cat $PROBE/answer; fi");
    project.harness(&agent, json!({})).tasks([json!({"signal": "add", "check": "echo hidden-$((6 * 7)); false"})]);
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(1).one();
    let answer = json!({
        "episodes": [{"name": "all", "from": 1, "to": 4, "confidence": 0.4}], "failure_step": 1,
        "failure_reason": "vague",
    });
    std::fs::write(project.probe.join("answer"), answer.to_string()).unwrap();
    let found = project.trace(&["inspect", "last", "--ask"]);
    assert_eq!(
        (&found["by"], &found["episodes"], &found["failure_step"]),
        (&json!("model"), &answer["episodes"], &json!(1))
    );
    let asked = project.noted("asked").join("\n");
    assert!(asked.contains("the final check failed") && !asked.contains("hidden-42"), "{asked}");

    std::fs::write(project.probe.join("answer"), "It went badly.").unwrap();
    let ran = project.pipe(&["trace", "inspect", id(&run), "--ask", "--json"]).exits(0);
    assert!(ran.one()["by"] == "rules" && ran.err.contains("not the JSON asked for"));
    assert_eq!(project.pipe(&["runs", "--json"]).one(), run);
}

#[test]
fn explain_finds_the_one_part_that_matters_and_says_first_what_it_costs() {
    let project = Project::new();
    let paid = r#"echo '{"cost_usd": 0.5}' > $PIPE_USAGE_FILE; echo call >> $PROBE/calls"#;
    let stages = json!({"answer": {"attempts": 1, "prompt": "Use the magic word.\n\n{{ question }}"}});
    project
        .harness(&format!("{paid}; if grep -q magic; then {FIX}; else {FIDDLE}; fi"), json!({"stages": stages}))
        .run(&[], 0);
    let estimate = project.trace(&["explain", "last", "--dry-run"]);
    assert_eq!(
        (&estimate["replays"], &estimate["cost_usd"], project.noted("calls").len()),
        (&json!(25), &json!(12.5), 1)
    );

    let ran = project.pipe(&["trace", "explain", "last", "-j", "2", "--json"]).exits(0);
    let found = ran.one();
    assert!(ran.err.starts_with("This takes 25 replays") && ran.err.contains("$12.50"), "{}", ran.err);
    assert_eq!((&found["control"]["verified"], &found["cost_usd"]), (&json!(5), &json!(12.5)));
    assert_eq!(found["parts"][0]["title"], "Task: Use the magic word.");
    assert_eq!(column(&found["parts"], "verified"), json!([0, 5, 5, 5]));
    assert_eq!(column(&found["parts"], "verdict"), json!(["helps", "unknown", "unknown", "unknown"]));
}
