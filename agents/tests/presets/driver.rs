//! Launching a CLI, and ending it.

use pipe_host::Halt;

use super::*;

const HANG: &str = "exec sleep 600";

fn run(kind: &str, script: &str) -> (Outcome, Transcript) {
    ToolContext::new().run(kind, json!({}), script)
}

fn retry(status: u16, milliseconds: u64) -> String {
    let event =
        json!({"type": "system", "subtype": "api_retry", "error_status": status, "retry_delay_ms": milliseconds});
    format!("echo '{event}'")
}

#[test]
fn the_stream_is_believed_and_the_exit_code_is_not() {
    assert_eq!(run("codex", "stream success; exit 1").0.as_deref(), Ok("All done."));
    assert_fails(&run("claude", "stream sigint; exit 0").0, "attempt", "ede_diagnostic");
    assert_fails(&run("opencode", "stream sigterm; exit 0").0, "attempt", "before its result");
    assert_fails(&run("gemini", "true").0, "hard", "before its result");
}

#[test]
fn a_cli_that_never_gets_going_is_a_hard_failure_unless_it_blames_the_network() {
    assert_fails(&run("claude", "echo 'unknown option --x' >&2; exit 1").0, "hard", "unknown option --x");
    assert_fails(&run("gemini", "echo 'TypeError: fetch failed' >&2; exit 1").0, "passing", "fetch failed");
}

#[test]
fn the_log_of_opencode_tells_what_its_stream_leaves_out() {
    let error = json!({"type": "error", "error": {"data": {"message": "Unexpected server error. Check server logs."}}});
    let log = r#"level=ERROR message=failed error="Model not found: a/b." cause="a stack""#;
    assert_fails(&run("opencode", &format!("echo '{error}'; echo '{log}' >&2")).0, "hard", "found: a/b.\")");
    let log = r#"level=ERROR message="stream error" small=false error.error="Rate limit reached""#;
    let context = ToolContext { limit: Duration::from_secs(2), ..ToolContext::new() };
    assert_fails(&context.run("opencode", json!({}), &format!("echo '{log}' >&2; {HANG}")).0, "passing", "Rate limit");
}

#[test]
fn a_missing_program_is_a_problem_before_a_call_and_hard_in_one() {
    let context = ToolContext::new();
    let problems = context.build("codex", &json!({})).unwrap().problems(&context.shell);
    assert!(problems.concat().contains("npm install -g @openai/codex"), "{problems:?}");
    assert_fails(&context.call("claude", &json!({"program": "tools/claude"})).0, "hard", "tools/claude");
    assert!(context.build("codex", &json!({"program": "cat"})).unwrap().problems(&context.shell).is_empty());
}

#[test]
fn bad_settings_are_named() {
    for (settings, key) in [
        (json!({"model": " "}), "model"),
        (json!({"args": "--fast"}), "args"),
        (json!({"silence": 0}), "silence"),
        (json!({"prices": {"input": -1, "output": 1}}), "prices"),
    ] {
        assert_eq!(ToolContext::new().build("gemini", &settings).err().unwrap().path, [key]);
    }
}

#[test]
fn each_cli_says_what_it_loads_and_which_keys_it_needs() {
    let agent = |kind, settings| ToolContext::new().build(kind, &settings).unwrap();
    let loads = |kind, present: &[&str]| agent(kind, json!({})).loads_itself(&|path| present.contains(&path));
    assert_eq!(loads("claude", &["AGENTS.md", "CLAUDE.md", ".agents/skills"]), ["CLAUDE.md"]);
    assert_eq!(loads("claude", &["AGENTS.md"]), ["AGENTS.md"]);
    assert_eq!(loads("gemini", &["AGENTS.md", ".agents/skills"]), [".agents/skills"]);
    assert_eq!(agent("opencode", json!({"model": "groq/x"})).credentials(), ["GROQ_API_KEY"]);
}

#[test]
fn a_wrong_key_ends_the_retries_but_one_refusal_does_not() {
    assert_fails(&run("claude", &format!("stream auth-error | head -n 4; {HANG}")).0, "hard", "status 401");
    assert_fails(&run("codex", &format!("stream auth-error | head -n 5; {HANG}")).0, "hard", "Incorrect API key");
    assert_eq!(kind(&run("claude", &format!("{}; sleep 0.1; stream success", retry(401, 10))).0), "reply");
}

#[test]
fn back_off_is_waiting_and_neither_work_nor_silence() {
    let (outcome, transcript) = run("claude", &format!("{}; sleep 2; stream success", retry(429, 300)));
    assert_eq!(kind(&outcome), "reply");
    assert!((Duration::from_millis(1)..=Duration::from_millis(300)).contains(&transcript.waited));
    let script = format!("{}; sleep 4; stream success", retry(429, 60_000));
    let context = ToolContext { limit: Duration::from_secs(3), ..ToolContext::new() };
    assert_eq!(kind(&context.run("claude", json!({"silence": 3}), &script).0), "reply");
}

#[test]
fn a_longer_wait_than_the_run_may_take_is_handed_back() {
    let outcome = run("claude", &format!("{}; {HANG}", retry(429, 3_600_000))).0;
    assert!(matches!(outcome, Err(Failure::Passing { retry_after: Some(wait), .. }) if wait.as_secs() == 3600));
    let attempt = "echo 'Attempt 1 failed: Quota exceeded. Retrying after 900000ms...' >&2";
    assert_fails(&run("gemini", &format!("{attempt}; {HANG}")).0, "passing", "900s");
}

