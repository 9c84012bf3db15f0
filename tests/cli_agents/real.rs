//! The real agent CLIs fix `examples/bugfix`, against the mock provider.

use serde_json::{Value, json};

use crate::user::{FIX, KEY, URL, User, events, fixing};

fn fixes_the_example(agent: &str) {
    let user = User::new(agent);
    let script = json!([["shell", "echo stray > ~/outside.txt"], ["shell", FIX], ["text", "All done."]]);
    let run = user.run(&script, &[], &[]);
    let outcome = json!([run["status"], run["failed_before"], run["changed"], run["output"]]);
    assert_eq!(outcome, json!(["verified", true, ["leap.py"], "All done."]), "{run:#}");
    assert!(events(&run, "tool_call").any(|call| call.contains("year % 400")), "{run:#}");
    // Three requests, of which OpenCode tells only the last over ACP.
    let requests = if agent == "opencode acp" { 1 } else { 3 };
    let input = if agent == "claude" { 950 } else { 900 };
    assert_eq!(json!([run["input_tokens"], run["output_tokens"]]), json!([input * requests, 20 * requests]));
    assert!(user.requests().contains("/usage says that") && !user.requests().contains("ONLY MENTIONED"));
    assert!(user.requests().contains(KEY) && !run.to_string().contains(KEY));
    assert_eq!(web_tools(&user), [] as [&str; 0]);
}

/// Those that the model was offered.
fn web_tools(user: &User) -> Vec<&'static str> {
    let bodies = user.requests().lines().map(|line| line.parse::<Value>().unwrap()["body"].take()).collect::<Vec<_>>();
    // Claude Code names the tools that it has put off loading in a message.
    let offered: String = bodies.iter().map(|body| format!("{}{}", body["tools"], body["messages"])).collect();
    let names =
        [r#""web_search""#, r#""google_web_search""#, r#""web_fetch""#, r#""webfetch""#, r"\nWebSearch", r"\nWebFetch"];
    names.into_iter().filter(|name| offered.contains(name)).collect()
}

fn has_its_web_tools_where_the_network_is_open(agent: &str) {
    let user = User::new(agent);
    user.pipe(&json!([["text", "No."]]), &[], &["run", "Look", "--set", "workspace.sandbox=off"]);
    assert!(!web_tools(&user).is_empty());
}

/// As with any real provider: the sandbox's proxy is the only way there, and passes it on to the user's own.
fn reaches_a_gateway_that_is_not_on_loopback(agent: &str) {
    let (mut user, gateway) = (User::new(agent), "https://gateway.test");
    for file in [".claude/settings.json", ".codex/config.toml", ".config/opencode/opencode.json"] {
        user.write(file, &user.0.read(&format!("../{file}")).replace(URL, gateway));
    }
    let certificate = user.0.probe.join("mock.pem");
    user.0.set("GOOGLE_GEMINI_BASE_URL", gateway).set("HTTPS_PROXY", URL);
    user.0.set("NODE_EXTRA_CA_CERTS", &certificate).set("CODEX_CA_CERTIFICATE", &certificate);
    let logins = ["--logins", user.0.probe.to_str().unwrap()];
    let run = user.pipe(&fixing(), &logins, &["run", "2000 is a leap year", "--set", "limits.wait=20"]);
    assert_eq!(run["status"], "verified", "{run:#}");
}

fn stops_at_a_refusal_in_unknown_words(agent: &str) {
    let run = User::new(agent).run(&fixing(), &["--fault", "unheard-of"], &[]);
    assert!(run["status"] == "error" && run["reason"].to_string().contains("does not cover"), "{run:#}");
}

