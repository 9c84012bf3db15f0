//! What a harness can say about the `api` agent.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pipe_engine::agent::Usage;
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::time::Span;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::prices::{Prices, Tokens};

const SMALLEST_CONTEXT: usize = 2000;

/// `pipe`'s own loop over an Anthropic, OpenAI-compatible or Gemini endpoint.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "ApiAgent")]
pub struct Settings {
    /// As the provider names it. Required.
    pub model: String,
    /// Needed only where neither the model's name nor `url` tells.
    pub provider: Option<Provider>,
    /// The endpoint's base, such as `http://localhost:11434/v1`.
    pub url: Option<String>,
    /// The environment variable that holds the key.
    pub key_env: Option<String>,
    /// Replaces the built-in system prompt.
    pub system: Option<String>,
    /// `false` for a plain chat model.
    pub tools: bool,
    /// Turns of the model in one attempt.
    pub max_steps: u32,
    /// Tokens in one reply.
    pub max_tokens: Option<u32>,
    /// The model's context window. The conversation is compacted as it nears this.
    pub context_tokens: usize,
    pub temperature: Option<f64>,
    pub reasoning: Option<Effort>,
    /// Further top-level fields for each request.
    pub extra_body: Map<String, Value>,
    /// Without them the cost is unknown.
    pub prices: Option<Prices>,
    /// How often a failed request is sent again where the provider names no time.
    pub retries: u32,
    /// How long the provider may send nothing.
    pub silence: Span,
    /// How long one tool call may take.
    pub tool_timeout: Span,
    /// Servers whose tools the model gets, by name.
    pub mcp: BTreeMap<String, Server>,
    pub hooks: Hooks,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: String::new(),
            provider: None,
            url: None,
            key_env: None,
            system: None,
            tools: true,
            max_steps: 100,
            max_tokens: None,
            context_tokens: 128_000,
            temperature: None,
            reasoning: None,
            extra_body: Map::new(),
            prices: None,
            retries: 4,
            silence: Span::seconds(300),
            tool_timeout: Span::seconds(300),
            mcp: BTreeMap::new(),
            hooks: Hooks::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Anthropic,
    /// Responses, or Chat Completions, which Ollama, vLLM and llama.cpp speak too.
    OpenAi,
    Gemini,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "McpServer")]
pub struct Server {
    /// Starts a server that speaks MCP on its standard input and output.
    pub run: String,
    /// Which of its tools the model gets. The default is all.
    pub tools: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Hooks {
    /// Each can refuse a tool call.
    pub before: Vec<Hook>,
    /// Each can withhold a tool call's result, or add to it.
    pub after: Vec<Hook>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// Gets the call as JSON on standard input. Only exit code 0 allows it.
    pub run: String,
    /// The tools that it watches; a name may end in `*`. The default is all.
    pub tools: Option<Vec<String>>,
    /// The default is 60s.
    pub timeout: Option<Span>,
}

impl Provider {
    pub fn key_name(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }

