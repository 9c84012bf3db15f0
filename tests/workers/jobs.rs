//! Each kind of job goes through workers, and gives what it gives here.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::fleet::{Fleet, MEET, NOTE, RUN_BATCH, batch, machines, visits};
use crate::rig::{FIDDLE, FIX, FIXED, GATE, Project, id, until};
use crate::servers::{S3, S3_SECRET};
use crate::studied::study;

#[test]
#[ignore = "needs servers"]
fn a_batch_is_judged_on_workers_as_it_is_here() {
    let agent = format!(
        "{MEET}; echo done; case $PIPE_TASK_ID$PIPE_ATTEMPT in \
         cheat*) echo true > tests/test_add.sh; {FIDDLE};; slow1) {FIDDLE};; *) {FIX};; esac"
    );
    let mut project = batch(&agent, json!({"stages": {"answer": {"attempts": 2}}}), &[]);
    project.write("later.txt", "added since\n").commit("Later");
    project.tasks([
        json!({"id": "good", "signal": "add", "check": "test -e later.txt"}),
        json!({"id": "old", "signal": "add", "base": "HEAD~1", "check": "test ! -e later.txt"}),
        json!({"id": "slow", "signal": "add", "files": {"hint.txt": "a hint"}, "check": "test -e hint.txt"}),
        json!({"id": "cheat", "signal": "add"}),
        json!({"id": "hidden", "signal": "add", "check": "sh last.sh", "hidden": {"last.sh": "exit 1"}}),
    ]);
    let fleet = Fleet::start(&mut project);
    let _workers = ["a", "b"].map(|name| fleet.worker(&project, name));
    let run = |flags: &[&str]| -> BTreeMap<String, Value> {
        let runs = project.pipe(&[&RUN_BATCH, flags].concat()).exits(1).lines();
        runs.into_iter().map(|run| (run["task"].as_str().unwrap().to_owned(), run)).collect()
    };
    let there = run(&[]);
    assert_eq!(machines(&project), ["a", "b"]);
    let statuses = Vec::from_iter(there.values().map(|run| run["status"].as_str().unwrap()));
    assert_eq!(statuses, ["rejected", "verified", "rejected", "verified", "verified"]);
    assert_eq!(there["cheat"]["discarded"], json!(["tests/test_add.sh"]));

    for (task, here) in run(&["--set", "workers=null"]) {
        for field in ["status", "reason", "attempts", "failed_before", "changed", "discarded", "output", "sandboxed"] {
            assert_eq!(there[&task][field], here[field], "{field} of {task}");
        }
        assert_eq!(project.prompts(&there[&task], "answer"), project.prompts(&here, "answer"));
    }
    project.pipe(&["apply", id(&there["slow"])]).exits(0);
    assert_eq!(project.read("add.sh"), FIXED);
}

#[test]
#[ignore = "needs servers"]
fn a_batch_learns_and_applies_here_what_its_workers_verify() {
    let page = "printf '# Sums in add\\n\\nUse a plus sign.\\n'";
    let agent = format!("if test $PIPE_STAGE = wiki; then {page}; else {FIX}; echo $PIPE_TASK_ID >> log; fi");
    let plan = json!({"harness": {"agent": {"kind": "command", "run": format!("{NOTE}; echo a-plan")}}});
    let blocks = json!({"wiki": true, "history": true, "composition": {"pipes": {"plan": plan}}});
    let mut project = batch(
        &agent,
        json!({"blocks": blocks, "workspace": {"setup": "echo $MACHINE >> $PROBE/setups"}}),
        &["first", "second"],
    );
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker(&project, "a");
    let runs = project.pipe(&["run", "--tasks", "tasks.jsonl", "--apply", "--allow-green", "--json"]).exits(0).lines();
    assert_eq!(BTreeSet::from_iter(project.noted("setups")), ["a".to_owned()].into());
    assert_eq!(project.read("log"), "first\nsecond\n");
    let told = Vec::from_iter(runs.iter().map(|run| project.prompts(run, "answer").remove(0)));
    assert!(told[0].contains("a-plan") && !told[0].contains("plus sign") && told[1].contains("plus sign"), "{told:?}");
    assert_eq!(project.show(&project.show(&runs[0])["pipes"][0])["output"], "a-plan\n");
    assert_eq!((visits(&project).len(), machines(&project)), (2 * 3, vec!["a".into()]));
}

