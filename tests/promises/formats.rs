//! Each released format has a folder here: a project as that version left it, and what that version read from it.
//! They are never made again. A later version must read the same, and finish what was unfinished.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::dashboard::Served;
use crate::rig::{FIXED, Project, id};

/// Names the folder to make, for a new format.
const KEEP: &str = "KEEP_FIXTURE_AS";
const READINGS: &str = "readings.jsonl";

fn database(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.dir.join(".pipe/record.db")).unwrap()
}

fn column(project: &Project, sql: &str) -> Vec<String> {
    database(project).prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

pub fn unfinished_job(project: &Project) -> String {
    column(project, "SELECT id FROM jobs WHERE state = 'running'").remove(0)
}

/// The calls that together read all that is stored. None depends on today's date.
fn readers(project: &Project) -> Vec<Vec<String>> {
    let plain = ["runs --limit 999", "memory list --all", "failures", "proposals list --all", "phoenix report"];
    let mut calls = plain.map(String::from).to_vec();
    let each = [
        ("SELECT id FROM runs WHERE kind IN ('real', 'child', 'study')", &["show", "diff"][..]),
        ("SELECT min(id) FROM runs WHERE kind IN ('trial', 'rebuild', 'replay') GROUP BY kind", &["show", "diff"]),
        ("SELECT id FROM jobs WHERE kind IN ('study', 'ablation', 'retest') AND state = 'finished'", &["resume"]),
        ("SELECT DISTINCT key FROM entries WHERE topic = 'explanation'", &["understand --list"]),
        ("SELECT key FROM entries WHERE topic = 'import'", &["trace export"]),
        ("SELECT block || '/' || key FROM memory_heads WHERE block != 'history'", &["memory show"]),
    ];
    for (sql, commands) in each {
        let names = column(project, sql);
        assert!(!names.is_empty(), "{sql}");
        calls.extend(names.iter().flat_map(|name| commands.iter().map(move |command| format!("{command} {name}"))));
    }
    calls.iter().map(|call| call.split(' ').chain(["--json"]).map(String::from).collect()).collect()
}

fn read(project: &Project, words: &[String]) -> Value {
    project.pipe(&Vec::from_iter(words.iter().map(String::as_str))).exits(0).lines().into()
}

pub fn keep_as_fixture_if_asked(project: &Project) {
    let Some(folder) = std::env::var_os(KEEP).map(std::path::PathBuf::from) else { return };
    let reading = |call: Vec<String>| format!("{}\n", json!({"call": call, "lines": read(project, &call)}));
    let readings: String = readers(project).into_iter().map(reading).collect();
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join(READINGS), readings).unwrap();
    database(project).execute_batch("VACUUM").unwrap();
    assert!(Command::new("cp").arg("-R").arg(&project.dir).arg(folder.join("project")).status().unwrap().success());
}

/// Fields may have been added since.
fn first_difference(path: &str, then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| match now.get(key) {
            Some(now) => first_difference(&format!("{path}.{key}"), then, now),
            None => Some(format!("{path}.{key} is gone")),
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let mut pairs = then.iter().zip(now).enumerate();
            pairs.find_map(|(index, (then, now))| first_difference(&format!("{path}[{index}]"), then, now))
        }
        // Another machine's arithmetic may round a statistic otherwise.
        (Value::Number(a), Value::Number(b)) if (a.as_f64()? - b.as_f64()?).abs() < 1e-9 => None,
        _ => (then != now).then(|| format!("{path} was {then}, and is {now}")),
    }
}

fn fixture(format: u32) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/promises/format-{format}"))
}

/// A copy, which also shows that a project can move.
fn open(format: u32) -> Project {
    let project = Project::empty();
    let copied = Command::new("cp").arg("-R").arg(fixture(format).join("project/.")).arg(&project.dir).status();
    assert!(copied.unwrap().success() && project.dir.join(".pipe/record.db").exists(), "format {format}");
    project
}

