//! What an agent reports during a call.

use pipe_host::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

// The stored format has no field for these three, so their texts are a part of it and must never change.
/// The notice that stands for dropped events.
pub const GAP: &str = "events left out here, for room";
/// How the notice of a compaction begins.
pub const COMPACTED: &str = "compacted the conversation";
/// How the result of a tool call that never ran begins.
pub const REFUSED: &str = "A hook refused this call";

/// Something that happened during a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Message {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        id: String,
        output: String,
        failed: bool,
    },
    /// Each token of a reply, with the entropy in nats of the distribution that it was drawn from.
    Entropy {
        tokens: Vec<(String, f32)>,
    },
    /// A retry, a compaction, a refusal by a hook, or what the program printed as errors.
    Notice {
        text: String,
    },
    /// An event of a kind that this version does not know, as it came.
    Unknown {
        raw: String,
    },
}

impl Event {
    /// Whether it stands for events that there was no room for.
    pub fn is_gap(&self) -> bool {
        matches!(self, Self::Notice { text } if text == GAP)
    }

    /// Whether it is a tool call of which only the head and tail were kept.
    pub fn is_cut_call(&self) -> bool {
        matches!(self, Self::ToolCall { input: Value::String(input), .. } if text::is_excerpt(input))
    }
}
