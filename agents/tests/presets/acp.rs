//! `acp`, with scripts that answer as the real agents did.

use super::*;

/// A command that prints `lines`, and hears a request before each answer to one. What it hears goes to `heard`.
fn playing(context: &ToolContext, lines: &str) -> String {
    context.write("lines", lines);
    let hear = r#"read -r heard; printf '%s\n' "$heard" >> heard"#;
    format!(
        r#"while read -r line <&3; do
            case $line in *'"id":"'[is][ne]*) {hear};; esac
            printf '%s\n' "$line"
            case $line in *'"id":0'*) {hear};; esac
        done 3< '{}'; sleep 600"#,
        context.path("lines").display()
    )
}

fn play(context: &ToolContext, messages: &[Value]) -> Outcome {
    let lines: String = messages.iter().map(|message| format!("{message}\n")).collect();
    context.call("acp", &json!({"run": playing(context, &lines)})).0
}

fn opening(modes: &[&str]) -> [Value; 2] {
    let modes: Vec<_> = modes.iter().map(|id| json!({"id": id, "name": id})).collect();
    let session = json!({"sessionId": "1", "modes": {"currentModeId": "ask", "availableModes": modes}});
    [json!({"id": "initialize", "result": {"protocolVersion": 1}}), json!({"id": "session/new", "result": session})]
}

