//! `constraints`, `human`, `seed`, `phoenix` and custom blocks, through the binary.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;

use pipe_engine::block::rebuild::{Durability, Tag};
use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::record::Record;
use serde_json::{Value, json};

use rig::{FIX, FIXED, Project, id};

fn project(agent: &str, blocks: Value) -> Project {
    let project = Project::new();
    project.harness(agent, json!({"blocks": blocks}));
    project
}

fn load(project: &Project) -> Harness {
    let registry = Registry { blocks: pipe_blocks::kinds(), agents: pipe_agents::kinds(), ..Registry::default() };
    Harness::load(&project.dir.join("harness.yaml"), &Overrides::default(), &Arc::new(registry)).unwrap()
}

#[track_caller]
fn has(text: impl AsRef<str>, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.as_ref().contains(part), "no `{part}` in:\n{}", text.as_ref()));
}

#[test]
fn every_constraint_is_told_enforced_and_can_be_mended() {
    let constraints = json!({
        "rules": ["Be tidy."], "forbid": ["vendor/**"], "forbid_patterns": ["HACK"], "max_changed_lines": 2,
        "max_changed_files": 1, "criteria": [{"run": "test ! -e low.py"}],
        "layers": {"high": {"paths": ["high.py"], "uses": ["low"]}, "low": {"paths": ["low.py"]}},
    });
    let breach = "mkdir vendor; echo HACK > vendor/x; echo 'import high' > low.py";
    let agent = format!("{FIX}; if test $PIPE_ATTEMPT = 1; then {breach}; else rm -r vendor low.py; fi");
    let project = project(&agent, json!({"constraints": constraints}));
    project.write("high.py", "# HACK\n");
    let run = project.run(&[], 0);
    let prompts = project.prompts(&run, "answer");
    has(
        &prompts[0],
        &["Be tidy.", "vendor/**", "`HACK`", "at most 2 lines", "at most 1 file", "test ! -e", "low (low.py)"],
    );
    has(
        &prompts[1],
        &["vendor/x may not", "vendor/x:1 matches", "changes 4 lines", "changes 3 files", "low.py:1 imports high.py"],
    );
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(2), &json!(["add.sh"])));

    let quiet = project.prompts(&project.run(&["--set", "blocks.constraints.announce=false"], 0), "answer");
    assert!(quiet[0].contains("Be tidy.") && !quiet[0].contains("vendor") && quiet[1].contains("vendor/x"));
    assert_eq!(project.run(&["--without", "constraints"], 0)["attempts"], 1);
}

#[test]
fn constraints_that_hold_verify_nothing() {
    let project = project(FIX, json!({"constraints": {"forbid": ["vendor"], "max_changed_lines": 9}, "gates": false}));
    project.run(&[], 5);
}

#[test]
fn wrong_settings_are_named_with_their_place() {
    let cycle = json!({"a": {"paths": ["a"], "uses": ["b"]}, "b": {"paths": ["b"], "uses": ["a"]}});
    for (blocks, told) in [
        (
            json!({"constraints": {"layers": cycle}}),
            "layers.b.uses.0: the layers depend on each other in a cycle: b -> a -> b",
        ),
        (json!({"constraints": {"layers": {"core": {"paths": ["a"], "uses": ["cor"]}}}}), "did you mean `core`"),
        (json!({"constraints": {"forbid_patterns": ["a", "("]}}), "forbid_patterns.1"),
        (json!({"constraints": {"forbid": ["../x"]}}), "leaves the workspace"),
        (json!({"human": {"at": ["final"]}}), "unknown value `final`"),
        (json!({"seed": {"file": "GONE.md"}}), "seed.file: cannot read GONE.md"),
        (json!({"phoenix": {"artifacts": {"a": {"paths": []}}}}), "artifacts.a.paths"),
        (json!({"phoenix": {"artifacts": {"a": {"paths": ["a"], "check": " "}}}}), "`check` is empty"),
        (json!({"custom": {"Wiki": {"run": "true"}}}), "another block has the name"),
        (json!({"custom": {"mine": true}}), "`run` is missing"),
        (json!({"humen": true}), "did you mean `human`"),
    ] {
        has(project(FIX, blocks).pipe(&["check"]).exits(2).err, &["harness.yaml:", told]);
    }
}