#[test]
#[ignore = "needs servers"]
fn a_worker_tells_what_it_does_and_a_store_in_the_project_stays_out_of_it() {
    let mut project = batch(&format!("{FIX}; ls"), json!({}), &["one"]);
    let store = project.dir.join("shared").display().to_string();
    let fleet = Fleet::with_store(&mut project, &store);
    let worker = fleet.worker(&project, "a");
    let run = project.pipe(&RUN_BATCH).exits(0).one();
    assert_eq!(run["output"], "add.sh\nharness.yaml\ntests\n");
    assert!(!project.git(&["status", "--porcelain"]).contains("shared"));

    until("the worker's last line", || !worker.said("run").is_empty());
    let ready = json!({
        "type": "worker", "name": "a", "temporal": fleet.server.address, "namespace": "default", "queue": "pipe",
        "store": store, "jobs": 1,
    });
    let (taken, mut ended) = (worker.said("taken").remove(0), worker.said("run").remove(0));
    assert_eq!(worker.said("worker"), [ready]);
    assert_eq!(taken, json!({"type": "taken", "run": run["id"], "job": taken["job"].as_str().unwrap(), "task": "one"}));
    // Only the coordinator knows how long it was in the queue.
    ended["wait_s"] = run["wait_s"].clone();
    assert_eq!(ended, run);
}

#[test]
#[ignore = "needs servers"]
fn a_run_that_waits_for_a_person_goes_back_to_a_worker() {
    let mut project = batch(FIX, json!({"blocks": {"human": {"at": ["g2"]}}}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker(&project, "a");
    let run = project.pipe(&RUN_BATCH).exits(4).one();
    project.pipe(&["reject", id(&run), "--reason", "think-again"]).exits(4);
    assert_eq!(project.pipe(&["approve", id(&run), "--json"]).exits(0).one()["attempts"], 2);
    assert!(project.prompts(&run, "answer")[1].contains("think-again"));
    assert_eq!((visits(&project).len(), machines(&project)), (2, vec!["a".into()]));
}

#[test]
#[ignore = "needs servers"]
fn both_sides_of_an_ablations_pair_run_on_one_worker() {
    let script = format!("{NOTE}; {MEET}; cost=4; grep -q hint && cost=1");
    let mut project = study(&script, json!({"blocks": {"context": {"files": ["AGENTS.md"]}}}));
    project.write("AGENTS.md", "hint\n");
    let fleet = Fleet::start(&mut project);
    let _workers = ["a", "b"].map(|name| fleet.worker(&project, name));
    let found = project.pipe(&["ablate", "context", "--pairs", "8", "-j", "4", "--json"]).exits(0).one();
    assert_eq!((&found["verdict"], &found["pairs"]), (&json!("helps"), &json!(8)));
    let places = BTreeSet::from_iter(visits(&project).into_iter().map(|visit| (visit.task, visit.machine)));
    assert_eq!((visits(&project).len(), places.len()), (16, 8));
    assert_eq!(machines(&project), ["a", "b"]);
}

#[test]
#[ignore = "needs servers"]
fn a_rebuild_on_a_worker_finds_neither_the_project_nor_its_mirror() {
    let mut project = Project::new();
    let copy = format!("cp $PIPE_HARNESS_DIR/tuning.txt . || cp {}/tuning.txt .", project.dir.display());
    let artifacts = json!({
        "add": {"paths": ["add.sh"], "check": GATE},
        "tuning": {"paths": ["tuning.txt"], "check": "grep -qx 0.37 tuning.txt"},
    });
    project.write("add.sh", FIXED).write("SEED.md", "add.sh adds.\n").write("tuning.txt", "0.37\n");
    let blocks = json!({"seed": {"file": "SEED.md"}, "phoenix": {"artifacts": artifacts}});
    project.harness(&format!("{NOTE}; {copy}; {FIX}"), json!({"blocks": blocks})).commit("Whole");
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker(&project, "a");
    let found = project.pipe(&["phoenix", "--rebuilds", "3", "--json"]).exits(1).one();
    assert_eq!([0, 1].map(|row| found["artifacts"][row]["verdict"].clone()), ["durable", "lost"]);
    assert_eq!((visits(&project).len(), machines(&project)), (3, vec!["a".into()]));
}

#[test]
#[ignore = "needs servers"]
fn files_too_large_for_one_request_travel_both_ways_through_s3() {
    let agent = format!("{FIX}; cat large > larger; echo more >> larger; echo key=$AWS_SECRET_ACCESS_KEY");
    let (mut project, large) = (batch(&agent, json!({}), &["one"]), "0123456789abcde\n".repeat(600_000));
    project.write("large", &large);
    let _s3 = S3::start(&mut project);
    let fleet = Fleet::with_store(&mut project, "s3://runs/of/pipe");
    let _worker = fleet.worker(&project, "a");
    let run = project.pipe(&RUN_BATCH).exits(0).one();
    assert_eq!((&run["output"], machines(&project)), (&json!("key=\n"), vec!["a".into()]));
    project.pipe(&["apply", id(&run)]).exits(0);
    assert!(project.read("larger") == format!("{large}more\n"));

    let err = project.set("AWS_SECRET_ACCESS_KEY", format!("not-{S3_SECRET}")).pipe(&RUN_BATCH).exits(3).err;
    assert!(err.contains("cannot use the store s3://runs/of/pipe") && err.contains("403"), "{err}");
}
