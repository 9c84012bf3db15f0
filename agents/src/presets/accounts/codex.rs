//! Codex's account.

use std::path::Path;
use std::time::Duration;

use pipe_engine::agent::{Access, Call, Failure, Login, User};
use pipe_host::process::{Command, Shell};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Choice, by_key, logged_in, project_settings};
use crate::access::{self, cloud, hosts_in, merged, reaching, read_settings, with_dotenv};
use crate::presets::private::Private;
use crate::presets::session::Fields;

const CONFIG: &str = "CODEX_HOME/config.toml";
const STORE: &str = "cli_auth_credentials_store";
/// A keychain may ask the user first.
const KEYRING_PATIENCE: Duration = Duration::from_secs(60);

pub fn access(user: &User, choice: Choice<'_>) -> Access {
    let folder = user.folder("CODEX_HOME", ".codex");
    let user = &with_dotenv(user, &folder.join(".env"));
    let config = config(user, choice, &folder);
    let is_local = choice.args.iter().any(|arg| arg == "--oss");
    let local = choice.values(&["--local-provider"]).last().or(config["oss_provider"].as_str()).unwrap_or("ollama");
    let name = if is_local { local } else { config["model_provider"].as_str().unwrap_or("openai") };
    let provider = &config["model_providers"][name];
    let own = match name {
        "amazon-bedrock" => cloud::bedrock(user, provider["aws"]["region"].as_str()),
        "ollama" | "lmstudio" if provider.is_null() => {
            let port = user.get("CODEX_OSS_PORT").unwrap_or(if name == "ollama" { "11434" } else { "1234" });
            reaching([format!("localhost:{port}")])
        }
        _ if provider["env_key"].is_string() => by_key(user, &[provider.text("env_key")]).unwrap_or_default(),
        _ if name == "openai" || provider["requires_openai_auth"] == true => openai(user, &config, &folder),
        _ => logged_in(Login::metered(format!("the provider {name} of Codex's settings"))),
    };
    let headers = provider["env_http_headers"].as_object().into_iter().flatten().flat_map(|(_, name)| name.as_str());
    let addresses = json!({
        "provider": provider, "servers": config["mcp_servers"],
        "openai_url": config["openai_base_url"], "chatgpt_url": config["chatgpt_base_url"],
    });
    own.join(Access { keys: user.variables(headers), ..reaching(hosts_in(&addresses, user)) })
        .join(access::common(user))
}

fn config(user: &User, choice: Choice<'_>, folder: &Path) -> Value {
    let own = read_settings(&folder.join("config.toml"));
    let name = choice.values(&["--profile", "-p"]).last().or(own["profile"].as_str()).unwrap_or_default();
    let profile = [own["profiles"][name].clone(), read_settings(&folder.join(format!("{name}.config.toml")))];
    // A value that is no TOML is a string.
    let given = choice.values(&["--config", "-c"]).filter_map(|setting| {
        let (key, value) = setting.split_once('=')?;
        toml::from_str::<Value>(setting).or_else(|_| toml::from_str(&format!("{key}={}", json!(value)))).ok()
    });
    let layers = [read_settings(Path::new("/etc/codex/config.toml")), own].into_iter().chain(profile);
    merged(layers.chain([project_settings(user, ".codex/config.toml")]).chain(given))
}

fn openai(user: &User, config: &Value, folder: &Path) -> Access {
    let token = || {
        let login = Some(Login::subscription("ChatGPT workspace, by CODEX_ACCESS_TOKEN"));
        Some(Access { login, ..by_key(user, &["CODEX_ACCESS_TOKEN"])? })
    };
    let stored = || {
        let login = read_settings(&folder.join("auth.json"));
        Some(logged_in(match login.text("auth_mode") {
            "" | "apikey" if login["OPENAI_API_KEY"].is_string() => Login::metered("the API key of `codex login`"),
            _ if login["tokens"].is_object() => Login::subscription("ChatGPT subscription"),
            _ if login.is_object() => Login::metered("that of `codex login`"),
            _ => uses_keyring(config).then(|| Login::metered("that of `codex login`, from the keyring"))?,
        }))
    };
    let access = by_key(user, &["CODEX_API_KEY"]).or_else(token).or_else(stored);
    let access = access.or_else(|| by_key(user, &["OPENAI_API_KEY"])).unwrap_or_default();
    access.join(reaching(["chatgpt.com", "auth.openai.com"]))
}

fn uses_keyring(config: &Value) -> bool {
    matches!(config.text(STORE), "keyring" | "auto")
}

pub fn prepare(private: &mut Private, call: &Call<'_>) -> Result<(), Failure> {
    if uses_keyring(&read_settings(&private.root().join(CONFIG))) {
        lend_keyring_login(private, call)?;
    }
    if !private.has_network() {
        private.edit(CONFIG, |_| json!({"web_search": "disabled"}))?;
    }
    private.stand_for_project(CONFIG, call)
}

/// Codex names its entry by a hash of its folder, so from a copy it finds none. The call gets the login as a file, less
/// the refresh token: renewed tokens could not be put back where all of Codex's caches of the keyring would see them.
fn lend_keyring_login(private: &mut Private, call: &Call<'_>) -> Result<(), Failure> {
    let folder = User { env: call.shell.env.clone(), project: None }.folder("CODEX_HOME", ".codex");
    let hash = Sha256::digest(folder.canonicalize().unwrap_or(folder).as_os_str().as_encoded_bytes());
    let entry = format!("cli|{}", &format!("{hash:x}")[..16]);
    let lookup = if cfg!(target_os = "macos") {
        Command::new("security").args(["find-generic-password", "-w", "-s", "Codex Auth", "-a", &entry])
    } else {
        Command::new("secret-tool").args(["lookup", "service", "Codex Auth", "username", &entry])
    };
    let trusted = Shell { cancel: call.shell.cancel.clone(), ..Shell::trusted(Path::new("/")) };
    let found = trusted.run(lookup, KEYRING_PATIENCE)?;
    private.edit(CONFIG, |_| json!({STORE: "file"}))?;
    let advice = match serde_json::from_str::<Value>(&found.stdout) {
        Ok(mut login) if login.is_object() => {
            login.pointer_mut("/tokens/refresh_token").into_iter().for_each(|token| *token = "".into());
            private.replace_login("CODEX_HOME/auth.json", &login)?;
            "Its login is in the keyring, where only you can renew it: run `codex` once".into()
        }
        _ if private.root().join("CODEX_HOME/auth.json").exists() => return Ok(()),
        _ => {
            format!("Its login was not read from the keyring, as the lookup (secret-tool, or security) {}", found.exit)
        }
    };
    private.advice = Some(format!("{advice}. Or set {STORE} = \"file\" in its config.toml, and log in again"));
    Ok(())
}