#[test]
fn an_approval_holds_for_exactly_the_artifact_that_was_shown() {
    let agent = format!("echo call >> $PROBE/calls; {FIX}; echo \"# take $PIPE_ATTEMPT\" >> add.sh");
    let project = project(&agent, json!({"human": true}));
    let run = project.run(&[], 4);
    let first = project.show(&run)["fingerprint"].as_str().unwrap().to_owned();
    has(project.pipe(&["apply", id(&run)]).exits(1).err, &["pipe approve"]);
    project.pipe(&["resume", id(&run)]).exits(4);
    project.pipe(&["reject", id(&run), "--reason", "say why", "--expect", &first]).exits(4);
    has(&project.prompts(&run, "answer")[1], &["say why"]);
    project.pipe(&["approve", id(&run), "--expect", &first]).exits(2);
    project.pipe(&["reject", id(&run), "--reason", "- still no", "--expect", &first]).exits(2);
    has(project.pipe(&["diff", id(&run)]).out, &["+# take 2"]);

    // Neither the harness nor the project, as they now are, reaches the run.
    project.harness("echo other > add.sh", json!({})).write("tests/test_add.sh", "exit 1");
    assert_eq!(project.pipe(&["approve", id(&run), "--json"]).exits(0).one()["status"], "verified");
    project.pipe(&["approve", id(&run)]).exits(2);
    project.pipe(&["apply", id(&run), "--force"]).exits(0);
    assert_eq!((project.read("add.sh"), project.noted("calls").len()), (format!("{FIXED}# take 2\n"), 2));
    let shown = project.pipe(&["show", id(&run)]).out;
    has(shown, &["rejected attempt 1 at G2", "    say why", "approved attempt 2 at G2"]);
    let decisions = &project.show(&run)["decisions"];
    assert_eq!((&decisions[0]["reason"], &decisions[1]["approved"]), (&json!("say why"), &json!(true)));
}

#[test]
fn a_person_can_hold_the_signal_and_the_question_before_anything_is_answered() {
    let project = Project::new();
    let agent = format!("echo $PIPE_STAGE >> $PROBE/calls; {FIX}; echo why");
    project.harness(&agent, json!({"stages": {"question": true}, "blocks": {"human": {"at": ["admit", "G1"]}}}));
    let run = project.run(&[], 4);
    assert_eq!(project.noted("calls").len(), 0);
    project.pipe(&["approve", id(&run)]).exits(4);
    project.pipe(&["reject", id(&run), "--reason", "too vague"]).exits(4);
    project.pipe(&["approve", id(&run)]).exits(0);
    has(&project.prompts(&run, "question")[1], &["too vague"]);
    assert_eq!(project.noted("calls"), ["question", "question", "answer"]);
    let refused = project.pipe(&["reject", id(&project.run(&[], 4)), "--reason", "not ours", "--json"]);
    assert_eq!(refused.one()["status"], "skipped");
}

#[test]
fn when_unsure_asks_only_where_the_judge_cannot_tell() {
    let project = Project::new();
    let judge = json!({"judge": "Is it good?", "agent": {"kind": "command", "run": "echo $PIPE_VAR_RULING"}});
    project.harness(
        FIX,
        json!({"vars": {"ruling": "PASS"}, "blocks": {"gates": {"g2": [judge]}, "human": {"when": "unsure"}}}),
    );
    project.run(&[], 0);
    project.run(&["--set", "vars.ruling=FAIL"], 1);
    project.run(&["--set", "vars.ruling=UNSURE", "--without", "human"], 1);
    let run = project.run(&["--set", "vars.ruling=UNSURE"], 4);
    has(run["reason"].as_str().unwrap(), &["a judge is unsure"]);
    project.pipe(&["approve", id(&run)]).exits(0);
}

#[test]
#[ignore = "needs python3"]
fn at_a_terminal_the_person_is_shown_the_patch_and_asked() {
    let project = project(&format!("{FIX}; echo \"# take $PIPE_ATTEMPT\" >> add.sh"), json!({"human": true}));
    let typing = |keys: &str| {
        let on_a_terminal =
            ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_pipe"), "run", "add"];
        let mut python = project.command("python3");
        let mut child = python.args(on_a_terminal).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(keys.as_bytes()).unwrap();
        let shown = String::from_utf8_lossy(&child.wait_with_output().unwrap().stdout).into_owned();
        (shown, project.pipe(&["show", "last", "--json"]).one())
    };
    let (shown, run) = typing("what\nn\nsay why\ny\n");
    has(shown, &["+# take 1", "Approve?", "What is wrong?", "+# take 2"]);
    has(&project.prompts(&run, "answer")[1], &["say why"]);
    assert_eq!([&run["status"], &typing("\n").1["status"]], ["verified", "waiting"]);
}

#[test]
fn the_seed_is_told_protected_laid_over_a_base_and_gone_when_off() {
    let project = project(&format!("cat SEED.md; echo mine > SEED.md; {FIX}"), json!({"seed": true}));
    has(project.pipe(&["check"]).exits(0).err, &["there is no Seed"]);
    project.write("SEED.md", "\u{feff}the-purpose\r\n").tasks([json!({"signal": "add", "base": "HEAD"})]);
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(0).one();
    has(&project.prompts(&run, "answer")[0], &["\n\nthe-purpose\n\n"]);
    has(run["output"].as_str().unwrap(), &["the-purpose"]);
    assert_eq!((&run["changed"], &run["discarded"]), (&json!(["add.sh"]), &json!(["SEED.md"])));

    let off = project.run(&["--without", "seed"], 0);
    assert!(!project.show(&off).to_string().contains("the-purpose"));
    assert_eq!(off["changed"], json!(["add.sh"]));
}

#[test]
fn a_seed_that_is_not_inline_is_told_by_its_path_and_headings() {
    let project = project(FIX, json!({"seed": {"file": "docs/spec.md", "inline": false}}));
    project.write("docs/spec.md", "# Sums\nthe-details\n");
    let prompt = project.pipe(&["run", "add", "--dry-run"]).exits(0).out;
    assert!(
        prompt.contains("docs/spec.md") && prompt.contains("- Sums") && !prompt.contains("the-details"),
        "{prompt}"
    );
}

