//! The checks can fail: each test does by hand a harm that a kill must never do, and expects it to be noticed.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::rig::Project;
use crate::scenes::{self, Scene};
use crate::state::{Outcome, Wreck};
use crate::tracer;

fn after_a_late_kill(harm: impl Fn(&Project)) {
    let scene = scenes::RUN.rehearse();
    scene.reset();
    tracer::run(&scene.project, scene.command, scene.moments * 2 / 3, tracer::kill);
    let wreck = Wreck::of(&scene.project, None);
    harm(&scene.project);
    scene.must_recover(&["resume"], &[wreck]);
}

fn alter_record(project: &Project, sql: &str) {
    rusqlite::Connection::open(project.dir.join(".pipe/record.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
#[should_panic = "steps were lost"]
fn a_lost_step_is_noticed() {
    after_a_late_kill(|project| alter_record(project, "DELETE FROM steps WHERE key = 'question.1'"));
}

#[test]
#[should_panic = "was repeated"]
fn a_repeated_step_is_noticed() {
    after_a_late_kill(|project| {
        let calls = project.noted("steps");
        fs::write(
            project.probe.join("steps"),
            format!("{}\n{}\n", calls.join("\n"), calls.iter().find(|call| call.contains("question.")).unwrap()),
        )
        .unwrap();
    });
}

#[test]
#[should_panic = "WHERE run NOT IN"]
fn a_row_that_refers_to_nothing_is_noticed() {
    after_a_late_kill(|project| alter_record(project, "DELETE FROM runs"));
}

#[test]
#[should_panic = "missing:"]
fn a_half_applied_patch_is_noticed() {
    let scene = scenes::APPLY.rehearse();
    let has_begun = |scene: &Scene| Outcome::of(&scene.project) != scene.before;
    assert!((scene.first_moment_when(has_begun)..scene.moments).any(|moment| scene.kill_and_tell(moment, has_begun)));
    fs::remove_dir_all(scene.project.dir.join(".pipe/apply")).unwrap();
    scene.must_recover(&["resume"], &[]);
}

#[test]
#[should_panic = "a process has outlived pipe"]
fn a_process_that_is_left_is_noticed() {
    let project = Project::new();
    // Without its supervisor, the agent stays for as long as the project does.
    let agent = "kill -9 $PPID; while test -d $PROBE; do sleep 0.05; done";
    project.harness(agent, json!({"workspace": {"sandbox": "off"}}));
    tracer::run_within(Duration::from_millis(200), &project, &["run", "x"], 0, drop);
}
