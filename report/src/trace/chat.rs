//! A trace as the messages of a chat, in the form that fine-tuning services and libraries read.

use pipe_engine::gate::Gate;
use serde_json::{Value, json};

use super::model::{Role, Source, Step, Trace, output_of};
use super::present;

pub fn write(trace: &Trace) -> Value {
    json!({"messages": exchange(trace).into_iter().flat_map(messages).collect::<Vec<_>>()})
}

/// Of a run, the one call that gave its artifact: no failed attempt is to be learned, and no gate's output.
fn exchange(trace: &Trace) -> Vec<&Step> {
    let known: Vec<_> = trace.steps.iter().map(|step| (step, step.facts())).collect();
    let spoken = known.iter().filter(|(_, facts)| facts.role != Some(Role::Notice));
    if !trace.is_run() {
        return spoken.map(|(step, _)| *step).collect();
    }
    let passed = known.iter().find(|(_, facts)| facts.gate == Some(Gate::G2) && facts.passed == Some(true));
    let answer = known.iter().rfind(|(step, facts)| {
        let won = passed.is_none_or(|(_, gate)| gate.attempt != facts.attempt || gate.candidate == facts.candidate);
        facts.role == Some(Role::Reply) && step.error().is_none() && won
    });
    spoken
        .filter(|(_, facts)| answer.is_some_and(|(_, answer)| answer.key == facts.key))
        .map(|(step, _)| *step)
        .collect()
}

fn messages(step: &Step) -> Vec<Value> {
    let role = match step.source {
        Source::System => "system",
        Source::User => "user",
        Source::Agent => "assistant",
    };
    let calls = step.calls().iter().map(|call| {
        let function = json!({"name": call.function_name, "arguments": call.arguments_as_map().to_string()});
        json!({"id": call.tool_call_id, "type": "function", "function": function})
    });
    let calls = Some(calls.collect::<Vec<_>>()).filter(|calls| !calls.is_empty());
    let mut messages = vec![present(json!({"role": role, "content": step.text(), "tool_calls": calls}))];
    for call in step.calls() {
        messages.push(
            json!({"role": "tool", "tool_call_id": call.tool_call_id, "content": output_of(step.results_of(call))}),
        );
    }
    let seen = output_of(step.loose_results());
    messages.extend((!seen.is_empty()).then(|| json!({"role": "user", "content": seen})));
    messages
}