/// Every format that this version can write or migrate, so that a new one fails until it has a fixture.
fn formats() -> std::ops::RangeInclusive<u32> {
    let project = Project::empty();
    project.harness("true", json!({})).pipe(&["run", "x", "--without", "gates"]);
    let latest = database(&project).pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    assert!(latest >= 1);
    1..=latest
}

#[test]
fn all_that_was_stored_reads_as_it_did() {
    for format in formats() {
        let project = open(format);
        for line in std::fs::read_to_string(fixture(format).join(READINGS)).unwrap().lines() {
            let reading: Value = serde_json::from_str(line).unwrap();
            let call: Vec<String> = serde_json::from_value(reading["call"].clone()).unwrap();
            assert_eq!(first_difference("", &reading["lines"], &read(&project, &call)), None, "{call:?}");
        }
        for run in column(&project, "SELECT id FROM runs") {
            if project.show(&json!({"id": run}))["trimmed"] == false {
                project.pipe(&["trace", "export", &run]).exits(0);
            }
        }
        for call in [&["status"][..], &["report", "--html", "report.html"], &["evolve", "--dry-run"]] {
            project.pipe(call).exits(0);
        }
        let prompt = project.pipe(&["run", "add is wrong", "--dry-run"]).exits(0).out;
        for recalled in ["Mind the sign.", "sum-is-wrong", "Mended the sign.", "tuning (tuning.txt) is lost"] {
            assert!(prompt.contains(recalled), "{recalled} is not in {prompt}");
        }
    }
}

#[test]
fn stored_runs_are_found_and_shown_by_the_dashboard() {
    for format in formats() {
        let project = open(format);
        // With no schedule and no promotion to watch, the server starts nothing.
        project.harness("true", json!({})).write("harness.lock", "");
        let served = Served::start(&project);
        assert!(served.page("/runs?q=hope").contains("still no hope"));
        assert!(served.page("/studies").contains("proven") && served.page("/").contains("wait for me"));
        for run in column(&project, "SELECT id FROM runs WHERE kind != 'trial'") {
            assert!(served.page(&format!("/runs/{run}")).contains(&run));
        }
    }
}

#[test]
fn what_was_unfinished_goes_on_to_its_end() {
    for format in formats() {
        let project = open(format);
        let waiting = project.pipe(&["runs", "--json", "--limit", "1"]).exits(0).one();
        let resumed = project.pipe(&["resume", "--json"]).exits(0).lines();
        let ended = |kind: &'static str| resumed.iter().filter(move |line| line["type"] == kind);
        assert_eq!(Vec::from_iter(ended("study").map(|study| &study["trials"])), [6]);
        assert!(ended("run").all(|run| run["status"] == "verified") && ended("run").any(|run| run["task"] == "c"));
        let stopped = column(&project, "SELECT id FROM jobs WHERE state = 'stopped'").remove(0);
        assert_eq!(
            project.pipe(&["resume", &stopped, "--json"]).exits(0).one()["pairs"],
            2,
            "less the one that was cut"
        );
        project.pipe(&["approve", id(&waiting)]).exits(0);
        assert_eq!(
            project.pipe(&["trace", "replay", id(&waiting), "--from", "1", "--json"]).exits(0).one()["times"],
            1
        );
        project.pipe(&["gc", "--older-than", "0"]).exits(0);
        project.pipe(&["apply", id(&waiting)]).exits(0);
        assert_eq!(project.read("add.sh"), FIXED);
        assert_eq!(column(&project, "PRAGMA integrity_check"), ["ok"]);
    }
}

#[test]
fn a_stored_lock_is_in_effect_and_can_be_rolled_back_and_made_again() {
    for format in formats() {
        let project = open(format);
        let fast = || project.pipe(&["check", "--json"]).exits(0).one()["harness"]["vars"]["fast"].take();
        assert_eq!(fast(), 1);
        let undone = project.pipe(&["rollback", "--json"]).exits(0).one();
        assert_eq!(fast(), 0);
        project.pipe(&["promote", undone["study"].as_str().unwrap()]).exits(0);
        assert_eq!(fast(), 1);
    }
}
