//! A trace as OpenTelemetry spans under the GenAI conventions: the JSON body of an OTLP export request.

use jiff::Timestamp;
use pipe_host::files::Hash;
use serde_json::{Value, json};

use super::model::{Role, Source, Step, ToolCall, Trace, is_error, output_of};
use super::present;

const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// Milliseconds since 1970.
type Times = (i64, i64);

#[derive(Default)]
struct Span<'a> {
    name: String,
    is_client: bool,
    times: Times,
    attributes: Value,
    events: Vec<Value>,
    error: Option<&'a str>,
}

struct Spans {
    trace_id: String,
    written: Vec<Value>,
}

pub fn write(trace: &Trace) -> Value {
    let mut spans = Spans { trace_id: Hash::of_json(trace).to_string()[..32].to_owned(), written: Vec::new() };
    spans.add_trace(trace, None, Timestamp::now().as_millisecond());
    let scope = json!({"name": "pipe", "version": env!("CARGO_PKG_VERSION")});
    let resource = json!({"attributes": attributes(&json!({"service.name": trace.agent_name()}))});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans.written}]}]})
}

impl Spans {
    /// A step's span runs from the last time known before it to its own. `otherwise` stands in where none is known.
    fn add_trace(&mut self, trace: &Trace, parent: Option<&str>, otherwise: i64) {
        let known = || trace.steps.iter().filter_map(time);
        let times = (known().min().unwrap_or(otherwise), known().max().unwrap_or(otherwise));
        let root = self.add(parent, whole(trace, times));
        let (mut clock, mut unheard) = (times.0, Vec::new());
        for step in &trace.steps {
            let times = (clock, time(step).unwrap_or(clock).max(clock));
            if step.source == Source::Agent {
                self.add(Some(&root), turn(trace, step, std::mem::take(&mut unheard), times));
            } else if step.facts().role == Some(Role::Gate) {
                self.add(Some(&root), gate(step, times));
            } else {
                unheard.push(json!({"role": step.source, "parts": [{"type": "text", "content": step.text()}]}));
            }
            for call in step.calls() {
                self.add(Some(&root), tool(step, call, (times.1, times.1)));
                let response = output_of(step.results_of(call));
                let part = json!({"type": "tool_call_response", "id": call.tool_call_id, "response": response});
                unheard.push(json!({"role": "tool", "parts": [part]}));
            }
            let seen =
                Some(output_of(step.loose_results())).filter(|seen| !seen.is_empty() && step.source == Source::Agent);
            unheard.extend(seen.map(|seen| json!({"role": "user", "parts": [{"type": "text", "content": seen}]})));
            clock = times.1;
        }
        trace.subagents().iter().for_each(|subagent| self.add_trace(subagent, Some(&root), times.0));
    }

    /// Gives the span's id.
    fn add(&mut self, parent: Option<&str>, mut span: Span<'_>) -> String {
        let id = Hash::of(format!("{} {}", self.trace_id, self.written.len()).as_bytes()).to_string()[..16].to_owned();
        span.attributes["error.type"] = json!(span.error.map(|_| "_OTHER"));
        self.written.push(present(json!({
            "traceId": self.trace_id, "spanId": id, "parentSpanId": parent, "name": span.name.trim(),
            "kind": if span.is_client { CLIENT } else { INTERNAL },
            "startTimeUnixNano": nanoseconds(span.times.0), "endTimeUnixNano": nanoseconds(span.times.1),
            "attributes": attributes(&span.attributes), "events": span.events,
            "status": span.error.map(|message| json!({"code": STATUS_ERROR, "message": message})),
        })));
        id
    }
}

fn time(step: &Step) -> Option<i64> {
    let written = step.timestamp.as_deref()?;
    written.parse::<Timestamp>().or_else(|_| format!("{written}Z").parse()).ok().map(Timestamp::as_millisecond)
}

fn nanoseconds(milliseconds: i64) -> String {
    milliseconds.max(0).saturating_mul(1_000_000).to_string()
}

/// The conventions let a span carry structured values as JSON text.
fn attributes(named: &Value) -> Vec<Value> {
    let typed = named.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).map(|(key, value)| {
        let value = match value {
            Value::String(text) => json!({"stringValue": text}),
            Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
            Value::Number(number) => json!({"doubleValue": number}),
            other => json!({"stringValue": other.to_string()}),
        };
        json!({"key": key, "value": value})
    });
    typed.collect()
}