#[test]
fn the_agent_is_told_each_tag_until_the_seed_changes() {
    let artifact = json!({"paths": ["add.sh"], "check": "the-check"});
    let project = project(FIX, json!({"seed": true, "phoenix": {"artifacts": {"sum": artifact}}}));
    project.write("SEED.md", "Sums.");
    let prompt = |flags: &[&str]| project.pipe(&[&["run", "add", "--dry-run"], flags].concat()).exits(0).out;
    has(prompt(&[]), &["sum (add.sh) is untested"]);
    let (blueprint, tag) = (load(&project).blueprint(), Tag { verdict: Durability::Lost, test: "t".into() });
    let record = Record::open(&project.dir).unwrap();
    blueprint.artifacts[0].add_tag(&record, &blueprint.seed.unwrap(), tag).unwrap();
    has(prompt(&[]), &["sum (add.sh) is lost"]);
    has(prompt(&["--set", "blocks.phoenix.artifacts.sum.check=other"]), &["is untested"]);
    assert!(!prompt(&["--without", "phoenix"]).contains("sum (add.sh)"));
    project.write("SEED.md", "Sums of two.");
    has(prompt(&[]), &["is untested"]);
}

#[test]
fn a_search_is_offered_no_invariant_and_the_present_value_first() {
    let pipes = json!({"free": {"enabled": false}, "held": {"harness": {"blocks": {"human": {"when": "unsure"}}}}});
    let blocks = json!({
        "seed": {"admit": [{"matches": "a"}]}, "constraints": {"max_changed_lines": 9}, "human": true, "phoenix": true,
        "composition": {"parallel": 2, "pipes": pipes},
    });
    let project = project(FIX, blocks);
    let harness = load(project.write("SEED.md", "long ".repeat(500)));
    let offers = harness.on().flat_map(|slot| {
        slot.block.offers().into_iter().map(|offer| (format!("{}.{}", slot.name, offer.key), offer.values))
    });
    let expected = json!({
        "seed.inline": [true, false], "constraints.announce": [true, false], "composition.parallel": [2, 1, 3],
        "composition.pipes.free.enabled": [false, true],
    });
    assert_eq!(Value::from_iter(offers), expected);
    let guards: Vec<&str> = harness.on().filter(|slot| slot.block.guards()).map(|slot| &*slot.name).collect();
    assert_eq!(guards, ["constraints", "gates", "human"]);
}

#[test]
fn a_custom_block_is_called_at_each_seam_and_its_script_is_protected() {
    let script = r#"tee -a "$PROBE/calls" | case $(cat) in
        *'"seam":"brief"'*) echo '{"text": "the-hint"}';;
        *'"seam":"check"'*) test $PIPE_ATTEMPT = 2 || echo '{"passed": false, "text": "the-objection"}';;
    esac"#;
    let mine = json!({"run": "sh mine.sh", "settings": {"level": 2}});
    let project = project(&format!("{FIX}; echo true > mine.sh; echo done"), json!({"custom": {"mine": mine}}));
    let run = project.write("mine.sh", script).run(&[], 0);
    has(&project.prompts(&run, "answer")[1], &["# mine\n\nthe-hint", "`mine` failed:\nthe-objection"]);
    assert_eq!(run["discarded"], json!(["mine.sh"]));
    let calls: Vec<Value> = project.noted("calls").iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["seam"])), ["brief", "check", "brief", "check", "learn"]);
    assert_eq!([&calls[0]["signal"], &calls[1]["output"], &calls[4]["status"]], ["add is wrong", "done\n", "verified"]);
    assert_eq!((&calls[3]["changed"], &calls[3]["settings"]), (&json!(["add.sh"]), &json!({"level": 2})));
    has(calls[2]["feedback"].as_str().unwrap(), &["the-objection"]);
    project.run(&["--without", "mine"], 0);
    assert_eq!(project.noted("calls").len(), 5);
}

#[test]
fn a_custom_block_that_passes_verifies_nothing() {
    project(FIX, json!({"gates": false, "custom": {"mine": {"run": "echo '{\"passed\": true}'"}}})).run(&[], 5);
}

#[test]
fn a_custom_block_that_crashes_hangs_or_prints_nonsense_fails_its_run_by_name() {
    for (seam, line, timeout, told) in [
        ("brief", "echo the-cause >&2; exit 9", "1m", "exited with code 9\nthe-cause"),
        ("check", "sleep 300", "200ms", "ran out of time"),
        ("check", "echo '{\"pased\": false}'", "1m", "unknown field `pased`"),
        ("learn", "echo hello", "1m", "other than one JSON object"),
    ] {
        let project = project(FIX, json!({"custom": {"mine": {"run": line, "seams": [seam], "timeout": timeout}}}));
        has(project.run(&[], 3)["reason"].as_str().unwrap(), &[&format!("the block `mine` failed at {seam}"), told]);
    }
}
