//! From the protocol's session updates to events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::presets::session::{Fields, SessionState, label};

const MOST_OPEN_TOOLS: usize = 200;
const HELD_INPUT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Updates {
    message_id: String,
    /// The tool calls under way. One is often announced before its input is whole, so it is recorded when it begins.
    tools: BTreeMap<String, Tool>,
}

#[derive(Default)]
struct Tool {
    name: String,
    input: Option<Value>,
    recorded: bool,
}

impl Updates {
    /// Tells whether the update's kind is known.
    pub fn read(&mut self, update: &Value, state: &mut SessionState) -> bool {
        match update.text("sessionUpdate") {
            "agent_message_chunk" => {
                let id = label(update.text("messageId"));
                if std::mem::replace(&mut self.message_id, id) != self.message_id {
                    state.end_pieces();
                }
                state.say_more(update["content"].text("text"));
            }
            "agent_thought_chunk" => state.think_more(update["content"].text("text")),
            "tool_call" | "tool_call_update" => self.read_tool(update, state),
            "plan" => state.notice(&format!("plan: {}", update["entries"].prose())),
            "usage_update" if update["cost"]["currency"] == "USD" => {
                // As with OpenCode's own stream, 0 is what an unknown price looks like.
                state.cost_usd = update["cost"].amount("amount").filter(|cost| *cost > 0.0).or(state.cost_usd);
            }
            "usage_update"
            | "user_message_chunk"
            | "available_commands_update"
            | "current_mode_update"
            | "config_option_update"
            | "session_info_update" => {}
            _ => return false,
        }
        true
    }

    pub fn read_tool(&mut self, update: &Value, state: &mut SessionState) {
        let (id, status) = (label(update.text("toolCallId")), update.text("status"));
        let known = self.tools.remove(&id);
        let announcement = known.is_none();
        let name = ["name", "kind", "title"].map(|key| update.text(key)).into_iter().find(|name| !name.is_empty());
        let Some(mut tool) = known.or(name.map(|name| Tool { name: label(name), ..Tool::default() })) else { return };
        let input = update["rawInput"].as_object().filter(|input| !input.is_empty()).map(|input| json!(input));
        let begun = !matches!(status, "" | "pending");
        if announcement && !begun && input.as_ref().is_none_or(|input| input.to_string().len() <= HELD_INPUT_BYTES) {
            tool.input = input;
        } else if !tool.recorded && (begun || input.is_some()) {
            state.call_tool(&id, &tool.name, input.or(tool.input.take()).unwrap_or_else(|| described(update)));
            tool.recorded = true;
        }
        if matches!(status, "completed" | "failed") {
            state.end_tool(&id, output(update), status == "failed");
        } else if self.tools.len() < MOST_OPEN_TOOLS {
            self.tools.insert(id, tool);
        }
    }

    /// Records the tool calls that never began.
    pub fn finish(&mut self, state: &mut SessionState) {
        for tool in std::mem::take(&mut self.tools).into_values().filter(|tool| !tool.recorded) {
            state.notice(&format!("a call of the tool {} was announced and never made", tool.name));
        }
    }
}

/// What stands in for the input of a tool call that gives none.
fn described(update: &Value) -> Value {
    let places = update.list("locations").iter().chain(update.list("content"));
    match places.filter_map(|place| place["path"].as_str()).next() {
        Some(path) => json!({"title": update["title"], "path": path}),
        None => json!({"title": update["title"]}),
    }
}

fn output(update: &Value) -> String {
    match (update["content"].prose(), &update["rawOutput"]) {
        (text, Value::String(raw)) if text.is_empty() => raw.clone(),
        (text, raw) if text.is_empty() && !raw.is_null() => raw.to_string(),
        (text, _) => text,
    }
}
