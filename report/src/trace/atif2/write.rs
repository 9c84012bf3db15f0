//! From a trace to the records of ATIF v2.

use std::collections::HashSet;

use pipe_host::files::Hash;
use serde_json::{Map, Value, json};

use super::{KEPT, METRICS, TOTALS, fields, list, object, read};
use crate::trace::model::{Step, Trace, is_error, text_of};
use crate::trace::{items, present};

pub fn write(trace: &Trace) -> Vec<Value> {
    let meta = json!({"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": "trajectories"}});
    let session = session(trace).map(|id| json!({"type": "session", "session_id": id, "session": {}}));
    let mut records: Vec<Value> = [meta].into_iter().chain(session).collect();
    add(trace, None, &mut HashSet::new(), &mut records);
    records
}

fn session(trace: &Trace) -> Option<&str> {
    trace.session_id.as_deref().filter(|id| !id.is_empty())
}

/// `wanted`, made longer until it is a name that is not taken.
fn unique(wanted: &str, taken: &mut HashSet<String>) -> String {
    let mut name = wanted.to_owned();
    while name.is_empty() || !taken.insert(name.clone()) {
        name += &format!("#{}", taken.len());
    }
    name
}

fn add(trace: &Trace, parent: Option<&str>, ids: &mut HashSet<String>, records: &mut Vec<Value>) {
    let named = trace.trajectory_id.clone().or(trace.session_id.clone());
    let id = unique(&named.unwrap_or_else(|| Hash::of_json(trace).short()), ids);
    let record = |kind: &str, body: Value| {
        present(json!({"type": kind, "session_id": session(trace), "trajectory_id": id, kind: body}))
    };
    let mut head = record("trajectory", trajectory(trace, parent));
    let bare = Trace { steps: Vec::new(), subagent_trajectories: None, as_v2: Vec::new(), ..trace.clone() };
    let back = read::trajectory(&head);
    keep(&mut head["trajectory"], &json!(bare), &back);
    records.push(head);
    let mut actions = HashSet::new();
    for original in &trace.steps {
        let mut written = step(original, &mut actions);
        let back = read::step(&written);
        keep(&mut written, &json!(original), &back);
        records.push(record("step", written));
    }
    trace.subagents().iter().for_each(|subagent| add(subagent, Some(&id), ids, records));
}

/// Adds to `written` the fields in which what is read `back` from it differs from the `original`.
fn keep(written: &mut Value, original: &Value, back: &Value) {
    let names = fields(original).chain(fields(back)).map(|(name, _)| name);
    let kept: Map<String, Value> =
        names.filter(|name| original[name] != back[name]).map(|name| (name.clone(), original[name].clone())).collect();
    if !kept.is_empty() {
        written["extensions"] = json!({KEPT: kept});
    }
}

fn trajectory(trace: &Trace, parent: Option<&str>) -> Value {
    let tools = trace.agent.get("tool_definitions").map_or(&[][..], items).iter().map(|tool| &tool["function"]);
    let tools = tools.filter(|tool| tool["name"].is_string()).map(|tool| {
        present(json!({"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}))
    });
    let agent = present(json!({
        "name": trace.agent_name(), "version": trace.of_agent("version"), "tools": list(tools.collect()),
        "model": trace.of_agent("model_name").map(|name| json!({"name": name})),
    }));
    let status = trace.status().filter(|status| !status.is_empty()).map(|status| match status {
        "verified" | "unverified" | "skipped" => "completed",
        "rejected" | "error" => "failed",
        "stopped" | "interrupted" => "cancelled",
        "waiting" => "running",
        other => other,
    });
    present(json!({
        "parent_trajectory_id": parent, "parent_reason": parent.map(|_| "subagent"),
        "status": status, "error": trace.error(), "agent": agent,
        "notes": trace.rest.get("notes").and_then(Value::as_str),
        "step_count": trace.steps.len(), "first_step_id": 1,
        "final_metrics": object(TOTALS.map(|(old, new)| (new, trace.final_metrics[old].clone()))),
    }))
}

fn step(step: &Step, ids: &mut HashSet<String>) -> Value {
    let reasoning = step.reasoning_content.iter().map(|text| json!({"type": "reasoning", "reasoning": {"text": text}}));
    let (mut content, mut actions): (Vec<Value>, _) = (reasoning.chain(parts(&step.message)).collect(), Vec::new());
    for call in step.calls() {
        let name = Some(call.function_name.as_str()).filter(|name| !name.is_empty()).unwrap_or("unknown");
        let mut action = action(unique(&call.tool_call_id, ids), "tool", name, step.results_of(call).collect());
        action["arguments"] = call.arguments_as_map();
        content.push(json!({"type": "action", "action_id": action["action_id"]}));
        actions.push(action);
    }
    for (place, result) in step.loose_results().enumerate() {
        actions.push(action(
            unique(&format!("{}-obs-{place}", step.step_id), ids),
            "internal",
            "observation",
            vec![result],
        ));
    }
    let time =
        step.timestamp.as_deref().and_then(|time| time.parse::<jiff::Timestamp>().ok()).map(|time| time.to_string());
    let is_copied = step.rest.get("is_copied_context") == Some(&Value::Bool(true));
    let managed = &step.extra["context_management"];
    let compaction = [("trigger", &managed["type"]), ("boundary", &managed["boundary"])];
    present(json!({
        "step_id": step.step_id, "source": step.source, "start_time": time, "end_time": time,
        "original_trajectory_id": is_copied.then_some("(unknown)"),
        "model": step.model_name.as_ref().map(|name| json!({"name": name})),
        "compaction": object(compaction.map(|(name, value)| (name, json!(value.as_str())))),
        "content": content, "actions": list(actions), "error": step.error(),
        "metrics": object(METRICS.map(|(old, new)| (new, step.metrics[old].clone()))),
    }))
}

fn action(id: String, kind: &str, name: &str, results: Vec<&Value>) -> Value {
    let output: Vec<Value> = results.iter().flat_map(|result| parts(&result["content"])).collect();
    let errored = if results.iter().any(|result| is_error(result)) {
        Some(true)
    } else {
        results.iter().find_map(|result| result["extra"]["is_error"].as_bool())
    };
    let output = (!results.is_empty()).then_some(output);
    present(json!({"action_id": id, "type": kind, "name": name, "output": output, "errored": errored}))
}

fn parts(content: &Value) -> Vec<Value> {
    let part = |part: &Value| match (&part["source"], part["type"].as_str()) {
        (source, Some(kind @ ("image" | "audio"))) if source["media_type"].is_string() => {
            let (media, seconds) = (&source["media_type"], &source["duration_sec"]);
            let source = json!({"media_type": media, "uri": source["path"], "duration_sec": seconds});
            json!({"type": kind, "source": present(source)})
        }
        _ => json!({"type": "text", "text": text_of(part)}),
    };
    match content {
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ if content.is_null() || content == "" => Vec::new(),
        _ => vec![part(content)],
    }
}
