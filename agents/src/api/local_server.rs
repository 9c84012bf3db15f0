//! What a server that the user runs leaves out of a request, with no error. Ollama drops the oldest messages, the task
//! first, past its context of 4,096 tokens or so. llama.cpp drops the tools where the model's template has no place for them.

use std::time::Duration;

use serde_json::Value;
use url::Url;

use crate::presets::session::Fields;

const OLLAMA_PORT: u16 = 11434;
const PATIENCE: Duration = Duration::from_secs(5);
/// No server's context is so small that it would cut a request of fewer tokens.
pub const ALWAYS_FITS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    /// A hosted provider refuses what is too long.
    Enforced,
    /// It may be Ollama, which tells once the model is loaded.
    Unasked,
    /// Only its counts of tokens can show a cut.
    Untold,
    Known(usize),
}

impl Window {
    pub fn of(base: &Url) -> Self {
        if base.scheme() == "http" || base.port() == Some(OLLAMA_PORT) { Self::Unasked } else { Self::Enforced }
    }

    pub async fn ask_ollama(client: &reqwest::Client, base: &Url, model: &str) -> Self {
        let running = page(client, base, "../api/ps").await;
        if !running["models"].is_array() {
            return Self::Untold;
        }
        let is_it = |loaded: &&Value| [model, &format!("{model}:latest")].contains(&loaded.text("name"));
        match running.list("models").iter().find(is_it).map(|loaded| loaded.count("context_length")) {
            None => Self::Unasked,
            Some(0) => Self::Untold,
            Some(tokens) => Self::Known(tokens as usize),
        }
    }

    /// The size of the context, if the server must have cut a request. `estimate` is the request's size and `counted`
    /// what the server read of it; `before` is what it read of the last, to which this one only added.
    pub fn exceeded(self, estimate: usize, counted: Option<usize>, before: Option<usize>) -> Option<usize> {
        match (self, counted) {
            (Self::Known(size), _) => (estimate > size).then_some(size),
            (Self::Enforced, _) | (_, None) => None,
            (_, Some(counted)) => {
                let most = counted.max(before.unwrap_or(0));
                let is_short = counted < most || before != Some(counted) && counted < estimate / 2;
                (is_short && most >= ALWAYS_FITS).then_some(most)
            }
        }
    }
}

pub async fn drops_tools(client: &reqwest::Client, base: &Url) -> bool {
    page(client, base, "../props").await["chat_template_caps"]["supports_tools"] == false
}

/// Null where the server has no such page.
async fn page(client: &reqwest::Client, base: &Url, path: &str) -> Value {
    let Ok(url) = base.join(path) else { return Value::Null };
    async { client.get(url).timeout(PATIENCE).send().await?.json().await }.await.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_shows_in_a_count_that_falls_or_is_far_too_low() {
        assert_eq!(Window::Untold.exceeded(5000, Some(3000), Some(3900)), Some(3900));
        assert_eq!(Window::Untold.exceeded(12_000, Some(4096), None), Some(4096));
        assert_eq!(Window::Untold.exceeded(5000, Some(4200), Some(3900)), None);
        assert_eq!(Window::Enforced.exceeded(5000, Some(3000), Some(3900)), None);
        assert_eq!(
            [4000, 4200].map(|size| Window::Known(4096).exceeded(size, Some(10), Some(3900))),
            [None, Some(4096)]
        );
    }
}
