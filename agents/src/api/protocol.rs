//! The wire formats, which of them a server gets, and each one's options.

use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions, ChatRequest, ReasoningEffort};
use serde_json::json;

use super::settings::{Effort, Provider, Settings};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    Gemini,
    /// OpenAI's Chat Completions, which most other servers speak.
    Chat,
    /// OpenAI's Responses, outside which its reasoning models refuse tools.
    Responses,
}

impl Protocol {
    pub fn first_choice(settings: &Settings, provider: Provider) -> Self {
        let is_own = settings.url.is_none() && !settings.is_openai_model();
        match provider {
            Provider::Anthropic => Self::Anthropic,
            Provider::Gemini => Self::Gemini,
            Provider::OpenAi if settings.names_path("/chat/completions") => Self::Chat,
            Provider::OpenAi if settings.names_path("/responses") || settings.reasons() || is_own => Self::Responses,
            Provider::OpenAi => Self::Chat,
        }
    }

    pub fn adapter(self) -> AdapterKind {
        match self {
            Self::Anthropic => AdapterKind::Anthropic,
            Self::Gemini => AdapterKind::Gemini,
            Self::Chat => AdapterKind::OpenAI,
            Self::Responses => AdapterKind::OpenAIResp,
        }
    }

    pub fn options(self, settings: &Settings, seed: u32) -> ChatOptions {
        let effort = settings.reasoning.map(|effort| match effort {
            Effort::None if self == Self::Gemini => ReasoningEffort::Budget(0),
            Effort::None => ReasoningEffort::Zero,
            Effort::Minimal => ReasoningEffort::Minimal,
            Effort::Low => ReasoningEffort::Low,
            Effort::Medium => ReasoningEffort::Medium,
            Effort::High => ReasoningEffort::High,
            Effort::XHigh => ReasoningEffort::XHigh,
            Effort::Max => ReasoningEffort::Max,
        });
        // This asks for thoughts, which a model that has none takes as an error.
        let has_thoughts = match self {
            Self::Gemini => effort.is_some(),
            Self::Responses => effort.is_some() || settings.reasons() || !settings.is_openai_model(),
            Self::Anthropic | Self::Chat => true,
        };
        let mut extra_body = settings.extra_body.clone();
        if self == Self::Responses && has_thoughts {
            // genai would ask for a summary too, which OpenAI refuses to an organisation that it has not verified.
            let asked = settings.reasoning.map_or(json!({}), |effort| json!({"effort": effort}));
            extra_body.entry("reasoning").or_insert(asked);
        }
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(has_thoughts)
            .with_extra_body(extra_body.into());
        (options.max_tokens, options.temperature) = (settings.max_tokens, settings.temperature);
        options.reasoning_effort = effort;
        if matches!(self, Self::Chat | Self::Responses) {
            // A budget sends nothing here. With no effort at all, genai would take one off a name such as `qwen-max`.
            options.reasoning_effort.get_or_insert(ReasoningEffort::Budget(0));
            // Without a key genai switches the cache of newer GPT models off. Other servers may refuse the field.
            options.prompt_cache_key = settings.is_openai_model().then(|| format!("pipe-{seed}"));
        }
        options
    }
}

/// The first mark serves every call of this agent, and the last one the next step of this call.
pub fn mark_for_caching(request: &mut ChatRequest) {
    let last = request.messages.len().saturating_sub(1);
    for (index, message) in request.messages.iter_mut().enumerate() {
        if index == 0 || index == last {
            message.options = Some(CacheControl::Ephemeral.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openais_reasoning_models_get_responses_unless_the_url_says_otherwise() {
        for (model, url, expected) in [
            ("gpt-5.5", None, Protocol::Responses),
            ("o3", Some("https://gateway/v1"), Protocol::Responses),
            ("codex-mini", None, Protocol::Responses),
            ("qwen3", Some("http://h/v1/responses?a=1"), Protocol::Responses),
            ("gpt-5.5", Some("https://gateway/v1/chat/completions"), Protocol::Chat),
            ("gpt-4.1", None, Protocol::Chat),
            ("gpt-5-chat-latest", None, Protocol::Chat),
            ("qwen3", Some("http://h"), Protocol::Chat),
        ] {
            let settings = Settings::read(&json!({"model": model, "url": url})).unwrap();
            assert_eq!(Protocol::first_choice(&settings, Provider::OpenAi), expected, "{model} {url:?}");
        }
    }
}
