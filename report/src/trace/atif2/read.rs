//! From the records of ATIF v2 to a trace. What v1 has no field for goes to `extra`.

use std::collections::HashMap;

use pipe_host::text;
use serde_json::{Value, json};

use super::events::Folding;
use super::{KEPT, METRICS, TOTALS, fields, list, object};
use crate::trace::file::{ParseError, lines, parse_error};
use crate::trace::model::{Step, Trace, VERSION};
use crate::trace::{items, present};

/// A trajectory that lies deeper than this is hung on the first.
const DEEPEST: usize = 16;

/// A trajectory's record and its steps, each with its line.
#[derive(Default)]
pub struct Rows {
    pub line: usize,
    pub head: Value,
    pub steps: Vec<(usize, Value)>,
    pub folding: Folding,
}

/// The first trajectory is the trace. The others become its subagents.
pub fn read(text: &str) -> Result<Trace, ParseError> {
    let (mut records, mut all, mut places) = (Vec::new(), Vec::<Rows>::new(), HashMap::new());
    for (line, written) in lines(text) {
        let record: Value = serde_json::from_str(written).map_err(|cause| parse_error(&cause, line - 1))?;
        let (kind, id) =
            (record["type"].as_str().unwrap_or_default(), record["trajectory_id"].as_str().unwrap_or_default());
        let at = |what: &str| format!("line {line}: {what}");
        match kind {
            "meta" if record["meta"]["schema_version"].as_str().is_some_and(|it| it.starts_with("ATIF-v2.")) => {}
            "meta" => return Err(at("its `meta.schema_version` is not ATIF-v2.x")),
            "session" | "extension" => {}
            "trajectory" | "step" | "event" if !record[kind].is_object() => {
                return Err(at(&format!("it has no `{kind}`")));
            }
            "event" if id.is_empty() => {}
            "trajectory" if places.contains_key(id) => return Err(at("an earlier trajectory has the same id")),
            "step" if !places.contains_key(id) => {
                return Err(at("no trajectory above this step has its `trajectory_id`"));
            }
            "trajectory" | "step" | "event" => {
                let place = *places.entry(id.to_owned()).or_insert(all.len());
                if place == all.len() {
                    let head = json!({"session_id": record["session_id"], "trajectory_id": id, "trajectory": {}});
                    all.push(Rows { line, head, ..Rows::default() });
                }
                match kind {
                    "trajectory" => all[place].head = record.clone(),
                    "step" => all[place].steps.push((line, record["step"].clone())),
                    _ => all[place].fold(line, &record["event"]),
                }
            }
            _ => return Err(at(&format!("`{}` is no type of record in ATIF v2", text::headline(kind, 40)))),
        }
        records.push(record);
    }
    let last = lines(text).last().map_or(1, |(line, _)| line);
    let trace = nest(&all, &places)?.ok_or(format!("line {last}: the file ends before any step; was it cut?"))?;
    Ok(Trace { as_v2: records, ..trace })
}

fn nest(all: &[Rows], places: &HashMap<String, usize>) -> Result<Option<Trace>, ParseError> {
    let (mut traces, mut kept) = (Vec::<(usize, usize, Trace)>::new(), HashMap::new());
    for (place, rows) in all.iter().enumerate() {
        let trace = rows.trace()?;
        if !trace.steps.is_empty() {
            let parent =
                rows.head["trajectory"]["parent_trajectory_id"].as_str().and_then(|id| kept.get(places.get(id)?));
            let parent = parent.copied().filter(|parent: &usize| traces[*parent].1 < DEEPEST).unwrap_or(0);
            kept.insert(place, traces.len());
            traces.push((parent, traces.get(parent).map_or(0, |(_, depth, _)| depth + 1), trace));
        }
    }
    while let Some((parent, _, mut trace)) = traces.pop() {
        trace.subagent_trajectories.iter_mut().for_each(|subagents| subagents.reverse());
        let Some((_, _, parent)) = traces.get_mut(parent) else { return Ok(Some(trace)) };
        parent.subagent_trajectories.get_or_insert_default().push(trace);
    }
    Ok(None)
}

impl Rows {
    fn trace(&self) -> Result<Trace, ParseError> {
        let (head, line, found) = (&self.head["trajectory"], self.line, self.steps.len());
        if let Some(count) = head["step_count"].as_u64().filter(|count| *count > found as u64) {
            return Err(format!(
                "line {line}: this trajectory has {count} steps, but the file holds {found}; was it cut?"
            ));
        }
        let trace = serde_json::from_value(restored(trajectory(&self.head), head));
        let mut trace: Trace = trace.map_err(|cause| format!("line {line}: {cause}"))?;
        let first = self.steps.first().and_then(|(_, step)| step["step_id"].as_u64()).unwrap_or(1);
        trace.steps.clear();
        for (place, (line, written)) in self.steps.iter().enumerate() {
            let expected = first.saturating_add(place as u64);
            if let Some(found) = written["step_id"].as_u64().filter(|found| *found != expected) {
                return Err(format!("line {line}: step_id is {found}, not {expected}; is a step missing?"));
            }
            let mut read = restored(step(written), written);
            read["step_id"] = (place + 1).into();
            trace.steps.push(serde_json::from_value::<Step>(read).map_err(|cause| format!("line {line}: {cause}"))?);
        }
        Ok(trace)
    }
}

fn restored(mut read: Value, written: &Value) -> Value {
    fields(&written["extensions"][KEPT]).for_each(|(name, value)| read[name] = value.clone());
    present(read)
}

