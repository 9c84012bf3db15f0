//! ATIF v2's other kind of document: events as they happened, which are folded into steps.

use std::collections::HashMap;

use serde_json::Value;

use super::fields;
use super::read::Rows;
use crate::trace::items;

#[derive(Default)]
pub struct Folding {
    /// How many steps there were after each event.
    steps_after: HashMap<String, usize>,
    /// Of the last step. Events that share one are one reply of the model.
    response: Value,
}

impl Rows {
    /// A branch drops the steps that it goes back over.
    pub(super) fn fold(&mut self, line: usize, event: &Value) {
        if event["branch"].is_object() {
            let after = event["branch"]["after_event_id"].as_str().and_then(|id| self.folding.steps_after.get(id));
            self.steps.truncate(after.copied().unwrap_or(0));
            self.folding.response = Value::Null;
        }
        if event["trajectory"].is_object() {
            merge(&mut self.head["trajectory"], &event["trajectory"]);
        }
        if event["step"].is_object() {
            let goes_on = event["response_id"].is_string() && event["response_id"] == self.folding.response;
            if !goes_on {
                self.steps.push((line, serde_json::json!({"start_time": event["timestamp"]})));
            }
            self.steps.last_mut().into_iter().for_each(|(_, step)| merge(step, &event["step"]));
            self.folding.response = event["response_id"].clone();
        }
        if event["action"].is_object() {
            let is_same = |action: &&mut Value| action["action_id"] == event["action"]["action_id"];
            let lists = self.steps.iter_mut().rev().filter_map(|(_, step)| step.get_mut("actions")?.as_array_mut());
            match lists.flatten().find(is_same) {
                Some(action) => merge(action, &event["action"]),
                None => self.steps.push((line, serde_json::json!({"source": "system", "actions": [event["action"]]}))),
            }
        }
        self.folding.steps_after.extend(event["event_id"].as_str().map(|id| (id.to_owned(), self.steps.len())));
    }
}

/// Content, actions and output grow. Maps merge, and all else is replaced.
fn merge(into: &mut Value, update: &Value) {
    if !into.is_object() || !update.is_object() {
        *into = update.clone();
        return;
    }
    for (name, value) in fields(update) {
        match &mut into[name] {
            Value::Array(grown) if ["content", "actions", "output"].contains(&name.as_str()) => {
                grown.extend_from_slice(items(value));
            }
            other => merge(other, value),
        }
    }
}
