//! What a failed request means.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use pipe_host::text;
use regex::Regex;
use serde_json::Value;

use super::pattern;
use crate::presets::session::provider_error::{is_lasting, is_too_large, named_wait};

const MESSAGE_WIDTH: usize = 400;
/// Beyond any allowance, and small enough to add up.
const LONGEST_WAIT: Duration = Duration::from_secs(1_000_000_000);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A rate limit, an outage or a broken connection, with the time that the provider names.
    Passing(Option<Duration>),
    /// The conversation is longer than the model's context, whose size some servers name.
    Overflow(Option<usize>),
    Key,
    /// No credit, no quota, no trusted certificate.
    Hard,
    /// No such model, or no such API.
    NotFound,
    /// The model, or its tools, can be had only through OpenAI's Responses.
    WantsResponses,
    /// The server does not take back the reasoning that it sent.
    RefusesReasoning,
    /// The provider objects to what was asked.
    Filtered,
    /// The provider finds the request malformed.
    Invalid,
}

#[derive(Debug)]
pub struct ProviderError {
    pub kind: Kind,
    /// Reads on from the provider's name.
    pub what: String,
}

impl ProviderError {
    pub fn passing(what: impl Into<String>) -> Self {
        Self { kind: Kind::Passing(None), what: what.into() }
    }

    pub fn of(error: &genai::Error) -> Self {
        match error {
            genai::Error::WebStream { error, .. } => match error.downcast_ref::<genai::Error>() {
                Some(inner) => Self::of(inner),
                None => Self::of_connection(error.as_ref()),
            },
            genai::Error::HttpError { status, body, headers, .. } => {
                let header = |name: &str| headers.get(name)?.to_str().ok();
                let named = header("retry-after-ms").and_then(|wait| seconds(wait, 1e-3));
                Self::of_answer(status.as_u16(), body, named.or_else(|| retry_after(header("retry-after")?)))
            }
            // Gemini's answer to a prompt that it blocks has no candidates.
            genai::Error::ChatResponse { body, .. } if body.get("finishReason").is_some() => {
                Self { kind: Kind::Filtered, what: "declined the prompt".into() }
            }
            genai::Error::ChatResponse { body, .. } => Self::in_stream(&body.to_string()),
            genai::Error::StreamParse { .. } | genai::Error::JsonValueExt(_) | genai::Error::SerdeJson(_) => {
                Self::passing("sent a reply that cannot be read")
            }
            other => Self { kind: Kind::Hard, what: format!("cannot be asked: {}", message(&other.to_string())) },
        }
    }

    /// An error that came after a status of 200.
    pub fn in_stream(body: &str) -> Self {
        Self { kind: kind(500, body, None), what: format!("broke off its reply: {}", message(body)) }
    }

    fn of_answer(status: u16, body: &str, named: Option<Duration>) -> Self {
        Self { kind: kind(status, body, named), what: format!("answered {status}: {}", message(body)) }
    }

    fn of_connection(error: &(dyn Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string();
        let lasting = root.contains("certificate") || error.to_string().starts_with("builder error");
        Self { kind: if lasting { Kind::Hard } else { Kind::Passing(None) }, what: format!("gave no answer: {root}") }
    }
}

fn kind(status: u16, body: &str, named: Option<Duration>) -> Kind {
    static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)context[ _](length|window|size|limit)|(prompt|input) is too long|token count.*exceeds|model length",
        )
    });
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"API_KEY_INVALID|API key (not valid|expired)"));
    static SIZE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:"n_ctx": ?|maximum context length is |\(TPM\): Limit )([0-9]+)"#));
    static ECHO: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)reasoning_content.*(unsupported|not (supported|permitted|allowed))|(unrecognized|unknown|extra).*reasoning_content",
        )
    });
    let overflow = || Kind::Overflow(SIZE.captures(body).and_then(|size| size[1].parse().ok()));
    static FILTERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"content_(policy|filter)|invalid_prompt"));
    let named = named.or_else(|| named_wait(body, jiff::Timestamp::now())).map(|wait| wait.min(LONGEST_WAIT));
    match status {
        401 | 403 => Kind::Key,
        _ if KEY.is_match(body) => Kind::Key,
        _ if is_lasting(body, named) => Kind::Hard,
        _ if is_too_large(body) => overflow(),
        408 | 409 | 425 | 429 => Kind::Passing(named),
        _ if status == 413 || OVERFLOW.is_match(body) => overflow(),
        _ if FILTERED.is_match(body) => Kind::Filtered,
        400 | 404 if message(body).contains("v1/responses") && body.contains("support") => Kind::WantsResponses,
        400 | 422 if ECHO.is_match(body) => Kind::RefusesReasoning,
        400 | 422 => Kind::Invalid,
        404 | 405 | 501 => Kind::NotFound,
        500 | 502.. => Kind::Passing(named),
        _ => Kind::Hard,
    }
}

