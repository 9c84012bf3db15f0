//! A study of texts, through the binary.

mod rig;
mod studied;

use serde_json::{Value, json};
use std::collections::BTreeSet;

use rig::{Project, id, until};
use studied::{calls, numbered, study};

const RULES: &str = "# Rules\r\n\r\n- Keep functions short.\r\n- Read every file first.\r\n";
/// One rule wastes money, and a missing one would save some.
const PRICED: &str = "cost=8; grep -q 'every file' AGENTS.md && cost=24; grep -q quick AGENTS.md && cost=$((cost / 4))";
const PROPOSE: &str =
    "sed -i '/every file/d' AGENTS.md; echo '- Run the quick tests.' >> AGENTS.md; echo x > stray.txt";

fn with_proposer(proposer: &str) -> Project {
    let proposer =
        json!({"kind": "command", "run": format!("cat >> $PROBE/briefs; echo x >> $PROBE/proposals; {proposer}")});
    let evolve =
        json!({"texts": ["AGENTS.md"], "proposer": proposer, "settings": null, "trials": 24, "promote": "auto"});
    let project = study(PRICED, json!({"workspace": {"from": "."}, "evolve": evolve}));
    project.write("AGENTS.md", RULES);
    project
}

#[track_caller]
fn evolve(project: &Project, flags: &[&str]) -> Value {
    project.pipe(&[&["evolve", "--json", "--rng-seed", "1"], flags].concat()).exits(0).one()
}

#[test]
fn a_better_text_is_proven_reviewed_promoted_by_a_person_and_rolled_back() {
    let project = with_proposer(PROPOSE);
    let found = evolve(&project, &[]);
    let better = "# Rules\r\n\r\n- Keep functions short.\r\n- Run the quick tests.\r\n";
    assert_eq!(
        json!([found["verdict"], found["promoted"], found["best"]["texts"]]),
        json!(["proven", false, {"AGENTS.md": better}])
    );
    let kept = found["edits"].as_array().unwrap().iter().filter(|edit| edit["kept"] == true);
    assert_eq!(BTreeSet::from_iter(kept.map(|edit| edit["kind"].as_str().unwrap())), ["add", "remove"].into());
    assert!(!project.noted("briefs").concat().contains("held"));
    assert!(project.pipe(&["diff", id(&found)]).exits(0).out.contains("+- Run the quick tests."));
    assert_eq!(project.read("AGENTS.md"), RULES);
    project.pipe(&["promote", id(&found)]).exits(0);
    assert_eq!((project.read("AGENTS.md"), project.dir.join("stray.txt").exists()), (better.into(), false));
    project.pipe(&["rollback"]).exits(0);
    assert_eq!(project.read("AGENTS.md"), RULES);
}

#[test]
fn a_text_that_was_edited_since_its_study_is_not_overwritten() {
    let project = with_proposer(PROPOSE);
    let found = evolve(&project, &[]);
    project.write("AGENTS.md", "My own words.\n").pipe(&["promote", id(&found)]).exits(1);
    assert_eq!(project.read("AGENTS.md"), "My own words.\n");
}

#[test]
fn an_answer_and_an_edit_past_the_cap_are_refused_before_any_trial() {
    let project =
        with_proposer("printf -- '- It is one two three four five six.\\n- %s\\n' \"$(seq 900 | xargs)\" >> AGENTS.md");
    let hidden = |mut task: Value| {
        task["hidden"] = json!({"answer.txt": "one two three four five six"});
        task
    };
    project.tasks(numbered("seen", "search", 8).map(hidden));
    let refused = evolve(&project, &["--confirm", "0", "--set", "evolve.max_text_growth=100"])["refused_edits"].take();
    assert!(refused[0]["reason"].to_string().contains("a hidden file"), "{refused}");
    assert!(refused[1]["reason"].to_string().contains("max_text_growth"), "{refused}");
}

#[test]
fn a_proposer_that_fails_does_not_end_the_study() {
    let found = evolve(&with_proposer("exit 3"), &["--confirm", "0"]);
    assert_eq!(json!([found["trials"], found["proposer_calls"]]), json!([24, 2]));
}

#[test]
fn a_resumed_study_repeats_no_finished_call() {
    let project = with_proposer(&format!("{PROPOSE}; test $(wc -l < $PROBE/proposals) != 2 || sleep 600"));
    let started = project.start(&["evolve", "--confirm", "0"]);
    until("the proposal that hangs", || project.noted("proposals").len() == 2);
    started.kill();
    let found = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!((calls(&project).len(), project.noted("proposals").len()), (24, 3));
    assert!(found["best"]["texts"]["AGENTS.md"].to_string().contains("quick"));
}
