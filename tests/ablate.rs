//! `pipe ablate`, through the binary.

mod rig;
mod studied;

use serde_json::{Value, json};

use rig::{Project, until};
use studied::{calls, study};

const BY_PROMPT: &str = "prompt=$(cat); cost=4; case $prompt in *hint*) cost=1;; esac; \
                         case $prompt in *wordy*) cost=$((cost * 2));; esac";

/// `context` is off and would help, `seed` is on and hurts, and `history` does nothing.
fn three_blocks(script: &str, evolve: Value) -> Project {
    let blocks =
        json!({"context": {"files": ["AGENTS.md"], "enabled": false}, "seed": {"file": "SEED.md"}, "history": true});
    let project = study(script, json!({"blocks": blocks, "evolve": evolve}));
    project.write("AGENTS.md", "hint\n").write("SEED.md", "wordy\n");
    project
}

fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| (row["block"].as_str().unwrap_or_default(), row[field].clone())).collect()
}

#[test]
fn each_block_gets_its_verdict_whether_it_is_on_or_off() {
    let rows =
        three_blocks(BY_PROMPT, json!({})).pipe(&["ablate", "--pairs", "8", "-j", "2", "--json"]).exits(0).lines();
    assert_eq!(column(&rows, "verdict"), json!({"context": "helps", "seed": "hurts", "history": "same"}));
    assert_eq!(column(&rows, "gain")["history"], 0.0);
    assert!(column(&rows, "interval")["seed"][1].as_f64().unwrap() < 0.0);
}

#[test]
fn what_is_enough_for_one_question_is_not_enough_for_three() {
    let project = three_blocks(BY_PROMPT, json!({}));
    let ask =
        |blocks: &[&str]| project.pipe(&[&["ablate", "--pairs", "5", "--json"], blocks].concat()).exits(0).lines();
    let (alone, together) = (ask(&["context"]), ask(&[]));
    assert_eq!([&alone, &together].map(|rows| column(rows, "verdict")["context"].take()), ["helps", "unknown"]);
    assert!(column(&together, "pairs_needed")["context"].as_u64() > Some(5));
}

#[test]
fn instruction_files_are_compared_though_the_harness_never_mentions_them() {
    let project = study("cost=4; test -e AGENTS.md && cost=1", json!({"workspace": {"from": "."}}));
    project.write("AGENTS.md", "hint\n");
    assert_eq!(project.pipe(&["ablate", "context", "--pairs", "6", "--json"]).exits(0).one()["verdict"], "helps");
}

#[test]
fn a_cap_leaves_each_block_its_share_of_the_pairs() {
    let project = three_blocks("cost=1", json!({"max_cost": 12}));
    let rows = project.pipe(&["ablate", "--json"]).exits(0).lines();
    assert_eq!(column(&rows, "pairs"), json!({"context": 2, "seed": 2, "history": 2}));
}

#[test]
fn a_killed_ablation_keeps_every_paid_trial() {
    let project = three_blocks(&format!("{BY_PROMPT}; test $(wc -l < $PROBE/calls) = 6 && sleep 600"), json!({}));
    let started = project.start(&["ablate", "context", "--pairs", "6"]);
    until("the trial that hangs", || calls(&project).len() == 6);
    started.kill();
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["verdict"], "helps");
    assert_eq!(calls(&project).len(), 2 * 6 + 1);
}

#[test]
fn a_slip_or_a_dry_run_spends_nothing() {
    let project = three_blocks(BY_PROMPT, json!({}));
    assert!(project.pipe(&["ablate", "contxt"]).exits(2).err.contains("did you mean `context`"));
    assert_eq!(project.pipe(&["ablate", "seed", "--dry-run", "--json"]).exits(0).one()["blocks"], json!(["seed"]));
    project.tasks([json!({"signal": "the only one"})]);
    let said = project.pipe(&["ablate"]).exits(2).err;
    assert!(said.contains("1 task"), "{said}");
    assert!(calls(&project).is_empty());
}

#[test]
fn one_skill_is_taken_out_and_its_data_stays() {
    let script =
        "cost=4; test -e .claude/skills/pdf/SKILL.md && cost=1; test -e .claude/skills/pdf/data.txt || reply=no";
    let project = study(script, json!({"workspace": {"from": "."}}));
    project.write(".claude/skills/pdf/SKILL.md", "---\nname: pdf\n---\n").write(".claude/skills/pdf/data.txt", "1");
    let row = project.pipe(&["ablate", "pdf", "--json"]).exits(0).one();
    assert_eq!(json!([row["verdict"], row["pass_on"], row["pass_off"]]), json!(["helps", 1.0, 1.0]));
}
