//! What happens during a call, kept in bounded memory.

use std::time::Duration;

use pipe_host::text;
use serde_json::Value;

use super::Usage;
use crate::event::{Event, GAP};

/// The most that one call's events may take in the record. Past it the earliest and the latest are kept.
const EVENTS_BYTES: usize = 8 << 20;
/// The most that one text in an event may take.
const EVENT_TEXT_BYTES: usize = 32 << 10;

/// What a call left besides its reply.
#[derive(Debug, Default)]
pub struct Transcript {
    pub events: Vec<Event>,
    pub usage: Usage,
    pub waited: Duration,
    /// The part of `waited` that was lost to the provider.
    pub backed_off: Duration,
    sizes: Vec<usize>,
}

/// The event with its texts cut to size, and what it counts for in memory.
fn bounded(mut event: Event) -> (Event, usize) {
    let size = match &mut event {
        Event::Message { text } | Event::Reasoning { text } | Event::Notice { text } => shorten(text),
        Event::ToolResult { output: text, .. } | Event::Unknown { raw: text } => shorten(text),
        Event::Entropy { tokens } => tokens.len() * 32,
        Event::ToolCall { input, .. } => {
            let mut written = input.to_string();
            if written.len() > EVENT_TEXT_BYTES {
                shorten(&mut written);
                *input = Value::String(written.clone());
            }
            written.len()
        }
    };
    (event, size + EVENTS_BYTES / 8192)
}

fn shorten(text: &mut String) -> usize {
    if text.len() > EVENT_TEXT_BYTES {
        *text = text::excerpt(text, EVENT_TEXT_BYTES).into_owned();
    }
    text.len()
}

impl Transcript {
    /// Whether it shows that a model has answered.
    pub fn has_answer(&self) -> bool {
        let is_answer = |event: &Event| matches!(event, Event::Reasoning { .. } | Event::ToolCall { .. });
        self.usage.tokens() > Some(0) || self.events.iter().any(is_answer)
    }

    pub(super) fn push(&mut self, event: Event) {
        let (event, size) = bounded(event);
        self.events.push(event);
        self.sizes.push(size);
        self.thin();
    }

    /// Drops the middle half of the events once they take too much room.
    fn thin(&mut self) {
        if self.sizes.iter().sum::<usize>() > EVENTS_BYTES {
            let middle = self.events.len() / 4..self.events.len() * 3 / 4;
            self.events.splice(middle.clone(), [Event::Notice { text: GAP.into() }]);
            self.sizes.splice(middle, [0]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_events_keeps_the_first_and_the_last_within_the_cap() {
        let mut transcript = Transcript::default();
        for number in 0..1000 {
            transcript.push(Event::Message { text: format!("{number} {}", "x".repeat(40_000)) });
        }
        let events = transcript.events;
        assert!(matches!(events.first(), Some(Event::Message { text }) if text.starts_with("0 ")));
        assert!(matches!(events.last(), Some(Event::Message { text }) if text.starts_with("999 ")));
        assert!(serde_json::to_string(&events).unwrap().len() <= EVENTS_BYTES && events.iter().any(Event::is_gap));
    }

    #[test]
    fn a_tool_call_is_known_to_be_cut_only_where_it_was() {
        let kept = |bytes: usize| {
            let input = serde_json::json!({"content": "x".repeat(bytes)});
            bounded(Event::ToolCall { id: "1".into(), name: "write_file".into(), input }).0
        };
        assert_eq!([kept(100), kept(EVENT_TEXT_BYTES)].map(|event| event.is_cut_call()), [false, true]);
    }
}
