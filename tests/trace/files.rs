//! Traces that other tools wrote.

use std::path::Path;

use serde_json::{Value, json};

use crate::column;
use crate::rig::Project;

pub const FOREIGN: &str = include_str!("foreign.json");

fn stream(agent: &str, case: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("agents/tests/presets/streams");
    let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let name = paths.find(|name| name.starts_with(agent) && name.ends_with(&format!("-{case}.jsonl"))).unwrap();
    std::fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn an_import_loses_no_field_by_way_of_either_version() {
    let project = Project::empty();
    let imported = project.write("a.json", FOREIGN).trace(&["import", "a.json"]);
    std::fs::remove_file(project.dir.join("a.json")).unwrap();
    let (id, expected) = (imported["id"].as_str().unwrap(), FOREIGN.replace("ATIF-v1.7", "ATIF-v1.8"));
    let expected: Value = serde_json::from_str(&expected).unwrap();
    assert_eq!(project.atif(&id[..5]), expected);
    assert_eq!(project.write("b.jsonl", project.export(id, "atif2")).atif("b.jsonl"), expected);
    assert_eq!(project.write("c.json", FOREIGN.replace('\n', "\r\n")).trace(&["import", "c.json"])["id"], id);
    let found = project.trace(&["inspect", id]);
    assert_eq!((column(&found["episodes"], "to"), &found["subagents"]), (json!([1, 2, 3, 4]), &json!(["helper"])));
}

#[test]
fn each_kind_of_file_reads_the_same_however_it_was_saved_and_leaves_nothing_behind() {
    let project = Project::empty();
    let v2 = project.write("t", FOREIGN).export("t", "atif2");
    let streams =
        ["claude", "codex", "gemini", "opencode"].map(|agent| [stream(agent, "success"), stream(agent, "acp")]);
    for text in streams.concat().into_iter().chain([FOREIGN.into(), v2]) {
        let clean = project.write("t", &text).trace(&["inspect", "t"]);
        assert!(clean["steps"].as_array().unwrap().len() >= 2 && clean["failure_step"].is_null(), "{clean}");
        let saved = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n \r\n"));
        assert_eq!(project.write("t", &saved).trace(&["inspect", "t"]), clean);
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(project.pipe_with_input(&["trace", "inspect", "-", "--json"], &utf16).one(), clean);
    }
    assert!(!project.dir.join(".pipe").exists());
}

#[test]
fn a_cut_or_foreign_file_is_refused_with_the_place_and_nothing_is_imported() {
    let (project, claude) = (Project::empty(), stream("claude", "success"));
    let v2 = project.write("good.json", FOREIGN).export("good.json", "atif2");
    let cases = [
        (FOREIGN[..200].to_owned(), "line 6, column "),
        (claude[..claude.len() - 20].to_owned(), "line 7, column "),
        (
            v2.lines().take(5).collect::<Vec<_>>().join("\n"),
            "line 3: this trajectory has 4 steps, but the file holds 2",
        ),
        (FOREIGN.replace("\"step_id\": 3", "\"step_id\": 5"), "at steps[2]: step_id is 5"),
        (FOREIGN.replace("\"system\"", "\"robot\""), "line 18, column "),
        (FOREIGN.replace("ATIF-v1.7", "ATIF-v9.0"), "line 2: schema_version"),
        ("\n{\"name\": \"a package\"}\n{}".into(), "line 2: this is no trace"),
        ("a,b\n1,2\n".into(), "line 1: this is no trace"),
        (String::new(), "line 1: it is empty"),
    ];
    for (text, place) in cases {
        let ran = project.write("bad.json", text).pipe(&["trace", "import", "good.json", "bad.json"]).exits(2);
        assert!(ran.err.contains(&format!("bad.json, {place}")) && ran.out.is_empty(), "{}", ran.err);
    }
    assert!(!project.dir.join(".pipe").exists());
}

#[test]
fn no_escape_sequence_of_a_trace_reaches_the_terminal() {
    let project = Project::empty();
    project.write("t", FOREIGN.replace("\"sample\"", r#""\u001b[2J""#));
    let exported = ["atif", "atif2", "otlp", "chat"].map(|format| project.export("t", format));
    let shown = ["inspect", "import"].map(|command| project.pipe(&["trace", command, "t"]).exits(0).out);
    assert!(exported.iter().all(|text| text.contains("[2J")));
    assert!(exported.iter().chain(&shown).all(|text| !text.contains(['\u{1b}', '\u{9b}'])));
}
