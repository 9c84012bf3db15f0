//! The pipe's stages and gates, through the binary.

mod rig;

use serde_json::{Value, json};

use rig::{BROKEN, FIDDLE, FIX, FIXED, GATE, Project, id};

fn g2(criteria: Value) -> Value {
    json!({"blocks": {"gates": {"g2": criteria}}})
}

#[test]
fn a_failure_goes_back_to_the_agent_and_the_fix_waits_for_apply() {
    let project = Project::new();
    project.harness(&format!("if grep -q sum-is-wrong; then {FIX}; else {FIDDLE}; fi"), json!({}));
    let run = project.run(&[], 0);
    assert_eq!(
        (&run["attempts"], &run["changed"], &run["failed_before"]),
        (&json!(2), &json!(["add.sh"]), &json!(true))
    );
    assert_eq!((&run["cost_usd"], &run["ttu_s"]), (&Value::Null, &Value::Null));
    assert_eq!(project.read("add.sh"), BROKEN);
    assert_eq!(project.git(&["status", "--porcelain"]), "?? harness.yaml\n");
    assert!(project.pipe(&["diff", "last"]).exits(0).out.contains("+echo $(($1 + $2))"));
    project.pipe(&["apply", &id(&run)[..6]]).exits(0);
    assert_eq!(project.read("add.sh"), FIXED);
    assert_eq!(project.show(&run)["calls"][0]["gates"][0]["passed"], false);
}

#[test]
fn feedback_can_be_switched_off() {
    let project = Project::new();
    project.harness(FIDDLE, json!({"stages": {"answer": {"attempts": 2, "feedback": false}}}));
    let prompts = project.prompts(&project.run(&[], 1), "answer");
    assert_eq!(prompts[0], prompts[1]);
}

#[test]
fn continue_keeps_the_last_attempts_files_and_restart_does_not() {
    let project = Project::new();
    project.harness("echo x >> tally; cat tally", json!({}));
    assert_eq!(project.run(&[], 1)["output"], "x\nx\nx\n");
    assert_eq!(project.run(&["--set", "stages.answer.retry=restart"], 1)["output"], "x\n");
}

#[test]
fn an_agent_that_fails_or_hangs_is_never_judged() {
    let project = Project::new();
    let keys = json!({"limits": {"attempt": "300ms"}, "stages": {"answer": {"attempts": 1}}});
    for ending in ["exit 1", "sleep 300"] {
        project.harness(&format!("{FIX}; {ending}"), keys.clone());
        assert_eq!(project.show(&project.run(&[], 1))["calls"][0]["gates"], json!([]));
    }
}

#[test]
fn a_question_must_pass_g1_and_its_changes_are_dropped() {
    let project = Project::new();
    let agent = format!(
        "case $PIPE_STAGE$PIPE_ATTEMPT in question1) echo vague;; question2) touch stray; echo 'Is it 5?';; *) {FIX};; esac"
    );
    project.harness(&agent, json!({"stages": {"question": {"prompt": "Ask: {{ signal }}"}}, "blocks": {"gates": {"g1": [{"matches": "\\?$"}]}}}));
    let run = project.run(&[], 0);
    assert!(project.prompts(&run, "question")[1].contains("does not match"));
    assert!(project.prompts(&run, "answer")[0].ends_with("Is it 5?"));
    assert_eq!(run["changed"], json!(["add.sh"]));
    let refused = project.run(&["--set", "stages.question.attempts=1"], 1);
    assert_eq!((&refused["attempts"], &refused["tta_s"]), (&json!(0), &Value::Null));
}

#[test]
fn a_gate_that_runs_no_test_on_the_starting_files_is_pointed_out_before_the_first_attempt() {
    let project = Project::new();
    let failing = "echo '<testsuite><testcase name=\"a\"><failure/></testcase></testsuite>' > report.xml; false";
    for (command, warning) in [
        ("echo No module named pytest; false", Some("warning: G2 could run no test on the starting files: No module")),
        (failing, None),
    ] {
        project.harness(FIX, g2(json!([{"run": command, "junit": "report.xml"}])));
        let told = project.pipe(&["run", "add is wrong"]).exits(1).err;
        let (before, _) = told.split_once("answer, attempt 1").unwrap();
        assert_eq!(before.contains(warning.unwrap_or("warning: G2")), warning.is_some(), "{told}");
    }
}

