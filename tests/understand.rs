//! `pipe understand`: G3, TTU, notes and gaps.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use pipe_engine::record::{Kind, Record};
use pipe_engine::understanding::{Signature, signature};
use serde_json::json;

use rig::{FIDDLE, FIX, Project, Ran, id};

fn project() -> Project {
    let project = Project::new();
    let blocks = json!({
        "gates": {"g3": [{"matches": "subtract"}]}, "context": true, "history": true, "wiki": {"distil": false},
        "seed": {"file": "SEED.md"},
    });
    project.write("SEED.md", "A calculator.").harness(FIX, json!({"blocks": blocks}));
    project
}

fn understand(project: &Project, flags: &[&str]) -> Ran {
    project.pipe(&[&["understand", "last", "--json"], flags].concat())
}

fn next_prompt(project: &Project, flags: &[&str]) -> String {
    project.pipe(&[&["run", "something else", "--dry-run"], flags].concat()).exits(0).out
}

fn signature_of_last(project: &Project, runs: u32) -> Option<Signature> {
    let record = Record::open(&project.dir).unwrap();
    signature(&record, &record.runs().latest(Kind::Real, runs).unwrap()).unwrap()
}

#[test]
fn the_first_explanation_to_pass_sets_the_ttu() {
    let project = project();
    let run = project.run(&[], 0);
    let failed = understand(&project, &["--explain", "no idea", "--note", "context=a-guess"]).exits(1).one();
    assert_eq!((&failed["ttu_s"], &failed["g3"]["grade"]), (&json!(null), &json!("rejected")));
    assert!(!next_prompt(&project, &[]).contains("a-guess"));
    let passed = understand(&project, &["--explain", "it subtracted"]).exits(0).one();
    assert!(passed["ttu_s"].as_f64().unwrap() > 0.0 && passed["g3"]["attempt"] == 2, "{passed}");
    understand(&project, &["--explain", "it subtracted, as I said"]).exits(0);
    let tries = understand(&project, &["--list"]).exits(0).lines();
    assert_eq!((tries.len(), &tries[0]["text"]), (3, &json!("no idea")));
    let shown = project.show(&run);
    assert_eq!((&shown["ttu_s"], shown["other_gates"].as_array().unwrap().len()), (&passed["ttu_s"], 3));
}

#[test]
fn a_note_reaches_the_block_that_it_names_while_that_is_on() {
    let (project, blocks) = (project(), ["context", "seed", "gates", "wiki", "history"]);
    project.run(&[], 0);
    let notes = blocks.map(|block| format!("--note={block}=for-{block} a=b"));
    understand(&project, &[&["--explain", "subtracted"][..], &notes.each_ref().map(String::as_str)].concat()).exits(0);
    for off in blocks {
        let prompt = next_prompt(&project, &["--without", off]);
        assert_eq!(blocks.map(|block| prompt.contains(&format!("for-{block} a=b"))), blocks.map(|block| block != off));
    }
    project.pipe(&["memory", "retire", "seed/note"]).exits(0);
    assert!(!next_prompt(&project, &[]).contains("for-seed"));
}

#[test]
fn a_bad_call_records_nothing() {
    let project = project();
    project.run(&[], 0);
    assert!(understand(&project, &["--explain", "subtract", "--note", "contxt=x"]).exits(2).err.contains("`context`"));
    for flags in [&[][..], &["--explain", " "], &["--note", "context"], &["--note", "wiki="], &["--gap", ""]] {
        understand(&project, flags).exits(2);
    }
    assert_eq!(signature_of_last(&project, 9), None);
}

#[test]
fn a_rejected_run_takes_a_note_but_no_explanation() {
    let project = Project::new();
    project.harness(FIDDLE, json!({"blocks": {"history": true}, "stages": {"answer": {"attempts": 1}}})).run(&[], 1);
    understand(&project, &["--explain", "it subtracted"]).exits(2);
    assert!(understand(&project, &["--note", "history=look-at-the-sign"]).exits(0).one()["ttu_s"].is_null());
    assert!(next_prompt(&project, &[]).contains("look-at-the-sign"));
}

#[test]
fn a_held_explanation_waits_for_a_person() {
    let project = Project::new();
    let run = project.harness(FIX, json!({"blocks": {"human": {"at": ["g3"]}}})).run(&[], 0);
    understand(&project, &["--explain", "magic"]).exits(4);
    project.pipe(&["reject", id(&run), "--reason", "too vague"]).exits(1);
    project.pipe(&["approve", id(&run)]).exits(2);
    assert!(
        understand(&project, &["--explain", "the sign", "--note", "gates=held-note"]).exits(4).one()["ttu_s"].is_null()
    );
    assert!(!next_prompt(&project, &[]).contains("held-note"));
    assert!(project.pipe(&["approve", id(&run), "--json"]).exits(0).one()["ttu_s"].is_number());
    assert!(next_prompt(&project, &[]).contains("held-note"));
}

#[test]
fn the_signature_is_unknown_until_g3_is_used_and_decays_when_it_no_longer_is() {
    let project = Project::new();
    project.harness(FIX, json!({"blocks": {"gates": {"g1": [{"matches": "add"}], "g3": [{"matches": "subtract"}]}}}));
    project.run(&[], 0);
    assert_eq!(signature_of_last(&project, 9), None);
    understand(&project, &["--explain", "it subtracted", "--note", "gates=x"]).exits(0);
    assert_eq!(signature_of_last(&project, 9).unwrap().decay(), 0.0);
    project.run(&[], 0);
    assert_eq!(signature_of_last(&project, 1).unwrap().unexplained, 1);
    understand(&project, &["--explain", "no idea", "--gap", "why the sign?"]).exits(1);
    project.pipe(&["run", "too vague"]).exits(1);
    project.pipe(&["run", "too vague"]).exits(1);
    let all = signature_of_last(&project, 9).unwrap();
    assert_eq!((all.verified, all.unexplained, all.notes, all.gaps), (2, 1, 1, 1));
    assert_eq!((all.g1.rate, all.g1.is_climbing(), all.g3.rate), (Some(0.5), true, Some(0.5)));
    assert!((all.decay() - 0.45).abs() < 1e-9, "{all}");
}
