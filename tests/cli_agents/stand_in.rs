//! Logins, limits and local rules, with a script in the place of the CLI.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::{FIX, GATE, Project, id};

const KEY: &str = "made-up-7f3a9c1e5b2d4086a1b2c3d4";

/// Prints how Claude Code ends.
fn result(text: &str, failed: bool, cost: f64) -> String {
    let result = json!({
        "type": "result", "subtype": "success", "is_error": failed, "result": text, "total_cost_usd": cost,
    });
    format!("echo '{result}'")
}

fn install(project: &Project, path: &str, script: &str) {
    project.write("../draft", format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.top.join("draft"), PermissionsExt::from_mode(0o755)).unwrap();
    // Copied by a process, as a file that this one has just written may still be open in another test's child.
    assert!(project.command("cp").args(["../draft", path]).status().unwrap().success());
}

fn stand_in(kind: &str, script: &str, mut keys: Value) -> Project {
    let project = Project::new();
    install(&project, "../cli", &format!("cat > /dev/null; echo \"$@\" >> $PROBE/calls\n{script}"));
    keys["agent"] = json!({"kind": kind, "program": project.top.join("cli")});
    project.harness("", keys);
    project
}

fn subscribe(project: &Project) {
    let login = json!({"claudeAiOauth": {"accessToken": "made-up-access", "subscriptionType": "max"}});
    project.write("../home/.claude/.credentials.json", login.to_string());
}

#[test]
fn a_refusal_before_any_answer_stops_the_batch_and_a_prompt_that_is_too_long_only_its_run() {
    for (said, calls) in [("API Error: 400 Words that nobody has seen.", 1), ("Prompt is too long", 3)] {
        let project = stand_in("claude", &result(said, true, 0.0), json!({}));
        project.tasks((0..3).map(|task| json!({"signal": format!("fix {task}")})));
        let runs = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).lines();
        assert!(runs.iter().all(|run| run["status"] == "error"), "{runs:?}");
        assert_eq!([runs.len(), project.noted("calls").len()], [calls; 2], "{said}");
    }
}

#[test]
fn under_a_subscription_dollars_are_an_estimate_that_only_the_users_own_limit_counts() {
    let script = format!("test $PIPE_ATTEMPT = 1 && echo '#' >> add.sh || {FIX}; {}", result("done", false, 12.0));
    let project = stand_in("claude", &script, json!({}));
    assert_eq!(project.run(&[], 1)["status"], "stopped");
    subscribe(&project);
    let said = "login: Claude subscription (max); dollars are an estimate";
    assert!(project.pipe(&["check"]).out.contains(said));
    let ran = project.pipe(&["run", "add is wrong"]).exits(0);
    assert!(ran.err.lines().next().unwrap().contains(said) && ran.out.contains("(estimate)"), "{ran:?}");
    assert!(!project.noted("calls")[1].contains("--max-budget-usd"));
    let run = project.run(&["--set", "limits.cost=10"], 1);
    let reported = json!([run["status"], run["login"], run["cost_estimated"]]);
    assert_eq!(reported, json!(["stopped", "Claude subscription (max)", true]));
}

#[test]
fn a_run_that_a_limit_stops_in_the_middle_of_a_call_keeps_its_patch() {
    let usage =
        json!({"type": "assistant", "message": {"id": "1", "usage": {"input_tokens": 900, "output_tokens": 1}}});
    let project = stand_in("claude", &format!("{FIX}; echo '{usage}'; sleep 600"), json!({"limits": {"tokens": 100}}));
    let run = project.run(&[], 1);
    assert_eq!(json!([run["status"], run["changed"]]), json!(["stopped", ["add.sh"]]));
    assert!(project.pipe(&["diff", id(&run)]).out.contains("+echo $(($1 + $2))"));
}

#[test]
fn a_providers_keys_reach_its_cli_and_no_gate_whatever_their_names() {
    let done = r#"echo '{"type":"item.completed","item":{"type":"agent_message","text":"done"}}
{"type":"turn.completed"}'"#;
    let gate = json!({"gates": {"g2": [{"run": format!("echo \"gate $MY_GATEWAY\" >> $PROBE/seen; {GATE}")}]}});
    let script = format!("echo \"agent $MY_GATEWAY $OPENAI_API_KEY\" >> $PROBE/seen; {FIX}; {done}");
    let mut project = stand_in("codex", &script, json!({"blocks": gate}));
    project.write("../home/.codex/config.toml", "model_provider = 'mine'\nmodel_providers.mine.env_key = 'MY_GATEWAY'");
    project.set("MY_GATEWAY", "plain-words").set("OPENAI_API_KEY", KEY).run(&[], 0);
    let seen = std::collections::BTreeSet::from_iter(project.noted("seen"));
    assert_eq!(Vec::from_iter(seen), ["agent plain-words ", "gate "]);
}

#[test]
fn ignored_rules_reach_the_cli_alone_and_its_instructions_only_while_context_is_not_off() {
    let files = "CLAUDE.local.md .claude/settings.local.json .claude/rules/mine.md";
    let gate = json!({"gates": {"g2": [{"run": format!("! cat {files} 2>/dev/null | grep . && {GATE}")}]}});
    let script = format!("echo $(cat {files}) >> $PROBE/seen; echo more >> .claude/settings.local.json; {FIX}");
    let project = stand_in("claude", &format!("{script}; {}", result("done", false, 0.0)), json!({"blocks": gate}));
    project.write(".gitignore", "CLAUDE.local.md\n").write(".git/info/exclude", ".claude/\n").commit("Ignore");
    project.write("CLAUDE.local.md", "note\n").write(".claude/settings.local.json", "{}\n");
    project.write(".claude/rules/mine.md", "rule\n");
    for flags in [&[][..], &["--without", "context"]] {
        assert_eq!(project.run(flags, 0)["changed"], json!(["add.sh"]));
    }
    assert_eq!(project.noted("seen"), ["note {} rule", "{}"]);
    assert_eq!(project.read(".claude/settings.local.json"), "{}\n");
}

#[test]
fn codex_gets_its_login_from_the_keyring_without_the_means_to_spend_it() {
    let script = "(cat $CODEX_HOME/auth.json; echo; cat $CODEX_HOME/config.toml) > $PROBE/seen; exit 1";
    let mut project = stand_in("codex", script, json!({}));
    project.write("../home/.codex/config.toml", "cli_auth_credentials_store = 'keyring'").write("../keyring/.made", "");
    let hash =
        "python3 -c 'import hashlib, os; print(hashlib.sha256(os.path.expanduser(b\"~/.codex\")).hexdigest()[:16])'";
    let login = json!({"tokens": {"access_token": "made-up-access", "refresh_token": "made-up-refresh"}});
    for program in ["secret-tool", "security"] {
        let lookup = format!("case \"$*\" in *'Codex Auth'*\"cli|$({hash})\") echo '{login}';; esac");
        install(&project, &format!("../keyring/{program}"), &lookup);
    }
    project.set("PATH", format!("{}/keyring:{}", project.top.display(), project.env["PATH"].display()));
    assert!(project.run(&[], 3)["reason"].as_str().unwrap().contains("run `codex` once"));
    let seen = project.noted("seen").join("\n");
    assert!(
        seen.contains("made-up-access") && !seen.contains("made-up-refresh") && seen.contains("\"file\""),
        "{seen}"
    );
}