    /// The base that requests' paths are added to. People give a bare host, a base or a request's whole URL.
    pub fn base(self, url: Option<&str>) -> String {
        let (host, version, request) = match self {
            Self::Anthropic => ("https://api.anthropic.com", "/v1", "/messages"),
            Self::OpenAi => ("https://api.openai.com", "/v1", "/chat/completions"),
            Self::Gemini => ("https://generativelanguage.googleapis.com", "/v1beta", "/models"),
        };
        let url = url.unwrap_or(host).trim();
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let path = path.trim_end_matches('/');
        // Anthropic's own clients add the version to any base, so that is how gateways state theirs.
        let versioned = if self == Self::Anthropic { path.ends_with(version) } else { path.matches('/').count() > 2 };
        match path.strip_suffix(request).or(path.strip_suffix("/responses")) {
            Some(base) => format!("{base}/{query}"),
            None if versioned => format!("{path}/{query}"),
            None => format!("{path}{version}/{query}"),
        }
    }
}

impl Settings {
    pub fn read(written: &Value) -> Result<Self, ConfigError> {
        static URL: LazyLock<Regex> = LazyLock::new(|| super::pattern(r"(?i)^\s*https?://[^\s/?]+\S*\s*$"));
        let read: Self = settings::read(written)?;
        let require =
            |holds: bool, path: &str, message: &str| if holds { Ok(()) } else { Err(ConfigError::at(path, message)) };
        require(!read.model.trim().is_empty(), "model", "the api agent needs `model`, as the provider names it")?;
        let is_url = read.url.as_deref().is_none_or(|url| URL.is_match(url));
        require(is_url, "url", "expected a URL such as http://localhost:11434/v1")?;
        let is_variable = read.key_env.as_deref().is_none_or(|name| is_name(name, "_"));
        require(is_variable, "key_env", "expected the name of an environment variable, not the key itself")?;
        require(read.max_steps > 0, "max_steps", "must be 1 or more")?;
        require(read.max_tokens != Some(0), "max_tokens", "must be 1 or more")?;
        let roomy = read.context_tokens >= SMALLEST_CONTEXT;
        require(roomy, "context_tokens", &format!("must be {SMALLEST_CONTEXT} or more"))?;
        require(read.temperature.is_none_or(|heat| heat >= 0.0), "temperature", "cannot be negative")?;
        read.prices.as_ref().map_or(Ok(()), Prices::check)?;
        for (name, server) in &read.mcp {
            require(read.tools, "mcp", "has no effect with `tools: false`")?;
            require(is_name(name, "_-"), &format!("mcp.{name}"), "a name is letters, digits, `_` and `-`")?;
            require(!server.run.trim().is_empty(), &format!("mcp.{name}.run"), "the command is empty")?;
        }
        for (when, hooks) in [("before", &read.hooks.before), ("after", &read.hooks.after)] {
            for (index, hook) in hooks.iter().enumerate() {
                require(read.tools, "hooks", "has no effect with `tools: false`")?;
                require(!hook.run.trim().is_empty(), &format!("hooks.{when}.{index}.run"), "the command is empty")?;
                let watches = hook.tools.as_ref().is_none_or(|tools| !tools.is_empty());
                require(watches, &format!("hooks.{when}.{index}.tools"), "is empty: leave it out to watch all tools")?;
            }
        }
        Ok(read)
    }

    /// A guess could send the prompt and the key to the wrong company, so there is none.
    pub fn provider(&self) -> Result<Provider, ConfigError> {
        match self.provider {
            Some(provider) => Ok(provider),
            None if self.model.starts_with("claude-") => Ok(Provider::Anthropic),
            None if self.model.starts_with("gemini-") => Ok(Provider::Gemini),
            None if self.url.is_some() || self.is_openai_model() => Ok(Provider::OpenAi),
            None => Err(ConfigError::at(
                "model",
                format!(
                    "cannot tell who serves `{}`: set `provider` to anthropic, openai or gemini, or `url` to your \
                     own server, such as http://localhost:11434/v1",
                    self.model
                ),
            )),
        }
    }

    pub fn is_openai_model(&self) -> bool {
        static OPENAI: LazyLock<Regex> = LazyLock::new(|| super::pattern(r"^(gpt-\d|o\d)"));
        OPENAI.is_match(&self.model)
    }

    /// Whether it is one of OpenAI's reasoning models.
    pub fn reasons(&self) -> bool {
        static REASONS: LazyLock<Regex> = LazyLock::new(|| super::pattern(r"^(gpt-[5-9]|o\d)"));
        REASONS.is_match(&self.model) && !self.model.contains("-chat")
    }

    /// Whether `url` is that of one kind of request.
    pub fn names_path(&self, path: &str) -> bool {
        let url = self.url.as_deref().and_then(|url| url.split('?').next());
        url.is_some_and(|url| url.trim().trim_end_matches('/').ends_with(path))
    }

