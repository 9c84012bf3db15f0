//! A run's steps in order: its calls with their prompts and tools, its gates, and what people decided.

use pipe_engine::agent::{Event, Usage};
use pipe_engine::gate::{Check, Decision, Gate};
use pipe_engine::record::{Record, Step, StepKind};
use pipe_engine::run::steps::{AgentCall, Baseline, GateResult, Hold, Race};
use pipe_host::files::{Blobs, Patch};
use pipe_host::{Result, text};
use serde::Serialize;
use serde_json::Value;

use super::diff::Diff;

/// The most of one call's events that a page shows: the first and the last half of these.
const EVENTS: usize = 400;
const NOTICEABLE_S: f64 = 1.0;

#[derive(Debug, Default, Serialize)]
pub struct Item {
    pub key: String,
    pub title: String,
    /// On one line.
    pub summary: String,
    /// `passed`, `failed`, `waiting`, or nothing.
    pub mood: &'static str,
    pub seconds: f64,
    /// Where it starts on the timeline and how far it reaches, in percent.
    pub span: [f64; 2],
    pub usage: Usage,
    pub checks: Vec<Check>,
    pub call: Option<Call>,
}

#[derive(Debug, Serialize)]
pub struct Call {
    sections: Vec<Section>,
    tokens: usize,
    actions: Vec<Action>,
    output: String,
    pub failure: Option<String>,
    discarded: Vec<String>,
    /// Only where it is not the run's artifact.
    diff: Option<Diff>,
}

#[derive(Debug, Serialize)]
struct Section {
    block: Option<String>,
    title: String,
    tokens: usize,
    sources: Vec<String>,
    text: String,
}

/// A tool call with its result, or something that the agent said.
#[derive(Debug, Default, Serialize)]
struct Action {
    name: String,
    is_tool: bool,
    summary: String,
    input: Option<String>,
    output: Option<String>,
    failed: bool,
    #[serde(skip)]
    id: String,
}

pub fn of(record: &Record, steps: &[Step], artifact: &Patch) -> Result<Vec<Item>> {
    let (mut items, mut is_asking) = (Vec::new(), false);
    for (step, span) in steps.iter().zip(spans(steps)) {
        let (key, seconds, usage) = (step.key.clone(), step.spent.total_s(), step.usage);
        if step.kind == StepKind::Hold {
            is_asking = step.body::<Hold>()?.is_question;
        } else if step.kind == StepKind::Decision && is_asking {
            let summary = step.body::<Decision>()?.reason.unwrap_or_default();
            items.push(Item { key, seconds, span, title: "Answered".into(), summary, ..Item::default() });
            continue;
        }
        items.extend(item(record, step, artifact)?.map(|item| Item { key, seconds, span, usage, ..item }));
    }
    Ok(items)
}

/// Pauses between steps, and a person's time, are closed up: a night's wait would leave the work invisible.
fn spans(steps: &[Step]) -> Vec<[f64; 2]> {
    let (mut spans, mut reached, mut last) = (Vec::new(), 0.0_f64, None);
    for step in steps {
        let length = if step.kind == StepKind::Decision { 0.0 } else { step.spent.total_s() };
        let since = last.replace(step.ended).map_or(length, |last| step.ended.seconds_since(last));
        reached += since.min(length);
        spans.push([(reached - length).max(0.0), length.min(reached)]);
    }
    spans.into_iter().map(|span| span.map(|seconds| 100.0 * seconds / reached.max(1e-6))).collect()
}

fn item(record: &Record, step: &Step, artifact: &Patch) -> Result<Option<Item>> {
    let plain = |title: String, summary: &str, mood| Item { title, summary: summary.into(), mood, ..Item::default() };
    Ok(Some(match step.kind {
        StepKind::Call | StepKind::Outage => call(record, step, artifact)?,
        StepKind::Baseline => {
            let Baseline { checks, .. } = record.get_json(step.body()?)?;
            let failed = checks.iter().filter(|check| !check.passed).count();
            let summary = format!("{failed} of {} failed on the starting files", text::count(checks.len(), "check"));
            Item { checks: with_logs(record, checks), ..plain("Baseline".into(), &summary, "") }
        }
        StepKind::Gate => {
            let GateResult { gate, attempt, candidate, checks } = step.body()?;
            if checks.is_empty() {
                return Ok(None);
            }
            let failed: Vec<&str> = checks.iter().filter(|check| !check.passed).map(|check| &*check.name).collect();
            let (summary, mood) = match failed.is_empty() {
                true => (format!("{} passed", text::count(checks.len(), "check")), "passed"),
                false => (format!("{} failed", failed.join(", ")), "failed"),
            };
            let title = match gate {
                Gate::Admit => "Admission".into(),
                Gate::Final => "Final check".into(),
                _ => titled(&gate.to_string(), attempt, candidate),
            };
            Item { checks: with_logs(record, checks), ..plain(title, &summary, mood) }
        }
        StepKind::Race => plain("Race".into(), &format!("candidate {} went on", step.body::<Race>()?.candidate), ""),
        StepKind::Hold => {
            let hold: Hold = step.body()?;
            plain(
                if hold.is_question { "Asked a person".into() } else { format!("Held at {}", hold.gate) },
                &hold.reason,
                "waiting",
            )
        }
        StepKind::Decision => match step.body()? {
            Decision { approved: true, by, .. } => plain("Approved".into(), &format!("by {by}"), "passed"),
            Decision { reason, by, .. } => {
                let checks = vec![Check::new(format!("rejected by {by}"), Err(reason.clone().unwrap_or_default()))];
                Item { checks, ..plain("Rejected".into(), &reason.unwrap_or_default(), "failed") }
            }
        },
        StepKind::Learn if step.spent.total_s() < NOTICEABLE_S => return Ok(None),
        StepKind::Learn => plain("Learning".into(), step.key.trim_start_matches("learn."), ""),
    }))
}