#[test]
fn a_score_must_beat_the_baseline() {
    let project = Project::new();
    project.write("seconds", "11\n").harness(
        "echo $((15 - PIPE_ATTEMPT * 2)) > seconds; echo >> seconds",
        g2(json!([{"score": "cat seconds", "better": "lower"}])),
    );
    assert_eq!(project.run(&[], 0)["attempts"], 3);
}

#[test]
fn a_reply_must_fit_its_schema_and_is_written_to_the_output_file() {
    let project = Project::empty();
    project.write("reply.schema.json", r#"{"required": ["sum"]}"#).harness(
        r#"if grep -q sum; then echo '{"sum": 5}'; else echo '{}'; fi"#,
        json!({"workspace": {"from": "none"}, "stages": {"answer": {"output": "out/reply.json"}}, "blocks": {"gates": {"g2": [{"schema": "reply.schema.json"}]}}}),
    );
    let run = project.run(&["--apply"], 0);
    assert_eq!((&run["attempts"], &run["failed_before"]), (&json!(2), &Value::Null));
    assert_eq!(project.read("out/reply.json"), "{\"sum\": 5}\n");
}

#[test]
fn a_judge_sees_the_artifact_but_not_the_makers_asides() {
    let project = Project::new();
    let judge =
        json!({"kind": "command", "run": "if grep -q '^+.*1 + '; then echo PASS; else printf 'no-sum\\nFAIL'; fi"});
    project.harness(
        &format!("echo private-musing >&2; if grep -q no-sum; then {FIX}; else {FIDDLE}; fi"),
        g2(json!([{"judge": "Does it add?", "agent": judge}])),
    );
    let run = project.run(&[], 0);
    let prompts = project.prompts(&run, "judge");
    assert!(prompts.len() == 2 && prompts[1].contains("Does it add?") && !prompts[1].contains("private-musing"));
}

#[test]
fn a_judge_that_errs_rambles_or_doubts_passes_nothing() {
    let project = Project::new();
    for (judge, code) in [("echo PASS; exit 1", 3), ("cat", 3), ("echo UNSURE", 1), ("true", 3)] {
        project.harness(FIX, g2(json!([{"judge": "Is it good?", "agent": {"kind": "command", "run": judge}}])));
        project.run(&["--set", "stages.answer.attempts=1"], code);
    }
}

#[test]
fn with_nothing_to_judge_it_a_run_is_unverified_and_applies_only_by_force() {
    let project = Project::new();
    project.harness(FIX, json!({}));
    project.run(&["--without", "gates", "--apply"], 5);
    project.pipe(&["apply", "last"]).exits(1);
    assert_eq!(project.read("add.sh"), BROKEN);
    project.pipe(&["apply", "last", "--force"]).exits(0);
    assert_eq!(project.read("add.sh"), FIXED);
}

#[test]
fn a_signal_stays_text() {
    let project = Project::new();
    let signal = format!("{{{{ 7*7 }}}} $(touch $PROBE/ran) {{% if é\x1b[2J {}", "x".repeat(200_000));
    project.harness(&format!("cat > $PROBE/prompt; {FIX}"), json!({}));
    project.pipe_with_input(&["run", "--signal-file", "-"], signal.as_bytes()).exits(0);
    assert_eq!(project.noted("prompt").last(), Some(&signal));
    assert!(!project.probe.join("ran").exists());
    for command in [&["runs"][..], &["show", "last", "--full"]] {
        assert!(!project.pipe(command).exits(0).out.contains('\x1b'));
    }
}