    /// What a reply used. genai counts cached tokens as input and, but for the cases mended here, reasoning as output.
    pub fn usage(&self, reported: &genai::chat::Usage) -> Usage {
        let count = |number: Option<i32>| number.and_then(|number| u64::try_from(number).ok());
        let input_tokens = count(reported.prompt_tokens);
        let beyond_input =
            count(reported.total_tokens).zip(input_tokens).and_then(|(total, input)| total.checked_sub(input));
        let output_tokens = count(reported.completion_tokens).max(beyond_input);
        let cache = reported.prompt_tokens_details.clone().unwrap_or_default();
        let [cache_read, cache_write] =
            [cache.cached_tokens, cache.cache_creation_tokens].map(|part| count(part).unwrap_or(0));
        let tokens =
            input_tokens.zip(output_tokens).map(|(input, output)| Tokens { input, cache_read, cache_write, output });
        let cost_usd = self.prices.zip(tokens).map(|(prices, tokens)| prices.of(tokens));
        Usage { cost_usd, input_tokens, output_tokens }
    }
}

fn is_name(name: &str, marks: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_provider_is_named_or_evident_and_never_guessed() {
        let provider = |written| Settings::read(&written).unwrap().provider().ok();
        assert_eq!(provider(json!({"model": "claude-x"})), Some(Provider::Anthropic));
        assert_eq!(provider(json!({"model": "gemini-x"})), Some(Provider::Gemini));
        assert_eq!(provider(json!({"model": "gpt-5"})), Some(Provider::OpenAi));
        assert_eq!(provider(json!({"model": "qwen3", "url": "http://localhost:1"})), Some(Provider::OpenAi));
        assert_eq!(provider(json!({"model": "claude-x", "provider": "openai"})), Some(Provider::OpenAi));
        assert_eq!(provider(json!({"model": "qwen3"})), None);
        assert_eq!(provider(json!({"model": "gpt-oss:20b"})), None);
    }

    #[test]
    fn a_url_is_read_in_each_form_that_people_give() {
        for url in ["http://h:1", "http://h:1/", "http://h:1/v1", " http://h:1/v1/", "http://h:1/v1/chat/completions"] {
            assert_eq!(Provider::OpenAi.base(Some(url)), "http://h:1/v1/");
        }
        assert_eq!(Provider::OpenAi.base(Some("http://h/d/m?api-version=1")), "http://h/d/m/?api-version=1");
        for url in ["http://h/anthropic", "http://h/anthropic/v1", "http://h/anthropic/v1/messages"] {
            assert_eq!(Provider::Anthropic.base(Some(url)), "http://h/anthropic/v1/");
        }
        assert_eq!(Provider::Gemini.base(Some("http://h")), "http://h/v1beta/");
    }

    #[test]
    fn a_wrong_setting_is_named() {
        for (mut written, path) in [
            (json!({"url": "localhost:11434"}), "url"),
            (json!({"key_env": "sk-abc"}), "key_env"),
            (json!({"max_steps": 0}), "max_steps"),
            (json!({"context_tokens": 128}), "context_tokens"),
            (json!({"prices": {"input": 1, "output": 1, "cache_read": -1}}), "prices"),
            (json!({"mcp": {"my files": {"run": "x"}}}), "mcp.my files"),
            (json!({"tools": false, "mcp": {"files": {"run": "x"}}}), "mcp"),
            (json!({"hooks": {"after": [{"run": " "}]}}), "hooks.after.0.run"),
            (json!({"hooks": {"before": [{"run": "x", "tools": []}]}}), "hooks.before.0.tools"),
        ] {
            written["model"] = "m".into();
            assert_eq!(Settings::read(&written).err().unwrap().path.join("."), path);
        }
    }

    #[test]
    fn reasoning_that_only_the_total_holds_is_output_and_no_count_is_no_cost() {
        let settings = Settings::read(&json!({"model": "m", "prices": {"input": 1e6, "output": 2e6}})).unwrap();
        let usage = |reported| settings.usage(&serde_json::from_value(reported).unwrap());
        let thought = usage(json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 14}));
        assert_eq!(thought, Usage { cost_usd: Some(18.0), input_tokens: Some(10), output_tokens: Some(4) });
        assert_eq!(usage(json!({"prompt_tokens": -1})), Usage::default());
    }
}
