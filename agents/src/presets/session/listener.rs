//! From lines of JSON to a [`SessionState`].

use std::sync::LazyLock;

use pipe_engine::agent::{Event, Failure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::SessionState;

/// Past this many, lines that are not understood are no longer kept.
const MOST_UNKNOWN: usize = 1000;
/// A parsed value takes some 100 bytes, however short it was written.
const MOST_VALUES: usize = 200_000;

/// The events of one agent.
pub trait Dialect {
    /// Says what the agent has to hear first.
    fn begin(&mut self, _story: &mut SessionState) {}

    /// Takes in an event of standard output, and tells whether its kind is known.
    fn read(&mut self, event: &Value, state: &mut SessionState) -> bool;

    fn read_error_line(&mut self, _line: &str, _story: &mut SessionState) {}

    fn read_journal(&mut self, _entry: &Value, _story: &mut SessionState) {}

    /// Corrects the outcome that the events gave, by what its errors or its journal showed.
    fn correct(&self, outcome: Result<String, Failure>) -> Result<String, Failure> {
        outcome
    }
}

pub struct Listener {
    pub dialect: Box<dyn Dialect>,
    pub state: SessionState,
    /// Whether any event was of a known kind.
    pub understood: bool,
    unknown: usize,
}

impl Listener {
    pub fn new(mut dialect: Box<dyn Dialect>) -> Self {
        let mut state = SessionState::default();
        dialect.begin(&mut state);
        Self { dialect, state, understood: false, unknown: 0 }
    }

    /// Takes in a line, or the first bytes of one that cannot be read.
    pub fn hear(&mut self, line: Result<&str, &[u8]>) {
        let event = line.ok().and_then(parse_event);
        if event.as_ref().is_some_and(|event| self.dialect.read(event, &mut self.state)) {
            self.understood = true;
            return;
        }
        let raw = line.map_or_else(|bytes| bytes, str::as_bytes).trim_ascii();
        if event.is_none() && raw.starts_with(b"{") {
            self.state.miss_an_event();
        }
        if !raw.is_empty() && self.unknown <= MOST_UNKNOWN {
            self.unknown += 1;
            self.state.events.push(if self.unknown > MOST_UNKNOWN {
                Event::Notice { text: "further unknown events are left out".into() }
            } else {
                Event::Unknown { raw: String::from_utf8_lossy(raw).into_owned() }
            });
        }
    }
}

/// The JSON object on a line.
pub fn parse_event(line: &str) -> Option<Value> {
    let line = line.trim_start_matches('\u{feff}').trim_ascii_start();
    let values = || line.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    if !line.starts_with('{') || (line.len() > MOST_VALUES && values() > MOST_VALUES) {
        return None;
    }
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&mend_surrogates(line))).ok()
}

/// JavaScript cuts long output in the middle of a character, and writes the half that is left.
fn mend_surrogates(line: &str) -> std::borrow::Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})"));
    ESCAPE.replace_all(line, |found: &Captures<'_>| {
        if found.get(1).is_some() { "\u{fffd}" } else { &found[0] }.to_owned()
    })
}

/// Compiles a pattern that is written in this crate.
pub fn pattern(source: &'static str) -> Regex {
    Regex::new(source).expect("a pattern in the source is valid")
}

/// Reading fields whose absence, or change of type in a later version, must not stop a call.
pub trait Fields {
    fn text(&self, key: &str) -> &str;
    fn count(&self, key: &str) -> u64;
    /// A number that is not negative.
    fn amount(&self, key: &str) -> Option<f64>;
    fn list(&self, key: &str) -> &[Value];
    /// The text of a string, a content block or a list of them.
    fn prose(&self) -> String;
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn count(&self, key: &str) -> u64 {
        self[key].as_u64().unwrap_or_default()
    }

    fn amount(&self, key: &str) -> Option<f64> {
        self[key].as_f64().filter(|amount| *amount >= 0.0)
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn prose(&self) -> String {
        match self {
            Self::String(text) => text.clone(),
            Self::Array(items) => {
                items.iter().map(Self::prose).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
            }
            Self::Object(fields) => fields.get("text").or(fields.get("content")).map(Self::prose).unwrap_or_default(),
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_does_not_lose_the_event() {
        let event = parse_event(r#"{"text": "\ud83d\ude00 \\ud83d \ud83d"}"#).unwrap();
        assert_eq!(event["text"], "😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn a_line_that_would_swell_when_parsed_is_not_parsed() {
        assert_eq!(parse_event(&format!(r#"{{"list": [{}0]}}"#, "0,".repeat(MOST_VALUES))), None);
    }
}