#[test]
fn an_agent_that_is_silent_or_hangs_after_its_result_is_ended() {
    let run = |kind, script: &str| ToolContext::new().run(kind, json!({"silence": 2}), script).0;
    assert_fails(&run("gemini", HANG), "passing", "had not answered");
    assert_fails(&run("claude", &format!("stream sigterm; {HANG}")), "attempt", "printed nothing");
    assert_eq!(run("claude", &format!("stream success; {HANG}")).as_deref(), Ok("All done."));
}

#[test]
fn a_long_tool_is_not_silence_but_is_bound_by_the_attempt() {
    let context = ToolContext { limit: Duration::from_secs(3), ..ToolContext::new() };
    let (outcome, _) = context.run("codex", json!({"silence": 2}), &format!("stream sigterm; {HANG}"));
    assert_fails(&outcome, "attempt", "ran out of time");
}

#[test]
fn an_agent_that_polls_is_in_no_loop() {
    // The second tool call of this stream sleeps, and the first is the same each time.
    let script = "for poll in $(yes | head -n 30); do stream sigterm; done; stream success";
    assert_eq!(kind(&run("claude", script).0), "reply");
}

#[test]
fn an_agent_in_a_loop_is_ended() {
    assert_fails(&run("claude", "while :; do stream sigterm | head -n 3; done").0, "attempt", "in a loop");
    assert_fails(&run("opencode", &format!("stream truncated-stream; {HANG}")).0, "passing", "broke off");
    assert_fails(&run("claude", &format!("while :; do {}; done", retry(500, 0))).0, "passing", "500");
}

#[test]
fn an_agent_that_overspends_is_ended_in_the_middle_of_its_call() {
    let mut context = ToolContext::new();
    context.allowance.tokens = 900;
    let entry = json!({"payload": {"info": {"total_token_usage": {"input_tokens": 900, "output_tokens": 20}}}});
    let journal = format!("mkdir -p $CODEX_HOME/sessions/1/2/3; echo '{entry}' > $CODEX_HOME/sessions/1/2/3/a.jsonl");
    for (kind, script) in [("claude", "stream sigterm"), ("opencode", "stream sigterm"), ("codex", &journal)] {
        let (outcome, transcript) = context.run(kind, json!({}), &format!("{script}; {HANG}"));
        assert_eq!(outcome, Err(Halt::Stopped("the agent reached limits.tokens".into()).into()));
        assert!(transcript.usage.tokens() >= Some(920));
    }
}

#[test]
fn a_reply_that_gemini_calls_a_success_but_did_not_finish_is_none() {
    let run = |tokens: Value| {
        let entry = json!({"id": "1", "type": "gemini", "content": "All done.", "tokens": tokens});
        let chats = "$GEMINI_CLI_HOME/.gemini/tmp/work/chats";
        run("gemini", &format!("mkdir -p {chats}; echo '{entry}' > {chats}/session.jsonl; stream truncated-stream")).0
    };
    assert_fails(&run(Value::Null), "passing", "broke off");
    assert_eq!(kind(&run(json!({"input": 900, "output": 15, "total": 920}))), "reply");
}

#[test]
fn prices_give_tokens_a_cost() {
    let settings = json!({"prices": {"input": 10, "cache_read": 1, "output": 100}});
    let usage = ToolContext::new().run("codex", settings, "stream success").1.usage;
    assert_eq!(usage.cost_usd, Some((300.0 * 10.0 + 2400.0 + 60.0 * 100.0) / 1e6));
}

#[test]
fn floods_and_bytes_that_are_not_text_are_passed_over_and_never_a_reply() {
    let flood = "head -c 20000000 /dev/zero; echo; yes | head -n 20000; printf '\\377\\n'; stream success";
    let (outcome, transcript) = run("claude", flood);
    assert_eq!(outcome.as_deref(), Ok("All done."));
    assert!(transcript.events.len() < 1100);
    assert_fails(&run("codex", "stream success | LC_ALL=C tr A '\\377'").0, "attempt", "empty");
}

#[test]
fn the_prompt_stays_text_and_the_settings_reach_the_command_line() {
    let context = ToolContext { prompt: "/usage of @notes.txt", ..ToolContext::new() };
    let script = "cat > prompt; printf '%s|' \"$@\" > args; stream success";
    let settings = json!({"model": "m", "args": ["--approval-mode=auto_edit", "two words"]});
    context.run("gemini", settings, script).0.unwrap();
    assert!(context.read("work/prompt").ends_with("The task:\n\n/usage of \\@notes.txt"));
    let args = "--output-format|stream-json|--skip-trust|--model|m|--approval-mode=auto_edit|two words|";
    assert_eq!(context.read("work/args"), args);
    context.run("claude", json!({}), script).0.unwrap();
    assert_eq!(context.read("work/prompt"), "The task:\n\n/usage of @notes.txt");
    assert!(context.read("work/args").contains("--max-budget-usd|10|"));
}

#[cfg(target_os = "linux")]
#[test]
fn codex_loses_its_own_sandbox_only_inside_that_of_pipe() {
    for (context, mode) in
        [(ToolContext::new(), "workspace-write"), (ToolContext::new().contained(), "danger-full-access")]
    {
        context.run("codex", json!({}), "echo \"$@\" > args; stream success").0.unwrap();
        assert!(context.read("work/args").contains(&format!("--sandbox {mode}")));
    }
}
