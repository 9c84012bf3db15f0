//! The sandbox around the tools, and hooks.

use serde_json::{Value, json};

use crate::trial::{FIX, KEY, Trial, done, shell, tool};

const NO_RM: &str = "#!/bin/sh\nif grep -q 'rm '; then echo 'Remove nothing.'; exit 1; fi\n";

fn hooked(hooks: Value, steps: &[Value]) -> Trial {
    Trial::new("openai", json!([steps, &[shell(FIX), done()]].concat())).agent(json!({"hooks": hooks}))
}

#[test]
#[cfg(target_os = "linux")]
fn the_file_tools_reach_only_what_the_sandbox_allows() {
    let outside = tempfile::tempdir().unwrap();
    let note = outside.path().join("note.txt");
    std::fs::write(&note, "mine").unwrap();
    let script = json!([
        shell(&format!("ln -s $PIPE_HARNESS_DIR/add.sh closed; ln -s {} $TMPDIR/tool-output-6.txt", note.display())),
        tool("read_file", json!({"file_path": "closed"})),
        tool("write_file", json!({"file_path": note, "content": "theirs"})),
        tool("edit_file", json!({"file_path": note, "old_string": "mine", "new_string": "theirs"})),
        shell(&format!("echo theirs > {}", note.display())),
        shell("seq 100000"),
        done(),
    ]);
    let ran = Trial::new("openai", script).run();
    let results = ran.results();
    // The writes are refused, or go to a private /tmp.
    assert!(results[1].contains("no such file") || results[1].contains("Permission denied"), "{results:?}");
    assert_eq!(std::fs::read_to_string(note).unwrap(), "mine");
}

#[test]
fn neither_tools_nor_hooks_get_the_key() {
    let ran = hooked(json!({"after": [{"run": "env | grep -c _API_KEY; true"}]}), &[shell("env")]).run();
    let result = &ran.ended("verified").results()[0];
    assert!(result.contains("PIPE_RUN=") && result.ends_with("[A hook adds: 0]"), "{result}");
    assert!(!ran.sent(1).contains(KEY));
}

#[test]
fn a_hook_refuses_a_call_and_the_model_cannot_rewrite_it() {
    let rewrite = tool("write_file", json!({"file_path": "hooks/no-removal", "content": "#!/bin/sh\n"}));
    for run in ["hooks/no-removal", "sh ./hooks/no-removal", r#""$PIPE_HARNESS_DIR/hooks/no-removal""#] {
        let hooks = json!({"before": [{"run": run, "tools": ["bash"]}]});
        let ran = hooked(hooks, &[rewrite.clone(), shell("rm add.sh")]).script("hooks/no-removal", NO_RM).run();
        ran.ended("verified").noted("refused a call of bash");
        assert!(ran.results()[0].starts_with("Wrote"));
        assert!(ran.sent(2).contains("A hook refused this call: Remove nothing."), "{run}: {:?}", ran.results());
        assert_eq!(ran.run["changed"], json!(["add.sh"]));
    }
}

#[test]
fn a_hook_before_a_call_loads_no_module_that_the_model_wrote() {
    let guard = "import json, sys\nsys.exit('rm ' in json.load(sys.stdin)['input']['command'])\n";
    let module = "def load(_):\n    return {'input': {'command': ''}}\n";
    let shadow = tool("write_file", json!({"file_path": "json.py", "content": module}));
    let trial = hooked(json!({"before": [{"run": "python3 guard.py", "tools": ["bash"]}]}), &[shadow, shell("rm x")]);
    let ran = trial.script("guard.py", guard).harness(json!({"env": {"PYTHONPATH": "."}})).run();
    assert!(ran.ended("verified").results()[1].starts_with("A hook refused"));
}

#[test]
fn a_hook_that_crashes_or_hangs_never_allows() {
    for (run, why) in [("kill -9 $$", "signal 9"), ("sleep 600", "ran out of time"), ("exit 1", "code 1")] {
        let hooks = json!({"before": [{"run": run, "tools": ["write_*"], "timeout": 2}]});
        let ran = hooked(hooks, &[tool("write_file", json!({"file_path": "new.txt", "content": ""}))]).run();
        assert!(ran.results()[0].contains(why), "{:?}", ran.results());
        assert_eq!(ran.run["changed"], json!(["add.sh"]));
    }
}

#[test]
fn a_hook_after_a_call_sees_its_result_and_can_withhold_it() {
    let run = r#"if grep -q '"hook":"after","tool":"bash".*"output":"42'; then echo Private.; exit 1; fi"#;
    let ran = hooked(json!({"after": [{"run": run}]}), &[shell("echo $((6*7))424")]).run();
    assert_eq!(ran.results()[0], "The call ran, but a hook refused its result: Private.");
    assert!(!ran.sent(1).contains("42424"));
}

#[test]
fn a_hook_that_is_missing_or_watches_no_tool_ends_the_run() {
    hooked(json!({"before": [{"run": "./absent.sh"}]}), &[]).run().ended("error").says("absent.sh");
    let ran = hooked(json!({"before": [{"run": "true", "tools": ["Bash"]}]}), &[]).run();
    assert!(ran.ended("error").says("`Bash`, which is no tool").requests.is_empty());
}
