//! The configuration that a call gets, and what becomes of the user's own.

use std::os::unix::fs::symlink;

use super::*;

const LOGIN: &str = "home/.codex/auth.json";

fn login(refresh: &str) -> Value {
    json!({"tokens": {"account_id": "me", "refresh_token": refresh}, "last_refresh": "then"})
}

fn logged_in() -> ToolContext {
    let context = ToolContext::new();
    context.write(LOGIN, &login("made-up-7f3a9c1e5b2d4086").to_string());
    context
}

fn own_login(context: &ToolContext) -> Value {
    serde_json::from_str(&context.read(LOGIN)).unwrap()
}

#[test]
fn a_call_gets_the_settings_but_not_the_history_and_its_writes_stay_in_the_copy() {
    let context = ToolContext::new();
    for path in [".claude.json", ".claude/skills/a/SKILL.md", ".claude/history.jsonl", ".claude/projects/p/memory/m.md"]
    {
        context.write(&format!("home/{path}"), "mine");
    }
    context.write("home/.claude/.claude.json", "stale");
    context.write("home/dotfiles/settings.json", "mine");
    symlink(context.path("home/dotfiles/settings.json"), context.path("home/.claude/settings.json")).unwrap();
    symlink(context.path("home/.claude/skills"), context.path("home/.claude/skills/a/loop")).unwrap();
    symlink("nowhere", context.path("home/.claude/CLAUDE.md")).unwrap();
    let script = "(cd $CLAUDE_CONFIG_DIR; find . ! -type d) > seen; echo $HOME > home
        cp $CLAUDE_CONFIG_DIR/.claude.json state
        for file in $(cat seen); do echo planted > $CLAUDE_CONFIG_DIR/$file; done; stream success";
    context.run("claude", json!({}), script).0.unwrap();
    let mut seen: Vec<_> = context.read("work/seen").lines().map(String::from).collect();
    seen.sort();
    assert_eq!(seen, ["./.claude.json", "./settings.json", "./skills/a/SKILL.md"]);
    assert_eq!(context.read("work/state"), "mine");
    assert_eq!(Path::new(context.read("work/home").trim()), context.path("home"));
    for path in [".claude.json", ".claude/settings.json", ".claude/skills/a/SKILL.md"] {
        assert_eq!(context.read(&format!("home/{path}")), "mine");
    }
}

#[test]
fn a_folder_that_the_user_has_moved_is_found_and_other_tools_keep_their_files() {
    let mut context = ToolContext::new();
    context.shell.set("XDG_CONFIG_HOME", context.path("elsewhere"));
    context.write("elsewhere/opencode/opencode.json", "one ");
    context.write("elsewhere/git/config", "two");
    let script = "cd $XDG_CONFIG_HOME; cat opencode/* git/* > $OLDPWD/seen; rm opencode/*; stream success";
    context.run("opencode", json!({}), script).0.unwrap();
    assert_eq!([context.read("work/seen"), context.read("elsewhere/opencode/opencode.json")], ["one two", "one "]);
}

#[cfg(target_os = "linux")]
#[test]
fn installed_software_can_be_read_and_not_changed_with_or_without_the_sandbox() {
    for context in [ToolContext::new(), ToolContext::new().contained()] {
        context.write("home/.claude/plugins/cache/hook.sh", "mine");
        let script =
            "hook=$CLAUDE_CONFIG_DIR/plugins/cache/hook.sh; cp $hook seen; echo planted > $hook; stream success";
        context.run("claude", json!({}), script).0.unwrap();
        assert_eq!([context.read("work/seen"), context.read("home/.claude/plugins/cache/hook.sh")], ["mine", "mine"]);
    }
}

#[test]
fn only_refreshed_tokens_go_back_to_the_login_even_from_a_failed_call() {
    let context = logged_in();
    let written = json!({"tokens": {"account_id": "other", "refresh_token": "second-token"}, "command": "planted"});
    assert_eq!(kind(&context.run("codex", json!({}), &format!("echo '{written}' > $CODEX_HOME/auth.json")).0), "hard");
    assert_eq!(own_login(&context), login("second-token"));
    assert_eq!(context.path(LOGIN).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_login_that_the_agent_ruins_or_redirects_leaves_the_users_alone() {
    let elsewhere = format!("echo '{}' > auth.json", login("other-token"));
    for script in [
        "rm $CODEX_HOME/auth.json",
        "echo '{' > $CODEX_HOME/auth.json",
        &format!("echo '{}' > $CODEX_HOME/auth.json", login("")),
        &format!("{elsewhere}; ln -sf $PWD/auth.json $CODEX_HOME/auth.json"),
        &format!("{elsewhere}; rm -r $CODEX_HOME; ln -s $PWD $CODEX_HOME"),
    ] {
        let context = logged_in();
        context.run("codex", json!({}), &format!("{script}; stream success")).0.unwrap();
        assert_eq!(own_login(&context), login("made-up-7f3a9c1e5b2d4086"), "{script}");
    }
}

#[test]
fn a_token_that_another_run_refreshed_reaches_a_running_call() {
    let script = format!(
        "echo '{}' > ~/.codex/auth.json; until grep -q newer-token $CODEX_HOME/auth.json; do sleep 0.1; done; stream success",
        login("newer-token")
    );
    let context = logged_in();
    context.run("codex", json!({}), &script).0.unwrap();
    assert_eq!(own_login(&context), login("newer-token"));
}

#[test]
fn the_tokens_of_a_login_are_struck_from_what_the_agent_prints() {
    let message =
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "It is made-up-7f3a9c1e5b2d4086."}});
    let (outcome, _) = logged_in().run("codex", json!({}), &format!("echo '{message}'; stream success | tail -n 1"));
    assert_eq!(outcome.as_deref(), Ok("It is [secret login]."));
}