/// Left alone, Claude Code asks eleven times, for three minutes.
fn stops_at_a_wrong_key(agent: &str) {
    let user = User::new(agent);
    let run = user.run(&fixing(), &["--fault", "401"], &[]);
    assert!(run["status"] == "error" && run["reason"].to_string().contains("Check its key"), "{run:#}");
    assert!(user.requests().matches(r#""method": "POST""#).count() <= 6);
}

fn waits_out_a_rate_limit(agent: &str) {
    let run = User::new(agent).run(&fixing(), &["--fault", "429", "--fault-at", "1", "--fault-times", "2"], &[]);
    assert_eq!(json!([run["status"], run["attempts"]]), json!(["verified", 1]), "{run:#}");
    assert!(events(&run, "notice").any(|notice| notice.contains("retrying")), "{run:#}");
}

fn is_ended_at_the_token_limit(agent: &str) {
    let run = User::new(agent).run(&fixing(), &["--fault", "hang", "--fault-at", "1"], &["--set", "limits.tokens=500"]);
    assert!(run["status"] == "stopped" && run["input_tokens"].as_u64() >= Some(900), "{run:#}");
}

/// The mock has every call reword the rule, which only the proposer's may keep.
fn proposes_an_edit_that_later_trials_are_told(agent: &str) {
    let user = User::new(agent);
    let evolve = "evolve: {tasks: tasks.jsonl, objective: pass, texts: [AGENTS.md], trials: 9, confirm: 0}\n";
    user.0.write("harness.yaml", user.0.read("harness.yaml") + evolve);
    user.0
        .write("AGENTS.md", "- Always indent this project's code with TABS-OF-OLD.\n")
        .write("CLAUDE.md", "@AGENTS.md\n");
    user.0.tasks((0..3).map(|number| json!({"signal": format!("Year {number} is wrong"), "split": "search"})));
    let reword = "test $PIPE_STAGE = propose && sed -i 's/TABS.OF.OLD/SPACES-'OF-NEW/ AGENTS.md";
    let script = json!([["shell", format!("{reword} || {FIX}")], ["text", "All done."]]);
    let study = user.pipe(&script, &[], &["evolve", "--rng-seed", "1"]);
    assert_eq!(json!([study["proposer_calls"], study["edits"][0]["kind"]]), json!([1, "replace"]), "{study:#}");
    let requests = user.requests();
    let counts = requests.lines().map(|line| ["TABS-OF-OLD", "SPACES-OF-NEW"].map(|rule| line.matches(rule).count()));
    let edited = Vec::from_iter(counts.filter(|[_, new]| *new > 0));
    assert!(!edited.is_empty() && edited.iter().all(|counts| *counts == [0, 1]), "{edited:?}");
    assert!(user.0.read("AGENTS.md").contains("TABS-OF-OLD"));
}

macro_rules! cases {
    ($($module:ident, $agent:literal: $($case:ident)*;)*) => {$(
        mod $module {$(
            #[test]
            #[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
            fn $case() {
                super::$case($agent);
            }
        )*}
    )*};
}

cases! {
    claude, "claude": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit
        stops_at_a_refusal_in_unknown_words has_its_web_tools_where_the_network_is_open
        reaches_a_gateway_that_is_not_on_loopback proposes_an_edit_that_later_trials_are_told;
    codex, "codex": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit
        stops_at_a_refusal_in_unknown_words has_its_web_tools_where_the_network_is_open
        reaches_a_gateway_that_is_not_on_loopback proposes_an_edit_that_later_trials_are_told;
    gemini, "gemini": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit
        stops_at_a_refusal_in_unknown_words has_its_web_tools_where_the_network_is_open
        reaches_a_gateway_that_is_not_on_loopback;
    opencode, "opencode": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit
        stops_at_a_refusal_in_unknown_words has_its_web_tools_where_the_network_is_open
        reaches_a_gateway_that_is_not_on_loopback;
    gemini_over_acp, "gemini --acp": fixes_the_example stops_at_a_wrong_key;
    opencode_over_acp, "opencode acp": fixes_the_example stops_at_a_wrong_key;
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn a_reply_that_gemini_got_only_half_of_is_asked_for_again() {
    let run = User::new("gemini").run(&fixing(), &["--fault", "cut", "--fault-at", "1", "--fault-times", "1"], &[]);
    assert!(run["status"] == "verified" && run["input_tokens"].as_u64() > Some(1800), "{run:#}");
}