fn provider(trace: &Trace) -> &str {
    let named = |field: &str| trace.agent.get("extra").and_then(|extra| extra[field].as_str());
    match named("provider").or(named("kind")).unwrap_or(trace.agent_name()) {
        "claude" => "anthropic",
        "codex" => "openai",
        "gemini" => "gcp.gemini",
        other => other,
    }
}

fn whole(trace: &Trace, times: Times) -> Span<'_> {
    let totals = &trace.final_metrics;
    let attributes = json!({
        "gen_ai.operation.name": "invoke_agent", "gen_ai.provider.name": provider(trace),
        "gen_ai.agent.name": trace.agent_name(), "gen_ai.request.model": trace.of_agent("model_name"),
        "gen_ai.conversation.id": trace.session_id.as_ref().or(trace.trajectory_id.as_ref()),
        "gen_ai.usage.input_tokens": totals["total_prompt_tokens"],
        "gen_ai.usage.output_tokens": totals["total_completion_tokens"],
        "pipe.status": trace.status(), "pipe.cost_usd": totals["total_cost_usd"].as_f64(),
    });
    Span {
        name: format!("invoke_agent {}", trace.agent_name()),
        times,
        attributes,
        error: trace.error(),
        ..Span::default()
    }
}

fn turn<'a>(trace: &Trace, step: &'a Step, input: Vec<Value>, times: Times) -> Span<'a> {
    let texts = [("reasoning", step.reasoning_content.clone().unwrap_or_default()), ("text", step.text())];
    let texts = texts
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(kind, text)| json!({"type": kind, "content": text}));
    let calls = step.calls().iter().map(|call| {
        json!({
            "type": "tool_call", "id": call.tool_call_id, "name": call.function_name, "arguments": call.arguments,
        })
    });
    let parts: Vec<Value> = texts.chain(calls).collect();
    let finish = match step.error() {
        Some(_) => "error",
        None if step.calls().is_empty() => "stop",
        None => "tool_call",
    };
    let (model, facts) = (step.model_name.as_deref().or(trace.of_agent("model_name")), step.facts());
    let attributes = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": provider(trace), "gen_ai.request.model": model,
        "gen_ai.input.messages": input,
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": finish}],
        "gen_ai.usage.input_tokens": step.metrics["prompt_tokens"],
        "gen_ai.usage.output_tokens": step.metrics["completion_tokens"],
        "pipe.step": step.step_id, "pipe.stage": facts.stage, "pipe.attempt": facts.attempt,
        "pipe.cost_usd": step.metrics["cost_usd"].as_f64(),
    });
    let name = format!("chat {}", model.unwrap_or_default());
    Span { name, is_client: true, times, attributes, error: step.error(), ..Span::default() }
}

fn tool(step: &Step, call: &ToolCall, times: Times) -> Span<'static> {
    let attributes = json!({
        "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.function_name, "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.tool_call_id, "gen_ai.tool.call.arguments": call.arguments_as_map(),
        "gen_ai.tool.call.result": output_of(step.results_of(call)), "pipe.step": step.step_id,
    });
    let error = step.results_of(call).any(is_error).then_some("the tool failed");
    Span { name: format!("execute_tool {}", call.function_name), times, attributes, error, ..Span::default() }
}

fn gate(step: &Step, times: Times) -> Span<'_> {
    let evaluation = |result: &Value| {
        let told = json!({
            "gen_ai.evaluation.name": result["extra"]["check"], "gen_ai.evaluation.explanation": result["content"],
            "gen_ai.evaluation.score.label": if is_error(result) { "fail" } else { "pass" },
        });
        json!({
            "name": "gen_ai.evaluation.result", "timeUnixNano": nanoseconds(times.1), "attributes": attributes(&told),
        })
    };
    let (facts, gate) = (step.facts(), step.extra["pipe"]["gate"].as_str().unwrap_or_default());
    Span {
        name: format!("gate {gate}"),
        is_client: false,
        times,
        attributes: json!({"pipe.step": step.step_id, "pipe.gate": gate, "pipe.attempt": facts.attempt}),
        events: step.results().iter().map(evaluation).collect(),
        error: step.message.as_str().filter(|_| facts.passed == Some(false)),
    }
}