/// The sentence in an error's body, or else the body.
fn message(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/0/error/message", "/message", "/error", "/detail"];
    text::headline(places.iter().find_map(|place| parsed.pointer(place)?.as_str()).unwrap_or(body), MESSAGE_WIDTH)
}

/// Seconds, or a date.
fn retry_after(header: &str) -> Option<Duration> {
    seconds(header, 1.0).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header.trim()).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64((number.trim().parse::<f64>().ok()? * unit).clamp(0.0, LONGEST_WAIT.as_secs_f64())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_sorted_by_what_would_mend_them() {
        let wait = |seconds| Kind::Passing(Some(Duration::from_secs(seconds)));
        for (status, body, expected) in [
            (400, r#"{"error": {"message": "API key not valid. Please pass a valid API key."}}"#, Kind::Key),
            (400, "Your credit balance is too low", Kind::Hard),
            (429, r#"{"error": {"code": "insufficient_quota"}}"#, Kind::Hard),
            (429, r#"{"error": {"details": [{"retryDelay": "34s"}]}}"#, wait(34)),
            (429, "the context length would exceed your rate limit", Kind::Passing(None)),
            (429, "Rate limit reached. Please try again in 1m20s.", wait(80)),
            (529, "Overloaded", Kind::Passing(None)),
            (400, "This model's maximum context length is 4096 tokens", Kind::Overflow(Some(4096))),
            (500, "the request exceeds the available context size", Kind::Overflow(None)),
            (413, "<html>", Kind::Overflow(None)),
            (429, "Request too large for m on tokens per min (TPM): Limit 30000", Kind::Overflow(Some(30_000))),
            (429, r#"{"message": "metric: requests, limit: 0\nPlease retry in 9s."}"#, Kind::Hard),
            (429, r#"{"quotaId": "GenerateRequestsPerDayPerProject", "retryDelay": "9s"}"#, Kind::Hard),
            (429, r#"{"quotaId": "GenerateRequestsPerMinutePerProject", "retryDelay": "9s"}"#, wait(9)),
            (429, "on tokens per day (TPD): Limit 500000. Please try again in 7m", wait(420)),
            (402, "Payment required", Kind::Hard),
            (400, r#"{"error": {"code": "content_filter"}}"#, Kind::Filtered),
            (400, "unknown field", Kind::Invalid),
            (404, "no such model", Kind::NotFound),
        ] {
            assert_eq!(ProviderError::of_answer(status, body, None).kind, expected, "{status} {body}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_nothing_in_it_panics() {
        assert_eq!(retry_after(" 1.5 "), Some(Duration::from_millis(1500)));
        assert_eq!(retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(retry_after("Thu, 01 Jan 2099 00:00:00 GMT").unwrap() > Duration::from_secs(86_400));
        assert_eq!(["-3", "1e300"].map(retry_after), [Some(Duration::ZERO), Some(Duration::from_secs(1_000_000_000))]);
        assert_eq!(["", "nan", "soon"].map(retry_after), [None; 3]);
    }
}
