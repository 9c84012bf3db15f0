//! What several kinds of agent need to reach a model: providers' hosts, configured addresses, and the clouds.

pub mod cloud;

use std::path::Path;
use std::sync::LazyLock;

use pipe_engine::agent::{Access, User};
use pipe_host::text;
use regex::Regex;
use serde_json::Value;
use url::{Host, Url};

use crate::presets::session::pattern;

/// Those that serve models at one address for all their customers.
const PROVIDERS: [&str; 22] = [
    "ai-gateway.vercel.sh",
    "api.anthropic.com",
    "api.cerebras.ai",
    "api.cohere.com",
    "api.deepinfra.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.minimax.io",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.openai.com",
    "api.perplexity.ai",
    "api.together.ai",
    "api.together.xyz",
    "api.x.ai",
    "api.z.ai",
    "dashscope-intl.aliyuncs.com",
    "generativelanguage.googleapis.com",
    "ollama.com",
    "openrouter.ai",
    "router.huggingface.co",
];
const CERTIFICATES: [&str; 6] = [
    "CLAUDE_CODE_CLIENT_CERT",
    "CODEX_CA_CERTIFICATE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// What any agent gets: the well-known providers, and each address of a model that its environment names. The
/// base URL of anything else is a service of the user's, and may hold its password.
pub fn common(user: &User) -> Access {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x-u) (^|_) (AI|ANTHROPIC|CEREBRAS|CHATGPT|CLAUDE|CODEX|COHERE|DASHSCOPE|DEEPSEEK|FIREWORKS|GEMINI|GROQ|LITELLM
                |LLM|LM_STUDIO|MISTRAL|MODEL|MOONSHOT|OLLAMA|OPENAI|OPENROUTER|QWEN|TOGETHER|VERTEX|VLLM|XAI)
                _ (\w+_)? (BASE_?URL|API_BASE|TOKEN_URL_OVERRIDE)$
            | ^AWS_ENDPOINT_URL_(BEDROCK|STS|SSO) | ^(AZURE_API_BASE|AZURE_OPENAI_ENDPOINT|CODE_ASSIST_ENDPOINT)$",
        )
    });
    let settings = user.variables(user.env.keys().flat_map(|name| name.to_str()).filter(|name| ADDRESS.is_match(name)));
    let named = settings.values().flat_map(|url| host(url.to_str()?));
    Access {
        hosts: PROVIDERS
            .map(String::from)
            .into_iter()
            .chain(named)
            .chain(user.get("OLLAMA_HOST").and_then(ollama))
            .collect(),
        readable: user.variables(CERTIFICATES).into_values().map(Into::into).collect(),
        settings,
        ..Access::default()
    }
}

/// Ollama takes a host alone, too.
fn ollama(address: &str) -> Option<String> {
    let port = if address.contains(':') { "" } else { ":11434" };
    if address.contains("://") { host(address) } else { host(&format!("http://{address}{port}")) }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// The entry of a sandbox's `hosts` that lets `url` through.
pub fn host(url: &str) -> Option<String> {
    let url = Url::parse(url.trim()).ok().filter(|url| ["http", "https", "ws", "wss"].contains(&url.scheme()))?;
    // A template that was left unfilled must not become a wildcard.
    let name = url.host_str().filter(|name| !name.contains(['*', '$', '{']))?;
    Some(match url.port() {
        _ if is_loopback(&url) => format!("localhost:{}", url.port_or_known_default()?),
        Some(port) => format!("{name}:{port}"),
        None => name.to_owned(),
    })
}

/// The hosts of the servers that a part of a CLI's settings names.
pub fn hosts_in(settings: &Value, user: &User) -> Vec<String> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(url|endpoint)$|^api$"));
    let of_field = |(key, value): (&String, &Value)| match value.as_str() {
        Some(url) if KEY.is_match(key) => Vec::from_iter(host(&expand(url, user))),
        _ => hosts_in(value, user),
    };
    settings.as_object().into_iter().flatten().flat_map(of_field).collect()
}

