//! Runs on other machines. With the feature `temporal` they need real servers, which `.ci/workers.sh` installs.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

#[path = "../rig/mod.rs"]
mod rig;
#[path = "../studied/mod.rs"]
mod studied;

#[cfg(feature = "temporal")]
mod faults;
#[cfg(feature = "temporal")]
mod fleet;
#[cfg(feature = "temporal")]
mod jobs;
#[cfg(feature = "temporal")]
mod servers;
#[cfg(feature = "temporal")]
mod trust;

use serde_json::{Value, json};

use rig::{FIX, Project};
use studied::{CHEAP_WHEN_FAST, study};

/// No test that uses it gets as far as a connection.
fn unused() -> Value {
    json!({"workers": {"temporal": "127.0.0.1:1", "namespace": "team", "queue": "fast", "store": "../store"}})
}

#[test]
fn every_build_checks_the_key_and_keeps_a_single_run_here() {
    let project = Project::new();
    project.harness(FIX, unused()).tasks([json!({"signal": "add is wrong"})]);
    assert_eq!(project.pipe(&["check", "--json"]).exits(0).one()["harness"]["workers"], unused()["workers"]);
    for (setting, said) in [("temporal=localhost", "HOST:PORT"), ("store=gs://runs", "s3://"), ("qeue=x", "`queue`")] {
        let err = project.pipe(&["check", "--set", &format!("workers.{setting}")]).exits(2).err;
        assert!(err.contains(said), "{err}");
    }
    project.run(&[], 0);
    project.pipe(&["run", "--tasks", "tasks.jsonl", "--set", "workers=null"]).exits(0);
}

#[test]
fn the_key_is_no_part_of_what_a_study_measured() {
    let project = study(CHEAP_WHEN_FAST, json!({}));
    project.pipe(&["evolve", "--rng-seed", "1"]).exits(0);
    let mut harness: Value = serde_json::from_str(&project.read("harness.yaml")).unwrap();
    rig::merge(&mut harness, unused());
    project.write("harness.yaml", harness.to_string());
    assert_eq!(project.pipe(&["evolve", "--dry-run", "--json"]).exits(0).one()["earlier_trials"], 12);
    project.pipe(&["promote", "last"]).exits(0);
}

#[test]
#[cfg(not(feature = "temporal"))]
fn a_build_without_workers_says_how_to_get_them_and_starts_no_job() {
    let project = study(CHEAP_WHEN_FAST, unused());
    for command in [&["worker"][..], &["run", "--tasks", "tasks.jsonl"], &["evolve"]] {
        let err = project.pipe(command).exits(2).err;
        assert!(err.contains("--features temporal"), "{err}");
    }
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).out, "");
    assert!(studied::calls(&project).is_empty());
}
