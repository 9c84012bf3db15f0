//! `apply`, and `--branch`.

use serde_json::json;

use crate::rig::{BROKEN, FIX, FIXED, id};
use crate::{branches, project, status};

const VIA_HELPER: &str = "echo '. ./helper.sh; plus $1 $2' > add.sh";
const HELPER: &str = "plus() { echo $(($1 + $2)); }\n";

#[test]
fn a_branch_is_one_commit_of_the_artifact_alone_and_the_checkout_stays() {
    let agent = format!(
        "{FIX}; rm old.txt; ln -s add.sh link; echo x > 'a b.sh'; chmod +x 'a b.sh'; printf 'Fixes #1\\nSigned-off-by: X'"
    );
    let project = project(&agent, json!({}));
    project.write("old.txt", "x").commit("Add a file");
    project.write("staged.txt", "x").git(&["add", "staged.txt"]);
    let before = [["status", "--porcelain"], ["rev-parse", "HEAD"]].map(|args| project.git(&args));
    let run = project.run(&["--branch"], 0);
    let branch = run["branch"].as_str().unwrap();
    let changes = project.git(&["diff", "--summary", "--no-renames", "HEAD", branch]);
    assert_eq!(changes, " create mode 100755 a b.sh\n create mode 120000 link\n delete mode 100644 old.txt\n");
    assert_eq!(project.git(&["show", &format!("{branch}:add.sh")]), FIXED);
    assert_eq!(project.git(&["log", "-1", "--format=%(trailers)", branch]).trim(), format!("Pipe-Run: {}", id(&run)));
    let message = project.git(&["log", "-1", "--format=%B", branch]);
    assert!(message.contains("`tests`") && !message.contains("Fixes #1"), "{message}");
    assert_eq!([["status", "--porcelain"], ["rev-parse", "HEAD"]].map(|args| project.git(&args)), before);
    assert_eq!((&status(&project)["ready"], &status(&project)["inbox"]["branches"][0]["id"]), (&json!([]), &run["id"]));
}

#[test]
fn a_retry_makes_no_second_branch_and_another_persons_is_left_alone() {
    let project = project(FIX, json!({}));
    let run = project.run(&[], 0);
    project.git(&["branch", "mine"]);
    assert!(project.pipe(&["apply", "last", "--branch", "mine"]).exits(1).err.contains("exists"));
    project.pipe(&["apply", "last", "--branch=-x"]).exits(2);
    // As after a kill between the branch and its note in the record.
    let (record, copy) = (project.dir.join(".pipe"), project.top.join("record"));
    assert!(project.command("cp").arg("-a").args([&record, &copy]).status().unwrap().success());
    project.pipe(&["apply", id(&run), "--branch"]).exits(0);
    std::fs::remove_dir_all(&record).unwrap();
    std::fs::rename(copy, record).unwrap();
    let named =
        [(); 2].map(|()| project.pipe(&["apply", "last", "--branch", "--json"]).exits(0).one()["branch"].take());
    assert_eq!((json!(branches(&project)), &named[1]), (json!([named[0]]), &named[0]));
}

#[test]
fn what_would_stop_a_delivery_is_said_before_the_agent_is_paid() {
    let project = project(&format!("echo x >> $PROBE/calls; {FIX}"), json!({}));
    assert!(project.pipe(&["run", "x", "--pr"]).exits(2).err.contains("git remote add"));
    project.git(&["config", "user.useConfigOnly", "true"]);
    project.git(&["config", "--unset", "user.email"]);
    assert!(project.pipe(&["run", "x", "--branch"]).exits(2).err.contains("user.email"));
    assert!(project.noted("calls").is_empty());
}

#[test]
fn a_branch_that_lacks_an_uncommitted_file_is_not_made() {
    let project = project(VIA_HELPER, json!({}));
    let run = project.write("helper.sh", HELPER).run(&["--branch"], 1);
    assert!(run["undelivered"].to_string().contains("uncommitted") && branches(&project).is_empty(), "{run}");
    assert_eq!(status(&project)["ready"], json!([run["id"]]));
}

#[test]
fn apply_runs_the_gates_again_only_where_the_files_have_moved_on() {
    let gate = json!({"blocks": {"gates": {"g2": [{"run": "echo x >> $PROBE/gates; sh tests/test_add.sh"}]}}});
    let project = project(VIA_HELPER, gate);
    project.write("helper.sh", HELPER).run(&[], 0);
    let gates = project.noted("gates").len();
    assert!(project.write("helper.sh", "").pipe(&["apply", "last"]).exits(1).err.contains("pipe reply"));
    assert_eq!((project.read("add.sh"), project.noted("gates").len()), (BROKEN.into(), gates + 1));
    project.write("helper.sh", HELPER).pipe(&["apply", "last"]).exits(0);
    assert_eq!((project.noted("gates").len(), &status(&project)["ready"]), (gates + 1, &json!([])));
}

#[test]
fn entries_that_two_runs_add_to_a_changelog_both_stand_once() {
    let project = project(&format!("{FIX}; sed -i \"1a - $PIPE_TASK_ID\" CHANGELOG.md"), json!({}));
    project.write("CHANGELOG.md", "# Changes\n- old\n").tasks(["a", "b"].map(|id| json!({"id": id, "signal": id})));
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(0);
    for task in ["a", "b", "b", "a"] {
        project.pipe(&["apply", task]).exits(0);
    }
    assert_eq!(project.read("CHANGELOG.md"), "# Changes\n- a\n- b\n- old\n");
}
