//! The blocks that persist: `context`, `history` and `wiki`, and the commands that show and correct what they keep.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::fs;

use serde_json::{Value, json};

use rig::{FIDDLE, FIX, Project, id};

/// Runs a signal, and gives the first prompt of its answer.
#[track_caller]
fn prompt(project: &Project, signal: &str, flags: &[&str], code: i32) -> String {
    let run = project.pipe(&[&["run", signal, "--json"], flags].concat()).exits(code).one();
    project.prompts(&run, "answer").remove(0)
}

/// What the next run of a signal would be told.
#[track_caller]
fn preview(project: &Project, signal: &str) -> String {
    project.pipe(&["run", signal, "--dry-run"]).exits(0).out
}

#[track_caller]
fn holds(text: &str, present: &[&str], absent: &[&str]) {
    assert!(present.iter().all(|part| text.contains(part)), "not all of {present:?} in:\n{text}");
    assert!(!absent.iter().any(|part| text.contains(part)), "some of {absent:?} in:\n{text}");
}

fn with_block(agent: &str, block: &str, settings: Value) -> Project {
    let project = Project::new();
    let keys = json!({"blocks": {block: settings}, "stages": {"answer": {"attempts": 1}}, "vars": {"say": "good"}});
    project.harness(agent, keys);
    project
}

/// Its answer is `lesson-` and `vars.say`, which passes unless that is `bad`. Its page is what `$PROBE/page` holds.
fn with_wiki(settings: Value) -> Project {
    let project = Project::new();
    let agent = format!(
        "test $PIPE_STAGE = wiki && exec cat $PROBE/page; test $PIPE_VAR_SAY = bad || {FIX}; {FIDDLE}; echo lesson-$PIPE_VAR_SAY"
    );
    let keys = json!({"blocks": {"wiki": settings}, "stages": {"answer": {"attempts": 1}}, "vars": {"say": "good"}});
    project.harness(&agent, keys);
    project
}

