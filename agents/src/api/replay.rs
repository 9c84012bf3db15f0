//! Taking up a recorded call at some point: its conversation without the model, and its files by its tool calls.

use genai::chat::ToolCall;
use pipe_engine::agent::{Call, Event, Failure};
use pipe_engine::event::REFUSED;

use super::conversation::Conversation;
use super::model::Reply;
use super::settings::Provider;
use super::tools::{ToolResult, Toolbox};

/// One reply of the model, and the results that it got.
#[derive(Default)]
struct Step {
    reply: Reply,
    /// In the order of the reply's tool calls.
    results: Vec<(String, Option<ToolResult>)>,
}

/// Gives the number of steps that `call.replay` holds.
pub fn restore(
    call: &Call<'_>,
    provider: Provider,
    conversation: &mut Conversation<'_>,
    tools: &mut Toolbox<'_>,
) -> Result<usize, Failure> {
    let steps = steps(call.replay, provider).map_err(|why| Failure::Hard(format!("cannot replay this far: {why}")))?;
    let count = steps.len();
    for Step { mut reply, results } in steps {
        let uses = conversation.hear(&mut reply);
        if uses.is_empty() {
            conversation.tell("Go on.");
        }
        for (tool_use, (_, recorded)) in uses.iter().zip(results) {
            let result = match recorded {
                Some(refusal) if refusal.failed && refusal.output.starts_with(REFUSED) => refusal,
                Some(recorded) => tools.run(tool_use).map(|_| recorded)?,
                None => tools.run(tool_use)?,
            };
            conversation.answer(tool_use, result);
        }
    }
    Ok(count)
}

fn steps(events: &[Event], provider: Provider) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    let mut step = Step::default();
    for event in events {
        let answered = step.results.iter().any(|(_, result)| result.is_some());
        if answered && matches!(event, Event::Reasoning { .. } | Event::Message { .. } | Event::ToolCall { .. }) {
            steps.push(std::mem::take(&mut step));
        }
        match event {
            Event::Reasoning { text } => step.reply.reasoning.push_str(text),
            Event::Message { text } => step.reply.content.push(text),
            Event::ToolCall { name, .. } if event.is_cut_call() => {
                return Err(format!("the record holds only a part of a long call of `{name}`. Start before it"));
            }
            Event::ToolCall { id, name, input } => {
                // The replay may ask another provider, and only Gemini's ids may hold a `#`.
                let call_id = if provider == Provider::Gemini { id.clone() } else { id.replace('#', "_") };
                let (fn_name, fn_arguments) = (name.clone(), input.clone());
                step.reply.content.push(ToolCall { call_id, fn_name, fn_arguments, thought_signatures: None });
                step.results.push((id.clone(), None));
            }
            Event::ToolResult { id, output, failed } => {
                let open = step.results.iter_mut().find(|(asked, result)| asked == id && result.is_none());
                let (_, result) = open.ok_or_else(|| format!("the record holds no call for the result `{id}`"))?;
                *result = Some(ToolResult { output: output.clone(), failed: *failed });
            }
            _ if event.is_gap() => {
                return Err("the record left out the middle of this long call. Start before the gap".into());
            }
            _ => {}
        }
    }
    steps.push(step);
    steps.retain(|step| !step.results.is_empty() || !step.reply.text().is_empty());
    Ok(steps)
}
