//! Issues and data sets as tasks, by hand and on a schedule.

use serde_json::{Value, json};

use crate::rig::{FIDDLE, FIX};
use crate::{branches, project, status};

fn issues() -> String {
    Value::from_iter(
        [7, 8, 9].map(|number| json!({"number": number, "title": format!("Case {number}"), "body": "It subtracts."})),
    )
    .to_string()
}

fn fails_on_9() -> String {
    format!("echo $PIPE_TASK_ID >> $PROBE/calls; if test $PIPE_TASK_ID = 9; then {FIDDLE}; else {FIX}; fi")
}

#[test]
fn a_second_night_delivers_what_is_done_and_pays_only_for_the_rest() {
    let project = project(&fails_on_9(), json!({}));
    let first = project.pipe_with_input(&["run", "--tasks", "-"], issues().as_bytes()).exits(1);
    let batch = first.err.lines().find_map(|line| line.strip_prefix("batch ")).unwrap();
    assert_eq!(project.pipe(&["show", batch, "--json"]).exits(0).lines().len(), 3);
    assert_eq!(project.pipe(&["show", "8", "--json"]).exits(0).one()["signal"], "Case 8\n\nIt subtracts.");
    project.pipe_with_input(&["run", "--tasks", "-", "--skip-done", "--branch"], issues().as_bytes()).exits(1);
    assert_eq!((project.noted("calls").concat(), branches(&project).len()), ("7899".into(), 2));
    assert!(project.git(&["log", "-1", "--format=%B", &branches(&project)[0]]).contains("\nCloses #7\n"));
    assert_eq!(status(&project)["inbox"]["failed"].as_array().map(Vec::len), Some(1));
    project.pipe_with_input(&["run", "--tasks", "-", "--skip-done"], b"[]").exits(0);
}

#[test]
fn a_schedule_makes_branches_tells_a_person_and_gives_up_on_what_keeps_failing() {
    let schedule = json!({"do": "run", "every": 0.001, "tasks_from": "sh list.sh", "branch": true});
    let agent = format!("{}; echo false > list.sh", fails_on_9());
    let project = project(&agent, json!({"schedules": [schedule], "notify": "echo $PIPE_TURN >> $PROBE/turns"}));
    project.write("list.sh", format!("echo '{}'\n", issues())).commit("List the issues");
    let runs = project.pipe(&["tick", "--json"]).exits(1).lines();
    assert_eq!(
        (project.noted("turns").join(" "), &runs[0]["discarded"]),
        ("ready ready failed".into(), &json!(["list.sh"]))
    );
    for code in [1, 1, 0] {
        project.pipe(&["tick"]).exits(code);
    }
    assert_eq!((project.noted("calls").concat(), branches(&project).len()), ("78999".into(), 2));
    assert!(
        project.write("list.sh", "echo logged out >&2; exit 4").pipe(&["tick"]).exits(3).err.contains("logged out")
    );
}

#[test]
fn a_test_patch_has_the_last_word_and_the_agent_sees_no_answer() {
    let project = project("", json!({}));
    project.write("tests/test_add.sh", project.read("tests/test_add.sh") + "test \"$(sh add.sh 1 1)\" = 2\n");
    let (test_patch, base) = (project.git(&["diff"]), project.git(&["rev-parse", "HEAD"]));
    project.git(&["checkout", "."]);
    let row = json!({"instance_id": "a-1", "problem_statement": "add is wrong", "base_commit": base.trim(), "patch": "the-fix"});
    let with = |test_patch: &str| {
        let mut row = row.clone();
        row["test_patch"] = test_patch.into();
        project.tasks([row]);
    };
    with(&test_patch);
    for (agent, code) in [("echo 'echo 5' > add.sh", 1), (FIX, 0)] {
        let keys = json!({"stages": {"answer": {"attempts": 1, "prompt": "{{ task }}"}}});
        let run = project
            .harness(&format!("cat; {agent}"), keys)
            .pipe(&["run", "--tasks", "tasks.jsonl", "--json"])
            .exits(code)
            .one();
        assert!(
            run["task"] == "a-1" && !["the-fix", "1 1"].iter().any(|it| run["output"].to_string().contains(it)),
            "{run}"
        );
    }
    with(&test_patch.replace("sum-is-wrong", "other"));
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(3).one();
    assert!(run["attempts"] == 0 && run["reason"].to_string().contains("does not apply"), "{run}");
}
