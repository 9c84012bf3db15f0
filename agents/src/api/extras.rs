//! What servers add to OpenAI's formats, and genai does not carry.

use genai::chat::{ChatMessage, ChatRequest, ChatRole, ContentPart, ToolCall};
use serde_json::{Value, json};

use super::model::Reply;
use crate::presets::session::Fields;

/// Far more than one reply has.
const MOST_KEPT: usize = 256;

/// Gathered from the raw events of one reply.
#[derive(Default)]
pub struct Extras {
    /// Gemini's thought signatures, each with the id of its tool call. It refuses a call that comes back without.
    signatures: Vec<(String, String)>,
    /// The same, as OpenRouter passes them on.
    encrypted: Vec<Value>,
    latest_call: String,
    /// The whole error of a response that failed, of which genai keeps only the sentence.
    pub failure: Option<String>,
}

impl Extras {
    pub fn read(&mut self, event: &Value) {
        if event["type"] == "response.failed" {
            self.failure = Some(json!({"error": event["response"]["error"]}).to_string());
        }
        let delta = &event["choices"][0]["delta"];
        for call in delta.list("tool_calls") {
            call["id"].as_str().into_iter().for_each(|id| self.latest_call = id.into());
            let signature = call["extra_content"]["google"]["thought_signature"].as_str();
            self.signatures.extend(signature.map(|signature| (self.latest_call.clone(), signature.into())));
        }
        self.encrypted
            .extend(delta.list("reasoning_details").iter().filter(|it| it["type"] == "reasoning.encrypted").cloned());
        self.signatures.truncate(MOST_KEPT);
        self.encrypted.truncate(MOST_KEPT);
    }

    /// Adds them to a reply in Chat Completions, so that they go back with it.
    pub fn complete(mut self, reply: &mut Reply) {
        for part in reply.content.iter_mut() {
            if let ContentPart::ToolCall(call) = part
                && let Some(position) = self.signatures.iter().position(|(id, _)| *id == call.call_id || id.is_empty())
            {
                call.thought_signatures = Some(vec![self.signatures.remove(position).1]);
            }
        }
        self.encrypted.into_iter().for_each(|detail| reply.content.push(ContentPart::from_custom(detail, None)));
        tidy_reasoning(reply);
    }
}

/// The `messages` of a request in Chat Completions, where one of its tool calls has a signature.
pub fn signed_messages(request: &ChatRequest) -> Option<Value> {
    let mut calls = request.messages.iter().flat_map(|message| message.content.tool_calls());
    calls.any(|call| call.thought_signatures.is_some()).then(|| request.messages.iter().flat_map(written).collect())
}

fn written(message: &ChatMessage) -> Vec<Value> {
    let role = match message.role {
        ChatRole::System => "system",
        ChatRole::User => "user",
        ChatRole::Assistant => "assistant",
        ChatRole::Tool => {
            let results = message.content.tool_responses().into_iter();
            return results
                .map(|it| json!({"role": "tool", "tool_call_id": it.call_id, "content": it.content}))
                .collect();
        }
    };
    let mut written = json!({"role": role, "content": message.content.texts().join("\n\n")});
    if message.content.contains_tool_call() {
        written["tool_calls"] = message.content.tool_calls().into_iter().map(written_call).collect();
    }
    vec![written]
}

fn written_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.fn_name, "arguments": call.fn_arguments.to_string()});
    let mut written = json!({"type": "function", "id": call.call_id, "function": function});
    if let Some([signature]) = call.thought_signatures.as_deref() {
        written["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    written
}

/// For a server that refuses the reasoning that it sent, as Groq does.
pub fn drop_reasoning(request: &mut ChatRequest) {
    for message in &mut request.messages {
        let kept = message.content.iter().filter(|part| !matches!(part, ContentPart::ReasoningContent(_)));
        message.content = kept.cloned().collect::<Vec<_>>().into();
    }
}

/// Servers that send reasoning apart want it back beside tool calls. Others leave it in the text, between tags.
fn tidy_reasoning(reply: &mut Reply) {
    if !reply.reasoning.is_empty() {
        return reply.content.push(ContentPart::ReasoningContent(reply.reasoning.clone()));
    }
    for part in reply.content.iter_mut() {
        if let ContentPart::Text(text) = part
            && let Some(rest) = text.trim_start().strip_prefix("<think>")
        {
            let (thought, said) = rest.split_once("</think>").unwrap_or((rest, ""));
            (reply.reasoning, *text) = (thought.trim().to_owned(), said.trim().to_owned());
        }
    }
}