#[test]
fn each_captured_conversation_gives_its_reply_tools_and_tokens() {
    for (agent, input, output, cost) in [
        ("claude", 1900, 40, Some(0.003_630_000_000_000_000_4)),
        ("codex", 1800, 40, None),
        ("gemini", 1800, 40, None),
        ("opencode", 900, 20, Some(0.001_68)),
    ] {
        let context = ToolContext::new();
        let run = playing(&context, &fs::read_to_string(stream(agent, "acp")).unwrap());
        let (outcome, Transcript { events, usage, .. }) = context.call("acp", &json!({"run": run}));
        assert_eq!(outcome.as_deref(), Ok("All done."), "{agent}");
        assert_eq!((usage.input_tokens, usage.output_tokens, usage.cost_usd), (Some(input), Some(output), cost));
        assert_eq!(tool_failures(&events), [false], "{agent}");
        let names_file =
            |event: &Event| matches!(event, Event::ToolCall { input, .. } if input.to_string().contains("hello.txt"));
        assert!(events.iter().any(names_file), "{events:?}");
        assert!(context.read("work/heard").contains(r#""text":"Fix it""#));
        assert_eq!(context.read("work/heard").contains(r#""optionId":"proceed_once""#), agent == "gemini");
    }
}

#[test]
fn a_tool_call_is_recorded_with_the_last_input_that_it_was_given() {
    let update = |id: &str, status: &str, input: Value| {
        let tool = json!({"sessionUpdate": "tool_call", "toolCallId": id, "kind": "execute", "status": status, "rawInput": input});
        json!({"method": "session/update", "params": {"update": tool}})
    };
    let (half, whole) = (json!({"cwd": "/"}), json!({"cwd": "/", "command": "ls"}));
    let updates = [
        update("1", "pending", half),
        update("1", "in_progress", whole.clone()),
        update("2", "pending", whole.clone()),
        update("2", "completed", Value::Null),
    ];
    let context = ToolContext::new();
    context.write("work/lines", &updates.map(|update| format!("{update}\n")).concat());
    let events = context.call("acp", &json!({"run": "cat lines"})).1.events;
    let call = |id: &str| Event::ToolCall { id: id.into(), name: "execute".into(), input: whole.clone() };
    assert_eq!(events[..2], [call("1"), call("2")]);
}

#[test]
fn errors_and_early_stops_fall_into_their_kinds() {
    let error = |code: i32, message: &str| json!({"id": "session/prompt", "error": {"code": code, "message": message}});
    let stop = |reason: &str| json!({"id": "session/prompt", "result": {"stopReason": reason}});
    for (last, expected, words) in [
        (error(-32_000, "Sign in first"), "hard", "Sign in first"),
        (error(429, "Slow down"), "passing", "Slow down"),
        (error(-32_603, "Internal error: it broke"), "hard", "it broke"),
        (stop("refusal"), "hard", "refusal"),
        (stop("end_turn"), "hard", "empty"),
    ] {
        assert_fails(&play(&ToolContext::new(), &[&opening(&[])[..], &[last]].concat()), expected, words);
    }
    let newer = json!({"id": "initialize", "result": {"protocolVersion": 9}});
    assert_fails(&play(&ToolContext::new(), &[newer]), "hard", "version 9");
    assert_fails(&ToolContext::new().call("acp", &json!({"run": "no-such-agent"})).0, "hard", "no-such-agent");
    assert_fails(
        &ToolContext::new().call("acp", &json!({"run": "sleep 600", "silence": 0.2})).0,
        "passing",
        "had not answered",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn full_access_is_asked_for_only_inside_the_sandbox() {
    let end = json!({"id": "session/prompt", "result": {"stopReason": "refusal"}});
    let set = json!({"id": "session/set_mode", "result": {}});
    for (context, rest) in [(ToolContext::new(), vec![end.clone()]), (ToolContext::new().contained(), vec![set, end])] {
        assert_fails(
            &play(&context, &[&opening(&["ask", "agent-full-access"])[..], &rest].concat()),
            "hard",
            "refusal",
        );
        assert_eq!(context.read("work/heard").contains("agent-full-access"), context.shell.sandbox.is_some());
    }
}

#[test]
fn a_mode_is_set_through_the_option_that_replaces_modes() {
    let grouped = json!([{"group": "all", "name": "All", "options": [{"value": "edit", "name": "Edit"}]}]);
    let option =
        json!({"id": "access", "category": "mode", "type": "select", "currentValue": "ask", "options": grouped});
    let [greeting, mut session] = opening(&["stale"]);
    session["result"]["configOptions"] = json!([option]);
    let chunk = json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "Done."}});
    let rest = [
        json!({"id": "session/set_config_option", "result": {}}),
        json!({"method": "session/update", "params": {"update": chunk}}),
        json!({"id": "session/prompt", "result": {"stopReason": "end_turn"}}),
    ];
    let context = ToolContext::new();
    let run =
        playing(&context, &[greeting, session].iter().chain(&rest).map(|it| format!("{it}\n")).collect::<String>());
    assert_eq!(context.call("acp", &json!({"run": run, "mode": "edit"})).0.as_deref(), Ok("Done."));
    assert!(
        context.read("work/heard").contains(r#""configId":"access","value":"edit""#),
        "{}",
        context.read("work/heard")
    );
    assert_fails(&context.call("acp", &json!({"run": run, "mode": "stale"})).0, "hard", "only edit");
}

#[test]
fn the_folders_in_config_are_copies_and_the_rest_of_home_is_in_reach() {
    let context = ToolContext::new();
    for path in [".config/mine/settings", ".config/git/config", ".profile"] {
        context.write(&format!("home/{path}"), "x");
    }
    let run =
        "cat ~/.config/mine/* ~/.config/git/* ~/.profile > seen; echo planted > ~/.config/mine/settings; mkdir ~/.new";
    let _no_reply = context.call("acp", &json!({"run": run, "config": ["~/.config/mine/", "~/.new"]}));
    assert_eq!([context.read("work/seen"), context.read("home/.config/mine/settings")], ["xxx", "x"]);
    assert!(!context.path("home/.new").exists());
    for path in ["/etc", "~/", "~/../x"] {
        assert_eq!(context.build("acp", &json!({"run": "x", "config": [path]})).err().unwrap().path, ["config", "0"]);
    }
}

#[test]
fn a_known_cli_gets_its_own_keys_and_a_missing_one_is_a_problem() {
    let context = ToolContext::new();
    let agent = |run: &str| context.build("acp", &json!({"run": run})).unwrap();
    assert_eq!(agent("gemini --acp").credentials(), ["GEMINI_API_KEY", "GOOGLE_API_KEY"]);
    assert!(agent("/home/claude/agent").credentials().is_empty());
    assert_eq!([agent("gemini --acp"), agent("A=1 cat")].map(|agent| agent.problems(&context.shell).len()), [1, 0]);
}
