//! From the events of one call to steps: one for each tool call and notice, and a last one for the reply.

use pipe_engine::agent::{Event, Usage};
use serde_json::{Value, json};

use super::model::{Facts, Role, Source, Step, ToolCall};

/// What the agent has thought and said since its last tool call.
#[derive(Default)]
struct PendingText {
    first: Option<usize>,
    reasoning: Vec<String>,
    messages: Vec<String>,
}

impl PendingText {
    fn into_step(self, place: usize, facts: Facts) -> Step {
        let facts = Facts { event: Some(self.first.unwrap_or(place)), ..facts };
        let reasoning_content = (!self.reasoning.is_empty()).then(|| self.reasoning.join("\n\n"));
        Step { reasoning_content, ..Step::new(Source::Agent, &self.messages.join("\n\n"), &facts) }
    }
}

/// `outcome` is the reply and the failure. `call` has the facts that all the steps share.
pub fn steps(events: &[Event], (reply, failure): (&str, Option<&str>), usage: Usage, call: &Facts) -> Vec<Step> {
    let (mut steps, mut said) = (Vec::new(), PendingText::default());
    let (mut entropy, mut unknown) = (None, Vec::new());
    let facts = |role| Facts { role: Some(role), ..call.clone() };
    let notice =
        |text: &str, place| Step::new(Source::System, text, &Facts { event: Some(place), ..facts(Role::Notice) });
    for (place, event) in events.iter().enumerate() {
        match event {
            Event::Message { text } | Event::Reasoning { text } => {
                said.first.get_or_insert(place);
                let is_message = matches!(event, Event::Message { .. });
                (if is_message { &mut said.messages } else { &mut said.reasoning }).push(text.clone());
            }
            Event::ToolCall { id, name, input } => {
                let (tool_call_id, function_name) = (id.clone(), name.clone());
                let tool = ToolCall { tool_call_id, function_name, arguments: input.clone(), ..ToolCall::default() };
                let tool_calls = Some(vec![ToolCall { arguments: tool.arguments_as_map(), ..tool }]);
                steps.push(Step { tool_calls, ..std::mem::take(&mut said).into_step(place, facts(Role::Tool)) });
            }
            Event::ToolResult { id, output, failed } => match steps.iter_mut().rfind(|step| awaits(step, id)) {
                Some(step) => {
                    step.observation =
                        json!({"results": [{"source_call_id": id, "content": output, "extra": {"is_error": failed}}]});
                    step.set_facts(&Facts { result: Some(place), ..step.facts() });
                }
                None => steps.push(notice(output, place)),
            },
            Event::Notice { text } => steps.push(notice(text, place)),
            Event::Entropy { tokens } => entropy.get_or_insert_with(Vec::new).extend(tokens.iter().cloned()),
            Event::Unknown { raw } => unknown.push(Value::from(raw.as_str())),
        }
    }
    if !said.messages.join("\n\n").trim_end().ends_with(reply.trim()) {
        said.messages.push(reply.to_owned());
    }
    let mut last = said.into_step(events.len(), Facts { entropy, ..facts(Role::Reply) });
    last.set_usage(usage);
    if let Some(failure) = failure {
        last.extra["error"] = failure.into();
    }
    if !unknown.is_empty() {
        last.extra["unknown_events"] = unknown.into();
    }
    steps.push(last);
    steps
}

fn awaits(step: &Step, id: &str) -> bool {
    step.observation.is_null() && step.calls().iter().any(|call| call.tool_call_id == id)
}
