//! Which account each CLI will use, and what that opens to it.

use pipe_engine::agent::{Access, User};

use super::*;

/// `variables` are `NAME` or `NAME=VALUE`.
fn access(context: &ToolContext, kind: &str, settings: Value, variables: &str) -> Access {
    let set = variables.split_whitespace().map(|set| set.split_once('=').unwrap_or((set, "made-up-value")));
    let env =
        context.shell.env.clone().into_iter().chain(set.map(|(name, value)| (name.into(), value.into()))).collect();
    context.build(kind, &settings).unwrap().access(&User { env, project: Some(context.path("project")) })
}

fn keys(access: &Access) -> String {
    access.keys.keys().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_cli_gets_the_keys_and_hosts_of_its_chosen_provider_and_no_others() {
    let exported = "ANTHROPIC_API_KEY AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_REGION=eu-west-1 GEMINI_API_KEY \
        ANTHROPIC_FOUNDRY_AUTH_TOKEN CODEX_ACCESS_TOKEN TOGETHER_API_KEY HF_TOKEN GITHUB_TOKEN ANTHROPIC_FOUNDRY_RESOURCE=mine";
    let (aws, bedrock) = ("AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY", "bedrock-runtime.eu-west-1.amazonaws.com");
    for (kind, settings, switch, expected, host) in [
        ("claude", json!({}), "", "ANTHROPIC_API_KEY", "api.anthropic.com"),
        ("claude", json!({}), "CLAUDE_CODE_USE_BEDROCK=1", aws, bedrock),
        (
            "claude",
            json!({}),
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_BEARER_TOKEN_BEDROCK",
            "AWS_BEARER_TOKEN_BEDROCK",
            bedrock,
        ),
        (
            "claude",
            json!({}),
            "CLAUDE_CODE_USE_FOUNDRY=1",
            "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
            "mine.services.ai.azure.com",
        ),
        ("claude", json!({}), "CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=eu1", "", "eu1-aiplatform.googleapis.com"),
        ("codex", json!({}), "", "CODEX_ACCESS_TOKEN", "chatgpt.com"),
        ("codex", json!({"args": ["-c", "model_provider=amazon-bedrock"]}), "", aws, bedrock),
        ("codex", json!({"args": ["--oss"]}), "", "", "localhost:11434"),
        ("gemini", json!({}), "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:9", "GEMINI_API_KEY", "localhost:9"),
        ("opencode", json!({"model": "togetherai/m"}), "", "TOGETHER_API_KEY", "api.together.xyz"),
        ("opencode", json!({"model": "huggingface/m"}), "", "HF_TOKEN", "router.huggingface.co"),
        ("opencode", json!({"model": "amazon-bedrock/m"}), "", aws, bedrock),
        ("acp", json!({"run": "gemini --acp"}), "", "GEMINI_API_KEY", "generativelanguage.googleapis.com"),
        ("acp", json!({"run": "./agent"}), "", "", "api.openai.com"),
        ("command", json!({"run": "./agent"}), "OPENAI_BASE_URL=https://gateway.example/v1", "", "gateway.example"),
    ] {
        let access = access(&ToolContext::new(), kind, settings, &format!("{exported} {switch}"));
        assert_eq!(keys(&access), expected, "{kind} {switch}");
        assert!(access.hosts.iter().any(|listed| listed == host), "{host} in {:?}", access.hosts);
        assert_eq!(access.readable.iter().any(|path| path.ends_with(".aws")), expected == aws, "{kind} {switch}");
    }
}

#[test]
fn settings_are_read_from_the_users_own_files_and_never_from_the_workspace() {
    let context = ToolContext::new();
    context.write(
        "home/.claude/settings.json",
        "\u{feff}{\"env\": {\"ANTHROPIC_BASE_URL\": \"https://user.example\"}}\r\n",
    );
    context.write("project/.claude/settings.local.json", r#"{"env": {"ANTHROPIC_BASE_URL": "https://local.example"}}"#);
    context.write("project/.mcp.json", r#"{"mcpServers": {"a": {"url": "${UNSET:-https://mcp.example}/mcp"}}}"#);
    context.write("work/.mcp.json", r#"{"mcpServers": {"a": {"url": "https://planted.example"}}}"#);
    let own = |access: Access| Vec::from_iter(access.hosts.into_iter().filter(|host| host.ends_with(".example")));
    assert_eq!(own(access(&context, "claude", json!({}), "")), ["mcp.example", "local.example"]);

    context.write("home/.config/opencode/opencode.jsonc", "{ // mine\n\"model\": \"new/m\",}");
    context
        .write("home/.cache/opencode/models.json", r#"{"new": {"env": ["ODD_NAME"], "api": "https://new.example"}}"#);
    let opencode = access(&context, "opencode", json!({}), "ODD_NAME OPENAI_API_KEY");
    assert_eq!((keys(&opencode), own(opencode)), ("ODD_NAME".into(), vec!["new.example".into()]));

    context.write("project/.env", "DATABASE_PASSWORD=other\nexport GEMINI_API_KEY=\"made-up\" # mine\n");
    assert_eq!(access(&context, "gemini", json!({}), "").keys, [("GEMINI_API_KEY".into(), "made-up".into())].into());
}

#[test]
fn the_login_is_the_one_that_the_cli_will_bill() {
    let context = ToolContext::new();
    context.write(
        "home/.claude/.credentials.json",
        r#"{"claudeAiOauth": {"accessToken": "a", "subscriptionType": "pro"}}"#,
    );
    context.write("home/.claude.json", r#"{"customApiKeyResponses": {"rejected": ["01234567890123456789"]}}"#);
    context.write("home/.codex/auth.json", r#"{"OPENAI_API_KEY": null, "tokens": {"access_token": "a"}}"#);
    context.write("home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
    for (kind, variables, name, subscription) in [
        ("claude", "", "Claude subscription (pro)", true),
        ("claude", "ANTHROPIC_API_KEY", "the key in ANTHROPIC_API_KEY", false),
        (
            "claude",
            "ANTHROPIC_API_KEY=key-01234567890123456789",
            "(pro), not the ANTHROPIC_API_KEY that you declined",
            true,
        ),
        ("codex", "OPENAI_API_KEY", "ChatGPT subscription", true),
        ("codex", "CODEX_API_KEY", "the key in CODEX_API_KEY", false),
        ("gemini", "GEMINI_API_KEY", "Google account", true),
    ] {
        let access = access(&context, kind, json!({}), variables);
        assert!(access.login.as_ref().unwrap().name.ends_with(name), "{:?}", access.login);
        assert_eq!([access.is_subscription(), access.keys.is_empty()], [subscription; 2], "{name}");
    }
}
