//! The real CLIs with subscriptions, local rules and clouds, against the mock provider.

use serde_json::{Value, json};

use crate::user::{FIX, KEY, SIGNAL, URL, User, events, fixing};

/// The access token of a ChatGPT login that has expired: `logins.jwt` of `exp: 1000` and `logins.ACCOUNT`.
const EXPIRED: &str = "eyJhbGciOiAibm9uZSJ9.eyJleHAiOiAxMDAwLCAiaHR0cHM6Ly9hcGkub3BlbmFpLmNvbS9hdXRoIjogeyJjaGF0Z3B0X2\
    FjY291bnRfaWQiOiAiYWNjb3VudCIsICJjaGF0Z3B0X3BsYW5fdHlwZSI6ICJwbHVzIiwgImNoYXRncHRfdXNlcl9pZCI6I\
    CJ1c2VyIn19.InNpZ25hdHVyZSI";

/// A user whose only credential is a subscription, with an access token that has expired. Gives its file too.
fn subscriber(agent: &str) -> (User, &'static str) {
    let mut user = User::new(agent);
    user.0.env.retain(|name, _| !name.ends_with("_API_KEY"));
    let certificate = user.0.probe.join("mock.pem");
    user.0.set("HTTPS_PROXY", URL).set("NO_PROXY", "127.0.0.1").set("NODE_EXTRA_CA_CERTS", certificate);
    user.0.set("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{URL}/oauth/token"));
    let claude = json!({
        "accessToken": "expired-access", "refreshToken": "refresh-token-0-claude", "expiresAt": 1000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
    });
    user.write(".claude/.credentials.json", &json!({"claudeAiOauth": claude}).to_string());
    let tokens = json!({
        "id_token": EXPIRED, "access_token": EXPIRED, "refresh_token": "refresh-token-0-codex", "account_id": "account",
    });
    let codex = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z"});
    user.write(".codex/auth.json", &codex.to_string());
    let config =
        user.0.read("../.codex/config.toml").replace("env_key = 'OPENAI_API_KEY'", "requires_openai_auth = true");
    let more = format!("chatgpt_base_url = '{URL}/backend-api'\nfeatures.enable_request_compression = false\n");
    user.write(".codex/config.toml", &(more + &config));
    (user, if agent == "claude" { "../.claude/.credentials.json" } else { "../.codex/auth.json" })
}

/// `PIPE_TEST_BATCHES` asks for more. The user's own CLI starts a little later in each.
fn batches_and_the_users_own_cli_share_one_renewal(agent: &str, own_arguments: &str) {
    for batch in 0..std::env::var("PIPE_TEST_BATCHES").map_or(2, |batches| batches.parse().unwrap()) {
        let (user, file) = subscriber(agent);
        user.0.tasks((0..4).map(|task| json!({"signal": format!("2000 is a leap year ({task})")})));
        let own =
            format!("mkdir $PROBE/own; cd $PROBE/own; sleep {}; {}", f64::from(batch % 10) * 0.4, User::program(agent));
        let both =
            format!("({own} {own_arguments} >$PROBE/said 2>&1) & \"$0\" run --tasks tasks.jsonl -j 4 --json; wait");
        let logins = ["--logins", user.0.probe.to_str().unwrap()];
        let runs = user.beside_mock(&fixing(), &logins, &["sh", "-c", &both, env!("CARGO_BIN_EXE_pipe")]);
        let outcomes: Vec<_> = runs.iter().map(|run| json!([run["status"], run["attempts"]])).collect();
        assert_eq!(outcomes, vec![json!(["verified", 1]); 4], "batch {batch}: {runs:#?}");
        assert!(user.0.noted("said").concat().contains("All done."), "batch {batch}: {:#?}", user.0.noted("said"));
        // Codex has no lock, so the user's own may ask too, and be refused.
        let renewals = user.requests().matches("/oauth/token").count();
        assert!((1..=if agent == "codex" { 2 } else { 1 }).contains(&renewals), "batch {batch}: {renewals}");
        println!("{agent}, batch {batch}: {renewals} asked to renew");
        assert!(user.0.read(file).contains(&format!("refresh-token-1-{agent}")), "batch {batch}");
    }
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn claude_is_never_logged_out() {
    batches_and_the_users_own_cli_share_one_renewal("claude", "-p hello");
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn codex_is_never_logged_out() {
    batches_and_the_users_own_cli_share_one_renewal("codex", "exec --skip-git-repo-check hello");
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn claude_bills_the_subscription_and_not_a_key_that_the_user_declined() {
    let (mut user, _) = subscriber("claude");
    user.0.set("ANTHROPIC_API_KEY", KEY);
    user.write(".claude.json", &json!({"customApiKeyResponses": {"rejected": [KEY[KEY.len() - 20..]]}}).to_string());
    let run = user.pipe(&fixing(), &["--logins", user.0.probe.to_str().unwrap()], &["run", SIGNAL]);
    assert_eq!(json!([run["status"], run["cost_estimated"]]), json!(["verified", true]), "{run:#}");
    assert!(run["login"].to_string().contains("declined") && !user.requests().contains(KEY));
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn claude_keeps_the_users_local_rules_though_they_ask_for_its_own_sandbox() {
    let user = User::new("claude");
    let local =
        json!({"permissions": {"deny": ["Bash(touch:*)"]}, "sandbox": {"enabled": true, "failIfUnavailable": true}});
    user.0.write(".gitignore", "*.local.*\n__pycache__\n").write("CLAUDE.local.md", "MY OWN NOTE");
    user.0.write(".claude/settings.local.json", local.to_string());
    let run = user.run(&json!([["shell", "touch deployed"], ["shell", FIX], ["text", "All done."]]), &[], &[]);
    assert_eq!(json!([run["status"], run["changed"]]), json!(["verified", ["leap.py"]]), "{run:#}");
    assert!(events(&run, "tool_result").any(|result| result.contains("denied")), "{run:#}");
    assert!(user.requests().contains("MY OWN NOTE"));
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn claude_signs_its_requests_to_bedrock_with_the_users_keys() {
    let mut user = User::new("claude");
    user.0.set("CLAUDE_CODE_USE_BEDROCK", "1").set("ANTHROPIC_BEDROCK_BASE_URL", URL).set("AWS_REGION", "eu-west-1");
    user.0.set("AWS_ACCESS_KEY_ID", "MADEUPKEYID").set("AWS_SECRET_ACCESS_KEY", "made-up-secret");
    user.0.set("AWS_EC2_METADATA_DISABLED", "true");
    let run = user.pipe(&fixing(), &["--fault", "unheard-of"], &["run", SIGNAL]);
    assert_eq!(json!([run["status"], run["login"]]), json!(["error", "Amazon Bedrock"]), "{run:#}");
    assert!(user.requests().contains("Credential=MADEUPKEYID/") && !user.requests().contains(KEY));
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn codex_keeps_the_ignored_settings_of_a_project_that_the_user_trusts() {
    let user = User::new("codex");
    let trust = format!("[projects.{}]\ntrust_level = 'trusted'\n", Value::from(user.0.dir.to_str()));
    user.write(".codex/config.toml", &(user.0.read("../.codex/config.toml") + &trust));
    user.0.write(".gitignore", ".codex\n__pycache__\n");
    user.0.write(".codex/config.toml", "developer_instructions = 'MY OWN NOTE'\nweb_search = 'live'");
    assert_eq!(user.run(&fixing(), &[], &[])["status"], "verified");
    assert!(user.requests().contains("MY OWN NOTE") && !user.requests().contains(r#""type": "web_search""#));
}
