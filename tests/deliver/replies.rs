//! `pipe reply`, and an agent's questions.

use serde_json::json;

use crate::rig::{FIX, FIXED, id};
use crate::{project, status};

#[test]
fn a_question_waits_for_its_answer_and_takes_no_attempt() {
    let agent = format!(
        "echo x >> $PROBE/calls; if grep -q two-and-three; then {FIX}; else echo '**QUESTION: Which numbers?**'; fi"
    );
    let project = project(&agent, json!({}));
    let run = project.run(&[], 4);
    assert_eq!((&run["question"], project.noted("calls").len()), (&json!("Which numbers?"), 1));
    assert_eq!(status(&project)["waiting"][0]["next"], json!([format!("reply {} TEXT", id(&run))]));
    project.pipe(&["reply", "last", " "]).exits(2);
    project.pipe(&["reply", "last", "I do not know"]).exits(4);
    let answered = project.pipe(&["reply", "last", "two-and-three", "--json"]).exits(0).one();
    assert_eq!(
        json!([answered["id"], answered["question"], project.noted("calls").len()]),
        json!([run["id"], null, 3])
    );
    assert!(project.pipe(&["failures", "--json"]).exits(0).lines().is_empty(), "an answer is no rejection");
}

#[test]
fn a_run_that_is_sent_back_is_replaced_by_one_that_goes_on_from_it() {
    let project = project(&format!("if grep -q say-why; then echo '# why' >> add.sh; else {FIX}; fi"), json!({}));
    let first = project.run(&[], 0);
    let second = project.pipe(&["reply", id(&first), "say-why", "--json"]).exits(0).one();
    assert_eq!((&second["replaces"], &status(&project)["ready"]), (&first["id"], &json!([second["id"]])));
    assert!(project.pipe(&["reply", id(&first), "again"]).exits(2).err.contains(id(&second)));
    project.pipe(&["apply", "last"]).exits(0);
    assert_eq!(project.read("add.sh"), format!("{FIXED}# why\n"));
}

#[test]
fn a_conflict_is_handed_back_with_the_change_that_no_longer_applies() {
    let project = project(&format!("{FIX}; test -e notes.txt || echo $PIPE_RUN > notes.txt"), json!({}));
    let first = project.run(&[], 0);
    project.write("add.sh", "echo $(($1 * $2))\n").pipe(&["apply", "last"]).exits(1);
    let second = project.pipe(&["reply", "last", "Bring it up to date", "--json"]).exits(0).one();
    assert!(project.prompts(&second, "answer")[0].contains(&format!("+{FIXED}")));
    project.pipe(&["apply", "last"]).exits(0);
    assert_eq!((project.read("add.sh"), project.read("notes.txt").trim()), (FIXED.into(), id(&first)));
}
