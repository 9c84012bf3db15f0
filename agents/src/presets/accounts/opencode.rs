//! OpenCode's account.

use std::sync::LazyLock;

use pipe_engine::agent::{Access, Call, Failure, Login, User};
use regex::Regex;
use serde_json::{Value, json};

use super::{Choice, by_key, logged_in, project_settings};
use crate::access::{self, cloud, expand, host, hosts_in, merged, reaching, read_settings};
use crate::presets::private::Private;
use crate::presets::session::{Fields, pattern};

/// Where no model is named anywhere, it picks among the providers that it has a key for.
const USUAL: [&str; 5] = ["anthropic", "google", "openai", "opencode", "openrouter"];
/// For a user whose OpenCode has not yet saved its catalogue of providers.
const KEYS: &str = include_str!("opencode_keys.txt");
const INLINE: &str = "OPENCODE_CONFIG_CONTENT";

pub fn access(user: &User, choice: Choice<'_>) -> Access {
    let own = |variable, default, file| read_settings(&user.folder(variable, default).join("opencode").join(file));
    let global = ["config.json", "opencode.json", "opencode.jsonc"].map(|file| own("XDG_CONFIG_HOME", ".config", file));
    let named = user.get("OPENCODE_CONFIG");
    let of_project = ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
    let layers = global.into_iter().chain(named.map(|file| read_settings(file.as_ref())));
    let layers = layers.chain(of_project.map(|path| project_settings(user, path)));
    let config = merged(layers.chain(user.get(INLINE).and_then(|inline| json5::from_str(inline).ok())));

    let (logins, state) =
        (own("XDG_DATA_HOME", ".local/share", "auth.json"), own("XDG_STATE_HOME", ".local/state", "model.json"));
    let model = choice.values(&["--model", "-m"]).last().or(choice.model).or(config["model"].as_str());
    let chosen = model.and_then(provider_of).or(state["recent"][0]["providerID"].as_str());
    let known = [&logins, &config["provider"]].into_iter().flat_map(|it| it.as_object()).flat_map(|it| it.keys());
    let mut providers = chosen.map_or_else(|| known.map(String::as_str).chain(USUAL).collect(), |chosen| vec![chosen]);
    let agents = config["agent"].as_object().into_iter().flatten().map(|(_, agent)| agent.text("model"));
    providers.extend(agents.chain([config.text("small_model")]).filter_map(provider_of));

    let catalogue = own("XDG_CACHE_HOME", ".cache", "models.json");
    let each =
        providers.iter().map(|&name| provider(user, name, &config["provider"][name], &catalogue[name], &logins[name]));
    let mut access = each.fold(Access::default(), Access::join);
    access.login = access.login.filter(|_| chosen.is_some());
    access.settings.extend(user.variables([INLINE]));
    access.readable.extend(user.variables(["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"]).into_values().map(Into::into));
    let hosts = hosts_in(&config["mcp"], user).into_iter().chain(["models.opencode.ai".into()]);
    access.join(reaching(hosts)).join(access::common(user))
}

/// A model is written `provider/name`.
fn provider_of(model: &str) -> Option<&str> {
    model.split_once('/').map(|(provider, _)| provider)
}

pub fn credentials(model: Option<&str>) -> Vec<String> {
    model.and_then(provider_of).map_or(USUAL.to_vec(), |name| vec![name]).into_iter().flat_map(usual_keys).collect()
}

fn usual_keys(provider: &str) -> Vec<String> {
    if provider == "google" {
        return ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"].map(String::from).into();
    }
    let mut rows = KEYS.lines().skip(1).filter_map(|row| row.split_once(' '));
    let listed = rows.find(|(_, providers)| providers.split(' ').any(|listed| listed == provider));
    vec![listed.map_or_else(|| format!("{}_API_KEY", provider.to_uppercase().replace('-', "_")), |(key, _)| key.into())]
}

fn provider(user: &User, name: &str, configured: &Value, listed: &Value, login: &Value) -> Access {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{(env|file):([^}]+)\}"));
    let options = &configured["options"];
    let (written, mut keys, mut readable) = (options.to_string(), usual_keys(name), Vec::new());
    for (_, [kind, target]) in REFERENCE.captures_iter(&written).map(|found| found.extract()) {
        match target.strip_prefix("~/") {
            _ if kind == "env" => keys.push(target.into()),
            rest => readable.push(rest.map_or(target.into(), |rest| user.home().join(rest))),
        }
    }
    keys.extend(configured.list("env").iter().chain(listed.list("env")).flat_map(Value::as_str).map(String::from));
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let by_login = match login.text("type") {
        "oauth" => logged_in(Login::subscription(format!("{name}, by `opencode auth login`"))),
        "" => Access::default(),
        _ => logged_in(Login::metered(format!("the {name} key of `opencode auth login`"))),
    };
    let own = match name {
        "amazon-bedrock" => cloud::bedrock(user, options["region"].as_str()),
        "google-vertex" | "google-vertex-anthropic" => cloud::vertex(user, options["location"].as_str()),
        "azure" | "azure-cognitive-services" => {
            let variable = format!("{}_RESOURCE_NAME", name.to_uppercase().replace('-', "_"));
            cloud::azure(user, options["resourceName"].as_str().or(user.get(&variable)), &keys)
        }
        // The variable that it names is often a token for all of GitHub, which a login makes needless.
        _ if by_login.login.is_some() && !written.contains("{env:") => by_login,
        _ => by_login.join(by_key(user, &keys).unwrap_or_default()),
    };
    let others: &[&str] = match name {
        "openai" if login["type"] == "oauth" => &["chatgpt.com", "auth.openai.com"],
        "github-copilot" => &["*.githubcopilot.com"],
        "lmstudio" if options["baseURL"].is_null() => &["localhost:1234"],
        "opencode" | "opencode-go" => &["opencode.ai"],
        _ => &[],
    };
    let hosts = hosts_in(configured, user).into_iter().chain(host(&expand(listed.text("api"), user)));
    own.join(Access { readable, ..reaching(hosts) }).join(reaching(others.iter().copied()))
}

pub fn prepare(private: &mut Private, _: &Call<'_>) -> Result<(), Failure> {
    if !private.has_network() {
        let own = private.shell.get("OPENCODE_PERMISSION").and_then(|rules| serde_json::from_str(rules.to_str()?).ok());
        let denied = json!({"webfetch": "deny", "websearch": "deny", "codesearch": "deny"});
        private.shell.set("OPENCODE_PERMISSION", merged(own.into_iter().chain([denied])).to_string());
    }
    Ok(())
}
