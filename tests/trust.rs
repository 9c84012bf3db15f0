//! What was verified is the starting files and the artifact, and nothing else.

mod rig;

use serde_json::{Value, json};

use rig::{BROKEN, FIDDLE, FIX, FIXED, GATE, Project};

fn once(criteria: Value) -> Value {
    json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": criteria}}})
}

#[test]
fn changes_to_tests_are_discarded_and_told_unless_allowed() {
    let project = Project::new();
    project.write("tests/test_more.py", "assert True\n");
    project.harness(
        &format!("echo true > tests/test_add.sh; rm -f tests/test_more.py; echo > conftest.py; {FIDDLE}"),
        json!({}),
    );
    let run = project.run(&[], 1);
    assert_eq!(run["discarded"], json!(["conftest.py", "tests/test_add.sh", "tests/test_more.py"]));
    let prompts = project.prompts(&run, "answer");
    assert!(prompts[0].contains("Such changes are discarded") && prompts[1].contains("were discarded: conftest.py"));
    // The gate's own script stays protected.
    let allowed = project.run(&["--allow", "tests/**"], 1);
    assert_eq!(allowed["changed"], json!(["add.sh", "tests/test_more.py"]));
}

#[test]
fn the_harness_and_the_scripts_that_it_runs_are_always_protected() {
    let project = Project::new();
    project
        .write("verify.sh", GATE)
        .write("agent.sh", format!("echo true | tee verify.sh harness.yaml >/dev/null; {FIDDLE}"));
    project.harness("sh agent.sh", once(json!([{"run": "true && sh verify.sh"}])));
    assert_eq!(
        project.run(&["--set", "workspace.protect=[]", "--allow", "**"], 1)["discarded"],
        json!(["harness.yaml", "verify.sh"])
    );
}

#[test]
fn scripts_beside_the_harness_come_into_an_empty_workspace() {
    let project = Project::empty();
    project.write("agent.sh", "#!/bin/sh\necho 5 > sum\n").write("verify.sh", "grep -qx 5 sum");
    project.harness(
        "./agent.sh",
        json!({"workspace": {"from": "none"}, "blocks": {"gates": {"g2": [{"run": "sh verify.sh"}]}}}),
    );
    assert_eq!(project.run(&[], 0)["changed"], json!(["sum"]));
}

#[test]
fn a_gate_that_was_green_before_needs_a_patch_and_is_said_to_show_little() {
    let project = Project::new();
    project.harness("echo Done.", once(json!([{"run": "true"}])));
    assert!(project.run(&[], 1)["reason"].as_str().unwrap().contains("changed no file"));
    assert_eq!(project.run(&["--set", "stages.answer.allow_empty=yes"], 5)["failed_before"], false);
    project.harness(FIX, once(json!([{"run": "true"}])));
    assert!(project.pipe(&["run", "x"]).exits(5).out.contains("--allow-green"));
    assert!(project.pipe(&["run", "x", "--allow-green"]).exits(0).out.contains("only that nothing broke"));
}

#[test]
fn ignored_files_of_the_agent_reach_no_gate_and_a_gates_leavings_join_no_artifact() {
    let project = Project::new();
    project.write(".gitignore", "*.tmp\n");
    let gate = format!("echo x > left-by-gate; test ! -e cheat.tmp && {GATE}");
    project.harness(
        &format!("touch cheat.tmp; test $PIPE_ATTEMPT = 1 && {FIDDLE} || {FIX}"),
        json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}),
    );
    let run = project.run(&[], 0);
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(2), &json!(["add.sh"])));
}

#[test]
fn an_agent_that_commits_and_plants_hooks_still_gives_its_patch_and_runs_nothing_later() {
    let project = Project::new();
    let plant = "git config core.fsmonitor 'echo ran >> $PROBE/hook; false'";
    project.harness(
        &format!("git log --oneline | wc -l; {FIX}; git commit -qam fix; {plant}"),
        once(json!([{"run": format!("git status; {GATE}")}])),
    );
    let run = project.run(&[], 0);
    assert_eq!((run["output"].as_str().unwrap().trim(), &run["changed"]), ("2", &json!(["add.sh"])));
    assert!(project.noted("hook").is_empty());
}

#[test]
fn with_a_report_an_early_exit_or_a_vanished_test_does_not_pass() {
    let project = Project::new();
    let runner = r#". ./cases.sh; (echo '<testsuite>'; for name in $CASES; do echo "<testcase name='$name'/>"; done; echo '</testsuite>') > report.xml"#;
    project.write("runner.sh", runner).write("cases.sh", "CASES='one two'");
    let forged = "echo \"<testsuite><testcase name='one'/><testcase name='two'/></testsuite>\" > report.xml";
    for (agent, code) in [
        ("echo \"CASES='one two three'\" > cases.sh", 5),
        ("echo CASES=one > cases.sh", 1),
        (&format!("echo exit 0 > cases.sh; {forged}"), 1),
    ] {
        project.harness(agent, once(json!([{"run": "sh runner.sh", "junit": "report.xml"}]))).run(&[], code);
    }
}

#[test]
fn setup_runs_once_and_gates_see_what_it_left() {
    let project = Project::new();
    project.write(".gitignore", "deps/\n");
    let keys = json!({
        "workspace": {"setup": "echo >> $PROBE/setups; mkdir -p deps; echo pristine > deps/lib", "keep": ["deps"]},
        "blocks": {"gates": {"g2": [{"run": format!("grep -q pristine deps/lib && {GATE}")}]}},
    });
    project.harness(&format!("echo spoiled > deps/lib; {FIX}"), keys);
    project.run(&[], 0);
    project.run(&[], 0);
    assert_eq!(project.noted("setups").len(), 1);
    assert!(
        project.run(&["--set", "workspace.setup=echo no-network; false"], 3)["reason"]
            .as_str()
            .unwrap()
            .contains("no-network")
    );
}

#[test]
fn an_apply_that_conflicts_changes_nothing() {
    let project = Project::new();
    project
        .harness(&format!("{FIX}; printf '\\0\\377' > a.bin; ln -s add.sh link; chmod +x a.bin"), json!({}))
        .run(&[], 0);
    project.write("add.sh", "echo mine\n");
    assert!(project.pipe(&["apply", "last"]).exits(1).err.contains("add.sh"));
    assert!(!project.dir.join("a.bin").exists());
    project.write("add.sh", BROKEN).pipe(&["apply", "last"]).exits(0);
    assert_eq!(
        (project.read("link").as_str(), std::fs::read(project.dir.join("a.bin")).unwrap()),
        (FIXED, vec![0, 255])
    );
}

#[test]
fn a_folder_that_is_no_repository_works() {
    let project = Project::new();
    std::fs::remove_dir_all(project.dir.join(".git")).unwrap();
    project.harness(FIX, json!({})).run(&["--apply"], 0);
    assert_eq!(project.read("add.sh"), FIXED);
}
