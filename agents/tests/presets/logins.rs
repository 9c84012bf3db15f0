//! Renewing a login that calls share with the user's own CLI.

use super::*;

const CLAUDE: &str = "home/.claude/.credentials.json";
const COPY: &str = "$CLAUDE_CONFIG_DIR/.credentials.json";
const LOCK: &str = "home/.claude/.oauth_refresh.lock";

/// A grant of Claude Code's that ends in so many minutes. Each test has tokens of its own `name`.
fn grant(name: &str, minutes: i64) -> Value {
    let ends = jiff::Timestamp::now().as_millisecond() + minutes * 60_000;
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{name}"));
    json!({"claudeAiOauth": {"accessToken": access, "refreshToken": refresh, "expiresAt": ends}})
}

fn blank() -> Value {
    json!({"claudeAiOauth": {"accessToken": "", "refreshToken": "", "expiresAt": 0}})
}

fn logged_in(login: &Value) -> ToolContext {
    let context = ToolContext::new();
    context.write(CLAUDE, &login.to_string());
    context
}

fn read(context: &ToolContext, path: &str) -> Value {
    serde_json::from_str(&context.read(path)).unwrap()
}

#[test]
fn a_token_that_would_end_during_the_call_is_renewed_at_its_start_under_the_clis_own_lock() {
    let (context, new) = (logged_in(&grant("ending", 7)), grant("renewed", 600));
    let script = format!(
        "cp {COPY} given; test -d ~/.claude/.oauth_refresh.lock -a -d ~/.claude.lock || exit 1; echo '{new}' > {COPY}
        while test -d ~/.claude/.oauth_refresh.lock; do sleep 0.05; done; cp ~/.claude/.credentials.json then; stream success"
    );
    context.run("claude", json!({}), &script).0.unwrap();
    let given = read(&context, "work/given")["claudeAiOauth"]["expiresAt"].as_i64().unwrap();
    assert!(given < jiff::Timestamp::now().as_millisecond());
    assert_eq!(read(&context, "work/then"), new);
}

#[test]
fn a_call_waits_for_another_renewal_and_starts_with_its_tokens() {
    let (context, new) = (logged_in(&grant("awaited", -1)), grant("others", 600));
    fs::create_dir(context.path(LOCK)).unwrap();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| context.run("claude", json!({}), &format!("cp {COPY} given; stream success")).0);
        std::thread::sleep(Duration::from_millis(500));
        context.write(CLAUDE, &new.to_string());
        call.join().unwrap().unwrap();
    });
    assert!(read(&context, "work/given") == new && context.path(LOCK).exists());
}

#[test]
fn a_lock_that_a_dead_process_left_is_taken_over_and_an_unused_token_stays_as_it_was() {
    let login = grant("unused", 7);
    let context = logged_in(&login);
    fs::create_dir(context.path(LOCK)).unwrap();
    fs::File::open(context.path(LOCK)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    context.run("claude", json!({}), "stream success").0.unwrap();
    assert!(read(&context, CLAUDE) == login && !context.path(LOCK).exists());
}

#[test]
fn a_blank_copy_never_goes_back_and_good_tokens_mend_a_blank_original() {
    let (old, new) = (grant("old", 600), grant("new", 600));
    for (copy, own, expected) in [(blank(), &old, &old), (blank(), &new, &new), (new.clone(), &blank(), &new)] {
        let context = logged_in(&old);
        let script =
            format!("echo '{own}' > ~/.claude/.credentials.json; sleep 0.3; echo '{copy}' > {COPY}; stream success");
        context.run("claude", json!({}), &script).0.unwrap();
        assert_eq!(read(&context, CLAUDE), *expected);
    }
}

#[test]
fn tokens_that_were_replaced_never_come_back() {
    let (old, new) = (grant("spent", 600), grant("current", 600));
    let context = logged_in(&old);
    let script = format!(
        "echo '{new}' > ~/.claude/.credentials.json; until grep -q current {COPY}; do sleep 0.05; done
        echo '{old}' > {COPY}; stream success"
    );
    context.run("claude", json!({}), &script).0.unwrap();
    assert_eq!(read(&context, CLAUDE), new);
}

#[test]
fn a_refusal_of_tokens_that_were_replaced_meanwhile_is_passing() {
    let script = format!("echo '{}' > ~/.claude/.credentials.json; stream auth-error | tail -n 1", grant("next", 600));
    assert_eq!(kind(&logged_in(&grant("revoked", 600)).run("claude", json!({}), &script).0), "passing");
}

#[test]
fn renewed_tokens_of_mcp_servers_go_back_too() {
    let codex = |token: &str| json!({"docs|1": {"access_token": token, "refresh_token": token, "expires_at": 1000}});
    let gemini = |token: &str| json!([{"serverName": "docs", "token": {"accessToken": token, "refreshToken": token}}]);
    let opencode = |token: &str| json!({"docs": {"tokens": {"accessToken": token, "refreshToken": token}}});
    for (kind, own, copy, [old, new]) in [
        ("codex", ".codex/.credentials.json", "$CODEX_HOME/.credentials.json", ["mcp-old", "mcp-new"].map(codex)),
        (
            "gemini",
            ".gemini/mcp-oauth-tokens.json",
            "$GEMINI_CLI_HOME/.gemini/mcp-oauth-tokens.json",
            ["a", "b"].map(gemini),
        ),
        (
            "opencode",
            ".local/share/opencode/mcp-auth.json",
            "$XDG_DATA_HOME/opencode/mcp-auth.json",
            ["a", "b"].map(opencode),
        ),
    ] {
        let context = ToolContext::new();
        context.write(&format!("home/{own}"), &old.to_string());
        context.run(kind, json!({}), &format!("echo '{new}' > {copy}; stream success")).0.unwrap();
        assert_eq!(read(&context, &format!("home/{own}")), new, "{kind}");
    }
}

#[test]
fn a_cli_that_is_ended_may_first_finish_a_renewal() {
    let (mut context, new) = (logged_in(&grant("cut", 600)), grant("late", 600));
    context.allowance.tokens = 1;
    let lock = "$CLAUDE_CONFIG_DIR/.oauth_refresh.lock";
    let script = format!("mkdir {lock}; stream sigterm; sleep 0.5; echo '{new}' > {COPY}; rm -r {lock}; sleep 600");
    assert_eq!(kind(&context.run("claude", json!({}), &script).0), "halted");
    assert_eq!(read(&context, CLAUDE), new);
}