fn kept(project: &Project) -> Vec<String> {
    let lines = project.pipe(&["memory", "--json"]).exits(0).lines();
    lines.iter().map(|line| line["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn context_follows_imports_and_links_and_tells_each_text_once() {
    let project = with_block(FIX, "context", json!(true));
    project.write("AGENTS.md", "\u{feff}first-rule\r\n@docs/style.md and ask @nobody\r\n");
    project.write("docs/style.md", "second-rule").write("api/AGENTS.md", "nested-rule");
    project.write(".agents/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Reads: forms\n---\nskill-body");
    std::os::unix::fs::symlink("AGENTS.md", project.dir.join("CLAUDE.md")).unwrap();
    let told = prompt(&project, "add", &[], 0);
    holds(&told, &["api/AGENTS.md", "pdf (.agents/skills/pdf/SKILL.md): Reads: forms"], &["nested-rule", "skill-body"]);
    assert_eq!(told.matches("first-rule").count(), 1);
    assert!(told.find("first-rule").unwrap() < told.find("second-rule").unwrap());
    holds(&project.pipe(&["check"]).exits(0).err, &["breaks the skill format"], &["nobody"]);
}

#[test]
fn context_keeps_to_its_budget_and_names_the_rest() {
    let project = with_block(FIX, "context", json!({"files": ["AGENTS.md", "more.md"], "budget": 200}));
    project
        .write("AGENTS.md", format!("top-rule\n{}last-rule", "filler line\n".repeat(17_000)))
        .write("more.md", "minor");
    let told = prompt(&project, "add", &[], 0);
    holds(&told, &["top-rule", "The rest is in AGENTS.md", "- more.md"], &["last-rule", "minor"]);
    assert!(told.len() < 2000, "{told}");
    holds(&project.pipe(&["check"]).exits(0).err, &["AGENTS.md is about 51005 tokens"], &[]);
}

#[test]
fn a_missing_file_and_a_cycle_are_errors_only_while_context_is_on() {
    let project = with_block(FIX, "context", json!({"files": ["a.md"]}));
    holds(&project.pipe(&["check"]).exits(2).err, &["cannot read a.md"], &[]);
    project.write("a.md", "one @b.md").write("b.md", "two @a.md");
    holds(&project.pipe(&["check"]).exits(2).err, &["cycle: a.md -> b.md -> a.md"], &[]);
    project.run(&["--without", "context"], 0);
}

#[test]
fn an_import_cannot_reach_out_of_the_project() {
    let project = with_block(FIX, "context", json!(true));
    fs::write(project.top.join("private.md"), "private-words").unwrap();
    std::os::unix::fs::symlink("../private.md", project.dir.join("link.md")).unwrap();
    project.write("AGENTS.md", "Read @../private.md and @link.md");
    holds(&prompt(&project, "add", &[], 0), &["Read"], &["private-words"]);
    holds(&project.pipe(&["check"]).exits(0).err, &["outside the project"], &[]);
}

#[test]
fn context_off_takes_out_instructions_that_the_harness_never_named() {
    let project = Project::new();
    project.harness(&format!("find . -type f -not -path './.git/*'; {FIX}"), json!({}));
    project.write("api/CLAUDE.md", "@notes.md @data.json").write("api/notes.md", "x").write("api/data.json", "{}");
    project.write(".claude/skills/pdf/SKILL.md", "x");
    holds(project.run(&[], 0)["output"].as_str().unwrap(), &["CLAUDE.md", "notes.md", "SKILL.md"], &[]);
    let off = project.run(&["--without", "context"], 0);
    holds(off["output"].as_str().unwrap(), &["data.json", "notes.md"], &["CLAUDE.md", "SKILL.md"]);
    assert_eq!(off["changed"], json!(["add.sh"]));
}

#[test]
fn todays_instructions_replace_those_of_a_base() {
    let project = with_block(&format!("cat *.md; {FIX}"), "context", json!(true));
    project.write("AGENTS.md", "old-rule").write("GEMINI.md", "dropped-rule").commit("Instruct");
    fs::remove_file(project.dir.join("GEMINI.md")).unwrap();
    project.write("AGENTS.md", "new-rule").tasks([json!({"signal": "add", "base": "HEAD"})]);
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(0).one();
    holds(run["output"].as_str().unwrap(), &["new-rule"], &["old-rule", "dropped-rule"]);
}

#[test]
fn the_card_crosses_attempts_always_and_runs_only_when_verified() {
    let agent = format!("echo card-$PIPE_VAR_SAY > .pipe/card.md; test $PIPE_VAR_SAY = bad || {FIX}; {FIDDLE}");
    let project = with_block(&agent, "context", json!(true));
    assert_eq!(project.run(&[], 0)["changed"], json!(["add.sh"]));
    let rejected = project.run(&["--set", "vars.say=bad", "--set", "stages.answer.attempts=2"], 1);
    holds(&project.prompts(&rejected, "answer")[1], &["card-bad"], &["card-good"]);
    holds(&prompt(&project, "add", &["--set", "vars.say=next"], 0), &["card-good"], &["card-bad"]);
    project.pipe(&["memory", "rollback", "card"]).exits(0);
    holds(&preview(&project, "add"), &["card-good"], &["card-next"]);
}

#[test]
fn history_recalls_a_failure_from_when_it_was_off_and_then_its_mend() {
    let project = with_block(&format!("test $PIPE_VAR_SAY = bad || {FIX}; {FIDDLE}"), "history", json!(true));
    prompt(&project, "repair addition", &["--without", "history", "--set", "vars.say=bad"], 1);
    holds(&preview(&project, "translate the manual"), &[], &["sum-is-wrong"]);
    holds(&preview(&project, r#"addition" OR NEAR(* -x ^col:{a}"#), &["sum-is-wrong"], &[]);
    holds(&prompt(&project, "repair addition", &[], 0), &["sum-is-wrong", "No run has mended it"], &[]);
    holds(&preview(&project, "addition"), &["sum-is-wrong", "+echo $(($1 + $2))"], &["No run has mended it"]);
}

#[test]
fn history_tells_a_repeated_failure_once_and_by_relative_paths() {
    let project = with_block(FIDDLE, "history", json!(true));
    project.write("tests/test_add.sh", "echo \"broken in $PWD/add.sh\"; false");
    prompt(&project, "repair addition", &[], 1);
    prompt(&project, "mend addition", &[], 1);
    let told = preview(&project, "addition");
    holds(&told, &["## repair addition", "## mend addition"], &[]);
    assert_eq!(told.matches("broken in add.sh").count(), 1, "{told}");
}

fn run_with_history(project: &Project, agent: &str, criteria: Value, flags: &[&str], code: i32) -> Value {
    let keys = json!({"blocks": {"history": true, "gates": {"g2": criteria}}, "stages": {"answer": {"attempts": 1}}});
    project.harness(agent, keys).run(flags, code)
}

#[test]
fn history_takes_a_judge_that_could_not_run_for_no_failure() {
    let project = Project::new();
    let judge =
        json!({"judge": "It adds.", "agent": {"kind": "command", "run": "test -e $PROBE/up && echo Verdict: PASS"}});
    let broken = run_with_history(&project, FIX, json!([{"run": rig::GATE}, judge]), &[], 3);
    std::fs::write(project.probe.join("up"), "").unwrap();
    project.pipe(&["resume", id(&broken)]).exits(0);
    assert!(!preview(&project, "add is wrong").contains("failed before"));
    assert!(project.pipe(&["failures", "--json"]).exits(0).lines().is_empty());
}

#[test]
fn history_claims_a_mend_only_where_the_change_made_it() {
    let gate = json!([{"run": format!("{} && ! ls $PROBE/down", rig::GATE)}]);
    let claims_a_mend = |first: &str, between: &dyn Fn(&Project), second: &str, later_gate: &Value| {
        let project = Project::new();
        std::fs::write(project.probe.join("down"), "").unwrap();
        run_with_history(&project, first, gate.clone(), &[], 1);
        std::fs::remove_file(project.probe.join("down")).unwrap();
        between(&project);
        run_with_history(&project, second, later_gate.clone(), &["--allow-green"], 0);
        let told = preview(&project, "add is wrong");
        assert!(told.contains("## add is wrong") && !told.contains("No run has mended it"), "{told}");
        told.contains("This mended it")
    };
    assert!(claims_a_mend(FIDDLE, &|_| {}, FIX, &gate));
    assert!(!claims_a_mend(FIX, &|_| {}, FIX, &gate), "the machine was mended");
    assert!(
        !claims_a_mend(FIDDLE, &|project| _ = project.write("add.sh", rig::FIXED), FIDDLE, &gate),
        "the user mended it"
    );
    assert!(!claims_a_mend(FIDDLE, &|_| {}, FIX, &json!([{"run": "grep -q + add.sh"}])), "the check was dropped");
}

#[test]
fn history_never_tells_what_a_hidden_check_printed() {
    let project = with_block(FIX, "history", json!(true));
    project.tasks([json!({"signal": "repair addition", "check": "echo hidden-words; false"})]);
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(1);
    holds(&preview(&project, "repair addition"), &[], &["hidden-words"]);
    holds(&project.pipe(&["failures"]).exits(0).out, &["The final check failed"], &["hidden-words"]);
}

#[test]
fn a_recurring_failure_is_proposed_and_binds_only_once_accepted() {
    let project = with_block(FIDDLE, "history", json!(false));
    let (written, open) = (project.read("harness.yaml"), || project.pipe(&["proposals", "--json"]).exits(0).lines());
    for _ in 0..3 {
        assert!(open().is_empty());
        project.run(&[], 1);
    }
    let cause = project.pipe(&["failures", "--json"]).exits(0).one();
    assert_eq!((&cause["example"], cause["runs"].as_array().unwrap().len()), (&json!("sum-is-wrong"), 3));
    let proposal = open().remove(0);
    project.pipe(&["proposals", "dismiss", id(&proposal)]).exits(0);
    assert!(open().is_empty());
    project.pipe(&["memory", "retire", "history/proposal"]).exits(0);
    assert_eq!(open().len(), 1);
    holds(&preview(&project, "add"), &[], &["sum-is-wrong"]);
    project.pipe(&["proposals", "accept", id(&proposal)]).exits(0);
    project.pipe(&["proposals", "accept", id(&proposal)]).exits(2);
    holds(&preview(&project, "add"), &["sum-is-wrong"], &[]);
    holds(&project.read("harness.lock"), &["approver", cause["runs"][0].as_str().unwrap()], &[]);
    assert_eq!((project.read("harness.yaml"), open().len()), (written, 0));
    project.pipe(&["rollback"]).exits(0);
    holds(&preview(&project, "add"), &[], &["sum-is-wrong"]);
}

#[test]
fn the_wiki_falls_back_to_a_plain_page_and_learns_nothing_from_a_rejection() {
    let project = with_wiki(json!(true));
    prompt(&project, "invoice rounding in euros", &["--set", "vars.say=bad"], 1);
    assert!(kept(&project).is_empty());
    let run = project.pipe(&["run", "invoice rounding in yen", "--json"]).exits(0).one();
    holds(&preview(&project, "rounding"), &["Question: invoice rounding in yen\nAnswer: lesson-good"], &["lesson-bad"]);
    let page = project.pipe(&["memory", "show", "wiki/invoice", "--json"]).exits(0).one();
    assert_eq!((&page["provenance"]["run"], &page["provenance"]["evidence"]), (&run["id"], &json!(["passed tests"])));
    let unasked = project.run(&["--set", "blocks.wiki.distil=false"], 0);
    assert_eq!((project.prompts(&run, "wiki").len(), project.prompts(&unasked, "wiki").len()), (1, 0));
}

#[test]
fn a_merged_page_inherits_its_sources_lineage_and_the_merge_can_be_undone() {
    let project = with_wiki(json!(true));
    project.write(".pipe/wiki/ours.md", "# Ours\n\nOn rounding.");
    for (signal, page) in [
        ("rounding euros", "# Euros\n\nCents."),
        ("rounding yen", "# Yen\n\nWhole."),
        ("rounding money", "# Money\n\nCents, or whole.\nReplaces: euros, yen, ours"),
    ] {
        fs::write(project.probe.join("page"), page).unwrap();
        prompt(&project, signal, &[], 0);
    }
    let merged = project.pipe(&["memory", "--json"]).lines().remove(0);
    assert_eq!((kept(&project).len(), merged["lineage"].as_array().unwrap().len()), (2, 3));
    holds(
        &project.read(&format!(".pipe/{}.md", merged["name"].as_str().unwrap())),
        &["Cents, or whole.", "(ours.md)"],
        &[],
    );
    project.pipe(&["memory", "rollback", "--run", "last"]).exits(0);
    holds(
        &(project.read(".pipe/wiki/euros.md") + &project.read(".pipe/wiki/yen.md")),
        &["Cents.", "Whole."],
        &["Money"],
    );
}

#[test]
fn people_edit_roll_back_delete_and_share_pages() {
    let project = with_wiki(json!({"dir": "docs/wiki"}));
    fs::write(project.probe.join("page"), "# Rounding\n\nfirst-words").unwrap();
    prompt(&project, "invoice rounding", &[], 0);
    let (file, shared) = ("docs/wiki/rounding.md", project.read("docs/wiki/rounding.md"));
    project.write(file, format!("\u{feff}{}", shared.replace("first-words", "edited-words").replace('\n', "\r\n")));
    holds(&preview(&project, "invoice"), &["edited-words"], &["first-words", "lineage"]);
    project.pipe(&["memory", "rollback", "wiki/rounding"]).exits(0);
    holds(&project.read(file), &["first-words"], &["edited-words"]);
    fs::remove_file(project.dir.join(file)).unwrap();
    holds(&preview(&project, "invoice"), &[], &["first-words"]);

    let theirs = with_wiki(json!({"dir": "docs/wiki"}));
    theirs.write(file, &shared);
    holds(&preview(&theirs, "invoice"), &["first-words"], &[]);
    let lineage = |project: &Project| {
        project.pipe(&["memory", "show", "rounding", "--at", "1", "--json"]).one()["lineage"].clone()
    };
    assert_eq!((lineage(&theirs), theirs.read(file)), (lineage(&project), shared));
}

#[test]
fn an_agent_can_neither_read_nor_write_the_shared_pages_as_files() {
    let agent = format!("cat wiki/*; {FIX}; test $PIPE_VAR_SAY = good || {{ mkdir wiki; echo x > wiki/planted.md; }}");
    let project = with_block(&agent, "wiki", json!({"dir": "wiki", "distil": false}));
    project.write("wiki/page.md", "# Other\n\nlive-words");
    for flags in [&[][..], &["--without", "wiki"]] {
        holds(project.run(flags, 0)["output"].as_str().unwrap(), &[], &["live-words"]);
    }
    assert_eq!(project.run(&["--set", "vars.say=plant"], 1)["reason"], "G2 failed: wiki");
    project.pipe(&["run", "add", "--set", "blocks.wiki.dir=."]).exits(2);
}

#[test]
fn the_page_that_has_helped_wins_a_tie_and_outlasts_the_others() {
    let project = with_wiki(json!({"recall": 1, "distil": false, "max_pages": 3}));
    project.write(".pipe/wiki/north.md", "# Rounding\n\nnorth-words");
    prompt(&project, "north", &[], 0);
    project.write(".pipe/wiki/south.md", "# Rounding\n\nsouth-words");
    holds(&preview(&project, "rounding"), &["north-words"], &["south-words"]);
    prompt(&project, "unrelated", &[], 0);
    let names = kept(&project);
    assert_eq!((names.len(), names.iter().any(|name| name.starts_with("wiki/north-"))), (3, false), "{names:?}");
}

#[test]
fn a_trial_is_never_served_its_own_task_and_writes_nothing() {
    let project = Project::new();
    let agent =
        format!("cat - wiki/* >> $PROBE/$PIPE_VAR_LOG$PIPE_TASK_ID; {FIX}; echo lesson-$PIPE_VAR_LOG$PIPE_TASK_ID");
    let keys = |log: &str| {
        let wiki = json!({"dir": "wiki", "distil": false});
        json!({"blocks": {"wiki": wiki}, "vars": {"log": log}, "evolve": {"tasks": "tasks.jsonl"}})
    };
    project.harness(&agent, keys("real"));
    let group = |id: u32| if id <= 2 { "near-copies".to_owned() } else { id.to_string() };
    let task = |id: u32| json!({"id": id.to_string(), "signal": format!("rounding {id}"), "group": group(id)});
    project.tasks((1..=2).map(task));
    prompt(&project, "rounding elsewhere", &[], 0);
    project.pipe(&["run", "--tasks", "tasks.jsonl", "-j", "2"]).exits(0);
    let before = project.pipe(&["memory", "--json"]).exits(0).lines();
    assert_eq!(before.len(), 3);
    project.harness(&agent, keys("trial")).tasks((1..=7).map(task));
    project.pipe(&["ablate", "wiki", "--pairs", "7"]).exits(0);
    let seen = [project.noted("trial1"), project.noted("trial2")].concat().join("\n");
    holds(&seen, &["rounding elsewhere"], &["lesson-real1", "lesson-real2", "lesson-trial"]);
    assert_eq!(project.pipe(&["memory", "--json"]).lines(), before);
}
