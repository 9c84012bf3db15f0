//! Claude Code's account.

use std::path::{Path, PathBuf};

use pipe_engine::agent::{Access, Call, Failure, Login, User};
use serde_json::{Value, json};

use super::{Choice, by_key, logged_in, project_settings};
use crate::access::{self, cloud, hosts_in, is_on, merged, reaching, read_settings};
use crate::presets::private::Private;
use crate::presets::session::Fields;

const KEY: &str = "ANTHROPIC_API_KEY";
/// It remembers a key that the user declined by this many of its last characters.
const KEY_END: usize = 20;
const MANAGED: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};
/// Each has Anthropic's servers reach the web, or start work there.
const WEB_TOOLS: [&str; 3] = ["WebSearch", "WebFetch", "RemoteTrigger"];

pub fn access(user: &User, choice: Choice<'_>) -> Access {
    let folder = user.folder("CLAUDE_CONFIG_DIR", ".claude");
    let state = read_settings(&user.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
    let of_project = [".claude/settings.json", ".claude/settings.local.json"].map(|path| project_settings(user, path));
    let given = choice.values(&["--settings"]).map(|value| inline_or_file(user, value));
    let layers = [read_settings(&folder.join("settings.json"))].into_iter().chain(of_project).chain(given);
    let settings = merged(layers.chain([read_settings(Path::new(MANAGED))]));
    let mut user = user.clone();
    let set = settings["env"].as_object().into_iter().flatten();
    user.env
        .extend(set.map(|(name, value)| (name.into(), value.as_str().map_or(value.to_string(), Into::into).into())));

    // With no terminal to ask at, it would use the key all the same.
    let is_declined = |key: &str| {
        let end = &key[key.floor_char_boundary(key.len().saturating_sub(KEY_END))..];
        let responses = &state["customApiKeyResponses"];
        let lists = |answer| responses.list(answer).iter().any(|listed| listed == end);
        lists("rejected") && !lists("approved")
    };
    let declined = user.get(KEY).map(str::trim).is_some_and(is_declined);
    user.env.retain(|name, _| !declined || name != KEY);

    let mut access = cloud(&user).unwrap_or_else(|| direct(&user, &settings, &state, &folder));
    access.settings.extend(user.variables(["ANTHROPIC_CUSTOM_HEADERS"]));
    if declined {
        access.declined.push(KEY.into());
        access.login.iter_mut().for_each(|login| login.name += &format!(", not the {KEY} that you declined"));
    }
    let of_folder =
        user.project.as_ref().map_or(&Value::Null, |project| &state["projects"][&*project.to_string_lossy()]);
    let listed = choice.values(&["--mcp-config"]).map(|value| inline_or_file(&user, value));
    let servers = listed.chain([project_settings(&user, ".mcp.json")]).collect::<Vec<_>>();
    let servers = servers.iter().chain([&state, of_folder]).flat_map(|place| hosts_in(&place["mcpServers"], &user));
    access.join(reaching(servers)).join(access::common(&user))
}

fn inline_or_file(user: &User, value: &str) -> Value {
    serde_json::from_str(value).unwrap_or_else(|_| project_settings(user, value))
}

fn cloud(user: &User) -> Option<Access> {
    let uses = |name: &str| is_on(user, &format!("CLAUDE_CODE_USE_{name}"));
    let access = if uses("BEDROCK") || uses("MANTLE") {
        cloud::bedrock(user, None)
    } else if uses("ANTHROPIC_AWS") {
        let region = user.get("AWS_REGION").or(user.get("AWS_DEFAULT_REGION")).unwrap_or("us-east-1");
        let own = by_key(user, &["ANTHROPIC_AWS_API_KEY"]);
        let own = own.unwrap_or_else(|| logged_in(Login::metered("Claude on AWS")).join(cloud::bedrock(user, None)));
        own.join(reaching([format!("aws-external-anthropic.{region}.api.aws")]))
    } else if uses("VERTEX") {
        cloud::vertex(user, None)
    } else if uses("FOUNDRY") {
        let keys = ["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"];
        cloud::azure(user, user.get("ANTHROPIC_FOUNDRY_RESOURCE"), &keys)
    } else {
        return None;
    };
    // A gateway in front of the cloud takes this.
    Some(access.join(Access { keys: user.variables(["ANTHROPIC_AUTH_TOKEN"]), ..Access::default() }))
}

/// Anthropic or a gateway, by the first credential that Claude Code would take.
fn direct(user: &User, settings: &Value, state: &Value, folder: &Path) -> Access {
    let helper = || {
        let program = settings["apiKeyHelper"].as_str()?.split_whitespace().next()?;
        let program = program.strip_prefix("~/").map_or(program.into(), |rest| user.home().join(rest));
        Some(Access { readable: vec![program], ..logged_in(Login::metered("the key from apiKeyHelper")) })
    };
    let token = || {
        let login = Some(Login::subscription("Claude subscription, by CLAUDE_CODE_OAUTH_TOKEN"));
        Some(Access { login, ..by_key(user, &["CLAUDE_CODE_OAUTH_TOKEN"])? })
    };
    let stored = || {
        let store = user.get("CLAUDE_SECURESTORAGE_CONFIG_DIR").map_or(folder.into(), PathBuf::from);
        stored_login(&read_settings(&store.join(".credentials.json"))["claudeAiOauth"], state).map(logged_in)
    };
    let access = by_key(user, &["ANTHROPIC_AUTH_TOKEN", KEY]).or_else(helper).or_else(token).or_else(stored);
    access.unwrap_or_default().join(reaching(["platform.claude.com", "console.anthropic.com"]))
}

fn stored_login(login: &Value, state: &Value) -> Option<Login> {
    // On macOS the tokens are in the keychain, and only the account shows.
    let account = &state["oauthAccount"];
    let infers = login["scopes"].as_array().is_none_or(|scopes| scopes.iter().any(|scope| scope == "user:inference"));
    let has_tokens = !login.text("accessToken").is_empty() && infers;
    Some(match login.text("subscriptionType") {
        // Such seats are often billed by use.
        "enterprise" if has_tokens => Login::metered("Claude Enterprise"),
        "" if has_tokens => Login::subscription("Claude subscription"),
        plan if has_tokens => Login::subscription(format!("Claude subscription ({plan})")),
        _ if state["primaryApiKey"].is_string() => Login::metered("Claude Console account"),
        _ if account.text("billingType").contains("subscription") => Login::subscription("Claude subscription"),
        _ => account.is_object().then(|| Login::metered("Claude account"))?,
    })
}

/// The settings that `pipe` insists on. They outrank a project's only on the command line.
pub fn overrides(call: &Call<'_>) -> Value {
    let policy = call.shell.sandbox.as_ref();
    merged([
        // Its own cannot start inside another, and every command would fail.
        json!(policy.map(|_| json!({"sandbox": {"enabled": false}}))),
        json!((!call.access.declined.is_empty()).then(|| json!({"env": {KEY: ""}}))),
    ])
}

pub fn prepare(private: &mut Private, call: &Call<'_>) -> Result<(), Failure> {
    if call.shell.sandbox.is_some() || !call.access.declined.is_empty() {
        private.edit("CLAUDE_CONFIG_DIR/settings.json", |settings| {
            let closed = WEB_TOOLS.iter().filter(|_| !private.has_network()).map(|tool| json!(tool));
            let denied: Vec<_> = settings["permissions"].list("deny").iter().cloned().chain(closed).collect();
            merged([json!({"permissions": {"deny": denied}}), overrides(call)])
        })?;
    }
    private.stand_for_project("CLAUDE_CONFIG_DIR/.claude.json", call)
}
