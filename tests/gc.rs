//! `pipe gc`: what it frees, and all that must outlast it.

mod rig;
mod studied;

use std::path::Path;

use serde_json::{Value, json};

use rig::{BROKEN, FIDDLE, FIX, FIXED, GATE, Project, id, until};
use studied::{CHEAP_WHEN_FAST, study};

const MEBIBYTE: u64 = 1 << 20;

#[track_caller]
fn gc(project: &Project, flags: &[&str]) -> Value {
    project.pipe(&[&["gc", "--json"], flags].concat()).exits(0).one()
}

#[track_caller]
fn gc_all(project: &Project) -> Value {
    gc(project, &["--older-than", "0"])
}

fn size(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// Its first attempt leaves a large file, and its gate prints much.
fn bulky() -> Project {
    let project = Project::new();
    let agent = format!("if test $PIPE_ATTEMPT = 1; then seq 200000 > junk; else rm junk; {FIX}; fi");
    let gate = format!("seq $PIPE_ATTEMPT 180000; {GATE}");
    project.harness(&agent, json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}));
    project
}

#[test]
fn by_default_it_frees_idle_workspaces_and_leaves_recent_runs_whole() {
    let project = bulky();
    let run = project.run(&[], 0);
    let before = project.pipe(&["show", "last", "--full"]).out;
    let freed = gc(&project, &[]);
    assert!(freed["workspace_bytes"].as_u64().unwrap() > 0 && freed["trimmed_runs"] == 0);
    assert_eq!(gc(&project, &[])["freed_bytes"], 0);
    assert_eq!(project.pipe(&["show", "last", "--full"]).out, before);
    assert_eq!(project.pipe(&["trace", "replay", id(&run), "--from", "1", "--json"]).exits(0).one()["verified"], 1);
}

#[test]
fn an_old_run_loses_its_bulk_and_keeps_its_result() {
    let project = bulky();
    let run = project.run(&[], 0);
    let (full, patch) = (size(&project.dir.join(".pipe")), project.pipe(&["diff", "last"]).out);
    let mut planned = gc(&project, &["--older-than", "0s", "--dry-run"]);
    assert_eq!((size(&project.dir.join(".pipe")), &project.show(&run)["trimmed"]), (full, &json!(false)));
    planned["dry_run"] = json!(false);
    assert_eq!(gc_all(&project), planned);
    assert!(planned["record_bytes"].as_u64().unwrap() > 4 * MEBIBYTE && planned["trimmed_runs"] == 1);
    assert!(size(&project.dir.join(".pipe")) < MEBIBYTE);
    assert_eq!(gc_all(&project)["freed_bytes"], 0);

    assert_eq!(project.pipe(&["runs", "--json"]).one(), run);
    let shown = project.show(&run);
    assert_eq!((&shown["trimmed"], &shown["calls"][0]["gates"][0]["passed"]), (&json!(true), &json!(false)));
    assert!(project.pipe(&["show", "last", "--full"]).exits(0).out.contains("sum-is-wrong"));
    project.pipe(&["report", "--html", "report.html"]).exits(0);
    for refused in [
        &["trace", "inspect", "last"][..],
        &["trace", "replay", "last", "--from", "1"],
        &["understand", "last", "--explain", "x"],
    ] {
        assert!(project.pipe(refused).exits(2).err.contains("`pipe gc` trimmed run"), "{refused:?}");
    }
    assert!(project.pipe(&["trace", "export", "--format", "chat"]).exits(0).err.contains("left out 1 run"));
    assert_eq!(project.pipe(&["diff", "last"]).out, patch);
    project.pipe(&["apply", "last"]).exits(0);
    assert_eq!(project.read("add.sh"), FIXED);
}

#[test]
fn starting_files_go_unless_a_study_could_take_the_run_as_a_task() {
    let project = Project::new();
    project.harness(FIX, json!({"vars": {"x": 0}, "evolve": {"settings": {"vars.x": [0, 1]}, "holdout": 0}}));
    let filler = |mark: u8| vec![mark; 2 * MEBIBYTE as usize];
    for (signal, mark) in [("one", b'a'), ("one", b'b'), ("two", b'c')] {
        project.write("data.bin", filler(mark)).pipe(&["run", signal]).exits(0);
    }
    assert_eq!(gc_all(&project)["record_bytes"].as_u64().unwrap() / MEBIBYTE, 2);
    project.write("data.bin", "").pipe(&["evolve", "--trials", "4", "--confirm", "0"]).exits(0);
    // The index of the project's files must not vouch for a content that has gone.
    project.write("data.bin", filler(b'a')).run(&[], 0);
}

#[test]
fn a_run_that_waits_and_an_unfinished_batch_go_on_after_it() {
    let project = Project::new();
    let agent =
        format!("echo $PIPE_TASK_ID >> $PROBE/calls; test $PIPE_TASK_ID = b -a ! -e $PROBE/go && sleep 300; {FIX}");
    project.harness(FIDDLE, json!({"blocks": {"gates": false, "human": true}}));
    let waiting = project.run(&[], 4);
    project.harness(&agent, json!({})).tasks(["a", "b", "c"].map(|id| json!({"id": id, "signal": id})));
    let batch = project.start(&["run", "--tasks", "tasks.jsonl"]);
    until("the second task", || project.noted("calls").len() == 2);
    let busy = project.pipe(&["gc", "--older-than", "0", "--json"]).exits(0);
    assert!(busy.err.contains("another pipe is at work") && busy.one()["trimmed_runs"].is_null());
    batch.kill();

    std::fs::write(project.probe.join("go"), "").unwrap();
    std::fs::remove_dir_all(project.dir.join("tests")).unwrap();
    assert_eq!(gc_all(&project)["trimmed_runs"], 0);
    project.pipe(&["resume"]).exits(0);
    assert_eq!(project.noted("calls"), ["a", "b", "b", "c"]);
    project.pipe(&["approve", id(&waiting)]).exits(0);
    assert_eq!((gc_all(&project)["trimmed_runs"].as_u64(), project.read("add.sh")), (Some(4), BROKEN.to_owned()));
}

#[test]
fn a_promoted_study_stays_whole_and_a_trimmed_one_can_still_be_promoted_and_learned_from() {
    let project = study(CHEAP_WHEN_FAST, json!({}));
    project.pipe(&["evolve", "--promote"]).exits(0);
    assert_eq!(gc_all(&project)["trimmed_runs"], 0);
    project.pipe(&["rollback"]).exits(0);
    assert!(gc_all(&project)["trimmed_runs"].as_u64().unwrap() >= 12 + 2 * 8);
    assert_eq!(project.pipe(&["evolve", "--dry-run", "--json"]).exits(0).one()["earlier_trials"], 12);
    project.pipe(&["promote", "last"]).exits(0);
    project.pipe(&["status"]).exits(0);
}

#[test]
fn a_damaged_lock_file_stops_it_and_a_folder_with_no_record_gets_none() {
    let project = Project::empty();
    assert_eq!(gc_all(&project)["freed_bytes"], 0);
    assert!(!project.dir.join(".pipe").exists());
    assert!(project.pipe(&["gc", "--older-than", "soon"]).exits(2).err.contains("no length of time"));
    assert!(project.write("harness.lock", "[").pipe(&["gc"]).exits(2).err.contains("harness.lock"));
}