#[test]
fn a_dry_run_shows_the_prompt_and_runs_nothing() {
    let project = Project::new();
    let keys = json!({"vars": {"style": "terse"}, "stages": {"answer": {"prompt": "{{ vars.style }}: {{ question }} {{ baseline }}"}}, "blocks": {"gates": {"g2": [{"run": "echo >> $PROBE/ran"}]}}});
    project.harness("echo >> $PROBE/ran", keys);
    assert!(
        project
            .pipe(&["run", "why", "--dry-run", "--set", "vars.style=kind"])
            .exits(0)
            .out
            .contains("kind: why <what G2 prints")
    );
    assert!(project.noted("ran").is_empty() && project.pipe(&["runs", "--json"]).lines().is_empty());
}

#[test]
fn commands_get_their_variables() {
    let project = Project::new();
    let note = "echo $PIPE_STAGE $PIPE_ATTEMPT $PIPE_VAR_MY_STYLE $COLOUR $PIPE_RNG_SEED >> $PROBE/env";
    let gate = format!(
        "{note}; grep -q wrong $PIPE_SIGNAL_FILE && grep -q done $PIPE_OUTPUT_FILE && grep -q '^+echo' $PIPE_DIFF_FILE"
    );
    project.harness(
        &format!("{note}; {FIX}; echo done"),
        json!({"vars": {"my_style": 3}, "env": {"COLOUR": "red"}, "blocks": {"gates": {"g2": [{"run": gate}]}}}),
    );
    for seed in ["7", "7", "8"] {
        project.run(&["--rng-seed", seed], 0);
    }
    let noted = project.noted("env");
    let (words, seeds): (Vec<_>, Vec<_>) = noted.iter().filter_map(|line| line.rsplit_once(' ')).unzip();
    assert_eq!(words[..3], ["answer 0 3 red", "answer 1 3 red", "answer 1 3 red"]);
    assert!(seeds[..8].iter().all(|seed| *seed == seeds[0]) && seeds[8] != seeds[0]);
}

#[test]
fn a_person_reads_the_verdict_the_times_the_changes_and_what_to_type() {
    let project = Project::new();
    project.harness(
        &format!("echo > tests/test_add.sh; echo > tests/conftest.py; {FIX}; echo It adds now."),
        g2(json!([{"run": GATE}])),
    );
    let ran = project.pipe(&["run", "add is wrong", "-v"]).exits(0);
    let run = project.pipe(&["runs", "--json"]).one();
    let mut lines: Vec<String> = ran.out.replace(id(&run), "ID").lines().map(String::from).collect();
    assert!(lines.remove(2).contains(" in all: "));
    insta::assert_snapshot!(lines.join("\n"), @r"
    verified  run ID, 1 attempt
      `sh tests/test_add.sh` fails without this change and passes with it
      changed add.sh
      discarded changes to existing checks or protected files: tests/conftest.py, tests/test_add.sh
        to keep them, run again with --allow tests/conftest.py --allow tests/test_add.sh (the harness's own files stay protected)

      It adds now.

    next: pipe diff ID
          pipe apply ID
          pipe apply ID --branch
          pipe reply ID TEXT
    ");
    assert!(
        ran.err.contains("stage{name=answer attempt=1}") && ran.err.contains("gate{name=G2 attempt=1}"),
        "{}",
        ran.err
    );
}

#[test]
fn bad_input_exits_2_with_its_cause_before_anything_runs() {
    let project = Project::new();
    let cases = [
        (g2(json!([{"run": "true", "matches": "x"}])), "exactly one"),
        (g2(json!([{"matches": "("}])), "unclosed"),
        (g2(json!([{"matches": "x", "junit": "r.xml"}])), "goes with `run`"),
        (g2(json!([{"run": " "}])), "pass anything"),
        (g2(json!([{"run": "true", "junit": "../r.xml"}])), "leaves the workspace"),
        (g2(json!([{"schema": "none.json"}])), "none.json"),
        (json!({"stages": {"answer": {"prompt": "{{ task.colour }}"}}}), "colour"),
    ];
    for (keys, cause) in cases {
        let said = project.harness("echo >> $PROBE/ran", keys).pipe(&["run", "x"]).exits(2).err;
        assert!(said.contains(cause) && said.contains("harness.yaml"), "{said}");
    }
    assert!(project.noted("ran").is_empty());
    assert!(project.pipe(&["show", "nothing"]).exits(2).err.contains("no run `nothing`"));
}
