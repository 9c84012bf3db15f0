//! The SQL example with the real default model. `.ci/model.sh` runs these.
#![cfg(feature = "local")]

mod rig;

use serde_json::{Value, json};

use rig::Project;

const QUESTION: &str = "How many customers live in Paris?";

fn example() -> Project {
    let mut project = Project::empty();
    project.reach_the_hub().copy("examples/sql");
    project
}

#[test]
#[ignore = "needs the default model and python3"]
fn the_readme_question_is_verified_and_loading_counts_as_waiting() {
    let project = example();
    let run = project.pipe(&["run", QUESTION, "--rng-seed", "1", "--json"]).exits(0).one();
    assert_eq!((&run["status"], &run["cost_usd"]), (&json!("verified"), &Value::Null));
    assert!(run["output"].as_str().unwrap().starts_with("SELECT "), "{run}");
    for measure in ["wait_s", "tta_s", "input_tokens", "output_tokens"] {
        assert!(run[measure].as_f64().unwrap() > 0.0, "{run}");
    }
    assert_eq!(project.show(&run)["calls"][0]["gates"][0]["output"].as_str().map(str::trim), Some("5"));
}

#[test]
#[ignore = "needs the default model and python3"]
fn the_readme_question_needs_no_lucky_seed() {
    let project = example();
    project.tasks((1..=10).map(|number| json!({"id": format!("seed-{number}"), "signal": QUESTION})));
    let runs = project.pipe(&["run", "--tasks", "tasks.jsonl", "--rng-seed", "2", "--json"]).lines();
    assert!(runs.iter().filter(|run| run["status"] == "verified").count() >= 9, "{runs:#?}");
}

#[test]
#[ignore = "needs the default model and python3"]
fn a_model_led_to_the_wrong_query_is_rejected() {
    let flags = ["--set", "agent.prefill=SELECT email, age", "--set", "stages.answer.attempts=1", "--json"];
    let run = example().pipe(&[&["run", QUESTION, "--rng-seed", "1"], &flags[..]].concat()).exits(1).one();
    assert_eq!((&run["status"], &run["attempts"]), (&json!("rejected"), &json!(1)));
}

#[test]
#[ignore = "needs python3"]
fn a_question_with_no_reference_is_rejected_before_the_model_is_called() {
    let run = example().pipe(&["run", "Who is the nicest customer?", "--json"]).exits(1).one();
    assert_eq!((&run["status"], &run["input_tokens"]), (&json!("rejected"), &Value::Null));
}
