//! `pipe status`.

mod rig;

use serde_json::{Value, json};

use rig::{FIX, Project, id};

fn status(project: &Project) -> Value {
    project.pipe(&["status", "--json"]).exits(0).one()
}

fn kinds(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(|item| item["kind"].as_str()).collect()
}

/// Its agent passes G2 whatever it is asked.
fn agreeable(mut keys: Value) -> Project {
    let project = Project::empty();
    keys["workspace"] = json!({"from": "none"});
    keys["blocks"]["gates"] = json!({"g2": [{"name": "polite", "matches": "ok"}]});
    project.harness("echo ok", keys);
    project
}

fn batch(project: &Project, signal: &str, runs: usize, code: i32) -> Vec<Value> {
    let rows: String =
        (0..runs).map(|number| format!("{}\n", json!({"signal": format!("{signal} {number}")}))).collect();
    project.write("batch.jsonl", rows).pipe(&["run", "--tasks", "batch.jsonl", "--json"]).exits(code).lines()
}

#[test]
fn an_empty_record_reads_well_and_is_left_unmade() {
    let project = Project::new();
    project.harness(FIX, json!({"schedules": [{"do": "phoenix", "cron": "0 3 1 * *", "zone": "Europe/Berlin"}]}));
    insta::assert_snapshot!(project.pipe(&["status"]).exits(0).out, @r"
    Waiting for you
      nothing

    Composition
      blocks: gates
      as you wrote it; `pipe evolve` searches for a better one

    Runs
      none yet; start with `pipe run SIGNAL`

    Schedules
      phoenix, cron 0 3 1 * * Europe/Berlin: due now

    Maturity
      early: you do the stages
        because nothing has run yet
        middle takes 5 more verified runs
    ");
    let status = status(&project);
    assert_eq!((&status["type"], &status["tta"]["median_s"]), (&json!("status"), &Value::Null));
    assert!(!project.dir.join(".pipe").exists());
}

#[test]
fn a_person_who_approves_everything_is_advised_out_and_a_gate_that_never_fails_is_named() {
    let project = agreeable(json!({"blocks": {"human": true}}));
    let runs = batch(&project, "say ok", 20, 4);
    assert_eq!(status(&project)["waiting"][0]["next"][1], format!("approve {}", id(&runs[0])));
    for (place, run) in runs.iter().enumerate() {
        assert!(place != 19 || kinds(&status(&project)["advice"]).is_empty());
        project.pipe(&["approve", id(run)]).exits(0);
    }
    let status = status(&project);
    assert_eq!((kinds(&status["advice"]), kinds(&status["yardstick"])), (vec!["move_out"], vec!["never_fails"]));
    assert_eq!((&status["maturity"]["level"], &status["waiting"]), (&json!("middle"), &json!([])));
}

#[test]
fn a_gate_that_failed_on_the_starting_files_is_known_to_work() {
    let project = Project::new();
    project.harness(FIX, json!({}));
    batch(&project, "add is wrong", 20, 0);
    assert_eq!(status(&project)["yardstick"], json!([]));
}

#[test]
fn gates_that_pass_what_people_reject_are_reported_with_the_reason_as_text() {
    let project = agreeable(json!({"blocks": {"human": true}, "stages": {"answer": {"attempts": 1}}}));
    for run in batch(&project, "say ok", 3, 4) {
        project.pipe(&["reject", id(&run), "--reason", "too \u{1b}[2Jcurt"]).exits(1);
    }
    let (status, text) = (status(&project), project.pipe(&["status"]).out);
    assert_eq!(
        (kinds(&status["yardstick"]), kinds(&status["waiting"])),
        (vec!["passes_what_people_reject"], vec!["proposal"])
    );
    assert!(text.contains("rejected 3 of 3") && text.contains("curt") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn signals_unlike_any_task_are_reported() {
    let project = agreeable(json!({"evolve": {"tasks": "tasks.jsonl"}}));
    assert_eq!(kinds(&status(&project)["yardstick"]), ["unreadable_tasks"]);
    project.tasks([json!({"signal": "Fix the date parser"})]);
    batch(&project, "the parser drops dates", 3, 0);
    assert_eq!(status(&project)["yardstick"], json!([]));
    batch(&project, "translate the manual", 3, 0);
    assert_eq!(kinds(&status(&project)["yardstick"]), ["unlike_any_task"]);
}

#[test]
fn the_levels_follow_the_record_and_decay_calls_a_person_back() {
    let evolve = json!({"trials": 2, "confirm": 0, "promote": "auto", "settings": {"vars.style": ["a", "b"]}});
    let artifacts = json!({"note": {"paths": ["note.txt"], "check": "test -s note.txt"}});
    let project = Project::new();
    project.write("SEED.md", "note.txt is not empty.\n").write("note.txt", "x\n");
    let keys = json!({
        "vars": {"style": "a"}, "evolve": evolve, "schedules": [{"do": "evolve", "every": "7d"}],
        "blocks": {"seed": true, "phoenix": {"artifacts": artifacts}},
    });
    project.harness(&format!("{FIX}; echo x > note.txt"), keys);
    let level = || status(&project)["maturity"]["level"].clone();
    let runs = batch(&project, "add is wrong", 20, 0);
    assert_eq!(level(), "middle");
    project.pipe(&["tick"]).exits(0);
    assert_eq!(level(), "late");
    project.pipe(&["phoenix", "--rebuilds", "1"]).exits(0);
    assert_eq!(level(), "mature");
    project.pipe(&["understand", id(&runs[0]), "--explain", "It adds now."]).exits(0);
    assert_eq!((level(), kinds(&status(&project)["advice"])), (json!("late"), vec!["move_in"]));
}

#[test]
fn trends_come_from_the_latest_runs_alone() {
    let project = agreeable(json!({}));
    project.run(&[], 0);
    // Copies of that run, whose answers took ever longer. Those outside the window could not even be read.
    let copies = "WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 1200)
        INSERT INTO runs (id, kind, owner, status, started_ms, terms, report)
        SELECT printf('%012x', n), kind, owner, status, started_ms + n, iif(n > 200, terms, '{}'),
               json_set(report, '$.id', printf('%012x', n), '$.tta_s', n * n * n / 1e6) FROM runs, copy";
    let record = rusqlite::Connection::open(project.dir.join(".pipe/record.db")).expect("the record");
    assert_eq!(record.execute(copies, []), Ok(1200));
    let status = status(&project);
    assert_eq!((&status["runs"]["count"], &status["tta"]["trend"]), (&json!(200), &json!("rising")));
    assert_eq!((&status["ttq"]["trend"], &status["ttu"]["trend"]), (&json!("steady"), &json!("unknown")));
}