/// The fields of `written` but those that are `mapped`.
fn others(written: &Value, mapped: &[&str]) -> Value {
    let is_ours = |value: &Value| fields(value).all(|(name, _)| name == KEPT);
    let others = fields(written)
        .filter(|(name, value)| !(mapped.contains(&name.as_str()) || *name == "extensions" && is_ours(value)));
    object(others.map(|(name, value)| (name, value.clone())))
}

fn metrics(written: &Value, names: &[(&str, &str)]) -> Value {
    let new: Vec<&str> = names.iter().map(|(_, new)| *new).collect();
    object(names.iter().map(|(old, new)| (*old, written[new].clone())).chain([("extra", others(written, &new))]))
}

/// A trajectory's record as v1 has it, with no steps.
pub fn trajectory(record: &Value) -> Value {
    let (head, agent) = (&record["trajectory"], &record["trajectory"]["agent"]);
    let tools = items(&agent["tools"]).iter().map(|tool| {
        let function =
            json!({"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]});
        json!({"type": "function", "function": present(function)})
    });
    let more = [
        ("atif_v2", others(agent, &["name", "version", "model", "tools"])),
        ("model", others(&agent["model"], &["name"])),
    ];
    let agent = present(json!({
        "name": agent["name"].as_str().unwrap_or("unknown"), "version": agent["version"].as_str().unwrap_or("unknown"),
        "model_name": agent["model"]["name"], "tool_definitions": list(tools.collect()), "extra": object(more),
    }));
    let mapped = ["agent", "status", "error", "notes", "final_metrics", "step_count", "first_step_id"];
    let extra =
        [("status", head["status"].clone()), ("error", head["error"].clone()), ("atif_v2", others(head, &mapped))];
    present(json!({
        "schema_version": VERSION, "session_id": record["session_id"], "trajectory_id": record["trajectory_id"],
        "agent": agent, "steps": [], "notes": head["notes"],
        "final_metrics": metrics(&head["final_metrics"], &TOTALS), "extra": object(extra),
    }))
}

/// A step as v1 has it.
pub fn step(written: &Value) -> Value {
    let (is_agent, parts) = (written["source"] == "agent", items(&written["content"]));
    let reasoning: Vec<&str> = parts.iter().filter_map(|part| part["reasoning"]["text"].as_str()).collect();
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for action in items(&written["actions"]) {
        // In v1 only an agent calls tools.
        let is_call = is_agent && action["name"] != "observation";
        let id = is_call.then(|| &action["action_id"]);
        let mut more = others(action, &["action_id", "type", "name", "arguments", "output", "errored"]);
        if is_call {
            let arguments = Some(&action["arguments"]).filter(|arguments| !arguments.is_null());
            calls.push(present(json!({
                "tool_call_id": id, "function_name": action["name"].as_str().unwrap_or("unknown"),
                "arguments": arguments.cloned().unwrap_or(json!({})), "extra": object([("atif_v2", more.take())]),
            })));
        } else if action["name"] != "observation" {
            more = others(action, &["output", "errored"]);
        }
        if !is_call || !action["output"].is_null() || action["errored"] == true {
            let extra = object([("is_error", action["errored"].clone()), ("atif_v2", more)]);
            results.push(present(
                json!({"source_call_id": id, "content": content(items(&action["output"])), "extra": extra}),
            ));
        }
    }
    let compaction = &written["compaction"];
    let managed = object([("type", compaction["trigger"].clone()), ("boundary", compaction["boundary"].clone())]);
    let mut mapped = vec!["step_id", "source", "start_time", "content", "actions", "error"];
    mapped.extend(is_agent.then_some("metrics"));
    mapped.extend((is_agent && others(&written["model"], &["name"]).is_null()).then_some("model"));
    mapped.extend((written["end_time"] == written["start_time"]).then_some("end_time"));
    let extra =
        [("error", written["error"].clone()), ("context_management", managed), ("atif_v2", others(written, &mapped))];
    present(json!({
        "step_id": written["step_id"], "timestamp": written["start_time"], "source": written["source"],
        "model_name": is_agent.then(|| &written["model"]["name"]), "message": content(parts),
        "reasoning_content": (is_agent && !reasoning.is_empty()).then(|| reasoning.join("\n\n")),
        "tool_calls": list(calls), "observation": object([("results", list(results))]),
        "metrics": is_agent.then(|| metrics(&written["metrics"], &METRICS)),
        "is_copied_context": written["original_trajectory_id"].is_string().then_some(true), "extra": object(extra),
    }))
}

/// Text where it is only that. A part of a kind that v1 lacks becomes its JSON.
fn content(parts: &[Value]) -> Value {
    let shown = parts.iter().filter(|part| part["reasoning"].is_null() && part["action_id"].is_null());
    let read = shown.map(|part| {
        let source = &part["source"];
        match (source["media_type"].as_str().and_then(|media| media.split('/').next()), part["text"].as_str()) {
            (Some(kind @ ("image" | "audio")), _) if source["uri"].is_string() => {
                let (media, seconds) = (&source["media_type"], &source["duration_sec"]);
                let source = json!({"media_type": media, "path": source["uri"], "duration_sec": seconds});
                json!({"type": kind, "source": present(source)})
            }
            (_, text) => json!({"type": "text", "text": text.map_or_else(|| part.to_string(), String::from)}),
        }
    });
    match read.collect::<Vec<_>>() {
        none if none.is_empty() => "".into(),
        one if one.len() == 1 && one[0]["text"].is_string() => one[0]["text"].clone(),
        several => several.into(),
    }
}