fn titled(what: &str, attempt: u32, candidate: Option<u32>) -> String {
    let mut letters = what.chars();
    let what: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    format!("{what}, attempt {attempt}{}", candidate.map(|number| format!(", candidate {number}")).unwrap_or_default())
}

/// Each with its whole output, where the record still has that.
fn with_logs(record: &Record, mut checks: Vec<Check>) -> Vec<Check> {
    for check in &mut checks {
        if let Some(Ok(log)) = check.log.map(|log| record.get(log)) {
            check.output = String::from_utf8_lossy(&log).into_owned();
        }
    }
    checks
}

fn call(record: &Record, step: &Step, artifact: &Patch) -> Result<Item> {
    let call: AgentCall = step.body()?;
    let (summary, mood) = match &call.failure {
        _ if call.cut_off => ("cut off", "waiting"),
        failure if step.kind == StepKind::Outage => (failure.as_deref().unwrap_or("the provider was away"), "waiting"),
        Some(failure) => (failure.as_str(), "failed"),
        None => (call.output.as_str(), ""),
    };
    let (title, summary) = (titled(&call.stage, call.attempt, call.candidate), text::headline(summary, 160));
    let differs = !call.patch.is_empty() && call.patch != *artifact;
    let call = Call {
        sections: sections(&call),
        tokens: text::tokens(&call.prompt),
        actions: actions(call.events, &call.output),
        diff: differs.then(|| Diff::of([&call.patch], record)).transpose()?,
        output: call.output,
        failure: call.failure,
        discarded: call.discarded,
    };
    Ok(Item { title, summary, mood, call: Some(call), ..Item::default() })
}

fn sections(call: &AgentCall) -> Vec<Section> {
    let parts = call.sections.iter().map(|part| {
        let text = call.prompt.get(part.start..part.end)?.to_owned();
        let (block, title, sources) = (part.block.clone(), part.title.clone(), part.sources.clone());
        Some(Section { block, title, tokens: part.tokens, sources, text })
    });
    parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty()).unwrap_or_else(|| {
        let (tokens, text) = (text::tokens(&call.prompt), call.prompt.clone());
        vec![Section { block: None, title: "Whole prompt".into(), tokens, sources: Vec::new(), text }]
    })
}

fn actions(events: Vec<Event>, reply: &str) -> Vec<Action> {
    let said = |name: &str, text: String| Action {
        name: name.into(),
        summary: text::headline(&text, 160),
        output: Some(text),
        ..Action::default()
    };
    let mut actions: Vec<Action> = Vec::new();
    for event in events {
        match event {
            Event::ToolCall { id, name, input } => actions.push(tool(id, name, &input)),
            Event::ToolResult { id, output, failed } => {
                match actions.iter_mut().rfind(|action| action.is_tool && action.id == id && action.output.is_none()) {
                    Some(action) => (action.output, action.failed) = (Some(output), failed),
                    None => actions.push(Action { failed, ..said("result", output) }),
                }
            }
            Event::Message { text } if text.trim() == reply.trim() => {}
            Event::Message { text } => actions.push(said("message", text)),
            Event::Reasoning { text } => actions.push(said("reasoning", text)),
            Event::Notice { text } => actions.push(said("notice", text)),
            Event::Unknown { raw } => actions.push(said("unknown", raw)),
            Event::Entropy { .. } => {}
        }
    }
    if actions.len() > EVENTS {
        let gap = format!("{} more, which `pipe show --full` has", actions.len() - EVENTS);
        actions.splice(EVENTS / 2..actions.len() - EVENTS / 2, [said("left out", gap)]);
    }
    actions
}

fn tool(id: String, name: String, input: &Value) -> Action {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let (summary, input) = match input.as_object() {
        Some(fields) => {
            let lines: Vec<String> = fields.iter().map(|(key, value)| format!("{key}: {}", plain(value))).collect();
            (fields.values().find_map(Value::as_str).unwrap_or_default().to_owned(), lines.join("\n"))
        }
        None => (plain(input), plain(input)),
    };
    Action { id, name, is_tool: true, summary: text::headline(&summary, 160), input: Some(input), ..Action::default() }
}

#[cfg(test)]
mod tests {
    use pipe_engine::time::{Moment, Spent};
    use serde_json::json;

    use super::*;

    #[test]
    fn results_join_their_calls_in_whatever_order_they_come() {
        let call = |id: &str| Event::ToolCall { id: id.into(), name: "shell".into(), input: json!({"command": id}) };
        let result = |id: &str, failed| Event::ToolResult { id: id.into(), output: format!("of {id}"), failed };
        let actions = actions(vec![call("a"), call("b"), result("b", true), result("a", false)], "");
        let seen: Vec<_> = actions.iter().map(|tool| (&*tool.summary, tool.output.as_deref(), tool.failed)).collect();
        assert_eq!(seen, [("a", Some("of a"), false), ("b", Some("of b"), true)]);
    }

    #[test]
    fn a_pause_takes_no_room_and_candidates_overlap() {
        let step = |ended_s: i64, work_s| Step {
            ended: Moment(ended_s * 1000),
            spent: Spent { work_s, wait_s: 0.0 },
            ..Step::new(StepKind::Call, "", &()).unwrap()
        };
        assert_eq!(spans(&[step(1, 1.0), step(2, 2.0), step(9000, 2.0)]), [[0.0, 25.0], [0.0, 50.0], [50.0, 50.0]]);
    }
}