/// Fills in `${NAME}`, `${NAME:-default}` and `{env:NAME}`.
pub fn expand(text: &str, user: &User) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\$\{|\{env:)(\w+)(?::-([^}]*))?\}"));
    let value = |found: &regex::Captures<'_>| {
        user.get(&found[1]).or(found.get(2).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
    };
    VARIABLE.replace_all(text, value).into_owned()
}

/// A file of settings in TOML, or in JSON with comments. What is missing or broken is null: the CLI will report that.
pub fn read_settings(file: &Path) -> Value {
    let written = read_text(file);
    if file.extension().is_some_and(|kind| kind == "toml") {
        toml::from_str(&written).unwrap_or_default()
    } else {
        json5::from_str(&written).unwrap_or_default()
    }
}

pub fn read_text(file: &Path) -> String {
    text::decode(&file.is_file().then(|| std::fs::read(file).ok()).flatten().unwrap_or_default())
}

/// Each layer's keys go over those of the earlier ones, at any depth.
pub fn merged(layers: impl IntoIterator<Item = Value>) -> Value {
    fn merge(below: &mut Value, above: Value) {
        match (below, above) {
            (Value::Object(below), Value::Object(above)) => {
                above.into_iter().for_each(|(key, value)| merge(below.entry(key).or_insert(Value::Null), value));
            }
            (_, Value::Null) => {}
            (below, above) => *below = above,
        }
    }
    let mut all = Value::Object(Default::default());
    layers.into_iter().filter(Value::is_object).for_each(|layer| merge(&mut all, layer));
    all
}

/// `user`, with the variables of a `.env` file that are not set yet.
pub fn with_dotenv(user: &User, file: &Path) -> User {
    let mut user = user.clone();
    for (name, value) in read_text(file).lines().filter_map(|line| line.split_once('=')) {
        let (name, value) = (name.trim().trim_start_matches("export "), value.split(" #").next().unwrap_or(value));
        if !name.starts_with('#') {
            user.env.entry(name.into()).or_insert_with(|| value.trim().trim_matches(['"', '\'']).into());
        }
    }
    user
}

/// Whether a switch among the variables is on.
pub fn is_on(user: &User, name: &str) -> bool {
    user.get(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()))
}

pub fn reaching(hosts: impl IntoIterator<Item = impl Into<String>>) -> Access {
    Access { hosts: hosts.into_iter().map(Into::into).collect(), ..Access::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_base_urls_of_models_are_handed_over() {
        let of_models = ["ANTHROPIC_BEDROCK_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "LLM_BASE_URL", "OPENAI_API_BASE"];
        let others = ["APP_BASE_URL", "DATABASE_URL", "MODEL_DATABASE_URL", "SUPABASE_URL"];
        let env = of_models.iter().chain(&others).map(|name| (name.into(), format!("https://{name}").into())).collect();
        let access = common(&User { env, project: None });
        assert_eq!(Vec::from_iter(access.settings.into_keys()), of_models);
        assert_eq!(access.hosts.len(), PROVIDERS.len() + of_models.len());
    }

    #[test]
    fn an_address_opens_its_own_host_and_port_and_no_more() {
        for (url, expected) in [
            ("https://me:pw@Gateway.example/v1?x=1", Some("gateway.example")),
            ("https://gateway.example:8443", Some("gateway.example:8443")),
            (" http://127.0.0.1:8080/v1 ", Some("localhost:8080")),
            ("http://[::1]", Some("localhost:80")),
            ("https://*.example", None),
            ("https://${UNSET}.example", None),
            ("postgres://db.example", None),
        ] {
            assert_eq!(host(url).as_deref(), expected, "{url}");
        }
        assert_eq!(ollama("0.0.0.0").as_deref(), Some("localhost:11434"));
    }
}
